// UBSan reads an object's type through a pipe, and reports a sound object as invalid when it cannot
// make one. So that a test may use up the proxy's descriptors, the check is left out while none is
// free.
#include <unistd.h>

#include <array>
#include <cerrno>

namespace {

bool can_make_pipe() {
  const int saved = errno;
  std::array<int, 2> ends{};
  const bool is_made = pipe(ends.data()) == 0;
  if (is_made) {
    for (const int end : ends) close(end);
  }
  errno = saved;
  return is_made;
}

}  // namespace

// NOLINTBEGIN: the linker's --wrap sets these names
extern "C" void __real___ubsan_handle_dynamic_type_cache_miss_abort(void*, void*, void*);

extern "C" void __wrap___ubsan_handle_dynamic_type_cache_miss_abort(void* data, void* object,
                                                                    void* hash) {
  if (can_make_pipe()) __real___ubsan_handle_dynamic_type_cache_miss_abort(data, object, hash);
}
// NOLINTEND
