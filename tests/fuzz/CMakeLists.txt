file(GLOB checks CONFIGURE_DEPENDS targets/*.cpp support/*.cpp)

if(EGRESSD_FUZZ)
  # Only the parsers and the gate are built, and only they report coverage. They come first, so that
  # the linker keeps their copy of each inline function.
  set(root "${PROJECT_SOURCE_DIR}")
  file(GLOB parsers CONFIGURE_DEPENDS "${root}/wire/*.cpp" "${root}/policy/*.cpp"
       "${root}/policy/body/*.cpp" "${root}/policy/config/*.cpp" "${root}/policy/request/*.cpp"
       "${root}/policy/rules/*.cpp")
  list(FILTER parsers EXCLUDE REGEX
       "/(allow_flag|message_ends|secret_variable|test_case|trial|typed_request|witness)\\.cpp$")
  set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  add_executable(egressd-fuzz ${parsers} ${checks} entry.cpp)
  target_include_directories(egressd-fuzz PRIVATE "${root}")
  target_link_options(egressd-fuzz PRIVATE -fsanitize=fuzzer)
  target_link_libraries(egressd-fuzz PRIVATE Boost::headers fmt::fmt tl::expected PkgConfig::re2
                        PkgConfig::tomlplusplus PkgConfig::libpsl nlohmann_json::nlohmann_json
                        OpenSSL::SSL ZLIB::ZLIB)
endif()

if(EGRESSD_TESTS)
  find_package(GTest REQUIRED)
  # With the entry point, which nothing calls here, so that the static checks read it.
  add_executable(fuzz_tests ${checks} entry.cpp replay_test.cpp)
  target_compile_options(fuzz_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
  target_link_libraries(fuzz_tests PRIVATE egressd_policy OpenSSL::SSL GTest::gtest_main)
  add_test(NAME fuzz COMMAND fuzz_tests --gtest_brief=1
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endif()
