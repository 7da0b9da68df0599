#include "daemon/approvals/lasting_rule.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "os/host_files.hpp"
#include "policy/config/diagnostic.hpp"

namespace egressd {
namespace {

using Added = tl::expected<std::string, std::string>;

std::optional<Path> file_of(Keeper& keeper, const Entry& entry) {
  const Configuration& main = keeper.sandboxes().loaded()->configuration();
  auto file = main.identifies || entry.settings.policy_file ? entry.settings.policy_file
                                                            : main.request.file;
  // The rule would be for each sandbox that shares the file.
  for (const auto& [name, other] : keeper.sandboxes().loaded()->entries()) {
    if (name != entry.name() && other->settings.policy_file == file) return std::nullopt;
  }
  return file;
}

// With the text's own line ends.
std::string addition_to(std::string_view text, std::string rule) {
  rule.insert(0, text.empty() || text.ends_with('\n') ? "\n" : "\n\n");
  if (text.find("\r\n") != std::string_view::npos) boost::replace_all(rule, "\n", "\r\n");
  return rule;
}

Task<Added> add_to_definition(Keeper& keeper, EntryPtr entry, std::string rule) {
  nlohmann::json definition = nlohmann::json::parse(entry->definition);
  const std::string policy = definition.value("policy", "");
  definition["policy"] = policy + addition_to(policy, std::move(rule));
  const Precondition unchanged{version_of(*entry)};
  const auto put = co_await keeper.sandboxes().put(entry->name(), definition, unchanged);
  if (put) co_return Added("the sandbox's policy");
  const ChangeFailure& failure = put.error();
  co_return tl::unexpected(failure.errors.empty() ? failure.detail
                                                  : failure.errors.front().message);
}

struct Append {
  std::string before;
  std::string addition;
  std::string error;
};

// In place, so that its links, owner and mode stay.
Append append_rule(const Path& path, std::string rule) {
  const auto before = read_config_file(path, FileKinds::regular);
  if (!before) return {.error = fmt::format("cannot read {}: {}", shown(path), before.error())};
  Append append{*before, addition_to(*before, std::move(rule))};
  const std::string& addition = append.addition;
  if (ConfigDocument document(*before + addition, path); !document.errors().empty())
    return {.error = fmt::format("{} cannot take one more table at its end: {}", shown(path),
                                 document.errors().front().message)};
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
  if (!file || write(file.get(), addition.data(), addition.size()) != std::ssize(addition))
    append.error = fmt::format("cannot write {}: {}", shown(path), error_text(errno));
  return append;
}

// Unless somebody else has written to it since. False if the rule has to stay.
bool take_back(const Path& path, const Append& append) {
  if (append.addition.empty()) return true;
  const std::string now = read_config_file(path, FileKinds::regular).value_or("");
  const bool is_ours =
      now.size() > append.before.size() && (append.before + append.addition).starts_with(now);
  return !is_ours || truncate(path.c_str(), std::ssize(append.before)) == 0;
}

Task<Added> add_to_file(Keeper& keeper, std::string sandbox, Path path, std::string rule) {
  const std::function add = [path, rule] { return append_rule(path, rule); };
  const Append append = co_await keeper.use_files(add);
  std::string error = append.error;
  if (error.empty()) {
    const ReloadResult result = co_await keeper.reload();
    const EntryPtr entry = keeper.sandboxes().registry().find(sandbox);
    error = result.error.value_or(entry ? entry->settings.fault : "");
    if (error.empty()) co_return Added(shown(path));
  }
  const std::function undo = [path, append] { return take_back(path, append); };
  const bool is_undone = co_await keeper.use_files(undo);
  if (!is_undone) error += "; the rule could not be taken out again";
  co_return tl::unexpected(error);
}

}  // namespace

Task<bool> can_add_rule(Keeper& keeper, std::string sandbox) {
  const EntryPtr entry = keeper.sandboxes().registry().find(sandbox);
  if (!entry || entry->is_from_api()) co_return entry != nullptr;
  const auto file = file_of(keeper, *entry);
  if (!file) co_return false;
  const std::function look = [path = *file] {
    std::error_code ignored;
    return is_regular_file(path, ignored) &&
           faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
  };
  const bool is_writable = co_await keeper.use_files(look);
  co_return is_writable;
}

Task<Added> add_rule(Keeper& keeper, std::string sandbox, std::string rule) {
  const EntryPtr entry = keeper.sandboxes().registry().find(sandbox);
  Added added = tl::unexpected<std::string>("the sandbox has no policy file of its own");
  if (entry && entry->is_from_api()) {
    added = co_await add_to_definition(keeper, entry, rule);
  } else if (const auto file = entry ? file_of(keeper, *entry) : std::nullopt) {
    added = co_await add_to_file(keeper, sandbox, *file, rule);
  }
  co_return added;
}

}  // namespace egressd
