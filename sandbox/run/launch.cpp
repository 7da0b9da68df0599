#include "sandbox/run/launch.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <climits>
#include <stdexcept>

#include "broker/make_token.hpp"
#include "certs/trust.hpp"
#include "certs/truststore.hpp"
#include "policy/policy.hpp"
#include "proxy/io/notice.hpp"
#include "proxy/server.hpp"
#include "proxy/upstream/parent_proxy.hpp"
#include "proxy/witness/echo_sockets.hpp"
#include "sandbox/helper/process.hpp"
#include "sandbox/inspect/responder.hpp"
#include "sandbox/run/guest_process.hpp"
#include "sandbox/run/layout.hpp"
#include "sandbox/run/refusal_report.hpp"
#include "sandbox/run/registry.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::size_t default_workers = 2;
// A secret shorter than this turns up by chance in other text.
constexpr std::ptrdiff_t shortest_recognised_secret = 8;

void check_standard_streams() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status{};
    if (fstat(number, &status) != 0) {
      // Else the next descriptor to be opened would take its place.
      if (open("/dev/null", O_RDWR) != number) throw_errno("cannot open /dev/null");
    } else if (S_ISDIR(status.st_mode)) {
      throw std::runtime_error("a standard stream is a folder, which would lead around the covers");
    }
  }
}

// It must exist in order to be protected.
void create_log(const Path& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0640));
  if (!file) throw_errno("cannot open the log " + printable(path.native(), PATH_MAX));
}

void add_ca_folders(const CaSettings& ca, MountWishes& wishes) {
  for (const CaSettings& settings : {ca, CaSettings()}) {
    try {
      const CaFiles files = settings.files();
      wishes.secrets.push_back(files.key);
      wishes.trusted.push_back(files.certificate);
      if (!settings.own) wishes.secret_folders.push_back(files.key.parent_path());
    } catch (const std::runtime_error&) {
      continue;  // With no home there is no default folder.
    }
  }
}

// Of every sandbox, not only of the one that runs.
std::vector<LocalSource> secret_sources(const Configuration& configuration) {
  std::vector<LocalSource> sources;
  for (const CredentialSettings& one :
       with_proxy_login(configuration.credentials, configuration.upstream)) {
    std::ranges::copy(one.local_secrets(), std::back_inserter(sources));
  }
  for (const SandboxSettings& sandbox : configuration.sandboxes) {
    if (sandbox.token) sources.push_back(*sandbox.token);
  }
  return sources;
}

Environment secret_variables(const Configuration& configuration, const Environment& inherited) {
  Environment secrets;
  for (const LocalSource& source : secret_sources(configuration)) {
    if (const auto* from = std::get_if<EnvSource>(&source)) {
      secrets[from->variable] = trim(value_of(inherited, from->variable));
    }
  }
  // It may hold the real thing, or a stand-in that is no secret elsewhere.
  for (const CredentialSettings& credential : configuration.credentials) {
    if (credential.guest_env) secrets.emplace(*credential.guest_env, "");
  }
  return secrets;
}

// The namespace tells who the client is, so nothing else has to.
void narrow_to_chosen(Configuration& configuration) {
  const SandboxSettings* chosen = configuration.chosen();
  if (chosen == nullptr) {
    throw std::runtime_error("choose a sandbox with --name; the file has " +
                             configuration.sandbox_names());
  }
  SandboxSettings sandbox = *chosen;
  sandbox.sources.clear();
  sandbox.token.reset();
  sandbox.interface.clear();
  std::erase_if(configuration.credentials, [&sandbox](const CredentialSettings& credential) {
    return std::ranges::count(sandbox.credentials, credential.name) == 0;
  });
  configuration.sandboxes = {std::move(sandbox)};
  configuration.identifies = false;
}

MountWishes mount_wishes(const Configuration& configuration, const LaunchOptions& options,
                         const Environment& environment) {
  MountWishes wishes{
      .hidden = options.hidden, .exposed = options.exposed, .writable = options.writable};
  for (const LocalSource& source : secret_sources(configuration)) {
    if (const auto* file = std::get_if<FileSource>(&source)) wishes.secrets.push_back(file->path);
  }
  for (const CredentialSettings& credential :
       with_proxy_login(configuration.credentials, configuration.upstream)) {
    if (const auto* exec = std::get_if<ExecSource>(&credential.source)) {
      wishes.programs.push_back({exec->arguments, exec->folder});
    }
    const auto* oauth2 = std::get_if<OAuth2Source>(&credential.source);
    if (oauth2 != nullptr && oauth2->refresh_token) {
      wishes.rewritten.push_back(oauth2->refresh_token->path);
    }
  }
  for (const SandboxSettings& sandbox : configuration.sandboxes) {
    if (sandbox.policy_file) wishes.trusted.push_back(*sandbox.policy_file);
  }
  wishes.secrets.push_back(registry_folder());
  if (configuration.listen.control) wishes.secrets.push_back(*configuration.listen.control);
  add_ca_folders(configuration.ca, wishes);
  wishes.installed.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  for (const auto& path : {configuration.request.file, configuration.upstream.ca_file,
                           configuration.log.file, options.log, options.kept_from_writing}) {
    if (path) wishes.trusted.push_back(*path);
  }
  // OpenSSL takes the system's roots from there.
  if (const std::string roots = value_of(environment, "SSL_CERT_FILE"); !roots.empty()) {
    if (access(roots.c_str(), R_OK) != 0)
      throw_errno("cannot read SSL_CERT_FILE; correct or unset it");
    wishes.installed.emplace_back(roots);
  }
  return wishes;
}

InsideFiles inside_files(const Authority& authority) {
  utsname machine{};
  uname(&machine);
  return {{inside_ca, authority.certificate_pem()},
          {inside_bundle, trust_bundle(authority)},
          {inside_truststore, java_truststore(authority)},
          {inside_resolv_conf, fmt::format("nameserver {}\n", inside_address)},
          // The host's own entries would send a client past the proxy, to nowhere.
          {inside_hosts, fmt::format("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {}\n",
                                     static_cast<const char*>(machine.nodename))},
          {inside_apt_config, "APT::Sandbox::User \"root\";\n"}};
}

void add_inside_variables(Environment& environment, const Configuration& configuration,
                          const MountPlan& mounts) {
  Variables added;
  add_proxy_variables(added, fmt::format("{}:{}", inside_address, inside_proxy_port));
  add_trust_variables(added, inside_bundle);
  add_stand_ins(added, configuration.credentials);
  for (const char* name : {"AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE", "CONDA_SSL_VERIFY"}) {
    added.push_back({name, inside_bundle});
  }
  for (const Variable& variable : added) environment[variable.name] = variable.value;
  const auto append = [&environment](const char* name, const std::string& option) {
    std::string& value = environment[name];
    value += (value.empty() ? "" : " ") + option;
  };
  // Java announces this variable on stderr, so it is the second choice.
  if (!mounts.replaces_truststore) {
    append("JAVA_TOOL_OPTIONS", fmt::format("-Djavax.net.ssl.trustStore={}", inside_truststore));
  }
  // Seeing UID 0, these would try to change user or owner, which takes a capability.
  if (mounts.is_for_root) {
    environment.emplace("APT_CONFIG", inside_apt_config);
    append("TAR_OPTIONS", "--no-same-owner");
  }
}

bool holds_credential(std::string_view text, std::span<const std::shared_ptr<const Token>> tokens,
                      const Environment& secrets) {
  for (const auto& [name, value] : secrets) {
    if (std::ssize(value) >= shortest_recognised_secret && text.find(value) != std::string::npos) {
      return true;
    }
  }
  std::string masked(text);
  for (const auto& token : tokens) token->mask(masked);
  return std::ranges::count(masked, '*') - std::ranges::count(text, '*') >=
         shortest_recognised_secret;
}

// A terminal in raw mode, as under a full-screen program, does not return the carriage by itself.
void say(const std::string& line) { notice(isatty(STDERR_FILENO) == 1 ? line + "\r" : line); }

void announce(const std::vector<std::string>& removed, const MountPlan& mounts) {
  std::string names;
  for (const std::string& name : removed) names += (names.empty() ? "" : ", ") + printable(name);
  if (!names.empty()) notice("removed from the environment: " + names + " (see --keep-env)");
  if (mounts.is_for_root && !is_writable(mounts, mounts.working_folder)) {
    notice("the working folder is a system folder, so it is read-only (see --write)");
  }
}

// What is settled before the sandbox is made.
struct Preparation {
  Environment inherited;
  Environment secret_variables;
  tl::expected<FileDescriptor, std::string> registry;
  Confinement confinement;
};

Environment guest_environment(const Preparation& prepared, const Configuration& configuration,
                              const LaunchOptions& options) {
  const MountPlan& mounts = prepared.confinement.mounts;
  std::vector<std::shared_ptr<const Token>> tokens;
  for (const CredentialSettings& credential :
       with_proxy_login(configuration.credentials, configuration.upstream)) {
    if (auto token = read_local_token(credential)) tokens.push_back(std::move(token));
  }
  const auto is_secret = [&tokens, &prepared](std::string_view text) {
    return holds_credential(text, tokens, prepared.secret_variables);
  };
  if (std::ranges::any_of(options.command, is_secret)) {
    throw std::runtime_error(
        "the command line holds a credential's secret. Leave it out: egressd adds it to requests");
  }
  CleanEnvironment clean =
      clean_environment(prepared.inherited, configuration.credentials, prepared.secret_variables,
                        options.kept_variables, is_secret);
  add_inside_variables(clean.variables, configuration, mounts);
  if (!options.is_quiet) announce(clean.removed, mounts);
  return std::move(clean.variables);
}

// Null if it fails, which costs only `inspect`.
std::unique_ptr<SocketFile> try_to_register(const Preparation& prepared, const std::string& name,
                                            bool is_quiet) {
  auto socket = prepared.registry ? register_run(name) : tl::unexpected(prepared.registry.error());
  if (socket) return std::move(*socket);
  if (!is_quiet) notice("`egressd inspect` will not find this run: " + socket.error());
  return nullptr;
}

bool names_a_program(const Configuration& configuration) {
  return std::ranges::any_of(
      with_proxy_login(configuration.credentials, configuration.upstream),
      [](const CredentialSettings& one) { return std::holds_alternative<ExecSource>(one.source); });
}

int run_guest(const Configuration& configuration, const LaunchOptions& options,
              const Preparation& prepared, RefusalReport& report) {
  const Confinement& confinement = prepared.confinement;
  GuestProcess guest(confinement, options.command);
  // Root keeps its reach into other users' folders, where its log and a learned policy may be.
  const Demotion demotion{.keeps_file_capabilities = true};
  std::optional<helper::HelperProcess> helper;
  if (names_a_program(configuration)) helper.emplace(configuration, demotion);
  const Authority authority = Authority::ephemeral();
  const Environment variables = guest_environment(prepared, configuration, options);
  const auto observe = [&report, &options](const Record& record) {
    if (options.observe) options.observe(record);
    if (options.is_quiet) return;
    if (const auto line = report.note(record)) say(*line);
  };
  std::vector<Listener> listeners = guest.confine(inside_files(authority), variables);
  const auto control =
      try_to_register(prepared, configuration.sandboxes.front().name, options.is_quiet);
  const EchoSockets echo_sockets(configuration.audit);
  confine_proxy(demotion, ProxyRole::launcher);
  Server server(configuration, authority, std::move(listeners),
                {.observe = observe,
                 .host_addresses = confinement.network.host_addresses,
                 .fetches_ahead = false,
                 .defers_system_roots = !prepared.inherited.contains("SSL_CERT_FILE"),
                 .programs = helper ? &*helper : nullptr,
                 .echo_sockets = &echo_sockets});
  const inspect::Launched launched{demotion.keeps_file_capabilities, helper.has_value(),
                                   &confinement, guest.network_namespace()};
  const Task<> responder =
      control ? inspect::respond(server, control->take_listener(), launched) : Task<>();
  Task<> supervision = guest.supervise(server.loop());
  if (!supervision.await_ready()) server.run();
  supervision.await_resume();
  if (!guest.wait_status()) throw std::runtime_error(guest.failure());
  return *guest.wait_status();
}

}  // namespace

int launch(Configuration configuration, const LaunchOptions& options) {
  check_standard_streams();
  const Environment inherited = read_environment(environ);
  // OpenSSL would search it at each handshake, and follow its links to files that are not
  // protected.
  unsetenv("SSL_CERT_DIR");  // NOLINT(concurrency-mt-unsafe): there is no other thread yet
  const std::optional<Path> log = options.log ? options.log : configuration.log.file;
  if (log) create_log(*log);
  Preparation prepared{inherited, secret_variables(configuration, inherited), prepare_registry()};
  const MountWishes wishes = mount_wishes(configuration, options, inherited);
  narrow_to_chosen(configuration);
  prepared.confinement = {.user = geteuid(),
                          .group = getegid(),
                          .mounts = plan_mounts(wishes, inherited),
                          .network = plan_network(*configuration.sandboxes.front().policy),
                          .allows_namespaces = options.allows_namespaces};
  if (const auto& path = prepared.confinement.mounts.programs_path) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet
    if (setenv("PATH", path->c_str(), 1) != 0) throw_errno("cannot set PATH");
  }

  configuration.log.file = log;
  configuration.log.is_off = !log;
  configuration.dns_answer = {*IpAddress::parse(inside_address)};
  if (configuration.limits.workers == 0) configuration.limits.workers = default_workers;
  RefusalReport report;
  const int status = run_guest(configuration, options, prepared, report);
  if (!options.is_quiet) notice(report.summary());
  return status;
}

}  // namespace egressd
