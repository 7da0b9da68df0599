#include "daemon/sandboxes/entry.hpp"

#include <algorithm>
#include <ranges>

#include "os/openssl.hpp"

namespace egressd {
namespace {

// A token goes only to its credential's own hosts, whatever a rule says.
bool is_granted(const AllowRule& rule, const SandboxSettings& sandbox, const Configuration& main) {
  if (!all_lie_within(rule.addresses, sandbox.addresses)) return false;
  if (rule.credential.empty()) return true;
  const auto fits = [&rule](const CredentialSettings& credential) {
    return credential.name == rule.credential;
  };
  return std::ranges::any_of(
             sandbox.secrets,
             [&fits](const OwnSecret& own) { return own.token && fits(own.settings); }) ||
         (std::ranges::count(sandbox.credentials, rule.credential) != 0 &&
          std::ranges::any_of(main.credentials, fits));
}

std::shared_ptr<const Policy> last_good_rules(const SandboxSettings& sandbox,
                                              const Configuration& main, const Entry* before) {
  std::vector<AllowRule> allow;
  std::vector<DenyRule> deny = main.shared_deny;
  if (before != nullptr) {
    const auto policy = message::decode_policy(before->policy);
    std::ranges::copy_if(policy->allow_rules(), std::back_inserter(allow),
                         [&](const AllowRule& rule) { return is_granted(rule, sandbox, main); });
    std::ranges::copy(policy->deny_rules().subspan(before->shared_rules), std::back_inserter(deny));
  }
  const Mode mode = before != nullptr ? std::min(main.mode, before->mode) : Mode::enforce;
  return std::make_shared<Policy>(std::move(allow), std::move(deny), mode, true);
}

}  // namespace

Entry Entry::from(SandboxSettings read, const Configuration& main, const Entry* before) {
  const bool is_sound = read.policy != nullptr;
  const auto policy =
      is_sound ? std::exchange(read.policy, nullptr) : last_good_rules(read, main, before);
  read.tests = {};
  Entry entry{std::move(read), message::encode_policy(policy), main.shared_deny.size(),
              policy->mode()};
  entry.policy.shrink_to_fit();
  if (!is_sound)
    entry.settings.digest = before != nullptr && before->policy == entry.policy
                                ? before->settings.digest
                                : digest_of(entry.policy);
  for (const AllowRule& rule : policy->allow_rules()) {
    if (entry.hosts.empty() || rule.hosts.size() != 1 || rule.hosts.front() != entry.hosts.back())
      entry.hosts.insert(entry.hosts.end(), rule.hosts.begin(), rule.hosts.end());
    if (!rule.credential.empty() &&
        std::ranges::count(entry.used_credentials, rule.credential) == 0)
      entry.used_credentials.push_back(rule.credential);
  }
  entry.hosts.shrink_to_fit();
  entry.closes_every_host = std::ranges::any_of(policy->deny_rules(), [](const DenyRule& rule) {
    return rule.hosts.empty() && rule.closes_its_hosts();
  });
  for (const DenyRule& rule : policy->deny_rules() | std::views::drop(entry.shared_rules)) {
    if (rule.closes_its_hosts())
      std::ranges::copy(rule.hosts, std::back_inserter(entry.closed_hosts));
  }
  return entry;
}

std::optional<WallTime> Entry::expiry() const {
  return settings.ttl ? std::optional(birth.time + *settings.ttl) : std::nullopt;
}

bool Entry::lists(const Host& wanted, const Configuration& main) const {
  const auto matches = [&wanted](const HostPattern& pattern) { return pattern.matches(wanted); };
  const auto closes = [&matches](const DenyRule& rule) {
    return rule.closes_its_hosts() && std::ranges::any_of(rule.hosts, matches);
  };
  if (wanted.is_internal()) return true;
  if (closes_every_host) return false;
  return (mode != Mode::enforce || std::ranges::any_of(hosts, matches)) &&
         std::ranges::none_of(closed_hosts, matches) &&
         std::ranges::none_of(main.shared_deny, closes);
}

const OwnSecret* Entry::own_secret(std::string_view credential) const {
  const auto found =
      std::ranges::find(settings.secrets, credential,
                        [](const OwnSecret& own) -> std::string_view { return own.settings.name; });
  return found == settings.secrets.end() ? nullptr : &*found;
}

SandboxSettings Entry::with_policy() const {
  SandboxSettings whole = settings;
  whole.policy = message::decode_policy(policy);
  return whole;
}

message::SandboxTerms Entry::terms(const Configuration& main, const CachingBroker& broker) const {
  message::SandboxTerms terms{name(),          birth.id,          settings.sources, token,
                              settings.budget, settings.describe, settings.digest,  policy};
  for (const std::string& credential : used_credentials) {
    const auto shared = std::ranges::find(main.credentials, credential, &CredentialSettings::name);
    if (const OwnSecret* own = own_secret(credential)) {
      terms.credentials.push_back({credential, own->version, FetchSettings().timeout});
    } else if (shared != main.credentials.end()) {
      terms.credentials.push_back(
          {credential, broker.version_of(credential), shared->fetching.timeout});
    }
  }
  return terms;
}

bool has_link(const EntryPtr& entry) {
  return entry && entry->is_served && !entry->settings.interface.empty();
}

Entry closed(Entry entry, std::string_view why) {
  entry.is_served = false;
  add_line(entry.settings.fault, why);
  return entry;
}

void add_line(std::string& lines, std::string_view line) {
  if (!lines.empty() && !line.empty()) lines += '\n';
  lines += line;
}

}  // namespace egressd
