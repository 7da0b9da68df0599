#include "daemon/control/approval_routes.hpp"

#include <fmt/format.h>

#include "daemon/approvals/lasting_rule.hpp"
#include "daemon/control/service.hpp"
#include "policy/body/strict_json.hpp"
#include "wire/ascii.hpp"
#include "wire/time.hpp"

namespace egressd {
namespace {

constexpr std::size_t longest_note = 1000;

nlohmann::json describe_approval(const Approval& approval, std::size_t waiting, bool takes_rule) {
  const ApprovalQuestion& question = approval.question;
  nlohmann::json one{{"id", approval.id},
                     {"sandbox", question.sandbox},
                     {"method", question.method},
                     {"scheme", question.is_https ? "https" : "http"},
                     {"host", question.host},
                     {"port", question.port},
                     {"path", question.path},
                     {"waiting", waiting},
                     {"asked", time_text(approval.asked)},
                     {"expires", time_text(approval.expires)},
                     {"scopes", nlohmann::json::array({"once"})},
                     {"breadths", nlohmann::json::object()}};
  if (question.query) one["query"] = *question.query;
  if (question.size) one["size"] = *question.size;
  for (const auto& [key, text] :
       {std::pair("credential", &question.credential), std::pair("body", &question.body),
        std::pair("reason", &question.reason), std::pair("rule", &question.rule)}) {
    if (!text->empty()) one[key] = *text;
  }
  for (std::size_t index = 0; index < breadth_names.size(); ++index) {
    if (const auto coverage = Coverage::of(question, static_cast<Breadth>(index)))
      one["breadths"][std::string(breadth_names.at(index))] = coverage->text();
  }
  if (one["breadths"].empty()) return one;
  one["scopes"].push_back("run");
  if (takes_rule) one["scopes"].push_back("always");
  return one;
}

// The error is a sentence.
tl::expected<Decision, std::string> read_decision(const nlohmann::json& body,
                                                  const nlohmann::json& offer,
                                                  const ApprovalQuestion& question) {
  std::map<std::string, std::string> given{
      {"decision", ""}, {"scope", "once"}, {"breadth", "path"}, {"note", ""}, {"via", ""}};
  if (!body.is_object()) return tl::unexpected<std::string>("The body must be an object.");
  for (const auto& [key, value] : body.items()) {
    if (!given.contains(key) || !value.is_string() ||
        value.get<std::string>().size() > longest_note)
      return tl::unexpected(
          fmt::format("`{}` is not understood. The keys are decision, scope, breadth, note and "
                      "via, each a text of up to {} bytes.",
                      printable(key, 40), longest_note));
    given[key] = value.get<std::string>();
  }
  if (given["decision"] != "allow" && given["decision"] != "deny")
    return tl::unexpected<std::string>(R"(`decision` must be "allow" or "deny".)");
  const auto scopes = offer.at("scopes").get<std::vector<std::string>>();
  if (std::ranges::count(scopes, given["scope"]) == 0) {
    const char* why = question.rule.empty()
                          ? R"("always" needs a policy file of its own that egressd can write)"
                          : "its rule asks about each request";
    return tl::unexpected(
        fmt::format("The scope of this question can be {}: {}.", fmt::join(scopes, " or "), why));
  }
  const auto* breadth = std::ranges::find(breadth_names, given["breadth"]);
  if (breadth == breadth_names.end())
    return tl::unexpected<std::string>("`breadth` must be path, prefix or host.");
  Decision decision{.allows = given["decision"] == "allow",
                    .scope = static_cast<Scope>(std::ranges::find(scope_names, given["scope"]) -
                                                scope_names.begin()),
                    .note = given["note"],
                    .via = given["via"]};
  if (decision.scope == Scope::once) return decision;
  decision.coverage = Coverage::of(question, static_cast<Breadth>(breadth - breadth_names.begin()));
  if (decision.coverage) return decision;
  return tl::unexpected(fmt::format(
      "No rule can name this request's {}. Choose the breadth host, or answer once.", *breadth));
}

Task<ControlReply> carry_out(Keeper& keeper, Approval approval, Decision decision) {
  std::string detail = decision.allows ? "allowed" : "denied";
  if (decision.scope == Scope::once) detail += " once";
  if (decision.coverage) detail += ' ' + decision.coverage->text();
  if (decision.scope == Scope::run) detail += " for as long as the sandbox runs";
  const bool adds_rule = decision.scope == Scope::always;
  // A deny rule would cut the requests off without the note.
  if (!adds_rule || !decision.allows) keeper.approvals().settle(approval, decision);
  if (adds_rule) {
    const std::string rule = decision.coverage.value().rule(decision.allows);
    const auto added = co_await add_rule(keeper, approval.question.sandbox, rule);
    if (!added)
      co_return problem(409,
                        fmt::format("The request {}, and no rule was added: {}",
                                    decision.allows ? "still waits" : "is denied", added.error()));
    if (decision.allows) keeper.approvals().settle(approval, decision);
    detail += " by a new rule in " + *added;
  }
  co_return json_reply({{"id", approval.id},
                        {"decision", decision.allows ? "allow" : "deny"},
                        {"scope", scope_names.at(static_cast<std::size_t>(decision.scope))},
                        {"detail", detail}});
}

}  // namespace

Task<ControlReply> answer_on_approvals(Keeper& keeper, const ControlRequest& request,
                                       std::string id) {
  if (request.method != (id.empty() ? "GET" : "POST"))
    co_return problem(405, "The list of questions takes GET, and one question takes POST.");
  if (id.empty()) {
    nlohmann::json all = nlohmann::json::array();
    const auto questions = keeper.approvals().questions();
    for (const auto& question : questions) {
      const bool takes_rule = co_await can_add_rule(keeper, question.first.question.sandbox);
      all.push_back(describe_approval(question.first, question.second, takes_rule));
    }
    co_return json_reply({{"approvals", all}});
  }
  const auto body = parse_strict_json(request.body);
  if (!body) co_return problem(400, body.error());
  auto approval = keeper.approvals().find(id);
  bool takes_rule = false;
  // No other answer waits for a disk.
  const nlohmann::json scope = body->contains("scope") ? body->at("scope") : "once";
  if (approval && scope != "once" && scope != "run") {
    takes_rule = co_await can_add_rule(keeper, approval->question.sandbox);
    approval = keeper.approvals().find(id);
  }
  if (!approval)
    co_return problem(404,
                      "No such question waits. It was answered, it timed out, or its guest left.");
  auto decision =
      read_decision(*body, describe_approval(*approval, 0, takes_rule), approval->question);
  if (!decision) co_return problem(422, decision.error());
  decision->by = request.peer;
  ControlReply reply = co_await carry_out(keeper, *approval, *decision);
  co_return reply;
}

}  // namespace egressd
