// One value of a credential, ready to send. It goes only to the credential's own hosts, over https,
// whatever the policy says. Immutable, so any thread may use it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "broker/mask_patterns.hpp"
#include "broker/secret.hpp"
#include "broker/settings.hpp"
#include "wire/http_head.hpp"

namespace egressd {

class Token {
 public:
  Token(const CredentialSettings& settings, const Secret& secret);

  // Removes what the guest put in the credential's place, adds the secret there, and asks for an
  // uncompressed reply. `request` then holds views of this token and maybe of `query_scratch`,
  // which its query may already view. False, with nothing changed, unless `verified` is an https
  // origin on one of the credential's hosts.
  [[nodiscard]] bool inject(OutgoingRequest& request, const Origin& verified,
                            std::string& query_scratch) const;

  // Overwrites the secret with '*' in a complete text. For a body, use a Masker.
  void mask(std::span<char> text) const;

  const MaskPatterns& patterns() const { return patterns_; }

 private:
  std::vector<Host> hosts_;
  CredentialPlace place_;
  Secret injected_;  // the whole field value, or key=value
  MaskPatterns patterns_;
};

}  // namespace egressd
