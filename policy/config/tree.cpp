#include "policy/config/tree.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <utility>

namespace egressd {
namespace {

TextPosition position_of(const toml::source_region& region) {
  return {std::max<std::size_t>(region.begin.line, 1),
          std::max<std::size_t>(region.begin.column, 1)};
}

void copy_scalar(const toml::node& from, ConfigNode& node) {
  using enum ConfigNode::Kind;
  if (const auto* text = from.as_string()) {
    node.kind = string;
    node.text = text->get();
  } else if (const auto* whole = from.as_integer()) {
    node.kind = integer;
    node.number = whole->get();
    node.text = std::to_string(node.number);
  } else if (const auto* real = from.as_floating_point()) {
    node.kind = fraction;
    node.text = fmt::format("{:.6f}", real->get());
  } else if (const auto* truth = from.as_boolean()) {
    node.kind = boolean;
    node.number = truth->get() ? 1 : 0;
  } else {
    node.kind = date;
  }
}

// screen_config_text() has bounded the depth.
ConfigNode copy_node(const toml::node& from, std::string_view key, TextPosition key_position) {
  ConfigNode node{.key = std::string(key),
                  .key_position = key_position,
                  .position = position_of(from.source())};
  if (const auto* table = from.as_table()) {
    for (const auto& [name, value] : *table) {
      node.children.push_back(copy_node(value, name.str(), position_of(name.source())));
    }
    std::ranges::sort(node.children, {}, &ConfigNode::key_position);
  } else if (const auto* array = from.as_array()) {
    node.kind = ConfigNode::Kind::list;
    for (const toml::node& item : *array) {
      node.children.push_back(copy_node(item, key, key_position));
    }
  } else {
    copy_scalar(from, node);
  }
  return node;
}

std::string_view fix_for(std::string_view description) {
  constexpr std::string_view quote_it = R"(put text in double quotes, as in key = "text")";
  static constexpr auto fixes = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"utf-8", "save the file as UTF-8"},
      {"escape sequence", "put text that has a backslash in single quotes"},
      {"redefine", "give each key once, and open each rule with [[allow]] or [[deny]]"},
      {"parsing string", "close the quotes on the same line"},
      {"parsing array", "separate a list's items with commas, and close it with ]"},
      {"parsing inline table", "write { key = value, key = value } on one line"},
      {"parsing table header", "write [name] or [[name]] on a line of its own"},
      {"parsing boolean", "write true or false, or put text in double quotes"},
      {"expected '='", "write key = value"},
      {"parsing root table", "each line is key = value, a [table], or a comment after #"},
      {"parsing comment", "remove the control character"},
  });
  for (const auto& [symptom, fix] : fixes) {
    if (description.find(symptom) != std::string_view::npos) return fix;
  }
  return quote_it;
}

// The parser quotes the text that it choked on, which could be a secret. Short quotes are syntax.
std::string without_long_quotes(std::string_view description) {
  std::string out;
  for (;;) {
    const std::size_t open = description.find('\'');
    const std::size_t close = description.find('\'', open + 1);
    if (close == std::string_view::npos) return out += description;
    const bool is_long = close - open > 6;
    out += description.substr(0, open);
    const bool names_key = out.find("redefine") != std::string::npos;
    out += is_long && !names_key ? "the value" : description.substr(open, close - open + 1);
    description.remove_prefix(close + 1);
  }
}

}  // namespace

tl::expected<ConfigNode, Diagnostic> parse_config_tree(std::string_view text) {
  try {
    return copy_node(toml::parse(text), "", {});
  } catch (const toml::parse_error& error) {
    const std::string_view description = error.description();
    const std::size_t colon = description.find(": ");
    const std::string_view cause =
        colon == std::string_view::npos ? description : description.substr(colon + 2);
    return tl::make_unexpected(Diagnostic{
        position_of(error.source()),
        fmt::format("not valid TOML ({}); {}", without_long_quotes(cause), fix_for(description))});
  }
}

}  // namespace egressd
