#include "sandbox/run/known_files.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "certs/trust.hpp"
#include "policy/credential_files.hpp"
#include "policy/secret_variable.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::array system_credentials{"/etc/shadow",
                                        "/etc/shadow-",
                                        "/etc/gshadow",
                                        "/etc/gshadow-",
                                        "/etc/ssl/private",
                                        "/etc/krb5.keytab",
                                        "/etc/ssh/ssh_host_rsa_key",
                                        "/etc/ssh/ssh_host_ecdsa_key",
                                        "/etc/ssh/ssh_host_ed25519_key",
                                        "/etc/apt/auth.conf",
                                        "/etc/apt/auth.conf.d",
                                        "/etc/kubernetes",
                                        "/etc/letsencrypt",
                                        "/etc/wireguard",
                                        "/var/lib/cloud"};

// Each names a credential's file, which may be anywhere.
constexpr std::array credential_variables{"AWS_SHARED_CREDENTIALS_FILE",
                                          "AWS_WEB_IDENTITY_TOKEN_FILE",
                                          "AZURE_FEDERATED_TOKEN_FILE",
                                          "AZURE_CONFIG_DIR",
                                          "CLOUDSDK_CONFIG",
                                          "GOOGLE_APPLICATION_CREDENTIALS",
                                          "DOCKER_CONFIG",
                                          "GH_CONFIG_DIR",
                                          "GNUPGHOME",
                                          "KUBECONFIG",
                                          "NETRC",
                                          "PGPASSFILE",
                                          "XAUTHORITY"};

constexpr std::array home_settings{
    ".npmrc",        ".yarnrc",           ".yarnrc.yml",      ".config/pip/pip.conf",
    ".pip/pip.conf", ".condarc",          ".m2/settings.xml", ".gradle/gradle.properties",
    ".gitconfig",    ".config/git/config"};

std::string variable(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

// Under each home, and under $XDG_CONFIG_HOME for those that belong there.
template <typename Names>
std::vector<Path> in_homes(const Environment& environment, const Names& names) {
  constexpr std::string_view config = ".config/";
  const std::string moved_config = variable(environment, "XDG_CONFIG_HOME");
  const std::vector<Path> homes = home_folders(environment);
  std::vector<Path> paths;
  for (const std::string_view name : names) {
    for (const Path& home : homes) paths.push_back(home / name);
    if (name.starts_with(config) && moved_config.starts_with('/')) {
      paths.push_back(Path(moved_config) / name.substr(config.size()));
    }
  }
  return paths;
}

bool sets_credential(std::string_view line) {
  const std::string lower = lower_case(line);
  for (const std::string_view mark : {"<password>", "<passphrase>", "authorization:"}) {
    if (lower.find(mark) != std::string::npos) return true;
  }
  // npm's keys hold colons of their own: //host/:_authToken=...
  const bool has_equals = lower.find('=') != std::string::npos;
  std::string_view key =
      trim(std::string_view(lower).substr(0, lower.find(has_equals ? '=' : ':')));
  if (key.size() == lower.size()) return false;
  for (const std::string_view ending : {"token", "_auth", "authident", "password", "secret"}) {
    if (key.ends_with(ending)) return true;
  }
  return false;
}

std::string without_url_users(std::string line) {
  for (std::size_t at = line.find("://"); at != std::string::npos; at = line.find("://", at)) {
    at += 3;
    const std::size_t end =
        std::string_view(line).substr(0, line.find_first_of("/ \t", at)).rfind('@');
    if (end != std::string::npos && end >= at) line.erase(at, end + 1 - at);
  }
  return line;
}

std::vector<Path> existing_files(const std::vector<Path>& candidates) {
  std::set<Path> found;
  for (const Path& candidate : candidates) {
    std::error_code error;
    if (std::filesystem::is_regular_file(candidate, error)) {
      found.insert(std::filesystem::canonical(candidate));
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace

std::vector<Path> home_folders(const Environment& environment) {
  std::vector<Path> homes;
  if (const std::string home = variable(environment, "HOME"); home.starts_with('/')) {
    homes.emplace_back(home);
  }
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> texts{};
  getpwuid_r(geteuid(), &entry, texts.data(), texts.size(), &found);
  if (found != nullptr && found->pw_dir[0] == '/' &&
      std::ranges::count(homes, Path(found->pw_dir)) == 0) {
    homes.emplace_back(found->pw_dir);
  }
  return homes;
}

std::vector<Path> credential_paths(const Environment& environment) {
  std::vector<Path> paths = in_homes(environment, home_credential_paths);
  if (geteuid() == 0)
    paths.insert(paths.end(), system_credentials.begin(), system_credentials.end());
  for (const char* name : credential_variables) {
    const std::string list = variable(environment, name);
    for (std::string_view rest = list; !rest.empty();) {
      if (const std::string_view path = take_until(rest, ':'); !path.empty())
        paths.emplace_back(path);
    }
  }
  return paths;
}

std::vector<Path> settings_paths(const Environment& environment) {
  std::vector<Path> paths = in_homes(environment, home_settings);
  for (const char* name : {"NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "PIP_CONFIG_FILE"}) {
    if (const std::string path = variable(environment, name); !path.empty())
      paths.emplace_back(path);
  }
  return paths;
}

std::optional<std::string> without_credentials(std::string_view text) {
  std::string kept;
  bool has_changed = false;
  while (!text.empty()) {
    const std::string line(take_until(text, '\n'));
    const bool is_dropped = sets_credential(line);
    const bool is_edited = has_url_credential(line);
    has_changed = has_changed || is_dropped || is_edited;
    if (!is_dropped) kept += (is_edited ? without_url_users(line) : line) + "\n";
  }
  return has_changed ? std::optional(kept) : std::nullopt;
}

std::vector<Path> system_bundles() {
  return existing_files({system_bundle_paths.begin(), system_bundle_paths.end()});
}

std::vector<Path> java_truststores(const Environment& environment) {
  std::vector<Path> homes;
  if (const std::string home = variable(environment, "JAVA_HOME"); !home.empty()) {
    homes.emplace_back(home);
  }
  std::vector<Path> programs;
  const std::string search_path = variable(environment, "PATH");
  for (std::string_view rest = search_path; !rest.empty();) {
    programs.push_back(Path(take_until(rest, ':')) / "java");
  }
  for (const Path& java : existing_files(programs))
    homes.push_back(java.parent_path().parent_path());
  std::vector<Path> stores{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"};
  for (const Path& home : homes) {
    stores.push_back(home / "lib/security/cacerts");
    stores.push_back(home / "jre/lib/security/cacerts");
  }
  return existing_files(stores);
}

}  // namespace egressd
