#include <sys/wait.h>

#include <algorithm>
#include <memory>

#include "cli/command.hpp"
#include "cli/learn/lesson.hpp"
#include "cli/policy_options.hpp"
#include "policy/policy.hpp"
#include "proxy/io/notice.hpp"
#include "sandbox/run/launch.hpp"
#include "sandbox/run/terminal.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr int own_failure_status = 125;

struct RunOptions {
  PolicyOptions policy;
  LaunchOptions launch;
  std::optional<std::string> log;
  std::optional<std::string> learn;
  std::vector<std::string> hidden;
  std::vector<std::string> exposed;
  std::vector<std::string> writable;
};

LaunchOptions checked(const RunOptions& options) {
  LaunchOptions launch = options.launch;
  if (launch.command.empty())
    throw UsageError("give the command after --, as in `egressd run -- make`");
  if (options.policy.sandbox && !is_sandbox_name(*options.policy.sandbox)) {
    throw UsageError("--name takes " + std::string(sandbox_name_form));
  }
  for (const std::string& name : launch.kept_variables) {
    if (name.find('=') != std::string::npos)
      throw UsageError("--keep-env takes a name, with no value");
  }
  if (options.log) launch.log = *options.log;
  launch.hidden.assign(options.hidden.begin(), options.hidden.end());
  launch.exposed.assign(options.exposed.begin(), options.exposed.end());
  launch.writable.assign(options.writable.begin(), options.writable.end());
  return launch;
}

bool learns_policy(const RunOptions& options) {
  return options.learn && lower_case(*options.learn).ends_with(".toml");
}

// Returns the wait status.
int launch_and_learn(Configuration configuration, LaunchOptions launch_options,
                     const RunOptions& options) {
  std::optional<Lesson> lesson;
  if (learns_policy(options)) {
    lesson.emplace(*options.learn);
    launch_options.kept_from_writing = *options.learn;
    launch_options.observe = [&lesson](const Record& record) { lesson->note(record); };
  } else if (options.learn) {
    launch_options.log = *options.learn;
  }
  // Not even --quiet hides this.
  if (configuration.chosen() != nullptr &&
      configuration.chosen()->policy->mode() == Mode::observe) {
    notice("OBSERVE MODE: the command can reach any public host. Run only what you trust");
  }
  const int status = launch(std::move(configuration), launch_options);
  if (lesson) {
    lesson->finish();
  } else if (options.learn) {
    notice("`egressd learn` makes a policy of the log " + printable(*options.learn, 4096));
  }
  return status;
}

int run(const RunOptions& options) {
  const LaunchOptions launch_options = checked(options);
  if (options.learn && options.log && !learns_policy(options)) {
    throw UsageError("--learn names a log too, unless its file ends in .toml; leave out --log");
  }
  PolicyOptions policy = options.policy;
  policy.observes = options.learn.has_value();
  auto configuration = load_or_report(policy);
  if (!configuration) return own_failure_status;
  if (!launch_options.is_quiet) print_warnings(*configuration);
  const int status = launch_and_learn(std::move(*configuration), launch_options, options);
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  // A shell ends its loop after Ctrl-C only if its child really died of the signal.
  suffer_signal(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace

Command run_command() {
  auto options = std::make_shared<RunOptions>();
  LaunchOptions& launch = options->launch;
  return {.name = "run",
          .summary = "Run the command after -- with the proxy as its only way out",
          .example = "egressd run --use pypi -- pip install requests",
          .arguments =
              {
                  config_argument(options->policy),
                  use_argument(options->policy),
                  allow_argument(options->policy),
                  {"--name", "NAME",
                   "The [sandbox.NAME] to run as, or a name for the log and `inspect`",
                   &options->policy.sandbox},
                  {"--log", "FILE", "Append the decision log to this file", &options->log},
                  {"--learn", "FILE",
                   "Let unlisted requests through; write a policy to FILE.toml, or else the log",
                   &options->learn},
                  {"-q,--quiet", "", "Print no refusals and no summary", &launch.is_quiet},
                  {"--keep-env", "NAME", "Pass on a variable that looks like a secret; repeatable",
                   &launch.kept_variables},
                  {"--hide", "PATH", "Cover one more file or folder; repeatable", &options->hidden},
                  {"--expose", "PATH", "Uncover a credential, socket or device; repeatable",
                   &options->exposed},
                  {"--write", "PATH", "For root: leave a system folder writable; repeatable",
                   &options->writable},
                  {"--namespaces", "", "Allow user namespaces inside, which weakens the covers",
                   &launch.allows_namespaces},
              },
          .run = [options] { return run(*options); },
          .failure_status = own_failure_status,
          .after_dashes = &launch.command};
}

}  // namespace egressd
