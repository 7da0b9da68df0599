#include "policy/body/content.hpp"

#include <fmt/core.h>

#include "policy/body/gzip_reader.hpp"
#include "policy/body/judge.hpp"
#include "policy/request/field_name.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

tl::expected<Content, std::string> gunzip(std::string_view packed, bool is_all) {
  Content content;
  GzipReader reader;
  auto fed = reader.feed(packed, [&content](std::string_view block) {
    return content.text.append(block).size() <= max_judged_body;
  });
  if (!fed) return tl::unexpected(std::move(fed.error()));
  if (content.text.size() > max_judged_body) {
    content.text.resize(max_judged_body);
    return content;
  }
  if (reader.has_ended() != is_all) return tl::unexpected(std::string(broken_gzip));
  content.is_whole = is_all;
  return content;
}

}  // namespace

tl::expected<std::string_view, std::string> sole_field(const Fields& fields,
                                                       std::string_view name) {
  std::optional<std::string_view> value;
  for (const Field& field : fields) {
    if (!field_is(field.name, name)) continue;
    if (value || !equals_ignoring_case(field.name, name)) {
      return tl::unexpected(fmt::format("The request's {} is repeated or misspelt.", name));
    }
    value = field.value;
  }
  return value.value_or("");
}

tl::expected<std::string, std::string> media_type_of(const Fields& fields) {
  const auto value = sole_field(fields, "content-type");
  if (!value) return tl::unexpected(value.error());
  std::string_view rest = *value;
  std::string type = lower_case(trim(take_until(rest, ';')));
  // In UTF-7 or UTF-16 the same bytes are another text.
  const std::string parameters = lower_case(trim(rest));
  if (parameters.empty() || parameters == "charset=utf-8" || parameters == "charset=\"utf-8\"") {
    return type;
  }
  return tl::unexpected<std::string>("Content-Type may have no parameter but charset=utf-8.");
}

tl::expected<bool, std::string> is_gzipped(const Fields& fields) {
  const auto value = sole_field(fields, "content-encoding");
  if (!value) return tl::unexpected(value.error());
  const std::string coding = lower_case(*value);
  if (coding.empty() || coding == "identity" || coding == "gzip") return coding == "gzip";
  return tl::unexpected<std::string>("A body rule reads no Content-Encoding but gzip.");
}

tl::expected<Content, std::string> decode_content(const Fields& fields, std::string_view start) {
  const auto is_packed = is_gzipped(fields);
  if (!is_packed) return tl::unexpected(is_packed.error());
  const bool is_all = start.size() <= max_judged_body;
  start = start.substr(0, max_judged_body);
  if (*is_packed) return gunzip(start, is_all);
  return Content{std::string(start), is_all};
}

tl::expected<std::string, std::string> decode_whole(const Fields& fields, std::string_view start) {
  auto content = decode_content(fields, start);
  if (!content) return tl::unexpected(std::move(content.error()));
  if (content->is_whole) return std::move(content->text);
  return tl::unexpected<std::string>("The body is over 1 MiB, which is all that its rule reads.");
}

}  // namespace egressd
