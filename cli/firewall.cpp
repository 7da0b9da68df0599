#include <fmt/core.h>

#include <cstdio>
#include <memory>
#include <utility>

#include "cli/command.hpp"
#include "cli/policy_options.hpp"
#include "sandbox/firewall/nft.hpp"
#include "sandbox/firewall/ruleset.hpp"
#include "sandbox/firewall/survey.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

struct FirewallOptions {
  PolicyOptions policy;
  std::optional<std::string> interface;
  std::vector<std::string> sources;
  std::vector<std::string> macs;
  bool apply = false;
  bool remove = false;
};

template <typename Value>
Value or_throw(tl::expected<Value, std::string> result) {
  if (!result) throw std::runtime_error(result.error());
  return std::move(*result);
}

void change_firewall(const std::string& script) {
  if (const auto done = run_nft_script(script); !done) throw std::runtime_error(done.error());
}

void warn(std::string_view text) { fmt::print(stderr, "egressd: warning: {}\n", text); }

InterfaceName parse_interface(const FirewallOptions& options) {
  if (!options.interface) {
    throw UsageError("--interface is required; name this machine's end of the guest's link");
  }
  const auto name = InterfaceName::parse(*options.interface);
  if (!name) throw UsageError(name.error());
  return *name;
}

IpRange parse_source(std::string_view text) {
  const auto range = IpRange::parse(text);
  if (range && !range->first().is_unspecified() && range->first() == range->first().unmapped()) {
    return *range;
  }
  throw UsageError(fmt::format(
      "--source `{}` is not a guest's address or range; write 10.0.2.15, fd00:2::15, or a range "
      "from its first address, such as 10.0.2.0/24",
      printable(text, 60)));
}

MacAddress parse_mac(std::string_view text) {
  if (const auto mac = MacAddress::parse(text)) return *mac;
  throw UsageError(
      fmt::format("--mac `{}` is not a guest's MAC address; write one like 02:00:00:00:00:01",
                  printable(text, 60)));
}

GuestAddresses parse_guest(const FirewallOptions& options) {
  GuestAddresses guest;
  for (const std::string& text : options.sources) guest.sources.push_back(parse_source(text));
  for (const std::string& text : options.macs) guest.macs.push_back(parse_mac(text));
  return guest;
}

// Rules applied to a mistyped name would confine nothing, and look like success.
Link find_link(const InterfaceName& name, bool must_exist) {
  if (auto link = or_throw(survey_link(name))) return std::move(*link);
  if (must_exist) {
    throw std::runtime_error(fmt::format(
        "there is no interface {}; create it and join it to its bridge, if any, before --apply",
        name.text()));
  }
  warn(fmt::format("there is no interface {}; these rules take it for a routed link", name.text()));
  return {.name = name};
}

int firewall(const FirewallOptions& options) {
  if (options.apply && options.remove) throw UsageError("give --apply or --remove, not both");
  const InterfaceName name = parse_interface(options);
  GuestAddresses guest = parse_guest(options);
  if (options.remove) {
    change_firewall(remove_script(name));
    fmt::print(stderr, "egressd: {} has no rules of egressd's now\n", name.text());
    return 0;
  }
  if (!options.policy.file) throw UsageError("-c FILE is required; its [listen] says what to open");
  const auto configuration = load_or_report(options.policy);
  if (!configuration) return 1;
  const FirewallPlan plan = or_throw(
      plan_firewall(find_link(name, options.apply), std::move(guest), configuration->listen));
  for (const std::string& warning : plan.warnings) warn(warning);
  if (!options.apply) {
    fmt::print("{}", apply_script(plan));
    return 0;
  }
  change_firewall(apply_script(plan));
  std::string open;
  for (const auto& [endpoint, transport] : plan.openings) {
    if (transport == Opening::Transport::tcp) open += " " + endpoint.text();
  }
  fmt::print(stderr, "egressd: {} reaches only{}\n", name.text(), open);
  return 0;
}

}  // namespace

Command firewall_command() {
  auto options = std::make_shared<FirewallOptions>();
  return {
      .name = "firewall",
      .summary = "Print, apply or remove nftables rules that leave a guest only the proxy",
      .example = "egressd firewall -c egressd.toml --interface tap0 --source 10.0.2.15 --apply",
      .arguments =
          {
              config_argument(options->policy),
              {"--interface", "NAME", "The guest's veth or tap, or a bridge", &options->interface},
              {"--source", "ADDRESS|CIDR", "The guest's own; repeatable", &options->sources},
              {"--mac", "ADDRESS", "The guest's own; repeatable", &options->macs},
              {"--apply", "", "Load the rules instead of printing them", &options->apply},
              {"--remove", "", "Delete the interface's tables", &options->remove},
          },
      .run = [options] { return firewall(*options); }};
}

}  // namespace egressd
