# Every library comes from the system; `./dev build` installs them on Debian and Ubuntu.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(OpenSSL 3.0 REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(prometheus-cpp REQUIRED CONFIG)
foreach(library re2 tomlplusplus libpsl libcares libnghttp2 libseccomp)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()
