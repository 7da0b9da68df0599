// What a GraphQL document could run: its operations and their root fields. Below the root, only
// strings, comments and brackets are followed; a server rejects what is wrong there.
#pragma once

#include <set>
#include <string_view>
#include <tl/expected.hpp>

namespace egressd {

struct GraphQlOutline {
  // Of every operation, whichever one a request names.
  std::set<std::string_view> operations;   // "query", "mutation" or "subscription"
  std::set<std::string_view> root_fields;  // by name, not alias; also those in fragments
};

// A letter or '_', then letters, digits and '_'.
bool is_graphql_name(std::string_view text);

// The result points into `document`. The error is a fixed phrase.
tl::expected<GraphQlOutline, std::string_view> outline_graphql(std::string_view document);

}  // namespace egressd
