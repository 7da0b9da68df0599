#include "broker/fingerprint.hpp"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <new>

namespace egressd {

Fingerprint::Fingerprint(std::string_view token) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(token.data());
  if (SHA256(bytes, token.size(), digest_.data()) == nullptr) throw std::bad_alloc();
}

bool Fingerprint::matches(const Fingerprint& other) const {
  return CRYPTO_memcmp(digest_.data(), other.digest_.data(), digest_.size()) == 0;
}

}  // namespace egressd
