#include "sandbox/run/init.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <map>

#include "proxy/io/notice.hpp"
#include "proxy/io/signals.hpp"
#include "sandbox/run/channel.hpp"
#include "sandbox/run/cover_watch.hpp"
#include "sandbox/run/failure.hpp"
#include "sandbox/run/mounts.hpp"
#include "sandbox/run/network.hpp"
#include "sandbox/run/privileges.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Kind = Message::Kind;

// How long after a signal to the whole process group egressd's own copy of it may arrive.
constexpr std::chrono::seconds first_echo_window{1};
constexpr std::chrono::milliseconds further_echo_window{200};

// The command could read the arguments in /proc. Without them, `pkill -f` also finds egressd alone.
void forget_callers_strings() {
  for (char** entry = environ; *entry != nullptr; ++entry) explicit_bzero(*entry, strlen(*entry));
  explicit_bzero(program_invocation_name, read_text("/proc/self/cmdline").value_or("").size());
  prctl(PR_SET_NAME, "sandbox-init");
}

void close_all_but(int kept) {
  const auto number = static_cast<unsigned>(kept);
  require(
      (number <= 3 || close_range(3, number - 1, 0) == 0) && close_range(number + 1, ~0U, 0) == 0,
      "close inherited descriptors");
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

class Init {
 public:
  explicit Init(int channel) : channel_(channel) {}

  void confine(const Confinement& confinement) {
    require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "follow egressd's life");
    close_all_but(channel_);
    forget_callers_strings();
    map_identity(confinement.user, confinement.group);
    // From here on the command cannot trace this process or read its memory or descriptors.
    require(prctl(PR_SET_DUMPABLE, 0) == 0, "hide the sandbox's init");
    // Before anything is sent: with both sides sending, both could fill the socket and wait.
    listen_until(Kind::confine);
    for (Listener& listener : open_inside_network(confinement.network)) {
      tell({Kind::listener, static_cast<int>(listener.kind), {}, std::move(listener.socket)});
    }
    if (!confinement.allows_namespaces) forbid_user_namespaces();
    apply_mounts(confinement.mounts, files_);
    covers_.emplace(confinement.mounts.guarded);
    drop_privileges();
    tell({Kind::ready, 0, {}, FileDescriptor(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC))});
  }

  void start(std::vector<std::string> command, const sigset_t& callers_mask) {
    const FileDescriptor children = catch_signals({SIGCHLD});
    signals_ = catch_signals(relayed_signals);
    const auto callers_choice = std::signal(SIGCHLD, SIG_DFL);
    listen_until(Kind::start);
    note_group_signals();
    echoes_until_.clear();  // The command was not there to get those, so egressd's copies count.
    command_ = fork();
    require(command_ >= 0, "start the command");
    if (command_ == 0) {
      static_cast<void>(std::signal(SIGCHLD, callers_choice));
      pthread_sigmask(SIG_SETMASK, &callers_mask, nullptr);
      execute(command);
    }
    release_standard_streams();
    supervise(children.get());
  }

 private:
  void tell(const Message& message) const {
    if (!send_message(channel_, message)) _exit(1);
  }

  Message hear() const {
    std::optional<Message> message = receive_message(channel_);
    if (!message) _exit(1);
    return std::move(*message);
  }

  void listen_until(Kind last) {
    for (Message message = hear(); message.kind != last; message = hear()) {
      std::string_view content = message.text;
      if (message.kind == Kind::variable) variables_.emplace_back(content);
      if (message.kind != Kind::file) continue;
      const Path path = take_until(content, '\0');
      files_[path] = content;
    }
  }

  [[noreturn]] void execute(std::vector<std::string>& command) {
    std::vector<char*> variables = pointers_to(variables_);
    environ = variables.data();  // execvp searches this PATH
    execvp(command.front().c_str(), pointers_to(command).data());
    const int error = errno;
    notice(printable(command.front()) + ": " +
           (error == ENOENT ? "command not found" : error_text(error)));
    _exit(error == ENOENT ? 127 : 126);
  }

  [[noreturn]] void supervise(int children) {
    while (true) {
      std::array<pollfd, 4> watched{{{channel_, POLLIN},
                                     {covers_->descriptor(), POLLPRI},
                                     {children, POLLIN},
                                     {signals_.get(), POLLIN}}};
      poll(watched.data(), watched.size(), -1);
      if (watched[1].revents != 0) require_covers();
      note_group_signals();
      if (watched[0].revents != 0) relay(hear().number);
      signalfd_siginfo ignored{};
      if (read(children, &ignored, sizeof ignored) > 0) reap();
    }
  }

  void require_covers() const {
    const std::optional<Path> lost = covers_->find_lost();
    if (!lost) return;
    throw std::runtime_error(
        printable(lost->native(), PATH_MAX) +
        " was replaced or removed outside the sandbox, which left it open to the command for a "
        "moment. The command was killed. Keep a file that rotates in a folder of its own, and hide "
        "that: --hide " +
        printable(lost->parent_path().native(), PATH_MAX));
  }

  // A signal to the process group, as from the terminal, reaches the command directly and egressd
  // too. Having got it here as well tells egressd's copy from a signal that was for egressd alone.
  void note_group_signals() {
    signalfd_siginfo info{};
    while (read(signals_.get(), &info, sizeof info) == sizeof info) {
      const auto number = static_cast<int>(info.ssi_signo);
      const bool is_from_outside = info.ssi_pid == 0;
      if (is_from_outside) echoes_until_[number] = Clock::now() + first_echo_window;
      const bool is_key = info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
      if (is_key) tell({Kind::key, number});
    }
  }

  // Pending signals merge, so two sent in a burst may be one here and two in egressd.
  void relay(int number) {
    Clock::time_point& until = echoes_until_[number];
    if (Clock::now() >= until || getpgid(command_) != getpgid(0)) kill(command_, number);
    until = std::min(until, Clock::now() + further_echo_window);
  }

  void reap() {
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (child != command_) continue;
      if (WIFSTOPPED(status)) {
        tell({Kind::stopped, WSTOPSIG(status)});
        continue;
      }
      note_group_signals();  // the key that ended it
      tell({Kind::ended, status});
      _exit(0);
    }
  }

  int channel_;
  InsideFiles files_;
  std::vector<std::string> variables_;
  std::optional<CoverWatch> covers_;
  FileDescriptor signals_;
  std::map<int, Clock::time_point> echoes_until_;
  pid_t command_ = 0;
};

}  // namespace

void release_standard_streams() {
  const FileDescriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int number : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing.get(), number);
}

void run_init(int channel, const Confinement& confinement, const std::vector<std::string>& command,
              const sigset_t& callers_mask) {
  try {
    Init init(channel);
    init.confine(confinement);
    init.start(command, callers_mask);
  } catch (const std::exception& error) {
    send_message(channel, {Kind::failed, 0, error.what()});
  }
  _exit(1);
}

}  // namespace egressd
