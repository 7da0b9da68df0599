#include "proxy/record/recorder.hpp"

namespace egressd {
namespace {

std::mt19937_64 seeded_generator() {
  std::random_device source;
  std::seed_seq seed{source(), source(), source(), source()};
  return std::mt19937_64(seed);
}

}  // namespace

Recorder::Recorder(DecisionLog& log) : log_(log), ids_(seeded_generator()) {}

void Recorder::record(const Sandbox& sandbox, const Record& record) {
  sandbox.metrics->count(record);
  if (sandbox.observe) sandbox.observe(record);
  if (sandbox.flood_guard->admits(record, std::chrono::steady_clock::now())) write(sandbox, record);
}

void Recorder::write(const Sandbox& sandbox, const Record& record) {
  log_.append(
      formatter_.format(record, sandbox.name, sandbox.digest, std::chrono::system_clock::now()));
}

void Recorder::write_merged(const Sandbox& sandbox) {
  sandbox.flood_guard->take_merged([this, &sandbox](Record& record) {
    record.id = new_id();
    write(sandbox, record);
  });
}

}  // namespace egressd
