// The gate. Nothing is allowed unless an allow rule matches and no deny rule does, and only the
// gate can make the Permit that the later stages ask for. A Policy never changes, so threads share
// it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

#include "policy/reason.hpp"
#include "policy/request/host.hpp"
#include "policy/request/target.hpp"
#include "policy/rules/cost.hpp"
#include "wire/http_head.hpp"

namespace egressd {

// Proof that one request passed the gate. It points into its Policy, which must outlive it.
class Permit {
 public:
  const AllowRule& rule() const { return *rule_; }
  const Origin& origin() const { return origin_; }

  // A declared length has been checked against this. A chunked body must be, as it streams.
  std::uint64_t max_request_body() const { return max_request_body_; }
  // body_not_allowed when the limit is 0, else request_too_large.
  Reason oversize_reason() const;
  Refusal oversize_refusal() const;

  // Whether the guest sent a credential of its own, which the rule strips.
  bool strips_foreign_credential() const { return strips_foreign_credential_; }

  // Whether the request asks for a WebSocket, which the rule allows.
  bool is_websocket() const { return is_websocket_; }

  // Unless the mode is `enforce`: why no rule allows the request. Nothing if one does.
  std::optional<Reason> would_deny() const { return would_deny_; }

 private:
  friend class Policy;
  Permit(const AllowRule& rule, Origin origin, std::uint64_t max_request_body)
      : rule_(&rule), origin_(std::move(origin)), max_request_body_(max_request_body) {}

  const AllowRule* rule_;
  std::shared_ptr<const AllowRule> made_rule_;  // for a request that no rule lists
  Origin origin_;
  std::uint64_t max_request_body_;
  bool strips_foreign_credential_ = false;
  bool is_websocket_ = false;
  std::optional<Reason> would_deny_;
};

// The rules that name one host, in the order of the file.
struct HostRules {
  std::vector<const AllowRule*> allow;
  std::vector<const DenyRule*> deny;
  MatchingCost cost;  // zero unless the policy is bounded
};

// What no rule allows is refused, waits for a person, or passes. Deny rules and the address gate
// always hold.
enum class Mode : std::uint8_t { enforce, ask, observe };
std::string_view mode_name(Mode mode);

class Policy {
 public:
  Policy() = default;  // refuses everything
  // A bounded one, as a tenant's is, refuses a target that is too long for its host's cost.
  Policy(std::vector<AllowRule> allow, std::vector<DenyRule> deny, Mode mode = Mode::enforce,
         bool is_bounded = false);
  Policy(Policy&&) = default;
  Policy& operator=(Policy&&) = default;
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;
  ~Policy() = default;

  // For DNS and SNI: whether an allow rule names the host, on a scheme and port that no deny rule
  // closes entirely. False for egressd.internal.
  bool lists(const Host& host) const;

  // Whether a CONNECT may be accepted. The requests inside still have to pass `decide`.
  tl::expected<void, Refusal> admit_tunnel(const Host& host, std::uint16_t port) const;

  // Whether a connection there is a tcp tunnel: the first allow rule for that host and port says
  // so. It still has to pass `decide`.
  bool is_tcp(const Host& host, std::uint16_t port) const;
  bool has_tcp_rules() const { return has_tcp_rules_; }

  // Every stage before the lookup. `target` is what locate() made of `head`.
  tl::expected<Permit, Refusal> decide(const RequestHead& head, const Target& target) const;

  Mode mode() const { return mode_; }
  bool is_bounded() const { return is_bounded_; }
  // Of a bounded one: a host pattern, and its cost.
  std::pair<std::string, std::uint64_t> costliest_host() const;
  // The same rules, whatever the mode.
  Policy enforced() const { return {allow_, deny_, Mode::enforce, is_bounded_}; }
  const HostRules& rules_for(const Host& host) const;
  std::span<const AllowRule> allow_rules() const { return allow_; }
  std::span<const DenyRule> deny_rules() const { return deny_; }
  // The ports of the allow rules, ascending, each once.
  std::vector<std::uint16_t> ports() const;

 private:
  struct NameHash {
    using is_transparent = void;
    std::size_t operator()(std::string_view name) const {
      return std::hash<std::string_view>{}(name);
    }
  };
  using Index = std::unordered_map<std::string, HostRules, NameHash, std::equal_to<>>;

  tl::expected<Permit, Refusal> decide_tcp(const Origin& origin) const;
  tl::expected<Permit, Refusal> enforce(const RequestHead& head, const Target& target) const;
  tl::expected<Permit, Refusal> decide_unlisted(const RequestHead& head, const Target& target,
                                                Refusal enforced) const;
  bool is_borrowed_push(const Target& target, const Permit& permit) const;
  void note_git_credential(AllowRule& rule) const;
  void build_index();
  void add_up_costs();
  const HostRules& wildcard_rules_for(const Host& host) const;

  std::vector<AllowRule> allow_;
  std::vector<DenyRule> deny_;
  std::vector<std::string> stand_ins_;        // sorted
  std::vector<std::string> git_credentials_;  // that git rules send; sorted
  // Each entry is complete: an exact host's holds the wildcard rules that cover it too.
  Index exact_;
  Index wildcard_;
  HostRules unlisted_;
  bool has_tcp_rules_ = false;
  Mode mode_ = Mode::enforce;
  bool is_bounded_ = false;
};

}  // namespace egressd
