#include "proxy/admission.hpp"

namespace egressd {

std::unique_ptr<Admission::Ticket> Admission::admit(const IpAddress& client) {
  const std::lock_guard lock(mutex_);
  const auto found = by_client_.find(client);
  const bool is_over_cap =
      admitted_ >= most_ || (found != by_client_.end() && found->second >= most_per_client_);
  if (is_over_cap && over_cap_ == max_over_cap) return nullptr;
  if (is_over_cap) {
    ++over_cap_;
  } else {
    ++by_client_[client];
    metrics_.set_connections(++admitted_);
  }
  return std::make_unique<Ticket>(*this, client, is_over_cap);
}

bool Admission::is_empty() {
  const std::lock_guard lock(mutex_);
  return admitted_ == 0;
}

void Admission::release(const IpAddress& client, bool is_over_cap) {
  const std::lock_guard lock(mutex_);
  if (is_over_cap) {
    --over_cap_;
    return;
  }
  if (--by_client_[client] == 0) by_client_.erase(client);
  metrics_.set_connections(--admitted_);
}

}  // namespace egressd
