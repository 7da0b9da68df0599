#include "policy/config/rules.hpp"
#include "tests/policy/gate_support.hpp"

namespace egressd::gate_test {
namespace {

Policy policy_of(const Texts& flags, std::vector<DenyRule> denied = {}) {
  std::vector<AllowRule> rules;
  for (const std::string& flag : flags) rules.push_back(parse_allow_flag(flag).value());
  return {std::move(rules), std::move(denied)};
}

std::string tunnel(const Policy& policy, std::uint16_t port) {
  return verdict(policy.decide({}, Target{{Scheme::tcp, host("a.example"), port}}));
}

TEST(Tunnel, TheFirstRuleForThePortDecides) {
  EXPECT_EQ(tunnel(policy_of({"tcp://a.example:443", "a.example"}), 443), "allow");
  EXPECT_EQ(tunnel(policy_of({"a.example", "tcp://a.example:443"}), 443), "scheme_not_allowed");
  EXPECT_EQ(tunnel(policy_of({"tcp://a.example:22"}), 23), "port_not_allowed");
  EXPECT_EQ(tunnel(policy_of({"tcp://b.example:22"}), 22), "host_not_allowed");
  EXPECT_NE(verdict(decide(policy_of({"tcp://a.example:80"}), "GET http://a.example/")), "allow");
}

TEST(Tunnel, ADenyRuleClosesItWhereHttpIsSpoken) {
  const Texts flags{"tcp://a.example:22", "tcp://a.example:80", "tcp://a.example:443",
                    "tcp://a.example:8443", "a.example:8443"};
  const Policy policy = policy_of(flags, {deny("a.example", {"/admin/**"})});
  EXPECT_EQ(tunnel(policy, 22), "allow");
  for (const auto port : std::to_array<std::uint16_t>({80, 443, 8443}))
    EXPECT_EQ(tunnel(policy, port), "denied_by_rule") << port;
  EXPECT_EQ(tunnel(policy_of(flags, {deny("a.example")}), 22), "denied_by_rule");
}

TEST(Tunnel, AFlagNamesOneHostAndPort) {
  for (const char* flag : {"tcp://a.example", "tcp://a.example:22/", "tcp://*.a.example:22",
                           "GET tcp://a.example:22", "tcp://a.example:0"}) {
    EXPECT_FALSE(parse_allow_flag(flag)) << flag;
  }
}

}  // namespace
}  // namespace egressd::gate_test
