// What a witness makes of the bytes that reach it, apart from its sockets. No reply to a datagram
// is longer than the datagram, and no reply draws another.
#pragma once

#include <string>
#include <string_view>

#include "audit/witness/memory.hpp"
#include "wire/witness.hpp"

namespace egressd {

// Returns the reply, which is empty for none. `domain` is the canary domain.
std::string hear(Transport transport, std::string_view bytes, std::string_view domain,
                 NonceMemory& memory, NonceMemory::Time now);

}  // namespace egressd
