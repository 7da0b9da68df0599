// The start of a request to git-receive-pack, and a reply that turns it down, as in
// gitprotocol-pack(5). The pack that follows the commands is not read.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

namespace egressd {

struct RefUpdate {
  std::string_view ref;
  bool is_delete = false;
};

struct GitPush {
  std::vector<RefUpdate> updates;  // none in the probe that git sends before a large push
  bool wants_report = false;
  bool wants_side_band = false;
  bool has_options = false;
};

// A name under refs/ that git-check-ref-format(1) accepts, of at most 1,024 bytes.
bool is_ref_name(std::string_view name);

// The result points into `body`. The error is a fixed phrase.
tl::expected<GitPush, std::string_view> parse_git_push(std::string_view body);

// The commands of such a push, without a pack.
std::string write_git_push(std::span<const RefUpdate> updates);

// Reports each update as failed. There is one short line in `reasons` for each.
std::string write_push_rejection(const GitPush& push, std::span<const std::string_view> reasons);

}  // namespace egressd
