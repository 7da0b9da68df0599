#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cstring>
#include <thread>

#include "bench/load/checks.hpp"
#include "bench/load/client.hpp"

namespace egressd {
namespace {

// A slow reader starts with a stall, in which a proxy without back-pressure fills its memory.
constexpr std::chrono::seconds slow_reader_stall{1};

class Http1LoadClient final : public LoadClient {
 public:
  Http1LoadClient(const LoadTarget& target, Connection opened)
      : LoadClient(std::move(opened)),
        target_(target),
        request_(fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: egressd-load\r\n"
                             "Accept: */*\r\n",
                             target.path, target.host)) {
    if (!target.authorization.empty()) {
      request_ += fmt::format("Authorization: {}\r\n", target.authorization);
    }
    request_ += "\r\n";
  }

  LoadResult<> fetch() override {
    if (auto sent = connection().write(request_); !sent) return sent;
    std::array<char, Connection::record_bytes> buffer;
    const auto first_part = read_head(buffer);
    if (!first_part) return tl::make_unexpected(first_part.error());
    if (auto checked = expect_body_part(target_, 0, *first_part); !checked) return checked;
    return read_body(buffer, first_part->size());
  }

 private:
  // Returns the bytes of the body that came with the head.
  LoadResult<std::string_view> read_head(std::span<char> buffer) {
    std::string_view bytes;
    while (bytes.find(end_of_head) == std::string_view::npos) {
      if (bytes.size() == buffer.size()) return tl::make_unexpected("reply: the head is too long");
      const auto more = connection().read_some(buffer.subspan(bytes.size()));
      if (!more) return tl::make_unexpected(more.error());
      bytes = {buffer.data(), bytes.size() + more->size()};
    }
    const std::string head(bytes.substr(0, bytes.find(end_of_head) + end_of_head.size()));
    if (auto status = expect_ok("reply", head); !status) return tl::make_unexpected(status.error());
    const auto length = fmt::format("\r\nContent-Length: {}\r\n", target_.body_bytes);
    if (strcasestr(head.c_str(), length.c_str()) == nullptr) {
      return tl::make_unexpected(
          fmt::format("reply: Content-Length is not {}", target_.body_bytes));
    }
    return bytes.substr(head.size());
  }

  LoadResult<> read_body(std::span<char> buffer, std::uint64_t received) {
    const auto start = std::chrono::steady_clock::now() + slow_reader_stall;
    while (received < target_.body_bytes) {
      if (target_.read_rate != 0) {
        const double due = static_cast<double>(received) / static_cast<double>(target_.read_rate);
        std::this_thread::sleep_until(start + std::chrono::duration<double>(due));
      }
      const auto more = connection().read_some(buffer);
      if (!more)
        return tl::make_unexpected(fmt::format("{} after {} bytes", more.error(), received));
      if (auto checked = expect_body_part(target_, received, *more); !checked) return checked;
      received += more->size();
    }
    return {};
  }

  const LoadTarget& target_;
  std::string request_;
};

}  // namespace

std::unique_ptr<LoadClient> make_http1_client(const LoadTarget& target, Connection connection) {
  return std::make_unique<Http1LoadClient>(target, std::move(connection));
}

}  // namespace egressd
