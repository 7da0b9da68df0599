// One sandbox under one version of its policy. A request holds its Sandbox from the gate to the
// log, so it is judged and recorded under the same rules.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "policy/policy.hpp"
#include "proxy/record/flood_guard.hpp"
#include "proxy/record/metrics.hpp"
#include "proxy/witness/ledger.hpp"
#include "proxy/witness/settings.hpp"

namespace egressd {

struct Sandbox {
  std::string name;
  std::shared_ptr<const Policy> policy;
  std::string digest;
  bool describe = false;  // whether the guest may read its rules
  AuditSettings audit;
  std::set<std::uint16_t> metrics_ports;  // which an audit checks to be out of reach
  std::unique_ptr<SandboxMetrics> metrics;
  std::shared_ptr<FloodGuard> flood_guard;
  std::shared_ptr<AuditLedger> audit_ledger;
  RecordObserver observe;  // may be empty
};

}  // namespace egressd
