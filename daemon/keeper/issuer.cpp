#include "daemon/keeper/issuer.hpp"

#include <algorithm>

#include "certs/der.hpp"
#include "certs/mint.hpp"

namespace egressd {
namespace {

constexpr std::size_t max_fetches = 100'000;
constexpr std::size_t longest_scope = 256;
constexpr Uptime fetch_grace = std::chrono::seconds(2);

message::TokenReply reply_with(const message::TokenRequest& request, const Token* token,
                               Uptime delay) {
  if (token == nullptr) return {request.id, std::nullopt, delay};
  auto parts = token->parts(request.key.scope);
  return {request.id, parts, parts ? delay : Uptime()};
}

}  // namespace

Issuer::Issuer(const Authority& authority, CachingBroker& proxy_login, Send send)
    : authority_(authority),
      proxy_login_(proxy_login),
      send_(std::move(send)),
      leaf_key_(generate_key()) {
  if (!leaf_key_) throw std::runtime_error("cannot make a key: " + openssl_error());
}

SecretText Issuer::leaf_key() const { return key_to_der(leaf_key_.get()); }

void Issuer::take(const TableChange& change, std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  if (loaded_.empty() || loaded_.rbegin()->second != change.loaded)
    loaded_.emplace(number, change.loaded);
  const auto replace = [this, number](const std::string& name) {
    if (const auto old = entries_.extract(name))
      replaced_.emplace(name, std::pair(number, old.mapped()));
  };
  std::ranges::for_each(change.removed, replace);
  for (const EntryPtr& entry : change.put) {
    replace(entry->name());
    entries_.emplace(entry->name(), entry);
  }
}

void Issuer::drop_replaced_by(std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  std::erase_if(replaced_, [number](const auto& one) { return one.second.first <= number; });
  loaded_.erase(loaded_.begin(), std::prev(loaded_.upper_bound(number)));
}

std::vector<EntryPtr> Issuer::entries_named(const std::string& sandbox) {
  std::vector<EntryPtr> entries;
  const std::lock_guard lock(mutex_);
  for (auto [next, end] = replaced_.equal_range(sandbox); next != end; ++next)
    entries.insert(entries.begin(), next->second.second);
  if (const auto found = entries_.find(sandbox); found != entries_.end())
    entries.insert(entries.begin(), found->second);
  return entries;
}

void Issuer::answer(const message::LeafRequest& request) {
  const auto host = Host::parse(request.host);
  std::unique_lock lock(mutex_);
  const auto newest = loaded_.rbegin()->second;
  lock.unlock();
  const auto lists = [&](const EntryPtr& entry) {
    return entry->lists(*host, newest->configuration());
  };
  X509Ptr leaf;
  if (host && std::ranges::any_of(entries_named(request.sandbox), lists))
    leaf = authority_.issue(*host, leaf_key_.get(),
                            floor<std::chrono::seconds>(std::chrono::system_clock::now()));
  send_(message::Leaf{request.id, leaf ? to_der(leaf.get()) : ""});
}

std::shared_ptr<const Token> Issuer::own_token(const message::TokenKey& key) {
  for (const EntryPtr& entry : entries_named(key.sandbox)) {
    const OwnSecret* own = entry->own_secret(key.credential);
    if (own != nullptr && own->version == key.version &&
        std::ranges::count(entry->used_credentials, key.credential) != 0)
      return own->token;
  }
  return nullptr;
}

std::shared_ptr<CachingBroker> Issuer::broker_for(const message::TokenKey& key) {
  if (key.sandbox.empty() && proxy_login_.version_of(key.credential) != 0)
    return {std::shared_ptr<void>(), &proxy_login_};
  const auto uses = [&key](const EntryPtr& entry) {
    return entry->own_secret(key.credential) == nullptr &&
           std::ranges::count(entry->used_credentials, key.credential) != 0;
  };
  if (key.version == 0 || std::ranges::none_of(entries_named(key.sandbox), uses)) return nullptr;
  const std::lock_guard lock(mutex_);
  std::shared_ptr<CachingBroker> newest;
  for (const auto& [number, loaded] : loaded_) {
    if (loaded->broker().version_of(key.credential) == key.version)
      newest = {loaded, &loaded->broker()};
  }
  return newest;
}

void Issuer::answer(const message::TokenRequest& request) {
  if (request.key.scope.size() > longest_scope) return send_(message::TokenReply{request.id});
  if (const auto token = own_token(request.key))
    return send_(reply_with(request, token.get(), Uptime::max()));
  const auto broker = broker_for(request.key);
  std::unique_lock lock(mutex_);
  const bool has_room = fetches_.size() < max_fetches;
  lock.unlock();
  if (!broker || !has_room) return send_(message::TokenReply{request.id});
  const auto is_answered = std::make_shared<std::atomic<bool>>(false);
  TokenLookup lookup =
      broker->ask({request.key.sandbox, request.key.credential},
                  [this, request, is_answered](const std::shared_ptr<const Token>& token) {
                    if (!is_answered->exchange(true)) send_(reply_with(request, token.get(), {}));
                  });
  if (!lookup.subscription) return send_(reply_with(request, lookup.token.get(), lookup.delay));
  lock.lock();
  fetches_.push_back({request.id, uptime() + lookup.delay + fetch_grace, is_answered,
                      std::move(lookup.subscription)});
}

void Issuer::answer(const message::TokenRejected& report) {
  const auto broker = broker_for(report.key);
  const TokenName name{report.key.sandbox, report.key.credential};
  const auto token = broker ? broker->ask(name, {}).token : nullptr;
  if (token && token->id() == report.token) broker->report_rejected(name, *token);
}

void Issuer::sweep() {
  const std::lock_guard lock(mutex_);
  fetches_.remove_if([this, now = uptime()](const Fetch& fetch) {
    if (now > fetch.deadline && !fetch.is_answered->exchange(true))
      send_(message::TokenReply{fetch.request});
    return fetch.is_answered->load();
  });
}

}  // namespace egressd
