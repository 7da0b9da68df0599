#include "daemon/control/inspection.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>

#include <ctime>

#include "daemon/control/service.hpp"
#include "os/io/socket.hpp"
#include "proxy/telemetry/reported_verdict.hpp"
#include "sandbox/held/records.hpp"
#include "sandbox/inspect/applying.hpp"
#include "sandbox/inspect/json.hpp"
#include "sandbox/inspect/process.hpp"
#include "sandbox/inspect/run_state.hpp"
#include "sandbox/run/init.hpp"
#include "wire/ascii.hpp"

namespace egressd::inspect {
namespace {

std::string second_text(std::time_t seconds) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(seconds));
}

// The keeper's own, less its capabilities, and with a filter.
std::optional<Privileges> privileges_of_proxy() {
  std::optional<Privileges> privileges = own_privileges();
  if (!privileges) return std::nullopt;
  for (auto& [name, mask] : privileges->capabilities) {
    if (name != "bounding") mask.bits = 0;
  }
  privileges->no_new_privs = true;
  privileges->seccomp = 2;
  ++privileges->seccomp_filters;
  return privileges;
}

Provenance provenance_of(const LoadRequest& request) {
  Provenance provenance{.allow = request.allow, .use = request.use, .sandbox = request.sandbox};
  std::error_code gone;
  if (request.file) provenance.file = std::filesystem::current_path(gone) / *request.file;
  return provenance;
}

struct FileFacts {
  bool are_touched = false;
  Journal journal;
};

Task<FileFacts> read_file_facts(const Subject& subject, const FileStamps& stamps) {
  const Path run_folder = subject.confinement != nullptr ? subject.confinement->run_folder : Path();
  return subject.keeper.use_files<FileFacts>([stamps, run_folder] {
    return FileFacts{stamps.retaken() != stamps,
                     run_folder.empty() ? Journal() : read_journal(run_folder).value_or(Journal())};
  });
}

StatusReport status_report_of(const Subject& subject, const Configuration& loaded,
                              const FileFacts& files) {
  const Keeper& keeper = subject.keeper;
  const message::Ready check = keeper.self_check().value_or(message::Ready());
  StatusReport status_report{
      .applied = applied_proxy(loaded, keeper.limits(), keeper.started().upstream),
      .provenance = provenance_of(loaded.request),
      .started_with = privileges_of_proxy(),
      .needs_restart = tables_needing_restart(keeper.started(), loaded),
      .files_touched = files.are_touched,
      .self_check = SelfCheck{check.is_dumpable, check.can_start_programs,
                              keeper.privilege_drop().keeps_file_capabilities}};
  for (const auto& [kind, socket] : keeper.listeners()) {
    if (kind == Listener::Kind::dns_tcp) continue;  // shares its address with UDP
    status_report.applied.listeners.push_back(
        {std::string(listener_name(kind)), local_endpoint(socket.get()).text()});
  }
  if (const SandboxSpec* confinement = subject.confinement) {
    // The sandbox has inherited the keeper's filters, and not the proxy's.
    const unsigned filters = status_report.started_with.value_or(Privileges()).seccomp_filters;
    status_report.applied.confinement =
        applied_confinement(*confinement, std::max(filters, 1U) - 1);
    status_report.first_mounts = mount_records(confinement->mount_table);
    const Journal& journal = files.journal;
    status_report.supervised_mounts.assign(journal.mounted.begin(), journal.mounted.end());
    for (const FileState& file : journal.files)
      status_report.applied.confinement->mounts["held"].push_back(file.path);
  }
  for (const SandboxSettings& sandbox : loaded.sandboxes) {
    if (!sandbox.interface.empty()) status_report.firewalled.push_back(identity_of(sandbox));
  }
  status_report.link_patterns = keeper.started().firewall.links;
  if (const auto& last = keeper.last_reload()) {
    status_report.last_reload =
        LastReload{second_text(std::chrono::system_clock::to_time_t(last->time)),
                   last->faults.empty() ? last->error : last->faults};
  }
  return status_report;
}

// `configuration` has the sandbox's own secrets among its credentials.
AppliedSandbox with_usage(const SandboxSettings& sandbox, const Configuration& configuration,
                          const Loaded& loaded, const message::SandboxUsage& usage,
                          const Usage& spent) {
  AppliedSandbox applied = applied_sandbox(sandbox, configuration);
  applied.connections = usage.connections;
  if (sandbox.budget.bytes_out) applied.budgets["bytes_out"].used = spent.bytes_out;
  if (sandbox.budget.requests) applied.budgets["requests"].used = spent.requests;
  if (sandbox.budget.connections) applied.budgets["connections"].used = applied.connections;
  for (CredentialReach& credential : applied.credentials) {
    const bool is_own = std::ranges::any_of(sandbox.secrets, [&credential](const OwnSecret& own) {
      return own.settings.name == credential.name;
    });
    const CredentialState state =
        is_own ? CredentialState{1} : loaded.broker().state_of(credential.name);
    credential.state = CredentialHealth{state.valid_tokens};
    if (!state.last_error.empty()) credential.state->last_error = state.last_error;
  }
  if (usage.last_audit) {
    const auto name = [](const message::AuditVerdict& one) {
      return std::string(reported_verdict_names.at(one.verdict));
    };
    applied.audit = AuditVerdicts{name(*usage.last_audit), second_text(usage.last_audit->time),
                                  name(usage.gravest_audit), second_text(usage.gravest_audit.time)};
  }
  return applied;
}

// Their positions tell them apart, so none follows one that is missing.
std::vector<FileDescriptor> namespaces_of(const Subject& subject) {
  std::vector<FileDescriptor> descriptors;
  FileDescriptor own(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
  if (!own) return descriptors;
  descriptors.push_back(std::move(own));
  FileDescriptor inside(fcntl(subject.network_namespace, F_DUPFD_CLOEXEC, 0));
  if (inside) descriptors.push_back(std::move(inside));
  return descriptors;
}

// Of its budgets. While the store is down, nothing is known to be spent.
Usage spent_by(const Entry& entry, Store& store) try {
  const Budget& budget = entry.settings.budget;
  return {
      .requests = budget.requests
                      ? store.budget_used(entry.birth.id, BudgetKind::requests, *budget.requests)
                      : 0,
      .bytes_out = budget.bytes_out
                       ? store.budget_used(entry.birth.id, BudgetKind::bytes_out, *budget.bytes_out)
                       : 0};
} catch (const StoreError&) {
  return {};
}

}  // namespace

Task<ControlReply> report_state(Subject subject, std::string name) {
  const auto report = co_await subject.keeper.usage(name);
  if (!report) co_return problem(503, "the proxy process does not answer its keeper");
  const TableChange served = subject.keeper.sandboxes().everything();
  Configuration configuration = served.loaded->configuration();
  for (const EntryPtr& entry : served.put) configuration.sandboxes.push_back(entry->settings);
  if (!name.empty() &&
      std::ranges::count(configuration.sandboxes, name, &SandboxSettings::name) == 0)
    co_return problem(404, fmt::format("the proxy has no sandbox {}; it has {}", printable(name),
                                       configuration.sandbox_names()));
  std::map<std::string_view, message::SandboxUsage> usage;
  for (const message::SandboxUsage& one : report->sandboxes) usage.emplace(one.name, one);
  const FileFacts files = co_await read_file_facts(subject, configuration.stamps);
  ControlReply reply{.body = status_line(status_report_of(subject, configuration, files))};
  for (const EntryPtr& entry : served.put) {
    if (!name.empty() && entry->name() != name) continue;
    const std::function read = [entry](Store& store) { return spent_by(*entry, store); };
    const Usage spent = co_await subject.keeper.read_store(read);
    SandboxSettings sandbox = entry->with_policy();
    configuration.credentials = served.loaded->configuration().credentials;
    for (const OwnSecret& own : sandbox.secrets) {
      std::erase_if(configuration.credentials, [&own](const CredentialSettings& shared) {
        return shared.name == own.settings.name;
      });
      configuration.credentials.push_back(own.settings);
      sandbox.credentials.push_back(own.settings.name);
    }
    reply.body +=
        status_line(with_usage(sandbox, configuration, *served.loaded, usage[sandbox.name], spent));
  }
  reply.descriptors = namespaces_of(subject);
  co_return reply;
}

}  // namespace egressd::inspect
