// SHA-256 of text that comes in pieces, in the lower-case hexadecimal that AWS signs.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

namespace egressd {

class Sha256 {
 public:
  Sha256();

  void add(std::string_view text);
  // Starts afresh afterwards.
  std::string finish();

  static std::string of(std::string_view text);

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

}  // namespace egressd
