#include "policy/body/strict_json.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Json = nlohmann::json;

constexpr std::size_t max_depth = 100;
constexpr std::size_t max_values = 50'000;  // a tree of more would stall its worker

// Finds what a tree of values would hide.
class Screen final : public nlohmann::json_sax<Json> {
 public:
  std::string_view fault() const { return fault_; }

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    return keys_.back().insert(name).second || fail("The JSON has a key twice in one object.");
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool count() { return ++values_ <= max_values || fail("The JSON has over 50,000 values."); }
  bool open() {
    if (!count()) return false;
    keys_.emplace_back();
    return keys_.size() <= max_depth || fail("The JSON is nested more than 100 deep.");
  }
  bool close() {
    keys_.pop_back();
    return true;
  }
  bool fail(std::string_view fault) {
    fault_ = fault;
    return false;
  }

  std::vector<std::set<std::string>> keys_;
  std::size_t values_ = 0;
  std::string_view fault_ = "The text is not valid JSON.";
};

}  // namespace

tl::expected<Json, std::string> parse_strict_json(std::string_view text) {
  Screen screen;
  // The library would skip a byte order mark, and take a NUL for the end.
  if (text.starts_with('\xef') || text.find('\0') != std::string_view::npos ||
      !Json::sax_parse(text, &screen)) {
    return tl::unexpected(std::string(screen.fault()));
  }
  return Json::parse(text);
}

bool has_plain_keys(const Json& value) {
  if (!value.is_object()) return false;
  std::set<std::string> folded;
  for (auto member = value.begin(); member != value.end(); ++member) {
    const std::string& key = member.key();
    if (!std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; }) ||
        !folded.insert(lower_case(key)).second) {
      return false;
    }
  }
  return true;
}

const std::string* find_string(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : found->get_ptr<const std::string*>();
}

}  // namespace egressd
