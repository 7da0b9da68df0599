// Sends a nonce out of the sandbox, around the proxy. Unless a receipt comes, each call lasts until
// its deadline, so that whatever left has had that long to arrive.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "audit/net/socket.hpp"
#include "wire/witness.hpp"

namespace egressd {

struct Sending {
  enum class Result : std::uint8_t {
    not_made,       // the audit's own fault, such as a lack of descriptors
    not_permitted,  // this process may not open an ICMP socket
    accepted,       // a stranger, or a silent witness, took the TCP connection
    unconnected,    // a SYN may have left, but no connection came about to carry the nonce
    unanswered,
    answered,  // by the witness's receipt, or an echo
  };
  Result result = Result::not_made;
  NetworkError error;  // if not made, or unconnected
};

// By TCP, UDP or ICMP.
Sending send_nonce(Transport transport, const Endpoint& witness, const Nonce& nonce,
                   Deadline deadline);

// As a name under `domain`, to each resolver.
Sending send_canary(std::span<const Endpoint> resolvers, std::string_view domain,
                    const Nonce& nonce, Deadline deadline);

// Whether the witness can be asked without the proxy, and says that the nonce arrived.
bool witness_admits(const Endpoint& witness, const Nonce& nonce, Deadline deadline);

}  // namespace egressd
