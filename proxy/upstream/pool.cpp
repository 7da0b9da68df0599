#include "proxy/upstream/pool.hpp"

namespace egressd {
namespace {

constexpr std::size_t max_idle = 512;
constexpr std::chrono::milliseconds sweep_interval{500};
// A busy connection would otherwise outlive any change to its host's address or certificate.
constexpr std::chrono::minutes longest_reuse{10};

}  // namespace

UpstreamPool::UpstreamPool(EventLoop& loop, Clock::duration idle_limit)
    : loop_(loop), idle_limit_(idle_limit), sweep_timer_(loop, [this] { sweep(); }) {
  sweep_timer_.set(sweep_interval);
}

std::unique_ptr<Upstream> UpstreamPool::take(std::string_view sandbox, const Permit& permit,
                                             const OwnAddresses& own, bool make_sure) {
  const auto found = idle_.find(permit.origin());
  if (found == idle_.end()) return nullptr;
  std::vector<Idle>& candidates = found->second;
  for (auto idle = candidates.end(); idle != candidates.begin();) {
    --idle;
    if (idle->sandbox != sandbox || !vet_address(permit, idle->upstream->address(), own)) continue;
    const bool is_fresh = idle->expiry > loop_.now();
    std::unique_ptr<Upstream> upstream = std::move(idle->upstream);
    idle = candidates.erase(idle);
    --size_;
    if (is_fresh && upstream->is_idle(make_sure)) return upstream;
  }
  return nullptr;
}

void UpstreamPool::put(std::string_view sandbox, const Origin& origin,
                       std::unique_ptr<Upstream> upstream) {
  const bool is_young = loop_.now() - upstream->opened() < longest_reuse;
  if (size_ >= max_idle || !is_young || !upstream->is_idle(false)) return;
  idle_[origin].push_back({std::string(sandbox), std::move(upstream), loop_.now() + idle_limit_});
  ++size_;
}

void UpstreamPool::sweep() {
  for (auto& [origin, candidates] : idle_) {
    size_ -= std::erase_if(candidates, [this](const Idle& idle) {
      return idle.expiry <= loop_.now() || !idle.upstream->is_idle(false);
    });
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.second.empty(); });
  sweep_timer_.set(sweep_interval);
}

}  // namespace egressd
