// A credential's `as.sigv4` table as values. Reading it reads no secret.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/local_secret.hpp"

namespace egressd {

class ConfigTable;

struct SigV4Settings {
  std::string region;   // empty: the guest's
  std::string service;  // likewise
  // With this, the source gives the secret key alone. Without it, the whole key as JSON.
  std::optional<LocalSource> access_key_id;
  std::optional<LocalSource> session_token;

  bool operator==(const SigV4Settings&) const = default;
};

SigV4Settings read_sigv4_settings(const ConfigTable& table);

// Whether it can be a region or a service without changing the shape of what is signed.
bool is_scope_name(std::string_view text);

}  // namespace egressd
