#include "policy/address.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace egressd {
namespace {

std::vector<IpRange> ranges(std::initializer_list<std::string_view> texts) {
  std::vector<IpRange> parsed;
  for (const std::string_view text : texts) parsed.push_back(IpRange::parse(text).value());
  return parsed;
}

bool is_within(std::span<const IpRange> candidates, const IpAddress& address) {
  return std::ranges::any_of(candidates,
                             [&address](const IpRange& range) { return range.contains(address); });
}

// The address where packets end up: a translator or a relay delivers them to the IPv4 inside.
IpAddress destination_of(const IpAddress& address) {
  static const auto nat64 = ranges({"64:ff9b::/96"});
  static const auto six_to_four = ranges({"2002::/16"});
  if (is_within(nat64, address)) return IpAddress::v4(address.bytes().last<4>());
  if (is_within(six_to_four, address)) return IpAddress::v4(address.bytes().subspan<2, 4>());
  return address.unmapped();
}

bool is_own_address(const IpAddress& address, const OwnAddresses& own) {
  return std::ranges::any_of(own.interfaces, [&address](const IpAddress& interface) {
    return interface.unmapped() == address;
  });
}

bool is_own_listener(const Endpoint& endpoint, const OwnAddresses& own) {
  return std::ranges::any_of(own.listeners, [&endpoint, &own](const Endpoint& listener) {
    if (listener.port != endpoint.port) return false;
    const IpAddress bound = listener.address.unmapped();
    if (!bound.is_unspecified()) return bound == endpoint.address;
    return endpoint.address.is_loopback() || is_own_address(endpoint.address, own);
  });
}

std::string describe_addresses(const AllowRule& rule) {
  if (rule.addresses.empty()) {
    return "public addresses only; a private one needs `addresses` on the rule";
  }
  return "only the rule's `addresses`, and never a metadata service or the proxy itself";
}

}  // namespace

bool is_public_address(const IpAddress& address) {
  // IPv6 outside 2000::/3 is local, multicast or unassigned.
  static const auto unicast = ranges({"0.0.0.0/0", "2000::/3"});
  // From IANA's special-purpose registries (RFC 6890), with IPv4 multicast.
  static const auto special =
      ranges({"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
              "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16",
              "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/4", "240.0.0.0/4",
              "2001::/23", "2001:db8::/32", "3fff::/20"});
  static const auto reachable_within_special =
      ranges({"192.0.0.9", "192.0.0.10", "2001:1::1", "2001:1::2", "2001:1::3", "2001:3::/32",
              "2001:4:112::/48", "2001:20::/28", "2001:30::/28"});
  const IpAddress destination = destination_of(address);
  return is_within(unicast, destination) &&
         (!is_within(special, destination) || is_within(reachable_within_special, destination));
}

bool is_metadata_address(const IpAddress& address) {
  static const auto metadata =
      ranges({"169.254.169.254", "169.254.170.2", "169.254.170.23", "100.100.100.200",
              "168.63.129.16", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254"});
  // A rule may open a site's own NAT64 prefix (RFC 8215), but not the metadata behind it.
  static const auto local_nat64 = ranges({"64:ff9b:1::/48"});
  if (is_within(local_nat64, address)) {
    return is_within(metadata, IpAddress::v4(address.bytes().last<4>()));
  }
  return is_within(metadata, destination_of(address));
}

std::optional<VettedAddress> vet_address(const Permit& permit, const IpAddress& address,
                                         const OwnAddresses& own) {
  const Endpoint dialled{address.unmapped(), permit.origin().port};
  const IpAddress destination = destination_of(address);
  // Linux connects the unspecified address to loopback, whatever range it was judged to be in.
  if (destination.is_unspecified() || is_metadata_address(address) ||
      is_own_listener(dialled, own) || is_own_listener({destination, dialled.port}, own)) {
    return std::nullopt;
  }
  const std::vector<IpRange>& opened = permit.rule().addresses;
  const bool passes = opened.empty()
                          ? is_public_address(address) && !is_own_address(dialled.address, own) &&
                                !is_own_address(destination, own)
                          : is_within(opened, destination);
  if (!passes) return std::nullopt;
  return VettedAddress(dialled);
}

tl::expected<std::vector<VettedAddress>, Refusal> vet_addresses(
    const Permit& permit, std::span<const IpAddress> addresses, const OwnAddresses& own) {
  std::vector<VettedAddress> vetted;
  for (const IpAddress& address : addresses) {
    if (const auto passed = vet_address(permit, address, own)) vetted.push_back(*passed);
  }
  if (!vetted.empty()) return vetted;
  return tl::unexpected(Refusal{.reason = Reason::address_not_allowed,
                                .rule = permit.rule().name,
                                .detail = fmt::format("{} has no address that may be dialled.",
                                                      permit.origin().host.url_text()),
                                .allowed = describe_addresses(permit.rule())});
}

}  // namespace egressd
