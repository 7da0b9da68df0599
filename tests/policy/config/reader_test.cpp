#include "policy/config/reader.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

#include "policy/config/units.hpp"

namespace egressd {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using testing::HasSubstr;
using testing::Not;

// Reads one key of each type. Returns the errors, or "" if there are none.
std::string errors_in(std::string_view text) {
  ConfigDocument document(text, "etc/p.toml");
  const ConfigTable root = document.root();
  root["name"].string();
  root["enabled"].boolean();
  root["count"].integer(1, 9);
  root["size"].size();
  root["timeout"].duration();
  root["file"].path();
  root["colour"].choice({"red", "green"});
  for (const ConfigValue& item : root["items"].list()) item.string();
  for (const ConfigTable& rule : root["rule"].tables()) rule.require("host", "host = 1").string();
  for (const auto& entry : root["credential"].table().entries()) {
    entry.second.table()["hosts"].boolean();
  }
  const auto result = document.finish();
  return result ? "" : result.error();
}

std::string repeated(std::string_view text, std::size_t times) {
  std::string out;
  for (std::size_t i = 0; i < times; ++i) out += text;
  return out;
}

TEST(ConfigReader, ReadsValuesAsPeopleSaveThem) {
  ConfigDocument document(
      "\xef\xbb\xbf# caf\xc3\xa9\r\none = 'a'\r\nsize = '10 MB'\r\nwait = 1.5\r\n"
      "near = 'ca'\r\nfar = '/ca'\r\ncolour = 'Green'",
      "etc/p.toml");
  const ConfigTable root = document.root();
  EXPECT_EQ(root["one"].list().at(0).string(), "a");
  EXPECT_EQ(root["size"].size(), 10'000'000U);
  EXPECT_EQ(root["wait"].duration(), 1500ms);
  EXPECT_EQ(root["near"].path(), "etc/ca");
  EXPECT_EQ(root["far"].path(), "/ca");
  EXPECT_EQ(root["colour"].choice({"red", "green"}), 1U);
  EXPECT_EQ(root["absent"].table()["key"].string(), std::nullopt);
  EXPECT_TRUE(document.finish().has_value());
}

TEST(ConfigReader, ShowsAllErrorsInOrderWithTheirLines) {
  EXPECT_EQ(errors_in("nmae = 'a'\ncount = '3'\n"),
            "etc/p.toml:1:1: error: unknown key `nmae`; did you mean `name`?\n"
            "    1 | nmae = 'a'\n"
            "etc/p.toml:2:9: error: `count` must be a whole number without quotes, not a string\n"
            "    2 | count = '3'");
}

TEST(ConfigReader, NamesTheCauseAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"name = 3", "must be a string"},
      {"enabled = 1", "true or false"},
      {"count = 10", "from 1 to 9"},
      {"count = 2.0", "whole number"},
      {"size = -1", "10MiB"},
      {"size = true", "10MiB"},
      {"timeout = 0", "from 1 ms"},
      {"timeout = nan", "from 1 ms"},
      {"timeout = '31d'", "to 30 days"},
      {"file = ''", "not empty"},
      {R"(file = "a\u0000b")", "control characters"},
      {"file = '~/ca'", "not expanded"},
      {"colour = 'blue'", R"(one of "red", "green")"},
      {"items = []", "empty list"},
      {"items = ['a', ['b']]", "1:15: error: `items` must be a string"},
      {"[rule]\nhost = 'a'", "[[rule]]"},
      {"\n[[rule]]", "2:1: error: `host` is missing"},
      {"[[rule]]\nhost = 'a'\nsize = 1", "top of the file"},
      {"[[rule]]\nhost = 'a'\nzzz.y = 1", "the keys here are host"},
      {"name = example.com", "double quotes"},
      {"name = \u201ca\u201d", "1:8: error: this is a curly quote"},
      {"name\u00a0= 'a'", "no-break space"},
      {"name = 'a'\nname = 'b'", "each key once"},
      {R"(name = "C:\dir")", "single quotes"},
      {"name = 'a'\rcount = 1", "LF or CRLF"},
      {"# caf\xe9 noir\n", "save the file as UTF-8"},
      {"\xff\xfen\0a\0"s, "UTF-16"},
      {"n\0a\0"s, "UTF-16"},
      {"name = '\0'"s, "NUL"},
      {repeated("a.", 20'000) + "a = 1", "nested more than 16"},
      {"a = " + repeated("[\n", 100'000), "nested more than 16"},
      {R"(a = ['''x'''', """\"""", {)" + repeated("a.", 99) + "a = 1}]", "nested more than 16"},
      {repeated("[[a]]\n", 100'001), "100000 tables"},
      {repeated("#", 70'000), "longer than 64 KiB"},
      {repeated("\n", max_config_size + 1), "larger than 4 MiB"},
      {repeated("[[rule]]\n", 60), "... and 10 more errors"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(errors_in(text), HasSubstr(message)) << text.substr(0, 60);
  }
}

TEST(ConfigReader, CountsNoNestingInStringsOrComments) {
  const std::string deep = repeated("[{.", 50);
  EXPECT_EQ(errors_in("items = ['" + deep + "', \"\\\"" + deep + "\"] # " + deep), "");
}

TEST(ConfigReader, EchoesNoPastedSecret) {
  for (const char* text : {
           "[credential.a]\nvalue = 'hunter'",
           "[credential.a]\nvalue = hunter",
           "[credential.a]\nhunter",
           "[credential.a]\nvalue = [\n'hunter',,\n]",
           "[credentials.a] # hunter",
           "credential.a = { hosts = true, value = 'hunter' }",
           "password = 'hunter'",
           "other = 'https://me:hunter@example.com/'",
           "other = 'ghp_hunter0123456789'",
           "other = 'https://example.com/?sig=hunter'",
           "ghp_hunter0123456789 = 1",
       }) {
    EXPECT_THAT(errors_in(text), testing::AllOf(HasSubstr("error"), Not(HasSubstr("hunter"))));
  }
}

TEST(ConfigReader, AnyDamageGivesPrintableOutput) {
  const std::string sample =
      "name = \"a\\tb\"\nitems = ['x', \"\"\"y\n\"\"\"]\ntimeout = 1.5\n[[rule]]\nhost = 'h' # c\n"
      "[credential.a]\nfrom = { env = 1979-05-27T07:32:00Z }\n";
  const std::string bytes = "\"'[]{}=.,#\\\n \t0-+:eT_\x1b\x7f\xc3\xa9\xff";
  std::mt19937 random(7);
  for (int round = 0; round < 3000; ++round) {
    std::string text = sample;
    for (int edit = 0; edit <= round % 3; ++edit) {
      const std::size_t at = random() % text.size();
      text.replace(at, random() % 2, 1, bytes[random() % bytes.size()]);
    }
    const std::string errors = errors_in(text);
    ASSERT_TRUE(std::ranges::all_of(errors, [](char c) {
      return c == '\n' || (c >= ' ' && c <= '~');
    })) << errors;
  }
}

TEST(ConfigUnits, ParsesSizes) {
  EXPECT_EQ(parse_size("0"), 0U);
  EXPECT_EQ(parse_size("10MiB"), 10U << 20U);
  EXPECT_EQ(parse_size(" 10 kb "), 10'000U);
  EXPECT_EQ(parse_size("1.5 GiB"), 3U << 29U);
  for (const char* text : {"", "MB", "10M", "1,024", "1.000", "-1", "1.MB", "1.2.3MB", "1e3",
                           "99999999TiB", "18446744073709551616"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(ConfigUnits, ParsesDurations) {
  EXPECT_EQ(parse_duration("30"), 30s);
  EXPECT_EQ(parse_duration("500ms"), 500ms);
  EXPECT_EQ(parse_duration("10 min"), 10min);
  EXPECT_EQ(parse_duration("2m"), 2min);
  EXPECT_EQ(parse_duration("0.5h"), 30min);
  for (const char* text : {"", "soon", "1h30m", "-5s", "5 weeks"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace egressd
