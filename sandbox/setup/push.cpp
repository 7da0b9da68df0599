#include "sandbox/setup/push.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

#include "os/notice.hpp"
#include "os/subprocess.hpp"
#include "policy/config/rules.hpp"
#include "wire/ascii.hpp"
#include "wire/text.hpp"

namespace egressd {
namespace {

struct Forge {
  std::string_view host;
  std::string_view ssh_host;  // for SSH on port 443
  const char* user;
  std::array<const char*, 2> variables;
};

constexpr auto forges = std::to_array<Forge>(
    {{"github.com", "ssh.github.com", "x-access-token", {"GH_TOKEN", "GITHUB_TOKEN"}},
     {"gitlab.com", "altssh.gitlab.com", "oauth2", {"GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"}}});

// The remote is the user's own choice and is verified by TLS, so it may be on a private network.
constexpr std::string_view push_rules = R"(
[[allow]]
name = "push"
host = {host}
port = {port}
addresses = ["0.0.0.0/0", "::/0"]
methods = ["GET", "POST"]
paths = [{paths}]
max_request_body = "2GiB"
git.push = [{refs}]
)";

// Runs the user's programs with the user's settings, but none that a command could have planted.
class UsersPrograms {
 public:
  UsersPrograms(const Path& git_folder, const Environment& environment)
      : git_folder_("--git-dir=" + git_folder.native()), path_(value_of(environment, "PATH")) {
    Environment chosen = environment;
    chosen.erase("PATH");
    // There is no terminal to ask at.
    chosen.insert_or_assign("GIT_TERMINAL_PROMPT", "0");
    chosen.insert_or_assign("GIT_ASKPASS", "");
    for (const auto& [name, value] : chosen)
      variables_.push_back(fmt::format("{}={}", name, value));
  }

  std::string output(std::vector<std::string> command) const {
    std::string text = run_for_output(std::move(command), path_, variables_).value_or("");
    return text.erase(text.find_last_not_of('\n') + 1);
  }

  // git uses the first of several URLs.
  std::string first_setting(const std::string& key) const {
    const std::string all = git({"config", "--get-all", key});
    return all.substr(0, all.find('\n'));
  }

  std::string git(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"git", git_folder_});
    return output(std::move(arguments));
  }

  // Away from the project, where a helper's relative path or imports could find a command's files.
  std::string stored_login(const std::string& url) const {
    return output(
        {"sh", "-c", R"(printf 'url=%s\n' "$0" | git "$1" credential fill)", url, git_folder_});
  }

 private:
  std::string git_folder_;
  std::string path_;
  std::vector<std::string> variables_;
};

// Of lines that each have a key, `separator` and a value.
std::string value_in(std::string_view lines, std::string_view key, char separator) {
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    if (take_until(line, separator) == key) return std::string(line);
  }
  return {};
}

std::string choose_remote(const UsersPrograms& programs) {
  std::string names = programs.git({"remote"});
  if (!names.empty() && names.find('\n') == npos) return names;
  if (("\n" + names + "\n").find("\norigin\n") != npos) return "origin";
  throw std::runtime_error(
      "--push needs a git repository with one remote, or with one named origin");
}

// ssh's name for a host may be an alias.
GitRemote locate_remote(const std::string& url, const UsersPrograms& programs) {
  auto remote = parse_git_remote(url);
  if (!remote) throw std::runtime_error("--push: the remote's URL " + remote.error());
  if (!remote->is_ssh) return *remote;
  const std::string real =
      value_in(programs.output({"ssh", "-G", "--", remote->host}), "hostname", ' ');
  if (const auto host = Host::parse(real)) remote->host = host->url_text();
  for (const Forge& forge : forges) {
    if (remote->host == forge.ssh_host) remote->host = forge.host;
  }
  return *remote;
}

CredentialSettings find_token(const GitRemote& remote, const std::string& url,
                              const UsersPrograms& programs, const Environment& environment) {
  CredentialSettings credential{.name = "push",
                                .hosts = {Host::parse(remote.host).value()},
                                .place = {CredentialPlace::Kind::basic, "x-access-token"}};
  const auto* forge = std::ranges::find(forges, remote.authority(), &Forge::host);
  for (const char* name :
       forge == forges.end() ? std::span<const char* const>() : forge->variables) {
    if (trim(value_of(environment, name)).empty()) continue;
    credential.source = EnvSource{name};
    credential.place.name = forge->user;
    return credential;
  }
  const std::string login = programs.stored_login(url);
  std::string token = value_in(login, "password", '=');
  if (!token.empty()) credential.place.name = value_in(login, "username", '=');
  // gh would answer for any host with a token from its variables.
  if (token.empty() && !environment.contains("GH_ENTERPRISE_TOKEN") &&
      !environment.contains("GITHUB_ENTERPRISE_TOKEN")) {
    token = programs.output({"gh", "auth", "token", "--hostname", remote.authority()});
  }
  if (token.empty()) {
    throw std::runtime_error(fmt::format(
        "--push found no token for {}, and an SSH key cannot be limited to branches. {} a token "
        "with git's credential helper",
        remote.authority(),
        forge == forges.end() ? "Store" : fmt::format("Export {}, or store", forge->variables[0])));
  }
  // There it is withheld from the command and masked, as every credential's variable is.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet
  if (setenv("EGRESSD_PUSH_TOKEN", token.c_str(), 1) != 0) throw_errno("cannot keep the token");
  credential.source = EnvSource{"EGRESSD_PUSH_TOKEN"};
  return credential;
}

std::vector<AllowRule> rules_for(const GitRemote& remote, std::span<const std::string> branches) {
  const auto add = [](std::string& list, const std::string& item) {
    append_json_string(list, item);
    list += ',';
  };
  std::string paths;
  for (const char* ending : {"/info/refs", "/git-upload-pack", "/git-receive-pack"}) {
    for (const char* suffix : {"", ".git"}) add(paths, remote.path + suffix + ending);
  }
  std::string refs;
  for (const std::string& glob : branches)
    add(refs, glob.starts_with("refs/") ? glob : "refs/heads/" + glob);
  ConfigDocument document(fmt::format(push_rules, fmt::arg("host", '"' + remote.host + '"'),
                                      fmt::arg("port", remote.port.empty() ? "443" : remote.port),
                                      fmt::arg("paths", paths), fmt::arg("refs", refs)),
                          "--push");
  std::vector<AllowRule> rules = read_rules(document.root(), Grants()).allow;
  if (const auto result = document.finish(); !result) throw std::runtime_error(result.error());
  return rules;
}

}  // namespace

tl::expected<GitRemote, std::string> parse_git_remote(std::string_view url) {
  const bool has_scheme = url.find("://") != npos;
  const std::string scheme = has_scheme ? lower_case(take_until(url, ':')) : "ssh";
  if (has_scheme) url.remove_prefix(2);
  if (scheme != "https" && scheme != "ssh" && scheme != "git+ssh")
    return tl::unexpected<std::string>("must be HTTPS or SSH, since a token is sent only over TLS");
  if (!has_scheme && url.find(':') >= url.find('/'))
    return tl::unexpected<std::string>("is a local path, which needs --write and no --push");
  std::string_view authority = take_until(url, has_scheme ? '/' : ':');
  authority.remove_prefix(authority.rfind('@') + 1);
  const std::size_t colon = authority.ends_with(']') ? npos : authority.rfind(':');
  const auto host = Host::parse(authority.substr(0, colon));
  const std::string_view port =
      colon == npos || scheme != "https" ? "" : authority.substr(colon + 1);
  while (url.starts_with('/')) url.remove_prefix(1);
  while (url.ends_with('/')) url.remove_suffix(1);
  if (url.ends_with(".git")) url.remove_suffix(4);
  const auto is_plain = [](char c) {
    return is_alphanumeric(c) || std::string_view("/-._~+@%").find(c) != npos;
  };
  if (!host || url.empty() || !std::ranges::all_of(url, is_plain) ||
      (!port.empty() && !parse_decimal(port))) {
    return tl::unexpected<std::string>("has no plain host and path");
  }
  return GitRemote{host->url_text(), std::string(port == "443" ? "" : port),
                   fmt::format("/{}", url), scheme != "https"};
}

PushAccess plan_push(std::span<const std::string> branches, const Project& project,
                     const Environment& environment, std::span<const CredentialSettings> known) {
  if (!project.git_folder) throw std::runtime_error("--push needs a git repository");
  const UsersPrograms programs(*project.git_folder, environment);
  // A command may clone without a review, but any change to this setting is held.
  const Path above = project.git_common.value_or("").parent_path().parent_path();
  if ((has_been_writable(above, project) || exists(project.no_git_mark())) &&
      programs.git({"config", "--local", "--bool", "egressd.trusted"}) != "true") {
    throw std::runtime_error(
        "--push: an earlier command could have made this repository. If `git remote -v` is right, "
        "run `git config egressd.trusted true`");
  }
  const std::string name = choose_remote(programs);
  const std::string push_url = programs.git({"remote", "get-url", "--push", "--", name});
  const std::string fetch_url = programs.git({"remote", "get-url", "--", name});
  const GitRemote target = locate_remote(push_url, programs);
  const GitRemote source = fetch_url == push_url ? target : locate_remote(fetch_url, programs);

  PushAccess access{rules_for(target, branches)};
  const auto https_url = [](const GitRemote& one, const std::string& url) {
    return fmt::format("https://{}{}{}", one.authority(), one.path,
                       one.is_ssh || url.ends_with(".git") ? ".git" : "");
  };
  const auto has_login = [&target](const CredentialSettings& one) {
    return one.place.kind == CredentialPlace::Kind::basic &&
           std::ranges::count(one.hosts, Host::parse(target.host).value()) != 0;
  };
  const auto found = std::ranges::find_if(known, has_login);
  if (found == known.end()) {
    access.credentials = {find_token(target, target.is_ssh ? https_url(target, push_url) : push_url,
                                     programs, environment)};
    while (std::ranges::count(known, access.credentials[0].name, &CredentialSettings::name) != 0)
      access.credentials[0].name += "-token";
  }
  const CredentialScope scope = (found == known.end() ? access.credentials[0] : *found).scope();
  scope.attach_to(access.rules.front());
  if (source.authority() + source.path != target.authority() + target.path) {
    AllowRule& rule = access.rules.emplace_back(rules_for(source, {}).front());
    rule.name = "fetch";
    if (source.authority() == target.authority()) scope.attach_to(rule);
  }

  // The longest match wins, so these outrank the user's own rewriting of URLs.
  const std::string written = programs.first_setting("remote." + name + ".url");
  const std::string written_push = programs.first_setting("remote." + name + ".pushurl");
  const auto rewrite = [&access](const std::string& to, const char* key, const std::string& from) {
    if (!from.empty() && (!from.starts_with("https://") || from.find('@') == npos))
      access.git_settings.emplace_back(fmt::format("url.{}.{}", to, key), from);
  };
  rewrite(https_url(source, fetch_url), "insteadOf", written);
  rewrite(https_url(target, push_url), written_push.empty() ? "pushInsteadOf" : "insteadOf",
          written_push.empty() ? written : written_push);
  access.summary = fmt::format("git may fetch {}{}, and push to {}", target.authority(),
                               target.path, printable(join_words(branches)));
  return access;
}

}  // namespace egressd
