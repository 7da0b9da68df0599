#include "sandbox/firewall/ruleset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Rules = std::vector<std::string>;
using Chains = std::vector<FirewallChain>;

constexpr std::string_view drop = "counter drop";
constexpr std::string_view solicitation = "icmpv6 type nd-neighbor-solicit";
constexpr std::string_view advertisement = "icmpv6 type nd-neighbor-advert";
constexpr std::string_view discovery =
    "ip6 nexthdr ipv6-icmp icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }";

template <typename Items, typename Spell>
std::string set_of(const Items& items, Spell spell) {
  std::string out;
  for (const auto& item : items) out += (out.empty() ? "{ " : ", ") + spell(item);
  return out + " }";
}

template <typename Items>
std::string set_of(const Items& items) {
  return set_of(items, [](const auto& item) { return item.text(); });
}

std::string quoted(const InterfaceName& name) { return '"' + name.text() + '"'; }
std::string table_name(const InterfaceName& name) {
  return std::string(firewall_table_prefix) + name.text();
}
std::string_view family_of(const IpAddress& address) { return address.is_v4() ? "ip" : "ip6"; }

std::string_view transport_of(const OpenPort& opening) {
  return opening.transport == OpenPort::Transport::tcp ? "tcp" : "udp";
}

// `side` is 'd' for packets to the listener and 's' for its answers.
std::string match(const OpenPort& opening, char side) {
  const auto& [address, port] = opening.endpoint;
  return fmt::format("{0} {1}addr {2} {3} {1}port {4}", family_of(address), side, address.text(),
                     transport_of(opening), port);
}

std::vector<IpRange> in_family(std::vector<IpRange> ranges, std::string_view family) {
  std::erase_if(ranges,
                [family](const IpRange& range) { return family_of(range.first()) != family; });
  return ranges;
}

// Drops packets whose `field` is not an address of the guest's, if those are known.
void require_guest(Rules& rules, const GuestAddresses& guest, std::string_view field) {
  if (guest.sources.empty()) return;
  for (const std::string_view family : {"ip", "ip6"}) {
    const std::vector<IpRange> own = in_family(guest.sources, family);
    rules.push_back(own.empty() ? fmt::format("meta protocol {} {}", family, drop)
                                : fmt::format("{} {} != {} {}", family, field, set_of(own), drop));
  }
}

// Neighbour discovery also runs between link-local addresses. On a bridge port, only the one that
// follows from the guest's MAC address is surely not a neighbour's.
std::vector<IpRange> discovery_addresses(const FirewallPlan& plan) {
  std::vector<IpRange> ranges = in_family(plan.guest.sources, "ip6");
  if (ranges.empty()) return ranges;
  if (plan.link.kind != Link::Kind::bridge_port) {
    constexpr std::array<std::uint8_t, 16> link_local{0xfe, 0x80};
    ranges.emplace_back(IpAddress::v6(link_local), 64);
    return ranges;
  }
  for (const MacAddress& mac : plan.guest.macs) ranges.emplace_back(mac.link_local(), 128);
  return ranges;
}

// By offset (RFC 4861 section 4.4): nft 1.0.6 has no name for this field.
std::string match_target(const IpRange& range) {
  std::array<std::uint8_t, 16> ones{};
  ones.fill(0xff);
  const IpRange mask(IpAddress::v6(ones), range.prefix_length());
  return fmt::format("@th,64,128 & 0x{} == 0x{}", to_hex(mask.first().bytes()),
                     to_hex(range.first().bytes()));
}

// A solicitation binds its source address, and an advertisement its target, to the MAC address in
// its option. So the guest may speak only of its own of each.
FirewallChain discovery_chain(const FirewallPlan& plan) {
  Rules rules{fmt::format("ip6 hoplimit != 255 {}", drop), fmt::format("ip6 saddr :: {}", drop)};
  if (!plan.guest.macs.empty()) {
    const auto as_number = [](const MacAddress& mac) { return "0x" + to_hex(mac.bytes); };
    rules.push_back(fmt::format("ip6 length != {{ 24, 32 }} {}", drop));
    rules.push_back(
        fmt::format("ip6 length 32 @th,208,48 != {} {}", set_of(plan.guest.macs, as_number), drop));
  }
  if (plan.guest.sources.empty()) rules.emplace_back("accept");
  const std::vector<IpRange> own = discovery_addresses(plan);
  for (const IpRange& source : own) {
    rules.push_back(fmt::format("ip6 saddr {} goto discovery_target", source.text()));
  }
  if (!plan.guest.sources.empty()) rules.emplace_back(drop);
  return {"discovery", "", std::move(rules)};
}

FirewallChain discovery_target_chain(const FirewallPlan& plan) {
  Rules rules{fmt::format("{} accept", solicitation)};
  for (const IpRange& range : discovery_addresses(plan)) {
    rules.push_back(fmt::format("{} {} accept", advertisement, match_target(range)));
  }
  rules.emplace_back(drop);
  return {"discovery_target", "", std::move(rules)};
}

// What the guest may send over IP. It consults no connection state, so a flow that is older than
// the rules, or that someone opened towards the guest, gets no exception.
Chains packet_chains(const FirewallPlan& plan) {
  // Options and extension headers can route a packet onwards; fragments can hide its port.
  Rules rules{fmt::format("ip hdrlength != 5 {}", drop),
              fmt::format("ip frag-off & 0x3fff != 0 {}", drop),
              fmt::format("ip6 nexthdr != {{ tcp, udp, ipv6-icmp }} {}", drop),
              fmt::format("{} goto discovery", discovery)};
  require_guest(rules, plan.guest, "saddr");
  for (const OpenPort& opening : plan.openings) rules.push_back(match(opening, 'd') + " accept");
  rules.emplace_back(drop);
  Chains chains{{"packet", "", std::move(rules)}, discovery_chain(plan)};
  if (!plan.guest.sources.empty()) chains.push_back(discovery_target_chain(plan));
  return chains;
}

// The same for whole frames. Only `ether type` shows a VLAN tag, which the kernel has set aside.
Chains frame_chains(const FirewallPlan& plan) {
  Rules rules{fmt::format("ether type != {{ ip, ip6, arp }} {}", drop)};
  std::string arp = "arp htype 1 arp ptype ip arp hlen 6 arp plen 4";
  if (!plan.guest.macs.empty()) {
    rules.push_back(fmt::format("ether saddr != {} {}", set_of(plan.guest.macs), drop));
    arp += " arp saddr ether " + set_of(plan.guest.macs);
  }
  const std::vector<IpRange> own = in_family(plan.guest.sources, "ip");
  if (!own.empty()) arp += " arp saddr ip " + set_of(own);
  if (!own.empty() || plan.guest.sources.empty()) rules.push_back(arp + " accept");
  rules.emplace_back("goto packet");
  Chains chains = packet_chains(plan);
  chains.insert(chains.begin(), {"frame", "", std::move(rules)});
  return chains;
}

// A bridge floods what it cannot place, so an answer must also be addressed to this very guest.
FirewallChain answer_chain(const FirewallPlan& plan, Rules rules) {
  rules.push_back(fmt::format("{} accept", discovery));
  require_guest(rules, plan.guest, "daddr");
  for (const OpenPort& opening : plan.openings) rules.push_back(match(opening, 's') + " accept");
  rules.emplace_back(drop);
  return {"answer", "", std::move(rules)};
}

// The only hook that sees every frame: on some kernels, one to 01:80:c2:00:00:0x passes no bridge
// hook and still teaches the bridge its source. It also comes before a flowtable's shortcut. It may
// go with the device, so the other two tables repeat its checks by name.
Chains netdev_chains(const FirewallPlan& plan) {
  Chains chains = frame_chains(plan);
  std::vector<InterfaceName> devices = plan.link.ports;
  devices.push_back(plan.link.name);
  for (const InterfaceName& device : devices) {
    chains.push_back({"ingress_" + device.text(),
                      fmt::format("ingress device {} priority -500", quoted(device)),
                      {"goto frame"}});
  }
  return chains;
}

// `direction` is 'i' or 'o'. Empty for a bridge that has no ports to list.
std::string match_ports(const Link& link, char direction) {
  if (link.kind != Link::Kind::bridge) {
    return fmt::format("{}ifname {}", direction, quoted(link.name));
  }
  if (link.matches_by_bridge) return fmt::format("meta {}brname {}", direction, quoted(link.name));
  if (link.ports.empty()) return "";
  return fmt::format("{}ifname {}", direction, set_of(link.ports, quoted));
}

// Every guest's queries wait in one socket, so a link gets a share of it. The length is bounded
// because one packet can hold many datagrams (UDP segmentation offload). The rules must stand where
// a packet passes once.
void limit_queries(Rules& rules, const FirewallPlan& plan, std::string_view from) {
  const auto is_udp = [](const OpenPort& one) { return one.transport == OpenPort::Transport::udp; };
  if (std::ranges::none_of(plan.openings, is_udp)) return;
  rules.push_back(fmt::format("{} udp length > 520 {}", from, drop));
  rules.push_back(fmt::format(
      "{} meta l4proto udp limit rate over 2000/second burst 200 packets {}", from, drop));
}

// Only this table can tell the ports apart, and it sees packets before they are reassembled or
// translated. So another port may send the machine nothing at all from a reserved address. Behind
// VLAN 0 and a second tag the address is out of sight, and the kernel would strip both.
void reserve_for_port(Rules& rules, const FirewallPlan& plan) {
  if (plan.reserved.empty()) return;
  const std::string others = "iifname != " + quoted(plan.link.name);
  rules.push_back(fmt::format("{} meta protocol {{ 0x8100, 0x88a8 }} @ll,112,16 & 0xfff == 0 {}",
                              others, drop));
  for (const std::string_view family : {"ip", "ip6"}) {
    const std::vector<IpRange> own = in_family(plan.reserved, family);
    if (own.empty()) continue;
    rules.push_back(
        fmt::format("{0} meta protocol {1} {1} saddr {2} {3}", others, family, set_of(own), drop));
  }
}

// Prerouting comes before the bridge learns a frame's source, and before br_netfilter. Input
// sees what skipped prerouting or was rewritten there.
Chains bridge_chains(const FirewallPlan& plan) {
  const std::string from = match_ports(plan.link, 'i');
  const std::string to = match_ports(plan.link, 'o');
  if (from.empty()) return {};
  // A routed link that joins a bridge later lacks a port's rules, so it gets nothing.
  const bool is_routed = plan.link.kind == Link::Kind::routed;
  Chains chains = is_routed ? Chains{} : frame_chains(plan);
  if (!is_routed) chains.push_back(answer_chain(plan, {"ether type arp accept"}));
  const std::string sent = fmt::format("{} {}", from, is_routed ? drop : "goto frame");
  const std::string received = fmt::format("{} {}", to, is_routed ? drop : "goto answer");
  chains.push_back({"prerouting", "prerouting priority -300", {sent}});
  Rules input;
  if (plan.link.kind == Link::Kind::bridge_port) {
    reserve_for_port(input, plan);
    limit_queries(input, plan, from);
  }
  input.push_back(sent);
  chains.push_back({"input", "input priority -300", std::move(input)});
  chains.push_back({"forward",
                    "forward priority -300",
                    {fmt::format("{} {}", from, drop), fmt::format("{} {}", to, drop)}});
  chains.push_back({"output", "output priority -300", {received}});
  return chains;
}

// A packet addressed to a listener could still end up elsewhere: the address may not be this
// machine's, or another table's masquerading may have lent the port to a connection from outside.
// The last rule is the reverse-path check.
FirewallChain arrival_chain() {
  return {"arrival",
          "",
          {fmt::format("fib daddr type != local {}", drop),
           fmt::format("ct direction reply ct status snat {}", drop),
           fmt::format("fib saddr . iif oif missing {}", drop)}};
}

// Or another table may have translated its destination, as Docker does for a published port.
FirewallChain translated_chain(const FirewallPlan& plan) {
  Rules rules;
  for (const OpenPort& opening : plan.openings) {
    const auto& [address, port] = opening.endpoint;
    rules.push_back(
        fmt::format("meta l4proto {} ct original {} daddr {} ct original proto-dst {} {}",
                    transport_of(opening), family_of(address), address.text(), port, drop));
  }
  return {"translated", "", std::move(rules)};
}

// For packets that bear a reserved source and came by another link, loopback included: the proxy
// would take their sender for the sandbox.
FirewallChain impostor_chain(const FirewallPlan& plan) {
  Rules rules;
  for (const OpenPort& listener : plan.listeners) {
    const auto& [address, port] = listener.endpoint;
    rules.push_back(address.is_unspecified()
                        ? fmt::format("{} dport {} {}", transport_of(listener), port, drop)
                        : fmt::format("{} {}", match(listener, 'd'), drop));
  }
  return {"impostor", "", std::move(rules)};
}

// The input hook comes after reassembly and destination NAT, so it sees what a listener would.
Rules inet_input_rules(const FirewallPlan& plan) {
  Rules rules;
  for (const std::string_view family : {"ip", "ip6"}) {
    const std::vector<IpRange> own = in_family(plan.reserved, family);
    if (own.empty()) continue;
    rules.push_back(fmt::format("{} saddr {} iifname != {} jump impostor", family, set_of(own),
                                quoted(plan.link.bridge.value_or(plan.link.name))));
  }
  // Strangers on one bridge would share the limit, and one could use it up for all.
  const bool is_one_tenant = plan.link.kind == Link::Kind::routed ||
                             (plan.link.kind == Link::Kind::bridge && !plan.reserved.empty());
  if (is_one_tenant) limit_queries(rules, plan, "iifname " + quoted(plan.link.name));
  return rules;
}

FirewallChain given_chain(const GuestAddresses& given) {
  Rules rules;
  for (const IpRange& source : given.sources) {
    rules.push_back(fmt::format(R"(return comment "--source {}")", source.text()));
  }
  for (const MacAddress& mac : given.macs) {
    rules.push_back(fmt::format(R"(return comment "--mac {}")", mac.text()));
  }
  return {std::string(given_chain_name), "", std::move(rules)};
}

// Here a port's packets bear the name of its bridge. Rules for that name meet the other ports too,
// so they cover only what the bridge table lets this guest send. Priority -150 lies between
// connection tracking and destination NAT.
Chains inet_chains(const FirewallPlan& plan) {
  const std::string own = quoted(plan.link.name);
  const std::string from =
      "iifname " +
      (plan.link.bridge ? fmt::format("{{ {}, {} }}", own, quoted(*plan.link.bridge)) : own);
  const std::string translated = from + " ct status dnat jump translated";
  const std::string sent = fmt::format("iifname {} goto packet", own);
  Rules prerouting;
  for (const OpenPort& opening : plan.openings) {
    prerouting.push_back(fmt::format("{} {} jump arrival", from, match(opening, 'd')));
  }
  prerouting.push_back(sent);
  // A discovery message to a distant address would be routed there, with its hop limit lowered.
  Rules forward{fmt::format("iifname {} {}", own, drop), fmt::format("oifname {} {}", own, drop),
                translated, fmt::format("{} {} ip6 hoplimit != 255 {}", from, discovery, drop)};
  Rules input = inet_input_rules(plan);
  input.insert(input.end(), {translated, sent});

  Chains chains = packet_chains(plan);
  if (!plan.given.sources.empty() || !plan.given.macs.empty()) {
    chains.push_back(given_chain(plan.given));
  }
  if (!plan.reserved.empty()) chains.push_back(impostor_chain(plan));
  chains.push_back(answer_chain(plan, {}));
  chains.push_back(arrival_chain());
  chains.push_back(translated_chain(plan));
  chains.push_back({"prerouting", "prerouting priority -150", std::move(prerouting)});
  chains.push_back({"input", "input priority -150", std::move(input)});
  chains.push_back({"forward", "forward priority -150", std::move(forward)});
  chains.push_back({"output", "output priority 150", {fmt::format("oifname {} goto answer", own)}});
  return chains;
}

constexpr std::array families{std::pair{"netdev", &netdev_chains},
                              std::pair{"bridge", &bridge_chains}, std::pair{"inet", &inet_chains}};

}  // namespace

std::string table_script(const FirewallTable& table) {
  std::string out = fmt::format("\ntable {} {} {{\n", table.family, table.name);
  for (const FirewallChain& chain : table.chains) {
    out += fmt::format("  chain {} {{\n", chain.name);
    if (!chain.hook.empty()) {
      out += fmt::format("    type filter hook {}; policy accept;\n", chain.hook);
    }
    for (const std::string& rule : chain.rules) out += fmt::format("    {}\n", rule);
    out += "  }\n";
  }
  return out + "}\n";
}

std::vector<FirewallTable> firewall_tables(const FirewallPlan& plan) {
  std::vector<FirewallTable> tables;
  tables.reserve(families.size());
  for (const auto& [family, chains_for] : families) {
    tables.push_back({family, table_name(plan.link.name), chains_for(plan)});
  }
  return tables;
}

std::string apply_script(const FirewallPlan& plan) {
  std::string script = remove_script(plan.link.name);
  for (const FirewallTable& table : firewall_tables(plan)) script += table_script(table);
  return script;
}

// Deleting a table that does not exist is an error, and adding one that does is not.
std::string remove_script(const InterfaceName& name) {
  std::string script;
  for (const auto& family : families) {
    script +=
        fmt::format("add table {0} {1}\ndelete table {0} {1}\n", family.first, table_name(name));
  }
  return script;
}

}  // namespace egressd
