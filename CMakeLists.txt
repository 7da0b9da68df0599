cmake_minimum_required(VERSION 3.25)
project(egressd VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "egressd runs on Linux only")
endif()

option(EGRESSD_TESTS "Build the unit tests" OFF)
option(EGRESSD_BENCH "Build the benchmark's programs" OFF)
option(EGRESSD_FUZZ "Build the libFuzzer program, which needs clang" OFF)
option(EGRESSD_WERROR "Treat warnings as errors" OFF)
set(EGRESSD_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

# One library per source folder. Dependencies point one way: each folder's unit tests link only
# that library, so a call against the direction of the layers does not link.
function(egressd_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$")
  add_library(egressd_${name} STATIC ${sources})
  target_include_directories(egressd_${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  target_link_libraries(egressd_${name} PUBLIC ${ARGN})
endfunction()

egressd_layer(wire Boost::headers fmt::fmt tl::expected)
egressd_layer(policy egressd_wire PkgConfig::re2 PkgConfig::tomlplusplus PkgConfig::libpsl
              nlohmann_json::nlohmann_json OpenSSL::Crypto ZLIB::ZLIB)
egressd_layer(certs egressd_policy OpenSSL::SSL)
egressd_layer(broker egressd_policy OpenSSL::Crypto)
egressd_layer(proxy egressd_broker egressd_certs PkgConfig::libcares prometheus-cpp::core
              PkgConfig::libnghttp2 Threads::Threads)
egressd_layer(sandbox egressd_proxy PkgConfig::libseccomp)
egressd_layer(audit egressd_policy OpenSSL::SSL Threads::Threads)
egressd_layer(cli egressd_sandbox egressd_audit CLI11::CLI11)
include(cmake/presets.cmake)

add_executable(egressd cli/main.cpp)
target_link_libraries(egressd PRIVATE egressd_cli)
include(cmake/audit_binary.cmake)
include(cmake/install.cmake)
include(cmake/package.cmake)

if(EGRESSD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(EGRESSD_TESTS OR EGRESSD_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(EGRESSD_BENCH)
  add_subdirectory(bench)
endif()
