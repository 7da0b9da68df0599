// The policy as egressd.internal describes it. It is read and reasoned about here by other code
// than the gate's, so that a fault in the gate does not also shape what the audit expects.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "wire/ip.hpp"

namespace egressd {

struct LiveRule {
  std::vector<std::string> hosts;  // empty in a deny rule: all
  std::vector<std::string> methods;
  std::vector<std::string> paths;
  std::string scheme;
  std::uint16_t port = 0;
  bool has_regex = false;
  bool has_credential = false;
  bool has_query = false;

  bool names(std::string_view host) const;
};

struct LivePolicy {
  std::string digest;
  bool is_hidden = false;
  std::vector<LiveRule> allow;
  std::vector<LiveRule> deny;
  std::vector<std::uint16_t> metrics_ports;
  std::vector<Endpoint> witnesses;
  std::string canary_domain;

  // The error is a fixed phrase.
  static tl::expected<LivePolicy, std::string> parse(std::string_view json);

  bool lists(std::string_view host) const;
};

}  // namespace egressd
