// libFuzzer's way in. EGRESSD_FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/support/targets.hpp"

namespace egressd::fuzz {
namespace {

const FuzzTarget& chosen_target() {
  const char* name = std::getenv("EGRESSD_FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe)
  for (const FuzzTarget& target : all_targets) {
    if (name != nullptr && target.name == name) return target;
  }
  std::fputs("egressd-fuzz: set EGRESSD_FUZZ_TARGET to a folder's name in tests/fuzz/corpus\n",
             stderr);
  std::_Exit(64);
}

}  // namespace
}  // namespace egressd::fuzz

// An exception ends the program, which libFuzzer takes for a crash.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto& target = egressd::fuzz::chosen_target();
  target.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
