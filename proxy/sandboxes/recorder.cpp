#include "proxy/sandboxes/recorder.hpp"
#include "os/notice.hpp"

namespace egressd {
namespace {

std::mt19937_64 seeded_generator() {
  std::random_device source;
  std::seed_seq seed{source(), source(), source(), source()};
  return std::mt19937_64(seed);
}

LogShare* share_of(const Sandbox& sandbox) {
  return sandbox.has_neighbours() ? &sandbox.state->log_share() : nullptr;
}

}  // namespace

Recorder::Recorder(JournalWriter& log, Metrics& metrics)
    : log_(log), metrics_(metrics), ids_(seeded_generator()) {}

bool Recorder::can_record(const Sandbox& sandbox) const {
  return log_.accepts_requests(share_of(sandbox));
}

tl::expected<void, Refusal> Recorder::open(const Sandbox& sandbox, Record& record) {
  record.slot = log_.open(record, sandbox.label());
  if (record.slot == nullptr && !log_.drops())
    return refuse(Reason::log_unavailable, "The decision log cannot be written.");
  record.reached_out = true;
  return {};
}

void Recorder::record(const Sandbox& sandbox, const Record& record) noexcept try {
  sandbox.metrics->count(record);
  metrics_.host().count(record);
  if (record.kind == Record::Kind::http) metrics_.observe_duration(record.duration);
  if (record.reached_out ||
      sandbox.state->flood_guard().admits(record, std::chrono::steady_clock::now())) {
    write(sandbox, record);
  }
  if (sandbox.surroundings->observe) sandbox.surroundings->observe(record);
} catch (const std::exception& error) {
  log_.count_lost_line();
  notice_internal_error(error);
}

void Recorder::write(const Sandbox& sandbox, const Record& record) {
  log_.append(formatter_.format(record, sandbox.label(), std::chrono::system_clock::now()),
              share_of(sandbox), record.is_open ? nullptr : record.slot);
}

void Recorder::write_merged(const Sandbox& sandbox) {
  sandbox.state->flood_guard().take_merged([this, &sandbox](Record& record) {
    record.id = new_id();
    write(sandbox, record);
  });
}

}  // namespace egressd
