// Job control for a command that is not egressd's own child.
//
// As a rule the command stays in egressd's process group, so that pipelines and scripts work as
// they would without egressd. But a shell inside cannot name that group, which is outside its PID
// namespace, and fails when it tries to give the terminal back to it. So when egressd is a
// terminal's foreground job by itself, the sandbox gets a group of its own, and egressd lends it
// the terminal.
#pragma once

#include <sys/types.h>

#include "proxy/io/file_descriptor.hpp"

namespace egressd {

class Terminal {
 public:
  // Before the command starts, with SIGTTOU blocked.
  explicit Terminal(pid_t init);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { take_back(); }

  // The command was stopped by `number`. Stops this process likewise, so that its shell notices,
  // and returns when it is continued.
  void follow_stop(int number);

  // This process was continued. Returns whether that has been passed on to the sandbox.
  bool follow_continue();

 private:
  bool is_foreground() const;
  void take_back();

  FileDescriptor terminal_;
  pid_t own_group_ = 0;  // the sandbox's, if it has one
  bool is_lent_ = false;
};

// Takes the signal's default action on this process, whether or not it is blocked.
void suffer_signal(int number);

}  // namespace egressd
