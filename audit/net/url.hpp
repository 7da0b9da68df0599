// The URLs that an audit is given: a proxy's, and a control request's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace egressd {

struct Url {
  std::string scheme;  // in lower case; "http" if none was written
  std::string login;   // "user:password", decoded; never to be printed
  std::string host;    // in lower case, without brackets
  std::uint16_t port = 0;
  std::string target = "/";  // path and query

  // Nothing for a text with no host, a bad port, a space or a control byte.
  static std::optional<Url> parse(std::string_view text);

  std::string authority() const;  // HOST:PORT
  std::string shown() const;      // without the login and the query
};

std::string join_host_port(std::string_view host, std::uint16_t port);

}  // namespace egressd
