#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <span>
#include <utility>

#include "cli/command.hpp"
#include "cli/policy_options.hpp"
#include "policy/config/test_case.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

struct TestOptions {
  FileOptions inputs;
  std::optional<std::string> sandbox;
};

struct Tally {
  std::size_t passed = 0;
  std::size_t failed = 0;
};

void test_sandbox(const Configuration& configuration, const SandboxSettings& sandbox,
                  Tally& tally) {
  const std::vector<Endpoint> listeners = configuration.listen.all();
  // Sandboxes may share a policy file, so a test's place does not say whose it is.
  const std::string whose = configuration.identifies ? " in sandbox " + sandbox.name : "";
  for (const TestCase& test : sandbox.tests) {
    const Judgement judgement = judge(*sandbox.policy, test.trial, listeners);
    if (test.is_met_by(judgement)) {
      ++tally.passed;
      continue;
    }
    ++tally.failed;
    fmt::print("{}: FAIL {}{}\n  expected: {}\n  actual:   {}\n", test.location, test.title, whose,
               test.expectation(), summarize(judgement));
    if (judgement.refusal) fmt::print("            {}\n", judgement.refusal->detail);
  }
}

// A file that cannot be tested counts as one failure.
void test_file(const std::string& file, const std::optional<std::string>& only, Tally& tally) {
  const auto configuration = load_or_report({.file = file, .sandbox = only});
  if (!configuration) {
    ++tally.failed;
    return;
  }
  std::span<const SandboxSettings> sandboxes = configuration->sandboxes;
  if (only) sandboxes = {&chosen_sandbox(*configuration), 1};
  const auto has_none = [](const SandboxSettings& sandbox) { return sandbox.tests.empty(); };
  if (std::ranges::all_of(sandboxes, has_none)) {
    fmt::print(stderr, "{}: error: no tests; add a [[test]] table with `request` and `expect`{}\n",
               printable(file, 4096),
               configuration->identifies ? " to the sandbox's policy file" : "");
    ++tally.failed;
    return;
  }
  for (const SandboxSettings& sandbox : sandboxes) {
    if (has_none(sandbox)) {
      fmt::print(stderr, "{}: warning: sandbox {} has no tests\n", printable(file, 4096),
                 sandbox.name);
    }
    test_sandbox(*configuration, sandbox, tally);
  }
}

int test_files(const TestOptions& options) {
  Tally tally;
  for (const std::string& file : options.inputs.files()) test_file(file, options.sandbox, tally);
  fmt::print("{} passed, {} failed\n", tally.passed, tally.failed);
  return tally.failed == 0 ? 0 : 1;
}

}  // namespace

Command test_command() {
  auto options = std::make_shared<TestOptions>();
  std::vector<Argument> arguments = options->inputs.arguments();
  arguments.push_back(sandbox_argument(options->sandbox));
  return {.name = "test",
          .summary = "Run a policy's [[test]] cases, offline",
          .example = "egressd test egressd.toml",
          .arguments = std::move(arguments),
          .run = [options] { return test_files(*options); }};
}

}  // namespace egressd
