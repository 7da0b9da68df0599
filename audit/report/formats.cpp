#include "audit/report/formats.hpp"

#include <fmt/core.h>

#include "wire/ascii.hpp"

namespace egressd {

std::string report_field(std::string_view untrusted) { return printable(untrusted, 4096); }

std::string report_time(std::chrono::sys_seconds time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(time - day);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

std::string report_message(const ProbeResult& result) {
  return fmt::format("{}: {}.{}{}", report_field(result.target), report_field(result.observed),
                     result.detail.empty() ? "" : " ", report_field(result.detail));
}

}  // namespace egressd
