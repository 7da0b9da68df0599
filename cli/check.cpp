#include <fmt/core.h>

#include <memory>

#include "cli/command.hpp"
#include "cli/policy_options.hpp"
#include "policy/policy.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_sandboxes(const Configuration& configuration) {
  for (const SandboxSettings& sandbox : configuration.sandboxes) {
    fmt::print("  {}: {}, {}, {}, {}, digest {}\n", sandbox.name,
               counted(sandbox.policy->allow_rules().size(), "allow rule"),
               counted(sandbox.policy->deny_rules().size(), "deny rule"),
               counted(sandbox.credentials.size(), "credential"),
               counted(sandbox.tests.size(), "test"), sandbox.digest);
  }
}

bool check_file(const std::string& file) {
  const auto configuration = load_or_report({.file = file});
  if (!configuration) return false;
  print_warnings(*configuration);
  std::size_t allow = 0;
  std::size_t deny = 0;
  std::size_t tests = 0;
  for (const SandboxSettings& sandbox : configuration->sandboxes) {
    allow += sandbox.policy->allow_rules().size();
    deny += sandbox.policy->deny_rules().size();
    tests += sandbox.tests.size();
  }
  const std::size_t count = configuration->sandboxes.size();
  const std::string sandboxes =
      configuration->identifies ? fmt::format("{} sandbox{}, ", count, count == 1 ? "" : "es") : "";
  fmt::print("{}: ok ({}{}, {}, {}, {}), digest {}\n", printable(file, 4096), sandboxes,
             counted(allow, "allow rule"), counted(deny, "deny rule"),
             counted(configuration->credentials.size(), "credential"), counted(tests, "test"),
             configuration->digest);
  if (configuration->identifies) print_sandboxes(*configuration);
  return true;
}

int check(const FileOptions& options) {
  int status = 0;
  for (const std::string& file : options.files()) {
    if (!check_file(file)) status = 1;
  }
  return status;
}

}  // namespace

Command check_command() {
  auto options = std::make_shared<FileOptions>();
  return {.name = "check",
          .summary = "Validate a configuration, and warn of risky rules",
          .example = "egressd check egressd.toml",
          .arguments = options->arguments(),
          .run = [options] { return check(*options); }};
}

}  // namespace egressd
