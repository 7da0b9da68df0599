#include "policy/secret_variable.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Texts = std::span<const std::string_view>;

constexpr auto reference_prefixes =
    std::to_array<std::string_view>({"phantom_", "phm_", "vault:", "op://"});

// Whole words of a name, between underscores.
constexpr auto secret_words = std::to_array<std::string_view>(
    {"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIALS", "APIKEY"});
constexpr auto secret_endings = std::to_array<std::string_view>(
    {"TOKEN", "SECRET", "PASSWORD", "_KEY", "_PASS", "_PWD", "_PAT", "_AUTH", "_JWT", "_COOKIE",
     "_DSN", "_KEY_ID", "_KEY_BASE", "_AUTH_CONFIG", "_WEBHOOK", "_WEBHOOK_URL",
     "CONNECTION_STRING", "DATABASE_URL"});
// These say where a secret is, or are public.
constexpr auto harmless_endings =
    std::to_array<std::string_view>({"_FILE", "_PATH", "_DIR", "_DIRECTORY", "PUBLIC_KEY"});

constexpr auto token_prefixes = std::to_array<std::string_view>(
    {"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-", "xoxp-",
     "hvs.", "pypi-AgE", "AIza", "AGE-SECRET-KEY-"});
constexpr std::size_t shortest_token = 20;

bool starts_with_any(std::string_view text, Texts prefixes) {
  return std::ranges::any_of(prefixes, [text](auto prefix) { return text.starts_with(prefix); });
}

bool ends_with_any(std::string_view text, Texts endings) {
  return std::ranges::any_of(endings, [text](auto ending) { return text.ends_with(ending); });
}

bool is_secret_name(std::string_view name) {
  if (ends_with_any(name, harmless_endings)) return false;
  if (ends_with_any(name, secret_endings)) return true;
  while (!name.empty()) {
    if (std::ranges::count(secret_words, take_until(name, '_')) != 0) return true;
  }
  return false;
}

}  // namespace

bool looks_like_token(std::string_view text) {
  return text.size() >= shortest_token && starts_with_any(text, token_prefixes);
}

bool has_url_credential(std::string_view text) {
  for (std::size_t at = text.find("://"); at != std::string_view::npos; at = text.find("://")) {
    text.remove_prefix(at + 3);
    const std::string_view authority = text.substr(0, text.find_first_of("/ \t\n,"));
    const std::size_t end = authority.rfind('@');
    if (end == std::string_view::npos) continue;
    std::string_view password = authority.substr(0, end);
    const std::string_view user = take_until(password, ':');
    const std::string_view credential = password.empty() ? user : password;
    if (starts_with_any(credential, reference_prefixes)) continue;
    if (!password.empty() || user.size() >= shortest_token) return true;
  }
  return false;
}

bool looks_like_secret(std::string_view name, std::string_view value) {
  if (value.empty() || starts_with_any(value, reference_prefixes)) return false;
  return is_secret_name(upper_case(name)) || has_url_credential(value) || looks_like_token(value) ||
         value.find("PRIVATE KEY-----") != std::string_view::npos;
}

}  // namespace egressd
