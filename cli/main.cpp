#include <fcntl.h>
#include <openssl/crypto.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/command.hpp"
#include "daemon/firewall/process.hpp"
#include "daemon/proxy/process.hpp"
#include "os/io/tls_memory.hpp"
#include "sandbox/control/protocol.hpp"

int main(int argc, char** argv) {
  using egressd::Command;
  // Otherwise the next descriptor to be opened would take the place of a closed standard stream.
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const int mode = number == STDOUT_FILENO ? O_RDONLY : O_RDWR;  // lost output stays an error
    if (fcntl(number, F_GETFD) < 0 && open("/dev/null", mode) != number) return EX_OSERR;
  }
  const std::string_view process = argc == 1 ? *argv : "";
  if (process == egressd::proxy_process_name) egressd::keep_spare_tls_buffers();
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);  // freeing its tables only delays the exit
  if (process == egressd::proxy_process_name) return egressd::be_proxy();
  if (process == egressd::firewall_process_name) return egressd::be_firewall();
  const std::vector<Command> commands{
      egressd::serve_command(),     egressd::run_command(),      egressd::review_command(),
      egressd::connect_command(),   egressd::audit_command(),    egressd::witness_command(),
      egressd::approvals_command(), egressd::approve_command(),  egressd::deny_command(),
      egressd::inspect_command(),   egressd::reload_command(),   egressd::sandbox_command(),
      egressd::health_command(),    egressd::firewall_command(), egressd::init_command(),
      egressd::presets_command(),   egressd::check_command(),    egressd::test_command(),
      egressd::explain_command(),   egressd::diff_command(),     egressd::learn_command(),
      egressd::report_command(),    egressd::ca_command(),       egressd::env_command(),
      egressd::console_command(),
  };
  return egressd::run_command_line(commands, argc, argv);
}
