// IP addresses as values. Only one spelling of an IPv4 address parses, the plain dotted quad, so no
// two readers can disagree about what an accepted text means.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace egressd {

class IpAddress {
 public:
  IpAddress() = default;  // 0.0.0.0

  // A dotted quad without leading zeros, or IPv6 without brackets or a zone.
  static std::optional<IpAddress> parse(std::string_view text);
  static IpAddress v4(std::span<const std::uint8_t, 4> bytes);
  static IpAddress v6(std::span<const std::uint8_t, 16> bytes);

  bool is_v4() const { return size_ == 4; }
  bool is_loopback() const;
  bool is_unspecified() const;
  std::span<const std::uint8_t> bytes() const { return {bytes_.data(), size_}; }

  // The IPv4 address inside ::ffff:a.b.c.d; any other address unchanged.
  IpAddress unmapped() const;
  std::string text() const;

  auto operator<=>(const IpAddress&) const = default;

 private:
  std::uint8_t size_ = 4;
  std::array<std::uint8_t, 16> bytes_{};
};

struct Endpoint {
  IpAddress address;
  std::uint16_t port = 0;

  // "192.0.2.1:80" or "[2001:db8::1]:80". Port 0 is accepted.
  static std::optional<Endpoint> parse(std::string_view text);
  std::string text() const;

  auto operator<=>(const Endpoint&) const = default;
};

// A CIDR range. It contains addresses of its own family only.
class IpRange {
 public:
  // Clears the bits of `address` past the prefix, which is capped at the address's length.
  IpRange(const IpAddress& address, unsigned prefix_length);

  // "10.0.0.0/8", or one address. Bits set past the prefix do not parse.
  static std::optional<IpRange> parse(std::string_view text);

  bool contains(const IpAddress& address) const;
  // Whether one of `ranges` holds all of this one.
  bool lies_within(std::span<const IpRange> ranges) const;
  const IpAddress& first() const { return first_; }
  unsigned prefix_length() const { return prefix_length_; }
  std::string text() const;

  auto operator<=>(const IpRange&) const = default;

 private:
  IpAddress first_;
  unsigned prefix_length_;
};

bool all_lie_within(std::span<const IpRange> inner, std::span<const IpRange> outer);

}  // namespace egressd
