// Prometheus metrics. Every series exists, at zero, before the first request: increase() would miss
// a series' first event otherwise, and no guest's text can become a label. Thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "policy/policy.hpp"
#include "proxy/record/record.hpp"
#include "proxy/witness/ledger.hpp"

namespace egressd {

class Metrics {
 public:
  Metrics();
  ~Metrics();

  void set_connections(std::size_t count);
  void set_ca_expiry(std::chrono::sys_seconds expiry);
  void count_log_failures(std::uint64_t count);
  void count_fetch(const std::string& credential, bool succeeded);

  // In Prometheus's text format.
  std::string text() const;

 private:
  friend class SandboxMetrics;
  struct Families;
  std::unique_ptr<Families> families_;
};

// One sandbox's series under one policy. `metrics` must outlive it.
class SandboxMetrics {
 public:
  SandboxMetrics(Metrics& metrics, const std::string& sandbox, const Policy& policy);
  ~SandboxMetrics();

  void count(const Record& record) const;
  void count_audit(ReportedVerdict verdict) const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace egressd
