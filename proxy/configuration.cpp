#include "proxy/configuration.hpp"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "policy/config/reader.hpp"
#include "policy/config/rules.hpp"
#include "policy/policy.hpp"
#include "policy/presets/use.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

// Stops soon after `limit` bytes, so the caller sees that there are too many.
tl::expected<std::string, std::error_code> read_file(const std::filesystem::path& path,
                                                     std::size_t limit) {
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rbe"));
  std::string bytes;
  std::array<char, 16384> block{};
  while (file && bytes.size() <= limit && std::feof(file.get()) == 0 &&
         std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (file && std::ferror(file.get()) == 0) return bytes;
  return tl::make_unexpected(std::error_code(errno, std::generic_category()));
}

std::string digest_of(std::string_view text, std::span<const std::string> allow_flags,
                      const std::string& presets) {
  // Neither the text nor a flag can hold a NUL, so no two inputs join into the same bytes.
  std::string all(text);
  for (const std::string& flag : allow_flags) all += '\0' + flag;
  if (!presets.empty()) all += '\0' + presets;
  std::array<std::uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(all.data()), all.size(), digest.data());
  return to_hex(std::span(digest).first(8));
}

std::vector<CredentialScope> scopes_of(const std::vector<CredentialSettings>& credentials) {
  std::vector<CredentialScope> scopes;
  scopes.reserve(credentials.size());
  for (const CredentialSettings& one : credentials) scopes.push_back({one.name, one.hosts});
  return scopes;
}

void read_settings(const ConfigTable& root, Configuration& configuration) {
  root.require("version", "version = 1, at the top of the file").integer(1, 1);
  root["mode"].choice({"enforce"});
  configuration.describe = root["describe"].boolean().value_or(true);
  configuration.credentials = read_credentials(root);
  configuration.ca = read_ca_settings(root);
  configuration.listen = read_listen_settings(root);
  configuration.limits = read_limits(root);
  configuration.upstream = read_upstream_settings(root);
  configuration.log = read_log_settings(root);
  configuration.audit = read_audit_settings(root);
  configuration.dns_answer = read_dns_answer(root);
  configuration.tests = read_test_cases(root);
}

}  // namespace

tl::expected<Configuration, std::string> parse_configuration(
    std::string_view text, const std::filesystem::path& file,
    std::span<const std::string> allow_flags, std::span<const std::string> use_flags) {
  Configuration configuration;
  std::vector<AllowRule> extra_rules;
  for (const std::string& flag : allow_flags) {
    auto rule = parse_allow_flag(flag);
    if (!rule) return tl::make_unexpected(rule.error());
    for (const std::string& warning : warnings_about(*rule)) {
      configuration.warnings.push_back("--allow: warning: " + warning);
    }
    extra_rules.push_back(std::move(*rule));
  }
  std::vector<PresetChoice> choices;
  for (const std::string& flag : use_flags) {
    auto choice = parse_preset_choice(flag);
    if (!choice) return tl::make_unexpected("--use: " + choice.error());
    choices.push_back(std::move(*choice));
  }

  ConfigDocument document(text, file);
  const ConfigTable root = document.root();
  read_settings(root, configuration);
  const std::vector<CredentialScope> scopes = scopes_of(configuration.credentials);
  const UsedPresets presets = read_presets(root, scopes, choices);
  extra_rules.insert(extra_rules.end(), presets.rules.begin(), presets.rules.end());
  for (const std::string& warning : presets.flag_warnings) {
    configuration.warnings.push_back("--use: warning: " + warning);
  }
  Rules rules = read_rules(root, scopes, std::move(extra_rules));
  warn_of_unattached_credentials(root, presets, rules.allow);
  const auto warnings = document.finish();
  if (!warnings) return tl::make_unexpected(warnings.error());

  configuration.warnings.insert(configuration.warnings.begin(), warnings->begin(), warnings->end());
  configuration.policy = std::make_shared<Policy>(std::move(rules.allow), std::move(rules.deny));
  configuration.digest = digest_of(document.text(), allow_flags, presets.text);
  if (!file.empty()) configuration.source = file;
  return configuration;
}

tl::expected<Configuration, std::string> load_configuration(
    const std::optional<std::filesystem::path>& file, std::span<const std::string> allow_flags,
    std::span<const std::string> use_flags) {
  if (!file) return parse_configuration("version = 1\n", {}, allow_flags, use_flags);
  const auto text = read_file(*file, max_config_size);
  if (!text) {
    return tl::make_unexpected(
        fmt::format("{}: error: cannot read the file ({}); name a readable TOML file",
                    printable(file->native(), 4096), text.error().message()));
  }
  return parse_configuration(*text, *file, allow_flags, use_flags);
}

}  // namespace egressd
