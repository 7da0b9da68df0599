// Which roots are trusted: by the proxy for origins, and by a guest for the proxy. The proxy's own
// CA is never added to the former.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "certs/openssl.hpp"

namespace egressd {

class Authority;

// Makes `context` trust the system's roots and the certificates in `ca_file`. It does not turn
// verification on. Parsing the roots is slow, so share one context between threads. Throws
// std::runtime_error if the file cannot be read or holds no certificate.
void load_trust(SSL_CTX* context, const std::optional<std::filesystem::path>& ca_file);

// The distribution's PEM file of roots, if it has one.
std::optional<std::filesystem::path> system_bundle_path();

// The system's roots, if any, followed by the CA. Throws std::runtime_error if they cannot be read.
std::string trust_bundle(const Authority& authority);

}  // namespace egressd
