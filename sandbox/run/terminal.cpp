#include "sandbox/run/terminal.hpp"

#include <fcntl.h>

#include <cerrno>
#include <csignal>

namespace egressd {

Terminal::Terminal(pid_t init)
    : terminal_(open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY)),
      is_in_foreground_(tcgetpgrp(terminal_.get()) == getpgrp()) {
  const bool is_interactive = is_in_foreground_ && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
                              tcgetpgrp(STDOUT_FILENO) == getpgrp();
  if (!is_interactive || setpgid(init, init) != 0) return;
  own_group_ = init;
  tcsetpgrp(terminal_.get(), own_group_);
}

// A shell inside may have taken the terminal even if it was not lent.
Terminal::~Terminal() {
  const pid_t holder = tcgetpgrp(terminal_.get());
  const bool is_abandoned = holder > 0 && killpg(holder, 0) != 0 && errno == ESRCH;
  if (is_in_foreground_ && is_abandoned) tcsetpgrp(terminal_.get(), getpgrp());
}

void Terminal::follow_key(int number) const {
  if (own_group_ != 0) kill(0, number);
}

void Terminal::follow_stop(int number) {
  // Unless this is a job of a shell's, nobody would continue it: whatever sent SIGSTOP will
  // continue the command alone, as a debugger does.
  if (number == SIGSTOP && (own_group_ == 0 || getpgrp() != getpid())) return;
  if (own_group_ != 0 && is_in_foreground_) tcsetpgrp(terminal_.get(), getpgrp());
  // In this process the signal is blocked, and merges with the one that follows.
  if (number != SIGSTOP) follow_key(number);
  suffer_signal(number);
  // Where no shell could continue this process, the kernel ignores the stop. The command's own
  // group had a parent, so it did stop.
  sigset_t pending;
  if (own_group_ != 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGCONT) == 0) {
    follow_continue();
  }
}

bool Terminal::follow_continue() {
  const pid_t holder = tcgetpgrp(terminal_.get());
  is_in_foreground_ = holder == getpgrp() || (own_group_ != 0 && holder == own_group_);
  if (own_group_ == 0) return false;
  if (is_in_foreground_) tcsetpgrp(terminal_.get(), own_group_);
  return killpg(own_group_, SIGCONT) == 0;
}

void suffer_signal(int number) {
  sigset_t only;
  sigset_t before;
  sigemptyset(&only);
  sigaddset(&only, number);
  static_cast<void>(std::signal(number, SIG_DFL));
  kill(getpid(), number);
  pthread_sigmask(SIG_UNBLOCK, &only, &before);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace egressd
