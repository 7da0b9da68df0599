#include "certs/truststore.hpp"

#include <openssl/pem.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>
#include <string_view>

#include "certs/authority.hpp"

namespace egressd {
namespace {

void append_number(std::string& out, std::uint64_t number, int bytes) {
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
}

void append_sized(std::string& out, std::string_view text, int size_bytes) {
  append_number(out, text.size(), size_bytes);
  out += text;
}

std::string first_certificate_der(const std::string& pem) {
  const BioPtr input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  unsigned char* data = nullptr;
  long size = 0;
  if (!input || PEM_bytes_read_bio(&data, &size, nullptr, PEM_STRING_X509, input.get(), nullptr,
                                   nullptr) != 1) {
    throw std::runtime_error("cannot encode the CA for Java: " + openssl_error());
  }
  std::string der(reinterpret_cast<const char*>(data), static_cast<std::size_t>(size));
  OPENSSL_free(data);
  return der;
}

}  // namespace

// JKS rather than PKCS #12, in which OpenSSL 3.0 cannot mark a certificate as trusted for Java.
std::string java_truststore(const Authority& authority) {
  std::string store;
  append_number(store, 0xfeedfeed, 4);
  append_number(store, 2, 4);  // the format's version
  append_number(store, 1, 4);  // entries
  append_number(store, 2, 4);  // the entry's kind: a trusted certificate
  append_sized(store, "egressd", 2);
  append_number(store, 0, 8);  // when it was added
  append_sized(store, "X.509", 2);
  append_sized(store, first_certificate_der(authority.certificate_pem()), 4);

  // The checksum covers the password in UTF-16, a phrase that the format fixes, and the store.
  std::string summed;
  for (const unsigned char c : std::string_view("changeit")) append_number(summed, c, 2);
  summed += "Mighty Aphrodite" + store;
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(summed.data()), summed.size(), digest.data());
  return store.append(digest.begin(), digest.end());
}

}  // namespace egressd
