#include "sandbox/setup/run_rules.hpp"

#include <fmt/core.h>

#include "os/openssl.hpp"
#include "policy/config/rules.hpp"
#include "policy/rules/describe.hpp"
#include "sandbox/setup/logins.hpp"

namespace egressd {
namespace {

// Else a command that is being learned from would lose its key on each path that is new.
void add_learning_rules(std::vector<AllowRule>& rules) {
  std::set<std::pair<std::string, std::uint16_t>> sites;
  for (const AllowRule& rule : rules) {
    for (const HostPattern& host : rule.hosts) {
      if (!rule.credential.empty()) sites.emplace(host.text(), rule.effective_port());
    }
  }
  for (const auto& [host, port] : sites) {
    rules.push_back({.name = fmt::format("learning-{}:{}", host, port),
                     .hosts = {HostPattern::parse(host).value()},
                     .port = port,
                     .methods = {{"*"}},
                     .keeps_host_credential = true,
                     .websocket = true});
  }
  keep_host_credentials(rules);
}

}  // namespace

RunRules::Added RunRules::add_to(Configuration& configuration, const FindPush& find_push) const {
  SandboxSettings& sandbox = *std::ranges::find(
      configuration.sandboxes, configuration.chosen()->name, &SandboxSettings::name);
  std::vector<AllowRule> rules(sandbox.policy->allow_rules().begin(),
                               sandbox.policy->allow_rules().end());
  std::vector<CredentialSettings> credentials = configuration.credentials;
  std::erase_if(credentials, [&sandbox](const CredentialSettings& one) {
    return std::ranges::count(sandbox.credentials, one.name) == 0;
  });
  const std::size_t own_count = credentials.size();
  LoginFinder finder(credentials, rules, environment, kept_variables);
  Added added;
  for (const auto& [choice, setup] : setups) added.logins.push_back(finder.find(choice, setup));
  finder.finish();
  std::ranges::copy(std::span(credentials).subspan(own_count), std::back_inserter(added.brokered));
  std::vector<DenyRule> deny(sandbox.policy->deny_rules().begin(),
                             sandbox.policy->deny_rules().end());
  if (configuration.request.mode == Mode::observe) add_learning_rules(rules);
  // A preset's own rules cannot reach these, but one that keeps its credential may.
  if (configuration.mode == Mode::ask ||
      std::ranges::any_of(rules, &AllowRule::keeps_host_credential)) {
    for (const auto& [choice, setup] : setups)
      std::ranges::copy(setup.key_makers, std::back_inserter(deny));
  }

  // Its rules come first, so that no wider one takes a push past them.
  if (const auto access = find_push(credentials)) {
    rules.insert(rules.begin(), access->rules.begin(), access->rules.end());
    std::ranges::copy(access->credentials, std::back_inserter(credentials));
  }

  for (const CredentialSettings& credential : std::span(credentials).subspan(own_count)) {
    // One of that name can only be another sandbox's, whose secret must stay known and hidden.
    for (CredentialSettings& other : configuration.credentials) {
      if (other.name == credential.name) other.name += "/other";
    }
    configuration.credentials.push_back(credential);
    sandbox.credentials.push_back(credential.name);
  }
  if (!std::ranges::equal(rules, sandbox.policy->allow_rules()) ||
      deny.size() != sandbox.policy->deny_rules().size()) {
    for (const AllowRule& rule : rules) sandbox.digest += '\0' + describe_rule(rule);
    sandbox.digest = digest_of(sandbox.digest);
    sandbox.policy =
        std::make_shared<Policy>(std::move(rules), std::move(deny), sandbox.policy->mode());
  }
  return added;
}

}  // namespace egressd
