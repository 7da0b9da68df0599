// One value of a credential, ready to send. It goes only to the credential's own hosts, over https,
// whatever the policy says. Immutable, so any thread may use it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "broker/mask_patterns.hpp"
#include "broker/secret.hpp"
#include "broker/settings.hpp"
#include "broker/sigv4/key.hpp"
#include "wire/http_head.hpp"

namespace egressd {

class AwsSignature;
struct SigningPlan;

class Token {
 public:
  Token(const CredentialSettings& settings, const Secret& secret);
  Token(const CredentialSettings& settings, AwsKey key);

  // Removes what the guest put in the credential's place, adds the secret there, and asks for an
  // uncompressed reply. `request` then holds views of this token and maybe of `query_scratch`,
  // which its query may already view. False, with nothing changed, unless `verified` is an https
  // origin on one of the credential's hosts.
  [[nodiscard]] bool inject(OutgoingRequest& request, const Origin& verified,
                            std::string& query_scratch) const;

  // Null unless this is an AWS key, which is never injected and signs instead.
  const SigV4Settings* sigv4() const { return aws_key_ ? &place_.sigv4 : nullptr; }

  // As inject(), with null for false. `request` then holds views of the result too.
  [[nodiscard]] std::unique_ptr<AwsSignature> sign(OutgoingRequest& request, const Origin& verified,
                                                   const SigningPlan& plan) const;

  // Overwrites the secret with '*' in a complete text. For a body, use a Masker.
  void mask(std::span<char> text) const;

  const MaskPatterns& patterns() const { return patterns_; }

 private:
  bool may_go_to(const Origin& verified) const;

  std::vector<Host> hosts_;
  CredentialPlace place_;
  std::optional<Secret> injected_;  // the whole field value, or key=value
  MaskPatterns patterns_;
  std::optional<AwsKey> aws_key_;
};

}  // namespace egressd
