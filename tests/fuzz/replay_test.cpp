// Runs each fuzz target on its corpus. Start it in tests/fuzz, as ctest does.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <string>

#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/targets.hpp"

namespace egressd::fuzz {
namespace {

namespace fs = std::filesystem;

TEST(FuzzCorpus, KeepsEveryProperty) {
  for (const FuzzTarget& target : all_targets) {
    std::size_t inputs = 0;
    for (const auto& entry : fs::directory_iterator(fs::path("corpus") / target.name)) {
      std::ifstream file(entry.path(), std::ios::binary);
      ASSERT_TRUE(file) << entry.path();
      const std::string input(std::istreambuf_iterator<char>(file), {});
      EXPECT_NO_THROW(target.run(input)) << entry.path();
      ++inputs;
    }
    EXPECT_GT(inputs, 0U) << target.name << " has no corpus";
  }
}

// `./dev fuzz` takes its targets from the folders.
TEST(FuzzCorpus, HasOneFolderForEachTarget) {
  std::set<std::string> folders;
  for (const auto& entry : fs::directory_iterator("corpus"))
    folders.insert(entry.path().filename());
  std::set<std::string> names;
  for (const FuzzTarget& target : all_targets) names.emplace(target.name);
  EXPECT_EQ(folders, names);
}

TEST(FuzzSupport, ABrokenPropertyThrows) { EXPECT_THROW(check(false, "this"), std::logic_error); }

TEST(FuzzSupport, RepeatsAreWrittenOutWithinABound) {
  EXPECT_EQ(with_repeats("a<<3*bc>>d<<x*y>><<2*"), "abcbcbcd<<x*y>><<2*");
  EXPECT_EQ(with_repeats("<<99999999999*ab>>").size(), max_repeated_size);
}

}  // namespace
}  // namespace egressd::fuzz
