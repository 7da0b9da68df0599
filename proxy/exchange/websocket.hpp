// The origin's side of a WebSocket handshake. Only one that shows it has understood gets frames:
// any other would read them as further HTTP requests, which the gate never saw.
#pragma once

#include "wire/http_head.hpp"

namespace egressd {

bool accepts_websocket(const ResponseHead& reply, const RequestHead& request);

}  // namespace egressd
