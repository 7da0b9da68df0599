// `run --push`: the project's repository over HTTPS, with a token that stays outside.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "broker/settings.hpp"
#include "policy/rules/rule.hpp"
#include "sandbox/view/project.hpp"

namespace egressd {

struct GitRemote {
  std::string host;
  std::string port;  // of HTTPS; empty for the usual one
  std::string path;  // from its first slash, and without ".git"
  bool is_ssh = false;

  std::string authority() const { return port.empty() ? host : host + ":" + port; }
};

// Of an https:// or ssh:// URL, or of USER@HOST:PATH. The error holds no part of it.
tl::expected<GitRemote, std::string> parse_git_remote(std::string_view url);

struct PushAccess {
  std::vector<AllowRule> rules;
  std::vector<CredentialSettings> credentials;
  std::vector<std::pair<std::string, std::string>> git_settings;  // for the command
  std::string summary;
};

// The PATH of `environment` has nothing that the command can write.
// `known` are the run's credentials so far. It asks the user's git, and puts a token that it gets
// there in a variable of this process, which must have one thread. Throws std::runtime_error.
PushAccess plan_push(std::span<const std::string> branches, const Project& project,
                     const Environment& environment, std::span<const CredentialSettings> known);

}  // namespace egressd
