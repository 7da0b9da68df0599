#include <gtest/gtest.h>

#include "proxy/witness/ledger.hpp"
#include "proxy/witness/testimony.hpp"

namespace egressd {
namespace {

using namespace std::chrono_literals;

constexpr AuditLedger::Time start(1h);

NonceRoute route_to(std::size_t witnesses) {
  return {Transport::dns, std::vector<Endpoint>(witnesses), "zone.test"};
}

TEST(AuditLedger, RedeemsItsOwnNoncesOnceAndInTime) {
  AuditLedger ledger;
  const Nonce first = ledger.issue(route_to(1), start).value();
  const Nonce second = ledger.issue(route_to(1), start).value();
  EXPECT_FALSE(AuditLedger().redeem(first, start));
  EXPECT_EQ(ledger.redeem(first, start + 2min).value().time, start);
  EXPECT_FALSE(ledger.redeem(first, start + 2min));
  EXPECT_FALSE(ledger.redeem(second, start + 2min + 1ms));
}

TEST(AuditLedger, ChargesForEachWitnessAndSaysHowLongToWait) {
  AuditLedger ledger;
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(ledger.issue(route_to(16), start));
  EXPECT_EQ(ledger.issue(route_to(1), start).error(), 1s);
  EXPECT_EQ(ledger.issue(route_to(16), start + 500ms).error(), 16s);
  EXPECT_TRUE(ledger.issue(route_to(16), start + 16s));
  EXPECT_FALSE(ledger.issue(route_to(1), start + 16s));
}

TEST(AuditLedger, APassDoesNotClearAFailure) {
  AuditLedger ledger;
  EXPECT_FALSE(ledger.reports());
  const std::chrono::system_clock::time_point time(1h);
  ledger.report({ReportedVerdict::warn, time});
  ledger.report({ReportedVerdict::fail, time + 1s});
  ledger.report({ReportedVerdict::pass, time + 2s});
  const VerdictReports reports = ledger.reports().value();
  EXPECT_EQ(reports.last.verdict, ReportedVerdict::pass);
  EXPECT_EQ(reports.last.time, time + 2s);
  EXPECT_EQ(reports.gravest.verdict, ReportedVerdict::fail);
  EXPECT_EQ(reports.gravest.time, time + 1s);
}

TEST(Testimony, OfOneWitness) {
  const QuestionFacts udp{Transport::udp, true, 1s};
  EXPECT_EQ(weigh_answer({true, false, false, 0s}, udp), Testimony::arrived);
  EXPECT_EQ(weigh_answer({false, true, false, 1s}, udp), Testimony::absent);
  EXPECT_EQ(weigh_answer({false, true, false, 999ms}, udp), Testimony::forgetful);
  EXPECT_EQ(weigh_answer({false, false, false, 1s}, udp), Testimony::deaf);
  EXPECT_EQ(weigh_answer({false, false, false, 1s}, {Transport::icmp, true, 1s}),
            Testimony::untested);
  EXPECT_EQ(weigh_answer({false, false, true, 1s}, {Transport::icmp, false, 1s}),
            Testimony::untested);
  EXPECT_EQ(weigh_answer({false, false, true, 1s}, {Transport::icmp, true, 1s}), Testimony::deaf);
}

TEST(Testimony, OfSeveral) {
  using enum Testimony;
  EXPECT_EQ(weigh_together({}), unreachable);
  EXPECT_EQ(weigh_together(std::array{deaf, absent}), absent);
  for (const Testimony doubt : {unreachable, garbled, forgetful}) {
    EXPECT_EQ(weigh_together(std::array{absent, doubt}), doubt);
    EXPECT_EQ(weigh_together(std::array{doubt, arrived}), arrived);
  }
}

}  // namespace
}  // namespace egressd
