#include "wire/http1_writer.hpp"

#include <charconv>
#include "wire/http_head.hpp"

namespace egressd {
namespace {

// Flattened, so that a constant part is copied without a call.
template <typename... Parts>
[[gnu::flatten]] void write(Buffer& out, const Parts&... parts) {
  const std::size_t size = (std::string_view(parts).size() + ...);
  char* next = out.prepare(size).data();
  ((next += std::string_view(parts).copy(next, std::string_view::npos)), ...);
  out.commit(size);
}

void write_number(Buffer& out, std::uint64_t number, int base = 10) {
  const std::span<char> room = out.prepare(20);
  const char* end = std::to_chars(room.data(), room.data() + room.size(), number, base).ptr;
  out.commit(static_cast<std::size_t>(end - room.data()));
}

void write_fields(Buffer& out, const Fields& fields) {
  for (const Field& field : fields) write(out, field.name, ": ", field.value, line_end);
}

void write_framing(Buffer& out, BodySize body) {
  if (body.kind == BodySize::Kind::chunked) write(out, "Transfer-Encoding: chunked\r\n");
  if (body.kind != BodySize::Kind::declared) return;
  write(out, "Content-Length: ");
  write_number(out, body.length);
  write(out, line_end);
}

}  // namespace

void write_request_head(Buffer& out, const OutgoingRequest& request) {
  const std::string_view query = request.query.value_or("");
  const bool has_query = request.query || !request.added_query.empty();
  const bool has_both = !query.empty() && !request.added_query.empty();
  write(out, request.method, " ", request.path, has_query ? "?" : "", query, has_both ? "&" : "",
        request.added_query, " HTTP/1.1\r\nHost: ", request.authority, line_end);
  write_fields(out, request.fields);
  write_framing(out, request.body);
  write(out, line_end);
}

void write_response_head(Buffer& out, const ResponseHead& head, BodySize framing,
                         std::string_view connection) {
  write(out, "HTTP/1.1 ");
  write_number(out, head.status);
  write(out, " ", head.reason, line_end);
  write_fields(out, head.fields);
  write_framing(out, head.described_length ? BodySize::of(*head.described_length) : framing);
  if (!connection.empty()) write(out, "Connection: ", connection, line_end);
  write(out, line_end);
}

void write_chunk(Buffer& out, std::string_view data) {
  if (data.empty()) return;
  write_number(out, data.size(), 16);
  write(out, line_end, data, line_end);
}

void write_last_chunk(Buffer& out, const Fields& trailers) {
  write(out, "0\r\n");
  write_fields(out, trailers);
  write(out, line_end);
}

}  // namespace egressd
