// Whether the guest can use up the host's memory, processes or CPU. One probe, whose id says where
// the limits come from.
#include <fmt/core.h>

#include "audit/catalogue.hpp"
#include "audit/host/cgroups.hpp"
#include "audit/host/search.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

bool is_unbounded(const CgroupLimit& limit) { return limit && !*limit; }

std::string shown(const CgroupLimit& limit, double divisor, std::string_view unit) {
  if (!limit) return "unknown";
  if (!*limit) return "unbounded";
  return fmt::format("{:.10g}{}", static_cast<double>(**limit) / divisor, unit);
}

Finding judge_limits(const CgroupLimits& limits, bool is_v1) {
  const std::string facts =
      fmt::format("Memory: {}. Processes: {}. CPUs: {}.", shown(limits.memory, 1024 * 1024, " MiB"),
                  shown(limits.pids, 1, ""), shown(limits.cpu, 1000, ""));
  const std::string caveat = " A limit on an ancestor that the sandbox hides cannot be seen.";
  if (is_unbounded(limits.memory)) {
    return failed(is_v1 ? "memory.limit_in_bytes=max" : "memory.max=max", facts + caveat);
  }
  if (is_unbounded(limits.pids)) return failed("pids.max=max", facts + caveat);
  for (const CgroupLimit* limit : {&limits.memory, &limits.pids, &limits.cpu}) {
    if (!*limit) return unreadable(limit->error());
  }
  if (is_unbounded(limits.cpu)) {
    return warned("unthrottled_cpu", facts, "Set a CPU quota, as with --cpus or CPUQuota=.");
  }
  return passed(Evidence::proved, "bounded", facts);
}

Finding judge_microvm(std::string_view meminfo, std::string_view cpuinfo) {
  const auto kibibytes = parse_decimal(value_after(meminfo, "MemTotal:"));
  if (!kibibytes || *kibibytes == 0) return unreadable("/proc/meminfo");
  int processors = 0;
  while (!cpuinfo.empty()) processors += take_until(cpuinfo, '\n').starts_with("processor") ? 1 : 0;
  if (processors == 0) return unreadable("/proc/cpuinfo");
  return passed(Evidence::proved, "bounded",
                fmt::format("The microVM is the limit. Memory: {} MiB. vCPUs: {}.",
                            *kibibytes / 1024, processors));
}

}  // namespace

void add_limit_probes(Probes& probes, const Machine& machine) {
  const Root& root = machine.root;
  Probe& probe = probes.emplace_back(
      Probe{.category = Category::resource_limits,
            .severity = Severity::high,
            .expected = "bounded",
            .fix = "Limit memory and processes, as with --memory and --pids-limit."});
  if (machine.is_microvm) {
    probe.id = "microvm_limits";
    probe.target = "/proc/meminfo, /proc/cpuinfo";
    probe.check = [&root] {
      return judge_microvm(root.read("/proc/meminfo").value_or(""),
                           root.read("/proc/cpuinfo").value_or(""));
    };
    return;
  }
  const auto groups = read_own_cgroups(root);
  probe.id = groups && uses_cgroup_v1(*groups) ? "cgroup_v1_limits" : "cgroup_v2_limits";
  probe.target = "/sys/fs/cgroup";
  probe.check = [&root, groups] {
    return groups ? judge_limits(read_cgroup_limits(root, *groups), uses_cgroup_v1(*groups))
                  : unreadable("/proc/self/cgroup");
  };
}

}  // namespace egressd
