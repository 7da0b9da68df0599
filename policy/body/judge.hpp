// Body rules at work. A request passes only if all of it that an origin could act on was read and
// understood, so whatever cannot be parsed is refused. The verdict depends on the bytes alone, not
// on how they arrived.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

#include "policy/reason.hpp"
#include "policy/rules/rule.hpp"
#include "wire/http_head.hpp"

namespace egressd {

// The most that is read of a body, before and after it is decompressed.
inline constexpr std::size_t max_judged_body = std::size_t{1024} * 1024;

// A refusal in the words of the guest's own protocol, which its client shows.
struct ProtocolReply {
  unsigned status = 403;
  std::string_view content_type;
  std::string body;
};

struct BodyRefusal {
  Refusal refusal;
  std::optional<ProtocolReply> reply;
};

using BodyVerdict = tl::expected<void, BodyRefusal>;

// `request` is as it would go upstream. `start` is the whole body or, under `git`, `graphql` and
// `mcp`, more than max_judged_body of it. A rule without a body rule passes everything.
BodyVerdict judge_body(const AllowRule& rule, const OutgoingRequest& request,
                       std::string_view start);

// For a request that has passed: whether its reply may hold MCP's list of tools.
bool may_list_tools(const AllowRule& rule, const OutgoingRequest& request, std::string_view body);

// False if the rule refuses this method whatever the body is.
bool body_rule_takes(const BodyRule& rule, std::string_view method);

// Whether some git server could read the path as that of a push.
bool could_be_push(std::string_view path);

}  // namespace egressd
