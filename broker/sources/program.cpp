#include "broker/sources/program.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "broker/local_secret.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Error = tl::unexpected<std::string>;

constexpr int poll_milliseconds = 10;

Error failed(std::string_view what, int number) {
  return Error(fmt::format("{}: {}", what, std::generic_category().message(number)));
}

bool is_program(const std::filesystem::path& path) {
  std::error_code unreadable;
  return is_regular_file(path, unreadable) && access(path.c_str(), X_OK) == 0;
}

std::vector<char*> pointers_to(std::span<const std::string> texts) {
  std::vector<char*> pointers;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): posix_spawn only reads them
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  return pointers;
}

std::vector<char*> environment_with(std::span<const std::string> variables) {
  std::vector<char*> all = pointers_to(variables);
  for (char** own = environ; *own != nullptr; ++own) {
    const auto has_its_name = [entry = std::string_view(*own)](std::string_view variable) {
      return entry.starts_with(variable.substr(0, variable.find('=') + 1));
    };
    if (std::ranges::none_of(variables, has_its_name)) all.push_back(*own);
  }
  all.push_back(nullptr);
  return all;
}

// A program and the pipe of its output. Unless it ended by itself, its whole group is killed.
class Child {
 public:
  Child() = default;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ > 0 && kill(-id_, SIGKILL) == 0) waitpid(id_, nullptr, 0);
    if (output_ >= 0) close(output_);
  }

  // Returns an errno value, or 0.
  int start(const ProgramCall& call) {
    std::vector<char*> arguments = pointers_to(call.arguments);
    arguments.push_back(nullptr);
    const std::vector<char*> environment = environment_with(call.variables);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno;
    output_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    int error = 0;
    for (const int step :
         {posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO),
          posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0),
          posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0),
          posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1),
          posix_spawn_file_actions_addchdir_np(&actions, call.folder.c_str()),
          posix_spawnattr_setsigmask(&attributes, &none),
          posix_spawnattr_setsigdefault(&attributes, &all),
          posix_spawnattr_setflags(
              &attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF)}) {
      error = error != 0 ? error : step;
    }
    if (error == 0) {
      error = posix_spawn(&id_, call.program.c_str(), &actions, &attributes, arguments.data(),
                          environment.data());
    }
    if (error != 0) id_ = 0;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
    return error;
  }

  // Its end counts, not the pipe's: it may have left a daemon that holds the pipe open.
  tl::expected<SecretText, std::string> finish(const std::function<bool()>& is_called_off) {
    SecretText output;
    int status = 0;
    while (id_ != 0) {
      if (is_called_off()) return Error(std::string(program_is_late));
      take_output(output, poll_milliseconds);
      if (output.size() > max_source_text) break;
      const pid_t ended = waitpid(id_, &status, WNOHANG);
      if (ended != 0) id_ = 0;
      if (ended < 0) return failed("could not be waited for", errno);
    }
    while (output.size() <= max_source_text && take_output(output, 0)) {
    }
    if (output.size() > max_source_text) return Error("printed more than 64 KiB");
    if (WIFSIGNALED(status)) return Error(fmt::format("was ended by signal {}", WTERMSIG(status)));
    if (WEXITSTATUS(status) == 0) return output;
    return Error(
        fmt::format("exited with status {}; run it by hand to see why", WEXITSTATUS(status)));
  }

 private:
  bool take_output(SecretText& output, int wait) {
    pollfd watched{.fd = output_, .events = POLLIN};
    if (poll(&watched, 1, output_ < 0 ? std::min(wait, 1) : wait) <= 0) return false;
    const std::size_t before = output.size();
    output.resize(before + 4096);
    const ssize_t count = read(output_, output.data() + before, output.size() - before);
    output.resize(before + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (count == 0) close(std::exchange(output_, -1));
    return count > 0;
  }

  pid_t id_ = 0;
  int output_ = -1;
};

}  // namespace

tl::expected<std::filesystem::path, std::string> find_program(const std::string& name,
                                                              const std::filesystem::path& folder) {
  if (name.find('/') != std::string::npos) {
    if (is_program(folder / name)) return absolute(folder / name);
    return Error("is not an executable file. Check its path and mode");
  }
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  for (std::string_view rest = path != nullptr ? path : "/usr/bin:/bin"; !rest.empty();) {
    const std::filesystem::path entry = take_until(rest, ':');
    if (entry.is_absolute() && is_program(entry / name)) return entry / name;
  }
  return Error("is not in PATH. Give its whole path, or start it with ./");
}

tl::expected<SecretText, std::string> run_program(const ProgramCall& call,
                                                  const std::function<bool()>& is_called_off) {
  Child child;
  if (const int error = child.start(call); error != 0) return failed("could not be started", error);
  return child.finish(is_called_off);
}

}  // namespace egressd
