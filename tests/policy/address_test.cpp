#include "policy/address.hpp"

#include <type_traits>

#include "tests/policy/gate_support.hpp"

namespace egressd::gate_test {
namespace {

static_assert(!std::is_constructible_v<VettedAddress, Endpoint>);
static_assert(!std::is_constructible_v<Permit, const AllowRule&, Origin, std::uint64_t>);

IpAddress ip(std::string_view text) { return IpAddress::parse(text).value(); }

Policy opening(const Texts& ranges) {
  AllowRule rule = allow("a.test");
  for (const std::string& text : ranges) rule.addresses.push_back(IpRange::parse(text).value());
  return {{rule}, {}};
}

void expect_vetting(const Texts& ranges, const OwnAddresses& own, const Texts& passed,
                    const Texts& refused) {
  const Policy policy = opening(ranges);
  const Permit permit = decide(policy, "GET https://a.test/").value();
  for (const std::string& text : passed) EXPECT_TRUE(vet_address(permit, ip(text), own)) << text;
  for (const std::string& text : refused) EXPECT_FALSE(vet_address(permit, ip(text), own)) << text;
}

TEST(Address, SpecialRangesEndWhereTheyShould) {
  struct Edges {
    const char* before;
    const char* first;
    const char* last;
    const char* after;
  };
  for (const Edges& row : std::initializer_list<Edges>{
           {"9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0"},
           {"100.63.255.255", "100.64.0.0", "100.127.255.255", "100.128.0.0"},
           {"126.255.255.255", "127.0.0.0", "127.255.255.255", "128.0.0.0"},
           {"169.253.255.255", "169.254.0.0", "169.254.255.255", "169.255.0.0"},
           {"172.15.255.255", "172.16.0.0", "172.31.255.255", "172.32.0.0"},
           {"191.255.255.255", "192.0.0.0", "192.0.0.8", "192.0.0.9"},
           {"192.0.0.10", "192.0.0.11", "192.0.0.255", "192.0.1.0"},
           {"192.0.1.255", "192.0.2.0", "192.0.2.255", "192.0.3.0"},
           {"192.88.98.255", "192.88.99.0", "192.88.99.255", "192.88.100.0"},
           {"192.167.255.255", "192.168.0.0", "192.168.255.255", "192.169.0.0"},
           {"198.17.255.255", "198.18.0.0", "198.19.255.255", "198.20.0.0"},
           {"198.51.99.255", "198.51.100.0", "198.51.100.255", "198.51.101.0"},
           {"203.0.112.255", "203.0.113.0", "203.0.113.255", "203.0.114.0"},
           {"223.255.255.255", "224.0.0.0", "0.255.255.255", "1.0.0.0"},
           {"2000:ffff::", "2001::", "2001:1ff:ffff::", "2001:200::"},
           {"2001:db7:ffff::", "2001:db8::", "2001:db8:ffff::", "2001:db9::"},
           {"3ffe:ffff::", "3fff::", "3fff:fff:ffff::", "3fff:1000::"},
           {"3fff:ffff::", "4000::", "1fff:ffff::", "2000::"}}) {
    expect_vetting({}, {}, {row.before, row.after}, {row.first, row.last});
  }
  expect_vetting({}, {}, {"2001:1::1", "2001:3::1"},
                 {"0.0.0.0", "239.255.255.255", "240.0.0.0", "255.255.255.255", "::", "::1",
                  "::8.8.8.8", "100::1", "2001:1::4", "5f00::1", "fc00::1", "fe80::1", "fec0::1",
                  "ff0e::1", "64:ff9b:1::808:808"});
}

TEST(Address, JudgesTheIpv4Inside) {
  expect_vetting({}, {}, {"::ffff:8.8.8.8", "64:ff9b::808:808", "2002:808:808::"},
                 {"::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"});
  expect_vetting({"::/0"}, {}, {"fd00::1"}, {"::ffff:10.0.0.1", "64:ff9b::a00:1"});
}

TEST(Address, ARulesRangesReplaceTheDefault) {
  expect_vetting({"10.1.0.0/16"}, {}, {"10.1.0.0", "10.1.255.255", "::ffff:10.1.0.1"},
                 {"10.0.255.255", "10.2.0.0", "8.8.8.8"});
}

TEST(Address, NothingOpensMetadata) {
  expect_vetting({"0.0.0.0/0", "::/0"}, {}, {"169.254.169.253", "169.254.170.3", "fd00:ec2::255"},
                 {"169.254.169.254", "169.254.170.2", "169.254.170.23", "100.100.100.200",
                  "168.63.129.16", "fd00:ec2::254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe",
                  "64:ff9b:1::a9fe:a9fe", "2002:a9fe:a9fe::", "0.0.0.0", "::", "::ffff:0.0.0.0"});
  expect_vetting({}, {}, {"168.63.129.15", "168.63.129.17"}, {"168.63.129.16"});
}

TEST(Address, KeepsTheProxyFromItself) {
  const Texts everything{"0.0.0.0/0", "::/0"};
  OwnAddresses own{.interfaces = {ip("8.8.8.8")}, .listeners = {{ip("0.0.0.0"), 3128}}};
  expect_vetting({}, own, {"8.8.8.9"}, {"8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::808:808"});
  expect_vetting(everything, own, {"8.8.8.8", "127.0.0.1"}, {});
  own.listeners = {{ip("127.0.0.1"), 443}};
  expect_vetting(everything, own, {"127.0.0.2", "8.8.8.8"}, {"127.0.0.1", "::ffff:127.0.0.1"});
  own.listeners = {{ip("::"), 443}};
  expect_vetting(everything, own, {"8.8.8.9"}, {"127.0.0.2", "::1", "8.8.8.8"});
}

TEST(Address, KeepsOnlyVettedAnswersAndNamesNoOther) {
  const Policy policy = opening({});
  const Permit permit = decide(policy, "GET https://a.test/").value();
  const std::vector answers{ip("10.9.9.9"), ip("::ffff:8.8.8.8")};
  const auto vetted = vet_addresses(permit, answers, {}).value();
  ASSERT_EQ(vetted.size(), 1U);
  EXPECT_EQ(vetted.front().endpoint().text(), "8.8.8.8:443");
  const auto refused = vet_addresses(permit, std::span(answers).first(1), {});
  ASSERT_EQ(verdict(refused), "address_not_allowed");
  EXPECT_EQ((refused.error().detail + refused.error().allowed).find("10.9"), std::string::npos);
  EXPECT_FALSE(vet_addresses(permit, {}, {}));
}

}  // namespace
}  // namespace egressd::gate_test
