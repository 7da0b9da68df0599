#include "sandbox/firewall/expected.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <map>
#include <system_error>
#include <utility>

#include "sandbox/firewall/listing.hpp"
#include "sandbox/firewall/nft.hpp"
#include "sandbox/firewall/ruleset.hpp"
#include "sandbox/firewall/survey.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

// One interface's tables, by family.
using Listings = std::map<std::string, TableListing>;

std::vector<IpRange> sources_on(const InterfaceName& name,
                                std::span<const SandboxSettings> sandboxes) {
  std::vector<IpRange> sources;
  for (const SandboxSettings& sandbox : sandboxes) {
    if (sandbox.interface != name.text()) continue;
    sources.insert(sources.end(), sandbox.sources.begin(), sandbox.sources.end());
  }
  return sources;
}

// Those that exist in the calling thread's network namespace.
tl::expected<Listings, std::string> read_tables(const InterfaceName& interface) {
  const std::string name = std::string(firewall_table_prefix) + interface.text();
  Listings listings;
  for (const char* family : {"netdev", "bridge", "inet"}) {
    const auto text = list_nft_table(family, name);
    if (!text) return tl::unexpected(text.error());
    if (!text->empty()) listings.emplace(family, parse_table_listing(*text));
  }
  return listings;
}

// What is not understood, or is no longer a sandbox's, is left out, and so shows as a difference.
GuestAddresses read_given(const Listings& live, const std::vector<IpRange>& reserved) {
  GuestAddresses given;
  const auto table = live.find("inet");
  if (table == live.end()) return given;
  const auto chain = table->second.find(fmt::format("chain {}", given_chain_name));
  if (chain == table->second.end()) return given;
  for (std::string_view rule : chain->second) {
    take_until(rule, '"');
    const std::string_view flag = take_until(rule, ' ');
    const std::string_view value = take_until(rule, '"');
    if (const auto mac = MacAddress::parse(value); mac && flag == "--mac")
      given.macs.push_back(*mac);
    const auto source = IpRange::parse(value);
    if (source && flag == "--source" && (reserved.empty() || source->lies_within(reserved))) {
      given.sources.push_back(*source);
    }
  }
  return given;
}

// Loopback is the scratch namespace's only device, and older kernels hook no absent one. So it
// stands in for each. Returns the true device of each chain.
std::map<std::string, std::string> hook_to_loopback(FirewallTable& table) {
  std::map<std::string, std::string> devices;
  for (FirewallChain& chain : table.chains) {
    const std::size_t open = chain.hook.find('"');
    if (open == std::string::npos) continue;
    const std::size_t size = chain.hook.rfind('"') - open - 1;
    devices.emplace("chain " + chain.name, chain.hook.substr(open + 1, size));
    chain.hook.replace(open + 1, size, "lo");
  }
  return devices;
}

// Versions of nft differ in whether they quote a device.
void restore_device(std::vector<std::string>& lines, const std::string& device) {
  if (lines.empty()) return;
  std::string& hook = lines.front();
  const std::size_t at = std::min(hook.find("\"lo\""), hook.find(" lo "));
  if (at != std::string::npos) hook.replace(at + 1, 2, device);
}

// nft prints rules in other words than it was given. So the plan is loaded where it meets no
// packet, and printed by the same program. This moves the calling thread there for good.
tl::expected<Listings, std::string> list_in_scratch_namespace(const FirewallPlan& plan) {
  if (unshare(CLONE_NEWNET) != 0) {
    return tl::unexpected(fmt::format(
        "cannot make a network namespace to compare the firewall in ({}); that needs CAP_SYS_ADMIN",
        std::generic_category().message(errno)));
  }
  std::string script;
  std::map<std::string, std::string> devices;
  for (FirewallTable& table : firewall_tables(plan)) {
    devices.merge(hook_to_loopback(table));
    script += table_script(table);
  }
  if (const auto loaded = run_nft_script(script); !loaded) return tl::unexpected(loaded.error());
  auto listings = read_tables(plan.link.name);
  if (!listings) return listings;
  for (const auto& [chain, device] : devices) restore_device((*listings)["netdev"][chain], device);
  return listings;
}

}  // namespace

tl::expected<FirewallPlan, std::string> plan_for_sandboxes(
    Link link, std::span<const SandboxSettings> sandboxes, const ListenSettings& listen,
    GuestAddresses given) {
  std::vector<IpRange> reserved = sources_on(link.name, sandboxes);
  return plan_firewall(std::move(link), std::move(given), listen, std::move(reserved));
}

tl::expected<FirewallComparison, std::string> compare_firewall(
    std::string_view interface, std::span<const SandboxSettings> sandboxes,
    const ListenSettings& listen) {
  const auto name = InterfaceName::parse(interface);
  if (!name) return tl::unexpected(name.error());
  const auto surveyed = survey_link(*name);
  if (!surveyed) return tl::unexpected(surveyed.error());
  const std::optional<Link>& link = *surveyed;
  if (!link) return tl::unexpected("there is no interface " + name->text());
  const auto live = read_tables(*name);
  if (!live) return tl::unexpected(live.error());
  const auto plan =
      plan_for_sandboxes(*link, sandboxes, listen, read_given(*live, sources_on(*name, sandboxes)));
  if (!plan) return tl::unexpected(plan.error());
  const auto expected =
      std::async(std::launch::async, [&plan] { return list_in_scratch_namespace(*plan); }).get();
  if (!expected) return tl::unexpected(expected.error());

  FirewallComparison comparison{*plan, {}};
  for (const FirewallTable& table : firewall_tables(*plan)) {
    const std::string title = table.family + " " + table.name;
    if (!expected->contains(table.family)) return tl::unexpected("nft did not list table " + title);
    if (!live->contains(table.family)) {
      comparison.differences.push_back(fmt::format("table {} is missing", title));
      continue;
    }
    std::ranges::move(table_differences(title, expected->at(table.family), live->at(table.family)),
                      std::back_inserter(comparison.differences));
  }
  return comparison;
}

}  // namespace egressd
