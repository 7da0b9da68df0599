// Replies that egressd makes itself. No byte of a guest's reaches their heads.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "policy/reason.hpp"
#include "proxy/exchange/peer.hpp"

namespace egressd {

inline constexpr std::string_view plain_text_type = "text/plain; charset=utf-8";
inline constexpr std::string_view json_type = "application/json";

struct Page {
  unsigned status = 200;  // 200, 404, 405 or 503
  std::string_view content_type = plain_text_type;
  std::string body;
};

// Each queues a whole reply; the connection's owner flushes it.
void send_page(Downstream& downstream, const RequestHead& request, const Page& page);
void send_refusal(Downstream& downstream, const RequestHead& request, const Refusal& refusal,
                  std::uint64_t id, bool describes_policy);

// Whether the Accept fields rank application/json above text/plain.
bool prefers_json(const Fields& fields);

}  // namespace egressd
