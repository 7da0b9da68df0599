// Writes HTTP/1.1. A message's framing comes from its BodySize alone, never from a peer's fields.
// Callers pass only names and values that a parser of ours, or the configuration reader, checked.
#pragma once

#include <string_view>

#include "wire/buffer.hpp"
#include "wire/http_head.hpp"

namespace egressd {

void write_request_head(Buffer& out, const OutgoingRequest& request);

// `framing` stands in for the head's own, since the two legs may differ. A non-empty `connection`
// becomes the Connection field.
void write_response_head(Buffer& out, const ResponseHead& head, BodySize framing,
                         std::string_view connection);

// Writes nothing for empty data, which would end the body.
void write_chunk(Buffer& out, std::string_view data);
void write_last_chunk(Buffer& out, const Fields& trailers);

}  // namespace egressd
