#include "proxy/reserves.hpp"

#include <algorithm>

namespace egressd {
namespace {

// Listeners, the log, event loops and resolvers.
constexpr std::size_t own_files = 16;
constexpr std::size_t files_of_worker = 5;

}  // namespace

Reserves divide_reserves(std::size_t open_files, std::size_t max_connections, std::size_t workers) {
  const std::size_t taken = (2 * max_connections) + own_files + (files_of_worker * workers);
  const std::size_t spare = open_files - std::min(open_files, taken);
  const std::size_t eighth = std::max<std::size_t>(spare / 8, 2);
  const Reserves most;
  return {.lobby = std::min(eighth, std::clamp<std::size_t>(max_connections / 8, most.lobby, 1024)),
          .over_cap = std::min(eighth, most.over_cap),
          .idle_origins = std::clamp<std::size_t>(spare / 2 / workers, 2, most.idle_origins)};
}

}  // namespace egressd
