#include <fmt/core.h>
#include <nghttp2/nghttp2.h>

#include <array>
#include <map>
#include <new>
#include <vector>

#include "bench/load/checks.hpp"
#include "bench/load/client.hpp"

namespace egressd {
namespace {

// So large that flow control never holds a reply back.
constexpr std::int32_t window_bytes = 1 << 30;

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

nghttp2_nv request_field(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

tl::unexpected<std::string> library_failure(std::int64_t code) {
  return tl::make_unexpected(fmt::format("HTTP/2: {}", nghttp2_strerror(static_cast<int>(code))));
}

class Http2LoadClient final : public LoadClient {
 public:
  Http2LoadClient(const LoadTarget& target, Connection opened)
      : LoadClient(std::move(opened)),
        target_(target),
        request_{request_field(":method", "GET"),
                 request_field(":scheme", "https"),
                 request_field(":authority", target.host),
                 request_field(":path", target.path),
                 request_field("user-agent", "egressd-load"),
                 request_field("accept", "*/*")} {
    if (!target.authorization.empty()) {
      request_.push_back(request_field("authorization", target.authorization));
    }
    nghttp2_session_callbacks* callbacks = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    const int made = nghttp2_session_client_new(&session_, callbacks, this);
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry window{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window_bytes};
    if (made != 0 || nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, &window, 1) != 0 ||
        nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, window_bytes) != 0) {
      throw std::bad_alloc();
    }
  }

  ~Http2LoadClient() override { nghttp2_session_del(session_); }

  LoadResult<> fetch() override {
    for (unsigned count = 0; count < target_.streams; ++count) {
      const std::int32_t stream = nghttp2_submit_request(session_, nullptr, request_.data(),
                                                         request_.size(), nullptr, nullptr);
      if (stream < 0) return library_failure(stream);
      received_[stream] = 0;
    }
    while (verdict_ && !received_.empty()) {
      if (auto sent = send_frames(); !sent) return sent;
      if (auto taken = receive_frames(); !taken) return taken;
    }
    return verdict_;
  }

 private:
  LoadResult<> send_frames() {
    std::string frames;
    const std::uint8_t* bytes = nullptr;
    while (const auto size = nghttp2_session_mem_send(session_, &bytes)) {
      if (size < 0) return library_failure(size);
      frames += text_of(bytes, static_cast<std::size_t>(size));
    }
    if (frames.empty()) return {};
    return connection().write(frames);
  }

  LoadResult<> receive_frames() {
    std::array<char, Connection::record_bytes> buffer;
    const auto bytes = connection().read_some(buffer);
    if (!bytes) return tl::make_unexpected(bytes.error());
    const auto used = nghttp2_session_mem_recv(
        session_, reinterpret_cast<const std::uint8_t*>(bytes->data()), bytes->size());
    if (used < 0) return library_failure(used);
    return {};
  }

  void fail(std::string reason) {
    if (verdict_) verdict_ = tl::make_unexpected(std::move(reason));
  }

  // The library resets a stream whose reply has no status, so checking its value is enough.
  static int on_field(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                      const std::uint8_t* name, std::size_t name_size, const std::uint8_t* value,
                      std::size_t value_size, std::uint8_t /*flags*/, void* self) {
    if (text_of(name, name_size) == ":status" && text_of(value, value_size) != "200") {
      static_cast<Http2LoadClient*>(self)->fail(
          fmt::format("reply: expected status 200, got {}", text_of(value, value_size)));
    }
    return 0;
  }

  static int on_data(nghttp2_session* /*session*/, std::uint8_t /*flags*/, std::int32_t stream,
                     const std::uint8_t* bytes, std::size_t size, void* self) {
    auto& client = *static_cast<Http2LoadClient*>(self);
    std::uint64_t& received = client.received_[stream];
    const auto checked = expect_body_part(client.target_, received, text_of(bytes, size));
    if (!checked) client.fail(checked.error());
    received += size;
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, std::int32_t stream, std::uint32_t error,
                      void* self) {
    auto& client = *static_cast<Http2LoadClient*>(self);
    const std::uint64_t received = client.received_[stream];
    if (error != NGHTTP2_NO_ERROR || received != client.target_.body_bytes) {
      client.fail(fmt::format("reply: ended with {} after {} bytes", nghttp2_http2_strerror(error),
                              received));
    }
    client.received_.erase(stream);
    return 0;
  }

  const LoadTarget& target_;
  std::vector<nghttp2_nv> request_;
  nghttp2_session* session_ = nullptr;
  std::map<std::int32_t, std::uint64_t> received_;  // Bytes of body, for each open stream.
  LoadResult<> verdict_;                            // The first fault.
};

}  // namespace

std::unique_ptr<LoadClient> make_http2_client(const LoadTarget& target, Connection connection) {
  return std::make_unique<Http2LoadClient>(target, std::move(connection));
}

}  // namespace egressd
