#include "sandbox/run/terminal.hpp"

#include <fcntl.h>

#include <csignal>

namespace egressd {

Terminal::Terminal(pid_t init) : terminal_(open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY)) {
  const bool is_alone = getpgrp() == getpid() && tcgetpgrp(STDIN_FILENO) == getpid() &&
                        tcgetpgrp(STDOUT_FILENO) == getpid();
  if (!is_alone || !terminal_ || setpgid(init, init) != 0) return;
  own_group_ = init;
  is_lent_ = tcsetpgrp(terminal_.get(), own_group_) == 0;
}

bool Terminal::is_foreground() const { return tcgetpgrp(terminal_.get()) == getpgrp(); }

void Terminal::take_back() {
  if (std::exchange(is_lent_, false)) tcsetpgrp(terminal_.get(), getpgrp());
}

void Terminal::follow_stop(int number) {
  // With no terminal there is no shell to tell, and whatever stopped the command will continue it
  // alone, as a debugger does.
  if (!terminal_ && number == SIGSTOP) return;
  take_back();
  suffer_signal(number);
  // Where no shell could continue this process, the kernel ignores the stop. The command's own
  // group had a parent, so it did stop.
  sigset_t pending;
  if (own_group_ != 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGCONT) == 0) {
    follow_continue();
  }
}

bool Terminal::follow_continue() {
  if (own_group_ == 0) return false;
  if (is_foreground()) is_lent_ = tcsetpgrp(terminal_.get(), own_group_) == 0;
  return killpg(own_group_, SIGCONT) == 0;
}

void suffer_signal(int number) {
  sigset_t only;
  sigset_t before;
  sigemptyset(&only);
  sigaddset(&only, number);
  static_cast<void>(std::signal(number, SIG_DFL));
  static_cast<void>(std::raise(number));
  pthread_sigmask(SIG_UNBLOCK, &only, &before);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace egressd
