#include "tests/fuzz/support/body.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <string>

#include "tests/fuzz/support/check.hpp"

namespace egressd::fuzz {
namespace {

// Stored, not compressed, so that the limit on growth never applies.
std::string gzipped(std::string_view text) {
  z_stream stream{};
  check(deflateInit2(&stream, 0, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY) == Z_OK, "zlib starts");
  std::string out(deflateBound(&stream, text.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  const int state = deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  check(state == Z_STREAM_END, "zlib finishes");
  return out;
}

}  // namespace

BodyVerdict judge_post(const AllowRule& rule, std::string_view path, std::string_view type,
                       std::string_view body) {
  OutgoingRequest request{.method = "POST", .path = path, .fields = {{"Content-Type", type}}};
  BodyVerdict verdict = judge_body(rule, request, body);
  if (!verdict) {
    const auto& [refusal, reply] = verdict.error();
    check(is_printable(refusal.detail), "a refusal is printable");
    check(!reply || reply->body.size() <= std::size_t{16} * 1024, "a reply is at most 16 KiB");
  }
  request.fields.push_back({"Content-Encoding", "gzip"});
  const std::string packed = gzipped(body);
  check(judge_body(rule, request, packed).has_value() == verdict.has_value(),
        "gzip does not change the verdict");
  check(!verdict || !judge_body(rule, request, packed + packed), "a second gzip stream is refused");
  return verdict;
}

}  // namespace egressd::fuzz
