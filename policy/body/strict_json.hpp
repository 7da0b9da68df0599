// JSON that every parser reads alike: UTF-8, one value, and no key twice in an object.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

namespace egressd {

// The error is a sentence for the guest, with none of its text.
tl::expected<nlohmann::json, std::string> parse_strict_json(std::string_view text);

// Whether it is an object whose keys stay distinct under a parser that folds letter case, as Go's
// does, or that stops at a NUL. For objects whose members decide the verdict.
bool has_plain_keys(const nlohmann::json& value);

// Null unless the object has a string of that name.
const std::string* find_string(const nlohmann::json& object, const char* key);

}  // namespace egressd
