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

bool check_file(const std::string& file) {
  const auto configuration = load_or_report({.file = file});
  if (!configuration) return false;
  print_warnings(*configuration);
  fmt::print("{}: ok ({}, {}, {}, {}), digest {}\n", printable(file, 4096),
             counted(configuration->sandboxes.at(0).policy->allow_rules().size(), "allow rule"),
             counted(configuration->sandboxes.at(0).policy->deny_rules().size(), "deny rule"),
             counted(configuration->credentials.size(), "credential"),
             counted(configuration->sandboxes.at(0).tests.size(), "test"), configuration->digest);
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
