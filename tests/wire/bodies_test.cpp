// The parsers behind body rules.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "wire/git_push.hpp"
#include "wire/graphql.hpp"

namespace egressd {
namespace {

using testing::ElementsAre;

std::string pkt_line(const std::string& data) {
  return fmt::format("{:04x}{}", data.size() + 4, data);
}

std::string command(char new_digit, const std::string& rest, std::size_t digits = 40) {
  return pkt_line(std::string(digits, 'a') + " " + std::string(digits, new_digit) + " " + rest);
}

TEST(GitPush, ReadsCommandsUpToThePack) {
  const std::string body = pkt_line("shallow " + std::string(40, 'c')) +
                           command('b', std::string("refs/heads/a") + '\0' + " side-band-64k") +
                           command('0', "refs/tags/v1\n", 64) + "0000PACK";
  const GitPush push = parse_git_push(body).value();
  ASSERT_EQ(push.updates.size(), 2U);
  EXPECT_EQ(push.updates[0].ref, "refs/heads/a");
  EXPECT_FALSE(push.updates[0].is_delete);
  EXPECT_EQ(push.updates[1].ref, "refs/tags/v1");
  EXPECT_TRUE(push.updates[1].is_delete);
  EXPECT_TRUE(push.wants_side_band);
  for (std::size_t size = 0; size < body.size() - 4; ++size) {
    EXPECT_FALSE(parse_git_push(std::string_view(body).substr(0, size))) << size;
  }
}

TEST(GitPush, RefusesWhatServersCouldReadAnotherWay) {
  const std::string good = command('b', "refs/heads/a");
  for (const std::string& commands :
       {"0001" + good, "0004" + good, "0000" + good, "-004" + good, pkt_line("push-cert") + good,
        good + command('b', std::string("refs/heads/b") + '\0' + "push-options"),
        command('b', "refs/heads/a/../main"), command('b', "refs/heads/a refs/heads/main"),
        command('b', "refs/heads/a\nrefs/heads/main"), command('b', "HEAD"),
        command('b', "refs/heads//a"), command('g', "refs/heads/a"),
        command('b', "refs/heads/a", 41)}) {
    EXPECT_FALSE(parse_git_push(commands + "0000")) << commands;
  }
}

TEST(GitPush, OfferingOptionsIsNotSendingAny) {
  const std::string start =
      command('b', std::string("refs/heads/a") + '\0' + "push-options") + "0000";
  EXPECT_FALSE(parse_git_push(start + "0000PACK").value().has_options);
  EXPECT_TRUE(parse_git_push(start + pkt_line("merge") + "0000PACK").value().has_options);
  EXPECT_TRUE(parse_git_push(start + "000").value().has_options);
}

TEST(GraphQl, FindsRootFieldsBehindAliasesAndFragments) {
  const auto outline = outline_graphql(R"graphql(
    # mutation { no }
    query Q($a: In = {b: "}"}) @live { x: one(s: """ ) } """) { inner ...Deep } ...F
      ... on Query @skip(if: true) { ... { two } } }
    fragment F on Query { three ...F }
    fragment Deep on One { deep }
    subscription { four }
  )graphql");
  ASSERT_TRUE(outline) << outline.error();
  EXPECT_THAT(outline->operations, ElementsAre("query", "subscription"));
  EXPECT_THAT(outline->root_fields, ElementsAre("four", "one", "three", "two"));
}

TEST(GraphQl, RefusesWhatLexersDisagreeAbout) {
  for (const char* document :
       {"", "{a", "{a}}", "{a(b: [)]}", "{a} #\rmutation{b}", "{a} #\u2028mutation{b}",
        R"({a(s: """\""" """)})", R"({a(s: "\q")})", R"({a(s: [""" "])} mutation{b(s: [" """])})",
        "{a(s: \"\n\")}", "{a(s: 'x')}", "{...F}", "{...F} fragment F on Q{a} fragment F on Q{b}",
        "type A {b: C}", "Mutation{a}", "\ufeffmutation{a}"}) {
    EXPECT_FALSE(outline_graphql(document)) << document;
  }
}

TEST(GraphQl, DepthCostsNoStack) {
  std::string document = "{";
  for (int i = 0; i < 100'000; ++i) document += "...{";
  document += "a" + std::string(100'001, '}');
  EXPECT_THAT(outline_graphql(document).value().root_fields, ElementsAre("a"));
}

}  // namespace
}  // namespace egressd
