// Policy's decisions, and what is forwarded after one.
#include <gmock/gmock.h>

#include "policy/request/forwarding.hpp"
#include "policy/rules/describe.hpp"
#include "tests/policy/gate_support.hpp"

namespace egressd::gate_test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Gate, RefusesByDefault) {
  expect_verdicts(Policy(), {{"GET https://a.test/", "host_not_allowed"}});
  expect_verdicts(Policy({allow("a.test"), allow("*.w.test")}, {}),
                  {{"GET https://A.Test./x", "allow"},
                   {"HEAD https://a.test/", "allow"},
                   {"GET https://x.w.test/", "allow"},
                   {"GET https://x.a.test/", "host_not_allowed"},
                   {"GET https://nota.test/", "host_not_allowed"},
                   {"GET https://w.test/", "host_not_allowed"},
                   {"GET https://y.x.w.test/", "host_not_allowed"},
                   {"GET https://egressd.internal/", "host_not_allowed"},
                   {"GET http://a.test/", "scheme_not_allowed"},
                   {"GET https://a.test:9999/", "port_not_allowed"},
                   {"POST https://a.test/", "method_not_allowed"},
                   {"get https://a.test/", "method_not_allowed"},
                   {"GET https://a.test/?a#b", "malformed_request"},
                   {"GET https://a.test/|Upgrade: h2c", "allow"},
                   {"GET https://a.test/|Upgrade: h2c, websocket", "upgrade_not_allowed"}});
}

TEST(Gate, TakesTheFirstRuleAndBlamesTheFurthest) {
  AllowRule small = allow("x.w.test", {"/up/**"}, {"POST"});
  small.max_request_body = 10;
  const Policy policy(
      {allow("*.w.test", {"/a"}), small, allow("x.w.test"), allow("*.w.test", {"/up/*"}, {"POST"})},
      {});
  EXPECT_EQ(decide(policy, "GET https://x.w.test/a")->rule().index, 0U);
  EXPECT_EQ(decide(policy, "GET https://x.w.test/b")->rule().index, 2U);
  expect_verdicts(policy, {{"POST https://x.w.test/up/1|Content-Length: 11", "request_too_large"}});
  const Refusal refusal = decide(policy, "POST https://x.w.test/b").error();
  EXPECT_EQ(refusal.reason, Reason::path_not_allowed);
  EXPECT_EQ(refusal.rule, "x.w.test");
  EXPECT_THAT(refusal.allowed, HasSubstr("POST https://x.w.test /up/**"));
}

TEST(Gate, ListsHostsAndAdmitsTunnels) {
  AllowRule clear = allow("a.test");
  clear.scheme = Scheme::http;
  DenyRule no_http = deny("a.test");
  no_http.scheme = Scheme::http;
  const Policy policy({allow("a.test"), clear, allow("*.w.test")},
                      {no_http, deny("bad.w.test"), deny("x.w.test", {"/x"})});
  EXPECT_TRUE(policy.lists(host("a.test")));
  EXPECT_TRUE(policy.lists(host("x.w.test")));
  EXPECT_FALSE(policy.lists(host("bad.w.test")));
  EXPECT_FALSE(policy.lists(host("b.test")));
  EXPECT_EQ(verdict(policy.admit_tunnel(host("a.test"), 443)), "allow");
  EXPECT_EQ(verdict(policy.admit_tunnel(host("a.test"), 80)), "denied_by_rule");
  EXPECT_EQ(verdict(policy.admit_tunnel(host("a.test"), 22)), "port_not_allowed");
  EXPECT_EQ(verdict(policy.admit_tunnel(host("bad.w.test"), 443)), "denied_by_rule");
  EXPECT_EQ(verdict(policy.admit_tunnel(host("b.test"), 443)), "host_not_allowed");
  EXPECT_EQ(policy.ports(), (std::vector<std::uint16_t>{80, 443}));
  EXPECT_FALSE(Policy({allow("x.w.test")}, {deny("*.w.test")}).lists(host("x.w.test")));
  EXPECT_FALSE(Policy({allow("a.test")}, {DenyRule{}}).lists(host("a.test")));
}

TEST(Gate, NeedsBothReadingsOfAPath) {
  AllowRule keeps_slash = allow("keeps.test", {"/p/*/issues"});
  keeps_slash.encoded_slash = true;
  const Policy policy({allow("all.test"), allow("a.test", {"/pub/**", "/p/*/issues", "/f/*.txt"}),
                       keeps_slash, allow("two.test", {"/*", "/*/*"})},
                      {});
  expect_verdicts(policy, {{"GET https://all.test/@acme%2fwidget", "allow"},
                           {"GET https://all.test/apt/./pool/a%2b%2b_1%7erc.deb", "allow"},
                           {"GET https://all.test//a/./b%2Fc;d", "allow"},
                           {"GET https://a.test/pub//a%2Fb;c", "allow"},
                           {"GET https://two.test/@acme%2fwidget", "allow"},
                           {"GET https://a.test/pub/..;/admin", "ambiguous_path"},
                           {"GET https://a.test/pub%2Fx", "path_not_allowed"},
                           {"GET https://a.test/f/run.php;.txt", "ambiguous_path"},
                           {"GET https://a.test/p/./issues", "ambiguous_path"},
                           {"GET https://a.test/p/a%2Fb/issues", "ambiguous_path"},
                           {"GET https://a.test/p/a;x%2F./issues", "ambiguous_path"},
                           {"GET https://keeps.test/p/a%2Fb/issues", "allow"},
                           {"GET https://keeps.test/p/a%5Cb/issues", "ambiguous_path"}});
  EXPECT_THAT(decide(policy, "GET https://a.test/p/a%2Fb/issues").error().detail,
              HasSubstr("encoded_slash"));
}

TEST(Gate, DenyRulesCatchEverySpelling) {
  AllowRule all = allow("a.test", {}, {"*"});
  all.encoded_slash = true;
  const Policy policy({all}, {deny("a.test", {"/r/*/hooks", "/admin/"}),
                              deny("a.test", {"/keep/**"}, {"DELETE", "GET"})});
  expect_verdicts(policy, {{"GET https://a.test/r/x/issues", "allow"},
                           {"PUT https://a.test/keep/x", "allow"},
                           {"GET https://a.test/R/x/HOOKS/", "denied_by_rule"},
                           {"GET https://a.test/r/x%2Fy/hooks/", "denied_by_rule"},
                           {"GET https://a.test/r%2Fx%2Fhooks", "denied_by_rule"},
                           {"GET https://a.test/r/x//./%68ooks;v", "denied_by_rule"},
                           {"GET https://a.test/admin", "denied_by_rule"},
                           {"delete https://a.test/keep/x", "denied_by_rule"},
                           {"HEAD https://a.test/keep", "denied_by_rule"},
                           {"GET https://a.test/r/x%2Fy/hooks;v", "ambiguous_path"},
                           {"GET https://a.test//host/admin", "ambiguous_path"},
                           {"TRACE https://a.test/", "method_not_allowed"},
                           {"trace https://a.test/", "method_not_allowed"}});
}

TEST(Gate, MatchesExpressionsOnWholePaths) {
  AllowRule simple = allow("a.test");
  simple.path_regex = PathRegex::parse("/simple/[^/]+/").value();
  AllowRule both = allow("both.test", {"/v1/**"});
  both.path_regex = PathRegex::parse(".*\\.json").value();
  DenyRule secret = deny("b.test");
  secret.path_regex = PathRegex::parse("/s/.*key|/n/[^a-z]").value();
  expect_verdicts(Policy({simple, both, allow("b.test")}, {secret}),
                  {{"GET https://a.test/simple/pip/", "allow"},
                   {"GET https://a.test/simple/pip/x", "path_not_allowed"},
                   {"GET https://a.test/simple/a%2Fb/", "ambiguous_path"},
                   {"GET https://both.test/v1/a.json", "allow"},
                   {"GET https://both.test/v1/a", "path_not_allowed"},
                   {"GET https://both.test/v2/a.json", "path_not_allowed"},
                   {"GET https://b.test/s/keys", "allow"},
                   {"GET https://b.test/n/A", "denied_by_rule"},
                   {"GET https://b.test/S/%ffKEY/", "denied_by_rule"},
                   {"GET https://b.test/s;x/key", "denied_by_rule"}});
}

TEST(Gate, ReadsQueriesAsAnyOriginMight) {
  AllowRule narrow = allow("a.test");
  narrow.query = {key("q", {"*"}), key("sort", {"new", "most *"})};
  DenyRule push = deny("b.test");
  push.query = {key("service", {"git-receive-*"}), key("do_it", {"a b"})};
  expect_verdicts(
      Policy({narrow, allow("b.test")}, {push}),
      {{"GET https://a.test/", "allow"},
       {"GET https://a.test/?%71=a%3Bb%26c&&sort=most+used", "allow"},
       {"GET https://a.test/?sort=new&sort=old", "query_not_allowed"},
       {"GET https://a.test/?Q=1", "query_not_allowed"},
       {"GET https://a.test/?q=1;admin=1", "query_not_allowed"},
       {"GET https://a.test/?sort=new;q=1", "query_not_allowed"},
       {"GET https://a.test/?q=%zz", "query_not_allowed"},
       {"GET https://b.test/?service=git-upload-pack&services=git-receive-pack", "allow"},
       {"GET https://b.test/?service=x&service=git-receive-pack", "denied_by_rule"},
       {"GET https://b.test/?x=1;%53ervice=GIT%2dreceive-pack", "denied_by_rule"},
       {"GET https://b.test/?+service[]=git-receive-pack", "denied_by_rule"},
       {"GET https://b.test/?do.it=a%2Bb%00c", "denied_by_rule"},
       {"GET https://b.test/?%u0073ervice=git-receive-pack", "denied_by_rule"}});
}

TEST(Gate, JudgesMethodOverridesToo) {
  AllowRule other = allow("a.test", {}, {"PATCH"});
  other.credential = "admin";
  AllowRule small = allow("a.test", {}, {"PUT"});
  small.max_request_body = 1;
  const Policy policy({allow("a.test", {}, {"POST"}), allow("a.test"), other, small},
                      {deny("a.test", {"/x"}, {"GET"})});
  expect_verdicts(
      policy, {{"POST https://a.test/|X-HTTP-Method-Override: get|Content-Length: 9", "allow"},
               {"POST https://a.test/?method=DELETE&_method=", "allow"},
               {"POST https://a.test/|X-HTTP-Method-Override: DELETE", "method_not_allowed"},
               {"POST https://a.test/|x_http_method: GET, DELETE", "method_not_allowed"},
               {"POST https://a.test/|X-Method-Override: PATCH", "method_not_allowed"},
               {"DELETE https://a.test/|X-Method-Override: GET", "method_not_allowed"},
               {"POST https://a.test/?a=1;%5FMethod=delete", "method_not_allowed"},
               {"POST https://a.test/?.method=DELETE", "method_not_allowed"},
               {"POST https://a.test/?_method=GET,GET,GET,GET,GET,DELETE", "method_not_allowed"},
               {"POST https://a.test/?_method=PUT|Content-Length: 2", "request_too_large"},
               {"POST https://a.test/x?_method=GET", "denied_by_rule"}});
}

TEST(Gate, LimitsBodies) {
  AllowRule search = allow("search.test");
  search.max_request_body = 5;
  const Policy policy({allow("a.test", {}, {"*"}), search}, {});
  expect_verdicts(policy, {{"GET https://a.test/|Content-Length: 0", "allow"},
                           {"GET https://a.test/|Content-Length: 1", "body_not_allowed"},
                           {"POST https://a.test/|Content-Length: 33554432", "allow"},
                           {"POST https://a.test/|Content-Length: 33554433", "request_too_large"},
                           {"GET https://search.test/|Content-Length: 5", "allow"},
                           {"GET https://search.test/|Content-Length: 6", "request_too_large"}});
  const Permit chunked = decide(policy, "GET https://a.test/|Transfer-Encoding: chunked").value();
  EXPECT_EQ(chunked.max_request_body(), 0U);
  EXPECT_EQ(chunked.oversize_reason(), Reason::body_not_allowed);
}

AllowRule with_credential(GuestCredentials handling) {
  AllowRule rule = allow("a.test");
  rule.credential = "gh";
  rule.guest_credentials = handling;
  return rule;
}

TEST(Gate, RefusesForeignCredentials) {
  expect_verdicts(
      Policy({with_credential(GuestCredentials::refuse)}, {}),
      {{"GET https://a.test/?token=phantom_gh|X-Api-Key: phantom_gh", "allow"},
       {"GET https://a.test/|Authorization: bearer phantom_gh", "allow"},
       {"GET https://a.test/|Authorization: token phantom_gh", "allow"},
       {"GET https://a.test/|Authorization: Basic eDpwaGFudG9tX2do", "allow"},   // x:phantom_gh
       {"GET https://a.test/|Authorization: Basic cGhhbnRvbV9naDo=", "allow"},   // phantom_gh:
       {"GET https://a.test/|Authorization: Basic eDp5", "foreign_credential"},  // x:y
       {"GET https://a.test/|Authorization: Basic ====", "foreign_credential"},
       {"GET https://a.test/|Authorization: Basic", "foreign_credential"},
       {"GET https://a.test/|Authorization: Bearer phantom_gh2", "foreign_credential"},
       {"GET https://a.test/|Authorization: phantom_gh|Authorization: own", "foreign_credential"},
       {"GET https://a.test/|x_api_key: own", "foreign_credential"},
       {"GET https://a.test/|Cookie: a=b", "foreign_credential"},
       {"GET https://a.test/?a=1;Access%5Ftoken=own", "foreign_credential"}});
}

TEST(Gate, RefusalsRepeatNoValues) {
  AllowRule rule = with_credential(GuestCredentials::refuse);
  rule.query = {key("_method", {"*"})};
  const Policy policy({rule}, {});
  for (const char* rest : {"?x=CANARY", "?_method=CANARY", "|X-HTTP-Method: CANARY",
                           "|Cookie: CANARY", "|Upgrade: CANARY", "?CANARY#"}) {
    const auto result = decide(policy, std::string("GET https://a.test/") + rest);
    ASSERT_FALSE(result) << rest;
    EXPECT_THAT(result.error().detail + result.error().allowed, Not(HasSubstr("CANARY")));
  }
}

std::string show(const Fields& fields) {
  std::string out;
  for (const Field& field : fields)
    out.append("|").append(field.name).append(": ").append(field.value);
  return out;
}

std::string forwarded(const AllowRule& rule, const std::string& text) {
  const Policy policy({rule}, {});
  const RequestHead head = request(text);
  const Target target = locate(head, {}).value();
  const ForwardedRequest owner(head, target, policy.decide(head, target).value());
  const OutgoingRequest& sent = owner.request();
  std::string out = std::string(sent.authority).append(sent.path);
  if (sent.query) out.append("?").append(*sent.query);
  return out + show(sent.fields);
}

TEST(Forwarding, KeepsEndToEndBytesAndDropsTheRest) {
  EXPECT_EQ(forwarded(allow("a.test"),
                      "GET https://A.test.:443/d//x%3Ay?sig=a%2Bb&&q=[1]&token=t|zZ: 1|"
                      "Connection: close, X-Hop|x-hop: 1|Keep-Alive: 1|TE: trailers|Trailer: A|"
                      "Upgrade: h2c|HTTP2-Settings: x|Proxy-Authorization: x|Forwarded: x|"
                      "X_Forwarded_For: x|X-Original-URL: /x|x_rewrite_url: /x|Content-Length: 0|"
                      "Transfer_Encoding: chunked|Expect: 100-continue|Authorization: own|zZ: 2"),
            "a.test/d//x%3Ay?sig=a%2Bb&&q=[1]&token=t|zZ: 1|Expect: 100-continue|"
            "Authorization: own|zZ: 2");
}

TEST(Forwarding, StripsGuestCredentials) {
  AllowRule rule = allow("a.test");
  rule.credential = "gh";
  EXPECT_EQ(forwarded(rule,
                      "GET https://a.test/?a=%2b&KEY=k&b;token=t&keys=1|Authorization: own|"
                      "Cookie: c|Private_Token: t|Accept: */*"),
            "a.test/?a=%2b&keys=1|Accept: */*");
  EXPECT_EQ(forwarded(rule, "GET https://a.test/?api%5fkey=k"), "a.test/");
  EXPECT_EQ(forwarded(rule, "GET https://a.test/?"), "a.test/?");
  rule.query = {key("key", {"*"})};
  EXPECT_EQ(forwarded(rule, "GET https://a.test/?key=k"), "a.test/?key=k");
  EXPECT_EQ(
      forwarded(with_credential(GuestCredentials::pass), "GET https://a.test/?key=k|Cookie: c"),
      "a.test/?key=k|Cookie: c");
}

TEST(Forwarding, FiltersReplies) {
  Fields fields{{"Connection", "x-hop"}, {"ETag", "1"},
                {"X-Hop", "1"},          {"Alt-Svc", "h3"},
                {"egressd-reason", "x"}, {"Proxy-Status", "x"},
                {"Content-Length", "1"}, {"Transfer-Encoding", "chunked"},
                {"Set-Cookie", "a"}};
  filter_response_fields(fields);
  EXPECT_EQ(show(fields), "|ETag: 1|Set-Cookie: a");
}

TEST(Describe, ShowsRulesButNoAddresses) {
  AllowRule rule = allow("a.test", {"/\xc3\xbc/**"});
  rule.port = 8443;
  rule.credential = "gh";
  rule.query = {key("q", {"\"*"})};
  rule.addresses = {IpRange::parse("10.0.0.0/8").value()};
  const Policy policy({rule}, {deny("a.test", {"/x"})});
  EXPECT_EQ(describe_as_json(policy, "box", "d1"),
            R"({"version":1,"sandbox":"box","policy":"d1","allow":[{"name":"a.test",)"
            R"("hosts":["a.test"],"methods":["GET"],"paths":["/\u00fc/**"],"scheme":"https",)"
            R"("port":8443,"query":{"q":["\"*"]},"credential":"gh","guest_credentials":"strip"}],)"
            R"("deny":[{"name":"not a.test","hosts":["a.test"],"paths":["/x"]}]})"
            "\n");
  const std::string text = describe_as_text(policy, "box", "d1");
  EXPECT_THAT(text, HasSubstr("a.test: GET https://a.test:8443 /\\xc3\\xbc/** query q=\"*"));
  EXPECT_THAT(text, HasSubstr("not a.test: any method a.test /x"));
  EXPECT_THAT(text, Not(HasSubstr("10.0.0.0")));
  EXPECT_THAT(describe_as_text(Policy(), "box", "d1"), HasSubstr("Nothing is allowed"));
}

}  // namespace
}  // namespace egressd::gate_test
