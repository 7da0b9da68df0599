// What judge_body() shares with the code for each protocol.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "policy/body/judge.hpp"

namespace egressd {

// A POST, or another method that the rule takes, with no body.
struct BodySubject {
  const AllowRule& rule;
  const OutgoingRequest& request;
  std::string_view start;
};

BodyVerdict judge_protocol(const GitRule& rule, const BodySubject& subject);
BodyVerdict judge_protocol(const GraphQlRule& rule, const BodySubject& subject);
BodyVerdict judge_protocol(const McpRule& rule, const BodySubject& subject);

// `detail` is one sentence of printable ASCII.
tl::unexpected<BodyRefusal> refuse_body(std::string detail,
                                        std::optional<ProtocolReply> reply = std::nullopt);
// The words of a ProtocolReply.
std::string blocked_because(std::string_view detail);

bool matches_any_glob(std::span<const std::string> globs, std::string_view text);

}  // namespace egressd
