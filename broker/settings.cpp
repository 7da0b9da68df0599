#include "broker/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "policy/config/reader.hpp"
#include "policy/request/field_name.hpp"
#include "policy/request/guest_credentials.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Kind = CredentialPlace::Kind;

constexpr std::size_t max_name_size = 64;

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [punctuation](char c) {
    return is_alphanumeric(c) || punctuation.find(c) != std::string_view::npos;
  });
}

// These frame, route or negotiate a request, or are meant for one hop only.
bool is_reserved_field(std::string_view name) {
  static constexpr FieldNames reserved(
      "accept-encoding", "connection", "content-encoding", "content-length", "expect", "forwarded",
      "host", "http2-settings", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade",
      "via", "x-http-method", "x-http-method-override", "x-method-override", "x-original-url",
      "x-rewrite-url");
  return reserved.contains(name) || field_starts_with(name, "proxy-") ||
         field_starts_with(name, "x-forwarded-");
}

std::vector<Host> read_hosts(const ConfigValue& value) {
  std::vector<Host> hosts;
  for (const ConfigValue& item : value.list()) {
    const auto text = item.string();
    if (!text) continue;
    if (text->find('*') != std::string::npos) {
      item.error("a credential's hosts are exact names: list each one instead of a wildcard");
    } else if (auto host = Host::parse_configured(*text)) {
      hosts.push_back(std::move(*host));
    } else {
      item.error(host.error());
    }
  }
  return hosts;
}

std::optional<std::string_view> fault_of(const CredentialPlace& place) {
  if (place.kind == Kind::header && !is_token(place.name)) {
    return "as.header is a header's name alone, such as \"x-api-key\"";
  }
  if (place.kind == Kind::header && is_reserved_field(place.name)) {
    return "this header frames or routes the request, so it cannot carry a secret: name the one "
           "that the API reads, such as \"x-api-key\"";
  }
  if (place.kind == Kind::basic &&
      (place.name.find(':') != std::string::npos || !is_field_value(place.name))) {
    return "as.basic is the user's name alone, with no ':' or control character: the secret is "
           "the password";
  }
  if (place.kind == Kind::query && !is_made_of(place.name, "-._~")) {
    return "as.query is a key alone, of letters, digits and - . _ ~, such as \"api_key\"";
  }
  return std::nullopt;
}

CredentialSettings read_credential(const std::string& name, const ConfigTable& table) {
  CredentialSettings credential = read_credential_use(name, table);
  credential.source = read_source(table["from"]);
  credential.fetching = read_fetch_settings(table["from"]);
  credential.is_per_sandbox = table["per_sandbox"].boolean().value_or(false);
  if (credential.is_per_sandbox && as_local(credential.source)) {
    table["per_sandbox"].error("a variable or a file has one value for all; remove this key");
  }
  return credential;
}

}  // namespace

CredentialSettings read_credential_use(const std::string& name, const ConfigTable& table) {
  if (!is_made_of(name, "-_.") || name.size() > max_name_size)
    table.error("a credential's name is 1 to 64 letters, digits, '-', '_' and '.'");
  return {.name = name,
          .hosts = read_hosts(table.require("hosts", R"(hosts = ["api.example.com"])")),
          .place = read_place(table["as"]),
          .guest_env = read_variable_name(table["guest_env"])};
}

CredentialPlace read_place(const ConfigValue& value) {
  constexpr std::string_view choices =
      R"(as = "bearer", as.header = "NAME", as.basic = "USER", as.query = "KEY" or )"
      R"(as = "sigv4")";
  if (value.is_string() && equals_ignoring_case(value.string().value_or(""), "sigv4"))
    return {Kind::sigv4};
  if (!value.is_table()) {
    if (value && !(value.is_string() && equals_ignoring_case(*value.string(), "bearer"))) {
      value.error(fmt::format("this is no place for a secret: write {}", choices));
    }
    return {};
  }
  static constexpr auto kinds = std::to_array<std::pair<std::string_view, Kind>>(
      {{"header", Kind::header}, {"basic", Kind::basic}, {"query", Kind::query}});
  CredentialPlace place;
  int count = 0;
  for (const auto& [key, kind] : kinds) {
    const ConfigValue entry = value.table()[key];
    if (entry) ++count;
    const auto name = entry.string();
    if (!name) continue;
    place = {kind, *name};
    if (const auto fault = fault_of(place)) entry.error(*fault);
  }
  if (const ConfigValue entry = value.table()["sigv4"]) {
    ++count;
    place = {.kind = Kind::sigv4, .sigv4 = read_sigv4_settings(entry.table())};
  }
  if (count != 1)
    value.table().error(fmt::format("a credential has exactly one place: {}", choices));
  return place;
}

std::string CredentialSettings::stand_in() const { return stand_in_for(name); }

CredentialScope CredentialSettings::scope() const {
  return {.name = name,
          .hosts = hosts,
          .header = place.kind == Kind::header ? place.name : "",
          .query_key = place.kind == Kind::query ? place.name : "",
          .signs_for_aws = place.kind == Kind::sigv4};
}

std::vector<LocalSource> CredentialSettings::local_secrets() const {
  std::vector<LocalSource> secrets = local_secrets_of(source);
  if (place.sigv4.access_key_id) secrets.push_back(*place.sigv4.access_key_id);
  if (place.sigv4.session_token) secrets.push_back(*place.sigv4.session_token);
  return secrets;
}

std::vector<CredentialSettings> read_credentials(const ConfigTable& root) {
  std::vector<CredentialSettings> credentials;
  std::set<std::string> guest_variables;
  for (const auto& [name, value] : root["credential"].table().entries()) {
    if (!value.is_table()) {
      value.error("each credential is a table with a name, such as [credential.github]");
      continue;
    }
    const CredentialSettings& added =
        credentials.emplace_back(read_credential(name, value.table()));
    if (added.guest_env && !guest_variables.insert(*added.guest_env).second) {
      value.table()["guest_env"].error(
          "another credential has this guest_env: keep it on only one");
    }
  }
  return credentials;
}

}  // namespace egressd
