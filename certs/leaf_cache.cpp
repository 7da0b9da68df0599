#include "certs/leaf_cache.hpp"

#include <openssl/ssl.h>

#include <algorithm>
#include <stdexcept>

#include "certs/mint.hpp"
#include "policy/request/host.hpp"

namespace egressd {
namespace {

// Far shorter than a leaf's life, so that a cached one leaves a guest's clock as much room as a new
// one.
constexpr std::chrono::hours reuse_period{24};

X509Ptr share(X509* certificate) {
  return X509Ptr(X509_up_ref(certificate) == 1 ? certificate : nullptr);
}

}  // namespace

LeafCache::LeafCache(const Authority& authority, std::size_t capacity)
    : authority_(&authority), capacity_(capacity), key_(generate_key()) {
  if (!key_) throw std::runtime_error("cannot make a key for certificates: " + openssl_error());
}

bool LeafCache::present(SSL* connection, const Host& host,
                        std::chrono::system_clock::time_point now) {
  const Authority::Time second = floor<std::chrono::seconds>(now);
  X509Ptr leaf = find(host.text(), second);
  if (!leaf) {
    // Outside the lock, so that minting delays no other worker. Two may mint the same host once.
    leaf = authority_->issue(host, key_.get(), second);
    if (!leaf) return false;
    keep(host.text(), leaf.get(), second);
  }
  // Giving a chain, even an empty one, stops OpenSSL from building one in each handshake.
  return SSL_use_cert_and_key(connection, leaf.get(), key_.get(), authority_->intermediates(), 1) ==
         1;
}

std::size_t LeafCache::size() const {
  const std::lock_guard lock(mutex_);
  return leaves_.size();
}

X509Ptr LeafCache::find(std::string_view host, Authority::Time now) {
  const std::lock_guard lock(mutex_);
  const auto found = by_host_.find(host);
  if (found == by_host_.end()) return nullptr;
  const Leaf& leaf = *found->second;
  if (now < leaf.fresh_from || now >= leaf.fresh_until) return nullptr;
  leaves_.splice(leaves_.begin(), leaves_, found->second);
  return share(leaf.certificate.get());
}

void LeafCache::keep(std::string_view host, X509* certificate, Authority::Time now) {
  const Authority::Time until = std::min<Authority::Time>(now + reuse_period, authority_->expiry());
  const std::lock_guard lock(mutex_);
  if (const auto old = by_host_.extract(host)) leaves_.erase(old.mapped());
  leaves_.push_front({std::string(host), share(certificate), now, until});
  by_host_.emplace(leaves_.front().host, leaves_.begin());
  if (leaves_.size() > capacity_) {
    by_host_.erase(leaves_.back().host);
    leaves_.pop_back();
  }
}

}  // namespace egressd
