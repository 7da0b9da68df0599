#include "daemon/record/log_writer.hpp"

#include <gmock/gmock.h>

#include "certs/authority.hpp"
#include "proxy/telemetry/journal.hpp"

namespace egressd {
namespace {

class LogWriting : public testing::Test {
 protected:
  static constexpr JournalSizes sizes{16, 1U << 20U};

  void TearDown() override { remove_all(folder_); }

  LogWriter start(bool is_bounded) {
    return LogWriter(
        {{.file = folder_ / "1.jsonl", .is_bounded = is_bounded}, {folder_ / "journals"}, sizes},
        signer_);
  }

  static std::string request_line(std::string_view rest) {
    return R"({"time":"2026-01-01T00:00:00.000Z","id":")" + std::string(rest) + "\"}\n";
  }

  std::string name_ = testing::TempDir() + "log-XXXXXX";
  Path folder_ = mkdtemp(name_.data());
  Authority signer_ = Authority::ephemeral();
};

TEST_F(LogWriting, ABoundedLogKeepsItsLatestLinesWhole) {
  LogWriter log = start(true);
  JournalWriter journal(log.journal().shared_file(), sizes, false);
  const std::string line = request_line(std::string(65000, 'x'));
  for (int count = 0; count < 1400; ++count) {
    while (!journal.accepts_requests()) std::this_thread::yield();
    journal.append(line);
  }
  EXPECT_TRUE(log.finish());
  for (int part = 1; part <= 7; ++part) {
    const auto text = read_text(folder_ / (std::to_string(part) + ".jsonl"), SIZE_MAX - 1);
    ASSERT_EQ(text.has_value(), part >= 3 && part <= 6) << part;
    EXPECT_TRUE(!text || (text->size() < 17U << 20U && text->ends_with("\"}\n")));
  }
}

TEST_F(LogWriting, AProxyCannotForgeAnEventOrReachATerminal) {
  LogWriter log = start(false);
  JournalWriter journal(log.journal().shared_file(), sizes, false);
  journal.append(R"({"time":"2026-01-01T00:00:00.000Z","event":"forged"})"
                 "\n");
  journal.append(request_line("forged\x1b[2J"));
  journal.append(request_line("sound"));
  EXPECT_FALSE(log.finish());
  EXPECT_THAT(
      read_text(folder_ / "1.jsonl").value(),
      testing::AllOf(testing::HasSubstr("sound"), testing::Not(testing::HasSubstr("forged"))));
}

TEST_F(LogWriting, ARecordThatAKilledKeeperWasWritingFollowsARotation) {
  create_directory(folder_ / "journals");
  permissions(folder_ / "journals", std::filesystem::perms::owner_all);
  {
    JournalReader killed(folder_ / "journals", sizes);
    killed.take_event({"start"}, signer_);
    killed.finish_batch();
    JournalWriter journal(killed.shared_file(), sizes, false);
    JournalSlot* slot = journal.open({.host = "reached.example"}, {});
    slot->end = killed.chain().number + 1;
    slot->state = JournalSlot::State::being_written;
  }
  EXPECT_TRUE(start(false).finish());
  EXPECT_THAT(read_text(folder_ / "1.jsonl").value(), testing::HasSubstr("reached.example"));
}

}  // namespace
}  // namespace egressd
