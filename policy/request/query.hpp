// A query as origins may read it. Some split on ';' as well as '&', and some fold the spelling of a
// key, so what allows must hold for every reading and what refuses needs only one.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

namespace egressd {

// Decoded, with '+' as a space. A bad escape stays as it is.
struct QueryParameter {
  std::string key;
  std::string value;

  bool operator==(const QueryParameter&) const = default;
};

// The parameters of both readings: split on '&', and split on '&' and ';'.
std::vector<QueryParameter> read_query(std::string_view query);
// Only those whose decoded key is wanted.
std::vector<QueryParameter> read_query(std::string_view query,
                                       const std::function<bool(std::string_view)>& wanted);

// Whether some origin takes the decoded key `sent` for `name`: in any letter case, after leading
// spaces, with '.', ' ' or '+' for '_', or with a [subscript].
bool key_resembles(std::string_view sent, std::string_view name);

// Deny rules take bytes of a value for equal if this makes them so.
char fold_value_byte(char c);

// One key of a rule's `query`, with the globs for its decoded values. `*` matches any text.
class QueryPattern {
 public:
  // The error names the fix.
  static tl::expected<QueryPattern, std::string> parse(std::string_view key,
                                                       std::vector<std::string> globs);

  // For allow rules: exactly this key, and a value that one of the globs matches.
  bool matches(const QueryParameter& parameter) const;
  // For deny rules: a key that resembles this one, and the value in any letter case.
  bool catches(const QueryParameter& parameter) const;

  const std::string& key() const { return key_; }
  const std::vector<std::string>& globs() const { return globs_; }

  bool operator==(const QueryPattern&) const = default;

 private:
  QueryPattern(std::string_view key, std::vector<std::string> globs);

  std::string key_;
  std::vector<std::string> globs_;
};

}  // namespace egressd
