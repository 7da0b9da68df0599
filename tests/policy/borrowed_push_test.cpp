// A rule that only borrows its host's credential takes no push past a git rule.
#include <gtest/gtest.h>

#include "tests/policy/gate_support.hpp"
#include "tests/policy/rules_text.hpp"

namespace egressd::gate_test {
namespace {

constexpr std::string_view senders_rule =
    "[[allow]]\nhost = 'a.example'\ncredential = 'key'\n"
    "methods = ['GET', 'POST']\npaths = '/app.git/**'\n";
constexpr std::string_view wide_rule = "[[allow]]\nhost = 'a.example'\nmethods = '*'\n";

Policy joined_policy(std::initializer_list<std::string_view> parts) {
  std::string text;
  for (const std::string_view part : parts) text += part;
  return text_test::load_policy(text).value();
}

TEST(BorrowedPush, IsRefusedInEverySpelling) {
  for (const char* refs : {"git.push = ['refs/heads/agent/*']\n", "git.push = []\n"}) {
    expect_verdicts(
        joined_policy({senders_rule, refs, wide_rule, "credential = true\n"}),
        {{"POST https://a.example/app.git/git-receive-pack", "allow"},
         {"POST https://a.example/other.git/git-receive-pack", "body_not_allowed"},
         {"POST https://a.example/app/GIT-Receive-Pack/", "body_not_allowed"},
         {"POST https://a.example/app/git%2dreceive%252dpack?x", "body_not_allowed"},
         {"PUT https://a.example/app/git-receive-pack|X-HTTP-Method: POST", "method_not_allowed"},
         {"GET https://a.example/app/info/refs?service=git-receive-pack", "body_not_allowed"},
         {"GET https://a.example/app/info/refs?service=git-upload-pack", "allow"},
         {"POST https://a.example/other.git/git-upload-pack", "allow"},
         {"GET https://a.example/docs/git-receive-pack.html", "allow"},
         {"POST https://a.example/issues", "allow"}});
  }
}

TEST(BorrowedPush, PassesWhereNoGitRuleLimitsItOrTheRuleNamesTheCredential) {
  const Row push{"POST https://a.example/other.git/git-receive-pack", "allow"};
  expect_verdicts(joined_policy({senders_rule, wide_rule, "credential = true\n"}), {push});
  expect_verdicts(
      joined_policy({senders_rule, "git.push = []\n", wide_rule, "credential = 'key'\n"}), {push});
  expect_verdicts(joined_policy({senders_rule, "git.push = []\n", wide_rule}), {push});
}

TEST(BorrowedPush, IsRefusedIfTheHostsGitRuleHasAnotherCredential) {
  expect_verdicts(joined_policy({"[[allow]]\nhost = 'a.example'\npaths = '/x/**'\ngit.push = []\n",
                                 senders_rule, wide_rule, "credential = true\n"}),
                  {{"POST https://a.example/other.git/git-receive-pack", "body_not_allowed"}});
}

TEST(BorrowedPush, IsRefusedUnderAnOverrideOfARuleThatNamesTheCredential) {
  expect_verdicts(
      joined_policy({senders_rule, "git.push = []\n[[allow]]\nhost = 'a.example'\n",
                     "methods = 'PUT'\ncredential = 'key'\n", wide_rule, "credential = true\n"}),
      {{"PUT https://a.example/o.git/git-receive-pack|X-HTTP-Method: POST", "method_not_allowed"}});
}

TEST(BorrowedPush, MayOpenAPushThatAGitRuleJudges) {
  expect_verdicts(
      joined_policy({"[[allow]]\nhost = 'a.example'\ncredential = true\n", senders_rule,
                     "git.push = ['refs/heads/agent/*']\n"}),
      {{"GET https://a.example/app.git/info/refs?service=git-receive-pack", "allow"},
       {"GET https://a.example/other.git/info/refs?service=git-receive-pack", "body_not_allowed"}});
}

TEST(BorrowedPush, IsNotPutToAPersonWithAFetchOnlyToken) {
  const Policy listed = joined_policy({senders_rule, "git.push = []\n"});
  const Policy asking({listed.allow_rules().begin(), listed.allow_rules().end()}, {}, Mode::ask);
  expect_verdicts(asking,
                  {{"POST https://a.example/other.git/git-receive-pack", "body_not_allowed"}});
  EXPECT_EQ(decide(asking, "POST https://a.example/other.git/git-upload-pack")->rule().credential,
            "key");
}

}  // namespace
}  // namespace egressd::gate_test
