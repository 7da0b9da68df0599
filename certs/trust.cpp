#include "certs/trust.hpp"

#include <openssl/ssl.h>

#include <array>
#include <stdexcept>
#include <system_error>

#include "certs/authority.hpp"
#include "certs/pem_file.hpp"

namespace egressd {

void load_trust(SSL_CTX* context, const std::optional<std::filesystem::path>& ca_file) {
  if (SSL_CTX_set_default_verify_paths(context) != 1) {
    throw std::runtime_error("cannot load the system's roots: " + openssl_error());
  }
  if (!ca_file) return;
  const X509ChainPtr roots = read_certificates(*ca_file, "[upstream] ca_file");
  X509_STORE* store = SSL_CTX_get_cert_store(context);
  for (int i = 0; i < sk_X509_num(roots.get()); ++i) {
    if (X509_STORE_add_cert(store, sk_X509_value(roots.get(), i)) != 1) {
      throw std::runtime_error("cannot trust [upstream] ca_file: " + openssl_error());
    }
  }
}

std::optional<std::filesystem::path> system_bundle_path() {
  static constexpr std::array bundles{
      "/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Alpine, Arch
      "/etc/pki/tls/certs/ca-bundle.crt",    // Fedora, Red Hat
      "/etc/ssl/ca-bundle.pem",              // SUSE
      "/etc/ssl/cert.pem",
  };
  for (const char* bundle : bundles) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(bundle, ignored)) return bundle;
  }
  return std::nullopt;
}

std::string trust_bundle(const Authority& authority) {
  const auto path = system_bundle_path();
  std::string bundle = path ? read_pem_text(*path, "the system's bundle of roots") : std::string();
  if (!bundle.empty() && bundle.back() != '\n') bundle += '\n';
  return bundle + authority.certificate_pem();
}

}  // namespace egressd
