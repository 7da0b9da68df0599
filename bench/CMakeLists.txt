# The load generator links none of the proxy's code, so a fault there cannot hide itself.
add_executable(egressd-load load/checks.cpp load/connection.cpp load/http1.cpp load/http2.cpp
                            load/main.cpp load/workload.cpp)
target_include_directories(egressd-load PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(egressd-load PRIVATE CLI11::CLI11 fmt::fmt tl::expected OpenSSL::SSL
                                           PkgConfig::libnghttp2 Threads::Threads)

add_library(egressd_timing STATIC decisions/timing.cpp)
target_link_libraries(egressd_timing PUBLIC egressd_proxy)
foreach(program decide tenancy)
  add_executable(egressd-${program} decisions/${program}.cpp)
  target_link_libraries(egressd-${program} PRIVATE egressd_timing)
endforeach()
