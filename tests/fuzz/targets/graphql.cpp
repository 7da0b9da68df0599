// The input is read as a GraphQL document, and as the JSON of a request.
#include "wire/graphql.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "policy/request/percent.hpp"
#include "tests/fuzz/support/body.hpp"
#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/ascii.hpp"

namespace egressd::fuzz {
namespace {

// The size of the token that `text` starts with, by the specification's lexer.
std::size_t lexeme_size(std::string_view text) {
  if (text.front() == '#') return std::min(text.find_first_of("\r\n"), text.size());
  if (text.front() == '"') {
    const std::string_view quote = text.starts_with(R"(""")") ? R"(""")" : "\"";
    std::size_t end = quote.size();
    while (end < text.size() && !text.substr(end).starts_with(quote)) {
      if (text[end++] != '\\') continue;
      if (quote.size() == 1 || text.substr(end).starts_with(quote)) end += quote.size();
    }
    return std::min(end + quote.size(), text.size());
  }
  const auto end =
      std::ranges::find_if(text, [](char c) { return !is_alphanumeric(c) && c != '_'; });
  return std::max<std::size_t>(1, static_cast<std::size_t>(end - text.begin()));
}

// The kinds of operation, from the first token of each definition.
std::set<std::string_view> operations_by_lexer(std::string_view rest) {
  std::set<std::string_view> kinds;
  int depth = 0;
  for (bool starts_definition = true; !rest.empty();) {
    const std::string_view token = rest.substr(0, lexeme_size(rest));
    rest.remove_prefix(token.size());
    if (token.substr(0, 1).find_first_of("# ,\t\r\n") == 0) continue;
    if (starts_definition && token != "fragment") kinds.insert(token == "{" ? "query" : token);
    if (token == "{" || token == "(") ++depth;
    if (token == "}" || token == ")") --depth;
    starts_definition = token == "}" && depth == 0;
  }
  return kinds;
}

void check_outline(const GraphQlOutline& outline, std::string_view document) {
  check(operations_by_lexer(document) == outline.operations,
        "a plain lexer finds the same operations");
  check(std::ranges::all_of(outline.root_fields, is_graphql_name), "each root field is a name");
  const std::string longer = std::string(document) + "\nmutation { alias: appended }";
  GraphQlOutline expected = outline;
  expected.operations.insert("mutation");
  expected.root_fields.insert("appended");
  const auto more = outline_graphql(longer);
  check(
      more && more->operations == expected.operations && more->root_fields == expected.root_fields,
      "no document hides an operation that follows it");
}

bool only_reads_viewer(std::string_view document) {
  const auto outline = outline_graphql(document);
  return outline && outline->operations == std::set<std::string_view>{"query"} &&
         std::ranges::all_of(outline->root_fields, [](std::string_view field) {
           return field.starts_with("viewer") || field == "__typename";
         });
}

}  // namespace

void fuzz_graphql(std::string_view input) {
  using nlohmann::json;
  static const AllowRule rule{.body = GraphQlRule{{"query"}, std::vector<std::string>{"viewer*"}}};
  const auto post = [](std::string_view type, std::string_view body) {
    const BodyVerdict verdict = judge_post(rule, "/graphql", type, body);
    check(verdict || json::accept(verdict.error().reply.value().body), "a refusal is JSON");
    return verdict.has_value();
  };
  if (const auto outline = outline_graphql(input)) check_outline(*outline, input);

  const bool is_allowed = only_reads_viewer(input);
  check(post("application/graphql", input) == is_allowed, "exactly the rule's documents pass");
  std::string wrapped = R"({"query":)";
  append_json_string(wrapped, input);
  check(!is_printable(input, "\t\r\n") || post("application/json", wrapped + "}") == is_allowed,
        "a document has the same verdict in JSON");
  const std::string query = "query=" + percent_encode(input);
  check(judge_body(rule, {.method = "GET", .path = "/graphql", .query = query}, "").has_value() ==
            is_allowed,
        "a document has the same verdict in a URL");

  if (!post("application/json", input)) return;
  const json parsed = json::parse(input);
  for (const json& request : parsed.is_array() ? parsed : json::array({parsed})) {
    check(only_reads_viewer(request.at("query").get<std::string>()),
          "each request of a batch is judged");
  }
}

}  // namespace egressd::fuzz
