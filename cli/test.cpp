#include <fmt/core.h>

#include <cstdio>
#include <memory>

#include "cli/command.hpp"
#include "cli/policy_options.hpp"
#include "policy/config/test_case.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

struct Tally {
  std::size_t passed = 0;
  std::size_t failed = 0;
};

void print_failure(const TestCase& test, const Judgement& judgement) {
  fmt::print("{}: FAIL {}\n  expected: {}\n  actual:   {}\n", test.location, test.title,
             test.expectation(), summarize(judgement));
  if (judgement.refusal) fmt::print("            {}\n", judgement.refusal->detail);
}

// A file that cannot be tested counts as one failure.
void test_file(const std::string& file, Tally& tally) {
  const auto configuration = load_or_report({.file = file});
  if (!configuration) {
    ++tally.failed;
    return;
  }
  if (configuration->sandboxes.at(0).tests.empty()) {
    fmt::print(stderr, "{}: error: no tests; add a [[test]] table with `request` and `expect`\n",
               printable(file, 4096));
    ++tally.failed;
  }
  const std::vector<Endpoint> listeners = configuration->listen.all();
  for (const TestCase& test : configuration->sandboxes.at(0).tests) {
    const Judgement judgement =
        judge(*configuration->sandboxes.at(0).policy, test.trial, listeners);
    if (test.is_met_by(judgement)) {
      ++tally.passed;
    } else {
      ++tally.failed;
      print_failure(test, judgement);
    }
  }
}

int test_files(const FileOptions& options) {
  Tally tally;
  for (const std::string& file : options.files()) test_file(file, tally);
  fmt::print("{} passed, {} failed\n", tally.passed, tally.failed);
  return tally.failed == 0 ? 0 : 1;
}

}  // namespace

Command test_command() {
  auto options = std::make_shared<FileOptions>();
  return {.name = "test",
          .summary = "Run a policy's [[test]] cases, offline",
          .example = "egressd test egressd.toml",
          .arguments = options->arguments(),
          .run = [options] { return test_files(*options); }};
}

}  // namespace egressd
