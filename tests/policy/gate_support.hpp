// Builds rules and requests for the gate's tests through the production parsers.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "policy/policy.hpp"
#include "wire/http1_parser.hpp"

namespace egressd::gate_test {

using Texts = std::vector<std::string>;

inline Host host(std::string_view text) { return Host::parse(text).value(); }

inline std::vector<PathGlob> globs(const Texts& texts) {
  std::vector<PathGlob> parsed;
  parsed.reserve(texts.size());
  for (const std::string& text : texts) parsed.push_back(PathGlob::parse(text).value());
  return parsed;
}

inline QueryPattern key(std::string_view name, const Texts& values) {
  return QueryPattern::parse(name, values).value();
}

inline AllowRule allow(const std::string& name, const Texts& paths = {},
                       const Texts& methods = {"GET"}) {
  return {.name = name,
          .hosts = {HostPattern::parse(name).value()},
          .methods = {methods},
          .paths = globs(paths)};
}

inline DenyRule deny(const std::string& name, const Texts& paths = {}, const Texts& methods = {}) {
  return {.name = "not " + name,
          .hosts = {HostPattern::parse(name).value()},
          .methods = {methods},
          .paths = globs(paths)};
}

// '|' separates lines.
inline RequestHead parse_head(std::string_view text) {
  std::string bytes;
  for (const char c : text) bytes += c == '|' ? "\r\n" : std::string(1, c);
  return parse_request_head(bytes + "\r\n\r\n").value();
}

// "METHOD URL|Field: value|...", as sent to the proxy port.
inline RequestHead request(std::string text) {
  const std::size_t start = text.find("://") + 3;
  const std::string authority = text.substr(start, text.find('/', start) - start);
  text.insert(std::min(text.find('|'), text.size()), " HTTP/1.1|Host: " + authority);
  return parse_head(text);
}

inline tl::expected<Permit, Refusal> decide(const Policy& policy, const std::string& text) {
  const RequestHead head = request(text);
  return policy.decide(head, locate(head, {}).value());
}

// "allow", or the reason's name.
template <typename Value>
std::string verdict(const tl::expected<Value, Refusal>& result) {
  return std::string(result ? "allow" : reason_name(result.error().reason));
}

struct Row {
  const char* input;
  const char* expected;
};

inline void expect_verdicts(const Policy& policy, std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    EXPECT_EQ(verdict(decide(policy, row.input)), row.expected) << row.input;
  }
}

}  // namespace egressd::gate_test
