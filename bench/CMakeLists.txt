# The load generator links none of the proxy's code, so a fault there cannot hide itself.
add_executable(egressd-load load/connection.cpp load/main.cpp load/workload.cpp)
target_include_directories(egressd-load PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(egressd-load PRIVATE CLI11::CLI11 fmt::fmt tl::expected OpenSSL::SSL
                                           Threads::Threads)

add_executable(egressd-tenancy tenancy.cpp)
target_link_libraries(egressd-tenancy PRIVATE egressd_proxy)
