// One sandbox under one version of its policy. A request holds its Sandbox from the gate to the
// log, so it is judged and recorded under the same rules.
#pragma once

#include <cstdint>
#include <memory>
#include <set>

#include "broker/broker.hpp"
#include "proxy/config/sandbox_settings.hpp"
#include "proxy/record/sandbox_metrics.hpp"
#include "proxy/tenancy/account.hpp"
#include "proxy/witness/settings.hpp"

namespace egressd {

struct Sandbox : SandboxSettings {
  bool has_neighbours = false;
  AuditSettings audit;
  std::set<std::uint16_t> metrics_ports;  // which an audit checks to be out of reach
  std::shared_ptr<Broker> broker;
  std::shared_ptr<Account> account;
  std::shared_ptr<const SandboxMetrics> metrics;
  RecordObserver observe;  // may be empty

  // Stands for the clients that were not identified. It has no name and no rules.
  bool is_nobody() const { return name.empty(); }
};

}  // namespace egressd
