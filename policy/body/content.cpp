#include "policy/body/content.hpp"

#define ZLIB_CONST
#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <memory>

#include "policy/body/judge.hpp"
#include "policy/request/field_name.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

// The work that a body causes stays in proportion to what its sender's budget is charged.
constexpr std::size_t free_inflation = std::size_t{16} * 1024;
constexpr std::size_t most_inflation = 100;

tl::expected<Content, std::string> gunzip(std::string_view packed, bool is_all) {
  constexpr int gzip_only = 16 + MAX_WBITS;
  const auto broken = tl::unexpected<std::string>("The body is not one whole gzip stream.");
  z_stream stream{};
  if (inflateInit2(&stream, gzip_only) != Z_OK) return broken;
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());

  Content content;
  std::array<char, 16384> block{};
  int state = Z_OK;
  while (state == Z_OK && content.text.size() <= max_judged_body) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    state = inflate(&stream, Z_NO_FLUSH);
    content.text.append(block.data(), block.size() - stream.avail_out);
    if (content.text.size() > free_inflation + (most_inflation * packed.size())) {
      return tl::unexpected<std::string>("The body grows over a hundredfold when it is unpacked.");
    }
  }
  if (content.text.size() > max_judged_body) {
    content.text.resize(max_judged_body);
    return content;
  }
  // Some origins would go on to a second stream, and others would not.
  content.is_whole = state == Z_STREAM_END && stream.avail_in == 0 && is_all;
  if (content.is_whole || (state == Z_BUF_ERROR && !is_all)) return content;
  return broken;
}

}  // namespace

tl::expected<std::string_view, std::string> sole_field(const Fields& fields,
                                                       std::string_view name) {
  std::optional<std::string_view> value;
  for (const Field& field : fields) {
    if (!field_is_any_of(field.name, {&name, 1})) continue;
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

tl::expected<Content, std::string> decode_content(const Fields& fields, std::string_view start) {
  const auto value = sole_field(fields, "content-encoding");
  if (!value) return tl::unexpected(value.error());
  const std::string coding = lower_case(*value);
  const bool is_all = start.size() <= max_judged_body;
  start = start.substr(0, max_judged_body);
  if (coding.empty() || coding == "identity") return Content{std::string(start), is_all};
  if (coding == "gzip") return gunzip(start, is_all);
  return tl::unexpected<std::string>("A body rule reads no Content-Encoding but gzip.");
}

tl::expected<std::string, std::string> decode_whole(const Fields& fields, std::string_view start) {
  auto content = decode_content(fields, start);
  if (!content) return tl::unexpected(std::move(content.error()));
  if (content->is_whole) return std::move(content->text);
  return tl::unexpected<std::string>("The body is over 1 MiB, which is all that its rule reads.");
}

}  // namespace egressd
