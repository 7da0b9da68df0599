// A policy's [[test]] tables as plain values. Each holds the bytes that a guest would send.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "wire/ip.hpp"

namespace egressd {

// One request, and what the network would say about it.
struct Trial {
  std::string connect;                     // the head that opens its tunnel; empty without one
  std::string bytes;                       // the request's head
  std::optional<std::uint64_t> body_size;  // of a body whose head declares no length
  std::vector<IpAddress> resolves_to;      // empty: a name's addresses go unjudged
};

struct TestCase {
  std::string location;  // "file:line"
  std::string title;     // safe for a terminal
  Trial trial;
  bool expects_allow = false;
  std::optional<std::string> reason;
  std::optional<std::string> rule;
  std::optional<std::string> credential;  // "": none is injected
};

}  // namespace egressd
