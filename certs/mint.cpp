#include "certs/mint.hpp"

#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/x509v3.h>

#include <array>
#include <initializer_list>
#include <string>

#include "policy/request/host.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

struct Extension {
  int nid;
  const char* value;  // in the syntax of x509v3_config(5)
};

bool set_random_serial(X509* certificate) {
  const std::unique_ptr<BIGNUM, decltype(&BN_free)> serial(BN_new(), BN_free);
  return serial && BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
         BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr;
}

bool set_time(ASN1_TIME* field, std::chrono::sys_seconds time) {
  return ASN1_TIME_set(field, time.time_since_epoch().count()) != nullptr;
}

X509Ptr start_certificate(EVP_PKEY* key, const Validity& validity) {
  X509Ptr certificate(X509_new());
  X509* raw = certificate.get();
  const bool done = raw != nullptr && X509_set_version(raw, X509_VERSION_3) == 1 &&
                    set_random_serial(raw) && set_time(X509_getm_notBefore(raw), validity.start) &&
                    set_time(X509_getm_notAfter(raw), validity.end) &&
                    X509_set_pubkey(raw, key) == 1;
  if (!done) return nullptr;
  return certificate;
}

bool set_subject(X509* certificate, const std::string& common_name) {
  const auto* text = reinterpret_cast<const unsigned char*>(common_name.c_str());
  const std::unique_ptr<X509_NAME, decltype(&X509_NAME_free)> name(X509_NAME_new(), X509_NAME_free);
  return name &&
         X509_NAME_add_entry_by_NID(name.get(), NID_commonName, MBSTRING_ASC, text, -1, -1, 0) ==
             1 &&
         X509_set_subject_name(certificate, name.get()) == 1;
}

bool add_extension(X509* certificate, X509* issuer, const Extension& wanted) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
      X509V3_EXT_nconf_nid(nullptr, &context, wanted.nid, wanted.value), X509_EXTENSION_free);
  return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
}

X509Ptr sign(X509* certificate, std::initializer_list<Extension> extensions, X509* issuer,
             EVP_PKEY* issuer_key) {
  if (X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) != 1) return nullptr;
  for (const Extension& extension : extensions) {
    if (!add_extension(certificate, issuer, extension)) return nullptr;
  }
  if (X509_sign(certificate, issuer_key, EVP_sha256()) <= 0) return nullptr;
  // A parsed certificate keeps its encoding; a built one is encoded again in every handshake.
  X509Ptr parsed(X509_dup(certificate));
  // Fills the cache of extensions now, before threads share the object.
  if (!parsed || X509_check_purpose(parsed.get(), -1, 0) != 1) return nullptr;
  return parsed;
}

}  // namespace

KeyPtr generate_key() { return KeyPtr(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")); }

X509Ptr mint_root(EVP_PKEY* key, const Validity& validity) {
  const X509Ptr root = start_certificate(key, validity);
  std::array<std::uint8_t, EVP_MAX_MD_SIZE> digest{};
  if (!root || X509_pubkey_digest(root.get(), EVP_sha256(), digest.data(), nullptr) != 1 ||
      !set_subject(root.get(), "egressd CA " + to_hex(std::span(digest).first(6)))) {
    return nullptr;
  }
  return sign(root.get(),
              {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
               {NID_key_usage, "critical,keyCertSign,cRLSign"},
               {NID_subject_key_identifier, "hash"}},
              root.get(), key);
}

X509Ptr mint_leaf(const Host& host, EVP_PKEY* key, const Validity& validity, X509* issuer,
                  EVP_PKEY* issuer_key) {
  const X509Ptr leaf = start_certificate(key, validity);
  // A common name holds only 64 bytes, so the host stands in the alternative name alone.
  if (!leaf || !set_subject(leaf.get(), "egressd leaf")) return nullptr;
  // A Host holds no comma, so it cannot add a second name here.
  const std::string name = host.literal() ? "IP:" + host.literal()->text() : "DNS:" + host.text();
  return sign(leaf.get(),
              {{NID_basic_constraints, "critical,CA:FALSE"},
               {NID_key_usage, "critical,digitalSignature"},
               {NID_ext_key_usage, "serverAuth"},
               {NID_subject_alt_name, name.c_str()},
               {NID_subject_key_identifier, "hash"},
               {NID_authority_key_identifier, "keyid,issuer"}},
              issuer, issuer_key);
}

}  // namespace egressd
