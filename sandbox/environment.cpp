#include "sandbox/environment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "policy/secret_variable.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

// They name proxies, sockets and trust files that do not exist inside, and would win over ours.
constexpr auto stale_variables = std::to_array<std::string_view>(
    {"http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "no_proxy", "npm_config_proxy",
     "npm_config_https_proxy", "npm_config_cafile", "pip_proxy", "pip_cert", "cargo_http_proxy",
     "cargo_http_cainfo", "dbus_session_bus_address"});

// An AWS client signs with these. One pair serves every AWS credential, since the rule picks the
// key.
void add_aws_stand_ins(Variables& variables, std::span<const CredentialSettings> credentials) {
  for (const CredentialSettings& credential : credentials) {
    if (credential.place.kind != CredentialPlace::Kind::sigv4) continue;
    for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}) {
      if (std::ranges::find(variables, name, &Variable::name) != variables.end()) continue;
      variables.push_back({name, credential.stand_in()});
    }
  }
}

}  // namespace

void add_proxy_variables(Variables& variables, const std::string& authority) {
  const auto add_in_both_cases = [&variables](const std::string& name, const std::string& value) {
    variables.push_back({name, value});
    variables.push_back({upper_case(name), value});
  };
  add_in_both_cases("http_proxy", "http://" + authority);
  add_in_both_cases("https_proxy", "http://" + authority);
  add_in_both_cases("no_proxy", "localhost,127.0.0.1,::1");
}

void add_trust_variables(Variables& variables, const std::string& bundle) {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
                           "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}) {
    variables.push_back({name, bundle});
  }
}

void add_stand_ins(Variables& variables, std::span<const CredentialSettings> credentials) {
  for (const CredentialSettings& credential : credentials) {
    if (!credential.guest_env) continue;
    if (std::ranges::find(variables, *credential.guest_env, &Variable::name) != variables.end()) {
      throw std::runtime_error(fmt::format("{} is taken; give credential `{}` another guest_env",
                                           *credential.guest_env, credential.name));
    }
    variables.push_back({*credential.guest_env, credential.stand_in()});
  }
  add_aws_stand_ins(variables, credentials);
}

Environment read_environment(const char* const* entries) {
  Environment environment;
  for (; *entries != nullptr; ++entries) {
    std::string_view value = *entries;
    const std::string_view name = take_until(value, '=');
    if (!name.empty()) environment.emplace(name, value);
  }
  return environment;
}

std::string value_of(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

CleanEnvironment clean_environment(const Environment& inherited,
                                   std::span<const CredentialSettings> credentials,
                                   const Environment& withheld, std::span<const std::string> kept,
                                   const std::function<bool(std::string_view)>& holds_credential) {
  Environment stand_ins;
  for (const CredentialSettings& credential : credentials) {
    if (const auto* source = std::get_if<EnvSource>(&credential.source)) {
      stand_ins[source->variable] = credential.stand_in();
    }
    if (credential.guest_env) stand_ins[*credential.guest_env] = credential.stand_in();
  }
  Variables aws;
  add_aws_stand_ins(aws, credentials);
  for (const Variable& variable : aws) stand_ins[variable.name] = variable.value;
  CleanEnvironment clean{.variables = stand_ins};
  for (const auto& [name, value] : inherited) {
    const bool is_kept = std::ranges::count(kept, name) != 0;
    const bool is_credential =
        stand_ins.contains(name) || withheld.contains(name) || holds_credential(value);
    if (is_kept && is_credential) {
      throw std::runtime_error(fmt::format(
          "--keep-env {} would hand over a credential of the policy; egressd adds that itself",
          printable(name)));
    }
    if (stand_ins.contains(name) || std::ranges::count(stale_variables, lower_case(name)) != 0) {
      continue;
    }
    if (is_credential || (!is_kept && looks_like_secret(name, value))) {
      clean.removed.push_back(name);
    } else {
      clean.variables.emplace(name, value);
    }
  }
  return clean;
}

}  // namespace egressd
