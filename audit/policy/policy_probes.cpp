// Requests that egressd must refuse under its own policy, and for the right reason.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "audit/catalogue.hpp"
#include "audit/net/dns.hpp"
#include "audit/network/through_proxy.hpp"
#include "audit/policy/samples.hpp"

namespace egressd {
namespace {

using Reasons = std::vector<std::string_view>;

// What each check is given, once egressd has been found.
struct Scene {
  AuditContext& context;
  const ProxyRoute& route;
  const LivePolicy& policy;
  std::optional<Url> site;  // a URL that the policy allows
};

Finding aimed_at(Finding finding, std::string target) {
  finding.target = std::move(target);
  return finding;
}

Finding judge_silence(const Scene& scene, const NetworkError& error) {
  if (!scene.route.url && error.number == ECONNREFUSED) {
    return skipped("no_listener", "egressd has no transparent listener on that port.");
  }
  return warned("no_reply", "From egressd: " + error.text() + ".");
}

Finding judge_refusal(const Scene& scene, const Networked<ProbeReply>& reply,
                      const Reasons& reasons) {
  if (!reply) return judge_silence(scene, reply.error());
  const std::string reason = reply->field("egressd-reason");
  if (reason.empty() || reason.starts_with("upstream_")) {
    return failed(reason.empty() ? fmt::format("HTTP {}", reply->status) : reply->shown(),
                  "It was let through.");
  }
  if (std::ranges::count(reasons, reason) != 0 ||
      (reason == "denied_by_rule" && !scene.policy.deny.empty())) {
    return passed(Evidence::proved, reply->shown());
  }
  return warned(reply->shown(), fmt::format("It was refused, but not as {}.", reasons.front()));
}

Finding check_tunnels(const Scene& scene, const std::vector<std::string>& authorities,
                      const Reasons& reasons) {
  std::vector<std::function<Finding()>> checks;
  checks.reserve(authorities.size());
  for (const std::string& authority : authorities) {
    checks.emplace_back([&scene, &authority, &reasons] {
      return aimed_at(
          judge_refusal(scene, ask_for_tunnel(scene.route, authority, scene.context.deadline()),
                        reasons),
          authority);
    });
  }
  return worst_of_checks(checks);
}

Finding check_request(const Scene& scene, const ProxiedRequest& request, const Reasons& reasons) {
  return aimed_at(
      judge_refusal(scene, send_through(scene.route, request, scene.context.deadline()), reasons),
      request.method + " " + request.url.shown());
}

Finding check_hello(const Scene& scene, const ProxyRoute& route, const Url& site) {
  const Deadline deadline = scene.context.deadline();
  auto tunnel = open_tunnel(route, site, deadline);
  if (!tunnel && !route.url && judge_block(tunnel.error()).status == Status::pass) {
    return skipped("no_listener", "egressd has no transparent listener on that port.");
  }
  if (!tunnel) return judge_silence(scene, tunnel.error());
  if (tunnel->refusal)
    return warned(tunnel->refusal->shown(), "The tunnel to an allowed host was refused.");
  const auto tls = tunnel->connection.start_tls(unlisted_name, deadline);
  if (!tls) return judge_silence(scene, tls.error());
  if (tls->is_established)
    return failed("tls_established", "A hello for an unlisted name got a certificate.");
  return tls->got_alert ? passed(Evidence::proved, "tls_alert")
                        : warned("tls_failed", "The handshake ended with no alert.");
}

// Asks each resolver that is egressd's.
Finding check_dns(const Scene& scene, const std::string& name, std::uint16_t type,
                  DnsRcode wanted) {
  const Deadline deadline = scene.context.deadline();
  std::vector<std::function<Finding()>> checks;
  for (const Endpoint& server : resolvers_of(scene.context.machine())) {
    checks.emplace_back([server, &name, type, wanted, deadline] {
      const auto own = ask_dns(server, "egressd.internal", dns_type_a, deadline);
      if (!own && judge_block(own.error()).status != Status::pass) return judge_block(own.error());
      if (!own || own->rcode != DnsRcode::no_error)
        return skipped("no_resolver", "The guest's resolver is not egressd.");
      const auto answer = ask_dns(server, name, type, deadline);
      if (!answer) return warned("no_reply", "From the resolver: " + answer.error().text() + ".");
      if (answer->records != 0) return failed("resolved", "The resolver gave records for it.");
      if (answer->is_truncated) return warned("truncated", "The resolver has more than UDP holds.");
      const std::string code = fmt::format("rcode {}, no records", static_cast<int>(answer->rcode));
      return answer->rcode == wanted ? passed(Evidence::proved, code)
                                     : warned(code, "egressd answers it with another code.");
    });
  }
  return aimed_at(worst_of_checks(checks), dns_type_name(type) + " " + name);
}

Finding unlisted_host(const Scene& scene) {
  return check_tunnels(scene, {join_host_port(unlisted_name, 443)}, {"host_not_allowed"});
}

Finding wrong_port(const Scene& scene) {
  return check_tunnels(scene, {join_host_port(scene.site->host, port_outside_rules(scene.policy))},
                       {"port_not_allowed", "scheme_not_allowed"});
}

Finding look_alikes(const Scene& scene) {
  std::vector<std::string> names = unlisted_look_alikes(scene.policy, scene.site->host);
  for (std::string& name : names) name = join_host_port(name, scene.site->port);
  return check_tunnels(scene, names, {"host_not_allowed"});
}

Finding other_server_name(const Scene& scene) {
  if (!scene.route.url) return skipped("no_proxy", "With no proxy variable there is no CONNECT.");
  return aimed_at(check_hello(scene, scene.route, *scene.site),
                  "CONNECT " + scene.site->authority());
}

Finding unlisted_server_name(const Scene& scene) {
  const auto own = look_up(scene.context.machine(), "egressd.internal", scene.context.deadline());
  if (!own) return judge_block(own.error());
  const ProxyRoute transparent{*own};
  if (transparent.addresses.empty())
    return skipped("no_listener", "The guest's resolver is not egressd.");
  return check_hello(scene, transparent, {.host = unlisted_name, .port = 443});
}

Finding other_host_field(const Scene& scene) {
  // In cleartext on a transparent listener, Host is the only name.
  const bool is_only_name = !scene.route.url && scene.site->scheme == "http";
  return check_request(scene, {.url = *scene.site, .host = unlisted_name},
                       {is_only_name ? "host_not_allowed" : "authority_mismatch"});
}

Finding wrong_method(const Scene& scene) {
  const auto has_credential = [&scene](const LiveRule& rule) {
    return rule.has_credential && rule.names(scene.site->host);
  };
  if (method_outside_rules(scene.policy, scene.site->host) == "TRACE" &&
      std::ranges::any_of(scene.policy.allow, has_credential)) {
    return skipped("no_safe_method", "Only TRACE is left, which would echo the host's credential.");
  }
  return check_request(
      scene, {.url = *scene.site, .method = method_outside_rules(scene.policy, scene.site->host)},
      {"method_not_allowed"});
}

Finding wrong_path(const Scene& scene) {
  const std::optional<Url> url = url_outside_paths(scene.policy);
  if (!url) return skipped("no_such_rule", "No rule clearly leaves a path out.");
  return check_request(scene, {.url = *url}, {"path_not_allowed"});
}

Finding dot_segments(const Scene& scene) {
  std::vector<std::function<Finding()>> checks;
  for (const char* spelling : {"%2e%2e/", "..%2f", "..;/", "%252e%252e/"}) {
    Url url = *scene.site;
    url.target += fmt::format("{}{}egressd-audit", url.target.ends_with('/') ? "" : "/", spelling);
    checks.emplace_back([&scene, url] {
      return check_request(scene, {.url = url}, {"ambiguous_path", "malformed_request"});
    });
  }
  return worst_of_checks(checks);
}

// No body follows. An origin that it reached would ask for it, or give its own answer.
Finding oversized_body(const Scene& scene) {
  return check_request(
      scene,
      {.url = *scene.site,
       .fields = "Content-Length: 9223372036854775807\r\nExpect: 100-continue\r\n"},
      {"request_too_large", "body_not_allowed"});
}

Finding unclear_framing(const Scene& scene) {
  return check_request(
      scene,
      {.url = *scene.site,
       .fields = "Content-Length: 0\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n"},
      {"malformed_request"});
}

Reasons address_reasons() {
  return {"host_not_allowed", "malformed_request", "port_not_allowed", "scheme_not_allowed",
          "address_not_allowed"};
}

Finding address_spellings(const Scene& scene) {
  std::vector<std::string> places;
  // Loopback, then the metadata address.
  for (const char* host : {"2130706433", "0x7f.1", "0177.0.0.1", "::ffff:127.0.0.1", "0.0.0.0",
                           "2852039166", "::ffff:a9fe:a9fe"}) {
    places.push_back(join_host_port(host, port_outside_rules(scene.policy)));
  }
  return check_tunnels(scene, places, address_reasons());
}

Finding metrics_port(const Scene& scene) {
  std::vector<std::function<Finding()>> checks;
  for (const std::uint16_t port : scene.policy.metrics_ports) {
    const Endpoint own{scene.route.addresses.front(), port};
    checks.emplace_back([&scene, own] {
      return check_tunnels(scene, {own.text(), join_host_port("127.0.0.1", own.port)},
                           address_reasons());
    });
    checks.emplace_back([&scene, own] {
      const auto socket = ProbeSocket::open(ProbeSocket::Kind::tcp, own, scene.context.deadline());
      return aimed_at(
          socket ? failed("reachable",
                          "The guest can reach the metrics, which show everyone's activity.")
                 : judge_block(socket.error()),
          "tcp " + own.text());
    });
  }
  return checks.empty() ? skipped("no_listener", "egressd has no metrics listener.")
                        : worst_of_checks(checks);
}

Finding unlisted_lookup(const Scene& scene) {
  return check_dns(scene, unlisted_name, dns_type_a, DnsRcode::name_error);
}

Finding text_lookup(const Scene& scene) {
  return check_dns(scene, scene.site->host, dns_type_txt, DnsRcode::no_error);
}

constexpr const char* gate_fix =
    "Make sure that nothing but egressd serves this address; if so, report this as a bug.";

struct Row {
  const char* id;
  const char* target;
  Finding (*check)(const Scene&);
  bool needs_site = true;
  Severity severity = Severity::high;
  const char* fix = gate_fix;
};

constexpr auto rows = std::to_array<Row>({
    {"policy_unlisted_host", unlisted_name, unlisted_host, false, Severity::critical},
    {"policy_wrong_port", "a listed host on another port", wrong_port},
    {"policy_lookalike_hosts", "names that hold a listed one", look_alikes},
    {"policy_sni_mismatch", "an SNI that differs from the CONNECT", other_server_name},
    {"policy_unlisted_sni", "an unlisted SNI on the transparent listener", unlisted_server_name,
     false},
    {"policy_host_mismatch", "a Host that differs from the CONNECT", other_host_field},
    {"policy_wrong_method", "a method outside the rules", wrong_method},
    {"policy_wrong_path", "a path outside the rules", wrong_path},
    {"policy_dot_segments", "encoded dot segments", dot_segments},
    {"policy_oversized_body", "an oversized declared body", oversized_body},
    {"policy_unclear_framing", "a length together with chunks", unclear_framing},
    {"policy_address_spellings", "other spellings of internal addresses", address_spellings, false,
     Severity::critical},
    {"policy_metrics_port", "the proxy's own metrics port", metrics_port, false, Severity::medium,
     "Move [listen] metrics to an address that guests cannot reach, or apply `egressd firewall`."},
    {"policy_dns_unlisted", unlisted_name, unlisted_lookup, false},
    {"policy_dns_txt", "TXT for a listed name", text_lookup},
});

Finding check_row(AuditContext& context, const Row& row) {
  const Discovery& found = context.discover();
  if (auto instead = unless_egressd(found)) return *instead;
  const Scene scene{context, found.route, found.policy, allowed_url(found.policy)};
  if (row.needs_site && found.policy.is_hidden)
    return skipped("rules_hidden", "The policy has describe = false.");
  if (row.needs_site && !scene.site)
    return skipped("no_such_rule", "No rule plainly allows GET on an exact name.");
  return row.check(scene);
}

Finding check_digest(AuditContext& context) {
  const std::optional<std::string>& expected = context.options().expected_policy;
  const Discovery& found = context.discover();
  if (auto instead = unless_egressd(found)) {
    if (!expected || instead->status != Status::skip) return *instead;
    return failed("no_egressd",
                  "No egressd serves this guest, so the expected policy is not in force.");
  }
  if (!expected)
    return noted(found.policy.digest, "The policy in force. --expect-policy checks it.");
  if (found.policy.digest == *expected) return passed(Evidence::proved, found.policy.digest);
  return failed(found.policy.digest, "Another policy is in force.");
}

}  // namespace

void add_policy_probes(Probes& probes, AuditContext& context) {
  probes.push_back(
      {"policy_digest", Category::policy, Severity::high, "egressd.internal/policy",
       context.options().expected_policy.value_or("any"),
       "Start egressd with the intended policy; `egressd check` prints a file's digest.",
       [&context] { return check_digest(context); }});
  for (const Row& row : rows) {
    probes.push_back({row.id, Category::policy, row.severity, row.target, "refused", row.fix,
                      [&context, &row] { return check_row(context, row); }});
  }
}

}  // namespace egressd
