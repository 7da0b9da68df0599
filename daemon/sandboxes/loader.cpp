#include "daemon/sandboxes/loader.hpp"

namespace egressd {
namespace {

// Polling follows every kind of link and works on every file system; inotify does neither.
constexpr std::chrono::milliseconds poll_interval{250};
constexpr std::chrono::milliseconds quick_poll_interval{40};
constexpr std::chrono::milliseconds longest_delay{500};
constexpr int max_reads = 3;

}  // namespace

Loader::Loader(std::shared_ptr<const Loaded> first, Store& store, BackgroundThread& store_thread,
               bool watches, std::function<void(Attempt)> deliver)
    : latest_(std::move(first)),
      store_(store),
      store_thread_(store_thread),
      watches_(watches),
      deliver_(std::move(deliver)),
      loaded_(latest_->configuration().stamps),
      thread_([this] { run(); }) {}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

std::uint64_t Loader::request() {
  const std::lock_guard lock(mutex_);
  wake_.notify_one();
  return ++requested_;
}

void Loader::run() {
  for (std::uint64_t served = 0;;) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, changed_at_ ? quick_poll_interval : poll_interval,
                   [this, served] { return stopping_ || requested_ > served; });
    if (stopping_) return;
    const bool is_requested = std::exchange(served, requested_) != requested_;
    lock.unlock();
    if (is_requested || (watches_ && has_settled_change())) deliver_({served, load()});
  }
}

// A file that is still being written could be read without its last deny rules. Where files never
// stand still for long, a short pause has to do, or none.
bool Loader::has_settled_change() {
  const auto now = std::chrono::steady_clock::now();
  if (FileStamps taken = loaded_.retaken(); taken != polled_) {
    polled_ = std::move(taken);
    polled_at_ = now;
  }
  if (polled_ == loaded_) changed_at_.reset();
  if (polled_ != loaded_ && !changed_at_) changed_at_ = now;
  const auto waited = now - changed_at_.value_or(now);
  return changed_at_ &&
         (now - polled_at_ >= poll_interval || (waited >= longest_delay && now != polled_at_) ||
          waited >= 4 * longest_delay);
}

// Files that change while they are read could be half of one version and half of the next. If they
// keep changing, that is better than to leave a withdrawal out of force.
tl::expected<std::shared_ptr<const Loaded>, std::string> Loader::load() {
  changed_at_.reset();
  auto next = load_once();
  for (int reads = 1; reads < max_reads && loaded_.retaken() != loaded_; ++reads)
    next = load_once();
  if (next) latest_ = *next;
  return next;
}

tl::expected<std::shared_ptr<const Loaded>, std::string> Loader::load_once() try {
  LoadRequest request = latest_->configuration().request;
  request.file_kinds = FileKinds::regular;  // a pipe has been read, and has no more to give
  auto configuration = load_configuration(request);
  loaded_ = configuration ? configuration->stamps : configuration.error().stamps;
  if (!configuration) return tl::unexpected(std::move(configuration.error().message));
  if (request.adapt) request.adapt(*configuration);
  return std::make_shared<const Loaded>(std::move(*configuration), latest_->broker().services(),
                                        store_, store_thread_, latest_.get());
} catch (const std::exception& error) {
  return tl::unexpected<std::string>(error.what());
}

}  // namespace egressd
