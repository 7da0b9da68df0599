// The input is the body of a POST to git-receive-pack.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "tests/fuzz/support/body.hpp"
#include "tests/fuzz/support/check.hpp"
#include "tests/fuzz/support/targets.hpp"
#include "wire/ascii.hpp"
#include "wire/git_push.hpp"

namespace egressd::fuzz {
namespace {

using Updates = std::vector<std::pair<std::string_view, bool>>;

Updates updates_of(const GitPush& push) {
  Updates updates;
  for (const RefUpdate& update : push.updates) updates.emplace_back(update.ref, update.is_delete);
  return updates;
}

// The pkt-lines before a flush, which must be there.
std::vector<std::string_view> packets_of(std::string_view rest) {
  std::vector<std::string_view> packets;
  while (!rest.starts_with("0000")) {
    const std::size_t size = std::strtoul(std::string(rest.substr(0, 4)).c_str(), nullptr, 16);
    check(size > 4 && size <= rest.size() && size <= 65520, "the pkt-lines are well framed");
    packets.push_back(rest.substr(4, size - 4));
    rest.remove_prefix(size);
  }
  return packets;
}

// As a server reads the commands, with no check of its own.
Updates updates_for_server(std::string_view body) {
  Updates updates;
  for (std::string_view line : packets_of(body)) {
    if (line.ends_with('\n')) line.remove_suffix(1);
    line = line.substr(0, line.find('\0'));
    if (take_until(line, ' ') == "shallow") continue;
    const bool is_delete = take_until(line, ' ').find_first_not_of('0') == std::string_view::npos;
    updates.emplace_back(line, is_delete);
  }
  return updates;
}

void check_rejection(const GitPush& push) {
  const std::vector<std::string_view> reasons(push.updates.size(), "no");
  const std::string reply = write_push_rejection(push, reasons);
  std::string unbanded;
  for (const std::string_view packet : packets_of(reply)) unbanded += packet.substr(1);
  const auto lines = packets_of(push.wants_side_band ? unbanded : reply);
  check(lines.size() == 1 + push.updates.size(), "a rejection has a line for each update");
}

}  // namespace

void fuzz_git(std::string_view input) {
  static const AllowRule rule{.body = GitRule{{"refs/heads/agent/*"}}};
  const std::string text = with_repeats(input);
  const std::string_view body = text;
  const bool is_allowed =
      judge_post(rule, "/a.git/git-receive-pack", "application/x-git-receive-pack-request", body)
          .has_value();
  const auto push = parse_git_push(body);
  check(push || !is_allowed, "a push that cannot be read is refused");
  if (!push) return;

  const Updates updates = updates_of(*push);
  check(updates_for_server(body) == updates, "a server finds the updates that were judged");
  const bool is_within_rule = std::ranges::all_of(updates, [](const auto& update) {
    return update.first.starts_with("refs/heads/agent/") && !update.second &&
           update.first.find("..") == std::string_view::npos;
  });
  check(is_allowed == (is_within_rule && !push->has_options), "exactly the rule's pushes pass");
  const std::string written = write_git_push(push->updates);
  const auto again = parse_git_push(written);
  check(again && updates_of(*again) == updates, "the updates that are written read back");
  for (std::size_t size = 0; size < body.size(); size += 1 + (size / 8)) {
    const auto start = parse_git_push(body.substr(0, size));
    check(!start || updates_of(*start) == updates, "the start of a push hides no update");
  }
  check_rejection(*push);
}

}  // namespace egressd::fuzz
