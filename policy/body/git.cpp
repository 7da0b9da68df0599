// git.push: fetches pass, and a push passes if every ref that it updates is named.
#include <fmt/core.h>

#include <vector>

#include "policy/body/content.hpp"
#include "policy/body/protocols.hpp"
#include "policy/request/percent.hpp"
#include "wire/ascii.hpp"
#include "wire/git_push.hpp"

namespace egressd {
namespace {

// A body that git-upload-pack reads is not judged, so no reading of the request may be a push.
bool is_fetch(const OutgoingRequest& request, std::string_view type) {
  return type == "application/x-git-upload-pack-request" &&
         request.path.ends_with("/git-upload-pack") && !could_be_push(request.path);
}

BodyVerdict judge_updates(const GitRule& rule, const GitPush& push) {
  std::vector<std::string_view> reasons;
  std::string detail;
  for (const RefUpdate& update : push.updates) {
    std::string_view reason = "blocked by egressd: another ref of this push is refused";
    std::string_view act;
    if (push.has_options) {
      // One can ask the server to merge into another branch.
      reason = "blocked by egressd: push options are not allowed";
      act = "push options for";
    } else if (!matches_any_glob(rule.push, update.ref)) {
      reason = "blocked by egressd: the policy allows no push to this ref";
      act = "a push to";
    } else if (update.is_delete && !rule.allows_delete) {
      reason = "blocked by egressd: the policy allows no deletes";
      act = "deleting";
    }
    reasons.push_back(reason);
    if (detail.empty() && !act.empty()) {
      detail = fmt::format("The rule does not allow {} {}.", act, printable(update.ref));
    }
  }
  if (detail.empty()) return {};
  if (!push.wants_report) return refuse_body(detail);
  // git shows nothing of a reply to its POST unless the status is 200.
  return refuse_body(detail, ProtocolReply{200, "application/x-git-receive-pack-result",
                                           write_push_rejection(push, reasons)});
}

}  // namespace

bool could_be_push(std::string_view path) {
  return lower_case(percent_decode(percent_decode(path))).find("git-receive-pack") != npos;
}

BodyVerdict judge_protocol(const GitRule& rule, const BodySubject& subject) {
  const OutgoingRequest& request = subject.request;
  if (request.method != "POST") return {};
  const auto type = media_type_of(request.fields);
  if (!type) return refuse_body(type.error());
  if (request.query) return refuse_body("A POST of git's has no query.");
  if (is_fetch(request, *type)) return {};
  if (*type != "application/x-git-receive-pack-request" ||
      !request.path.ends_with("/git-receive-pack")) {
    return refuse_body("By its path and Content-Type, the POST is neither a git fetch nor a push.");
  }
  const auto content = decode_content(request.fields, subject.start);
  if (!content) return refuse_body(content.error());
  const auto push = parse_git_push(content->text);
  if (!push) return refuse_body(fmt::format("The push cannot be read: {}.", push.error()));
  return judge_updates(rule, *push);
}

}  // namespace egressd
