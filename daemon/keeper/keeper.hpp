// The trusted process. It holds the configuration, the CA, the credentials' sources, the log and
// the listeners, reads nothing from a guest, and keeps one proxy process running. Its methods are
// for the main thread.
#pragma once

#include <list>

#include "daemon/approvals/announcer.hpp"
#include "daemon/confine/confine.hpp"
#include "daemon/control/events.hpp"
#include "daemon/firewall/firewall.hpp"
#include "daemon/keeper/metrics.hpp"
#include "daemon/keeper/proxy_process.hpp"
#include "daemon/keeper/sources.hpp"
#include "daemon/record/log_writer.hpp"
#include "daemon/sandboxes/loader.hpp"
#include "daemon/sandboxes/result.hpp"
#include "daemon/sandboxes/sandboxes.hpp"
#include "os/io/listeners.hpp"
#include "os/io/task_group.hpp"
#include "os/notice.hpp"

namespace egressd {

struct KeeperOptions {
  enum class Reloads : std::uint8_t { never, on_request, on_change };
  Reloads reloads = Reloads::never;
  PrivilegeDrop privilege_drop;
  NoticeQueue::Hold hold = NoticeQueue::Hold::never;
  // With these, the listeners are in another network namespace, and a source is first asked when a
  // request needs it.
  std::optional<message::RunTerms> run;
  std::vector<Path> journal_folders;      // empty: the usual ones of `serve`
  const Authority* log_signer = nullptr;  // null: the CA
  std::function<void(std::string_view)> observe_log;
  FileDescriptor inherited_firewall;
};

class Keeper final : private ChangeListener {
 public:
  // Drops its privileges, reads the secrets and opens the log with what is left, and starts the
  // proxy. The caller must have one thread, with its signals blocked. Throws std::runtime_error
  // with the cause and the fix.
  static std::unique_ptr<Keeper> start(Configuration configuration, const Authority& authority,
                                       std::vector<Listener> listeners, KeeperOptions options);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() override;

  // Blocks until guests are served. Throws std::runtime_error. Without this call, they wait for the
  // proxy, and the loop stops if it cannot start.
  void await_ready();
  EventLoop& loop() { return loop_; }

  // The loop stops when the proxy has ended.
  void end(message::End::Kind kind);
  // Cuts what is still open and writes the rest of the log. False if the log is not whole, or the
  // proxy did not end well.
  bool finish(message::End::Kind kind = message::End::Kind::stop);

  // The result is that of a load which began after the call, once the proxy has judged its open
  // requests again. It is also told on stderr. Dropping the task does not stop the reload.
  Task<ReloadResult> reload();
  // Called for each that is put in force, whatever caused it.
  std::function<void()> on_reload;
  void reopen_log() { log_.reopen(); }

  // Of one sandbox, or of all. Nothing if no proxy answers.
  Task<std::optional<message::UsageReport>> usage(std::string sandbox);
  std::optional<message::Ready> self_check() const;

  Sandboxes& sandboxes() { return sandboxes_; }
  Approvals& approvals() { return approvals_; }
  Events& events() { return events_; }
  const Authority& authority() const { return authority_; }
  // Runs `read` on the store's thread, after all that the proxy has reported so far.
  template <typename Result>
  Task<Result> read_store(std::function<Result(Store&)> read) {
    return store_thread_.run<Result>(loop_,
                                     [this, read = std::move(read)] { return read(store_); });
  }
  // Runs `work`, which must own what it uses, on a thread that may wait for a disk.
  template <typename Result>
  Task<Result> use_files(std::function<Result()> work) {
    if (!file_thread_) file_thread_.emplace();
    return file_thread_->run(loop_, std::move(work));
  }
  // For [ca], [limits], [listen], [log] and [upstream]. It has no sandboxes.
  const Configuration& started() const { return started_; }
  const Limits& limits() const { return limits_; }  // fitted to this machine
  const std::vector<Listener>& listeners() const { return listeners_; }
  const std::optional<ReloadResult>& last_reload() const { return last_reload_; }
  const PrivilegeDrop& privilege_drop() const { return options_.privilege_drop; }
  Firewall* firewall() const { return firewall_.get(); }  // may be null

 private:
  using EchoPair = std::array<FileDescriptor, 2>;
  Keeper(Configuration configuration, const Authority& authority, std::vector<Listener> listeners,
         EchoPair echo_sockets, std::unique_ptr<Firewall> firewall, KeeperOptions options);

  LogTerms log_terms();
  void note_fetch(const FetchReport& fetch);
  void start_proxy();
  void set_proxy(std::unique_ptr<ProxyProcess> next);
  void send_to_proxy(const message::FromKeeper& message);
  Task<> tell_proxy(TableChange change) override;
  void note(LogEvent event) override { log_.add_event(std::move(event)); }
  void note_loaded();
  Approvals::Outlets approval_outlets();
  void follow_store_state();
  Task<> keep_proxy_running();
  Task<> apply_attempts();
  void watch_hosts_file(const FileStamps& seen);

  KeeperOptions options_;
  NoticeQueue notices_{options_.hold};
  const Authority& authority_;
  std::vector<Listener> listeners_;
  EchoPair echo_sockets_;
  std::unique_ptr<Firewall> firewall_;
  Links links_{firewall_.get()};
  Configuration started_;
  Limits limits_;
  KeeperMetrics metrics_;
  EventLoop loop_;
  Event changed_{loop_};
  Events events_{loop_};
  LogWriter log_;
  Store store_;
  BackgroundThread store_thread_;
  std::optional<BackgroundThread> file_thread_;
  bool is_store_available_ = true;  // as the proxy was last told
  Timer store_check_{loop_, [this] { follow_store_state(); }};
  std::mutex mutex_;  // held to change these three, or to use them on another thread
  std::string hosts_file_;
  std::unique_ptr<ProxyProcess> proxy_;
  std::uint64_t proxies_started_ = 0;
  bool is_ending_ = false;
  bool has_served_ = false;
  const Loaded* last_told_ = nullptr;
  Sources sources_;
  Sandboxes sandboxes_;
  Announcer announcer_{
      sources_.services().http, options_.run.has_value(),
      options_.hold != NoticeQueue::Hold::always && !(options_.run && options_.run->is_quiet)};
  Approvals approvals_{loop_, sandboxes_, approval_outlets()};
  std::optional<ReloadResult> last_reload_;
  std::list<Loader::Attempt> attempts_;
  std::uint64_t served_ = 0;
  std::optional<Loader> loader_;
  TaskGroup tasks_{loop_};
};

}  // namespace egressd
