#include "proxy/downstream/connection.hpp"

#include "proxy/downstream/http1_downstream.hpp"
#include "proxy/downstream/own_reply.hpp"
#include "proxy/exchange/exchange.hpp"

namespace egressd {
namespace {

constexpr char tls_handshake_record = 0x16;

}  // namespace

GuestConnection::GuestConnection(WorkerState& worker, Accepted accepted, Entrance::Kind kind)
    : worker_(worker),
      ticket_(std::move(accepted.ticket)),
      caller_{accepted.client},
      entrance_{.kind = kind},
      session_(worker.loop, worker.buffers, std::move(accepted.socket), worker.services.limits,
               worker.drain) {}

Task<> GuestConnection::run() {
  bool goes_on = true;
  if (entrance_.kind == Entrance::Kind::transparent) goes_on = co_await look_inside();
  while (goes_on) {
    goes_on = co_await session_.await_input(std::exchange(is_first_request_, false));
    if (goes_on) goes_on = co_await serve_request();
  }
}

// The first byte tells TLS from cleartext. The address and port that the guest dialled do not
// count.
Task<bool> GuestConnection::look_inside() {
  const bool has_input = co_await session_.await_input(true);
  if (!has_input) co_return false;
  if (session_.stream().input().view().front() != tls_handshake_record) co_return true;

  choose_host_ = [this](std::optional<std::string_view> name) -> std::optional<Host> {
    server_name_ = name.value_or("");
    auto host = judge_server_name(name);
    if (host) return entrance_.host = std::move(*host);
    hello_refusal_ = std::make_unique<Refusal>(std::move(host.error()));
    return std::nullopt;
  };
  entrance_.scheme = Scheme::https;
  session_.stream().start_tls(worker_.services.guest_tls.accept(choose_host_));
  const bool is_secured = co_await session_.handshake();
  if (is_secured && entrance_.host) co_return true;
  record_failed_handshake();
  co_return false;
}

tl::expected<Host, Refusal> GuestConnection::judge_server_name(
    std::optional<std::string_view> name) {
  if (Outcome entered = enter(*sandbox()); !entered)
    return tl::unexpected(std::move(entered.error()));
  const std::optional<Host> host = name ? Host::parse(*name) : entrance_.host;
  if (entrance_.host && host != entrance_.host) {
    return refuse(Reason::authority_mismatch, "The server name is not the tunnel's host.");
  }
  if (!host || !(host->is_internal() || sandbox()->policy->lists(*host))) {
    return refuse(Reason::host_not_allowed, "No rule allows the server name.");
  }
  return *host;
}

void GuestConnection::record_failed_handshake() {
  const std::optional<Host> named = Host::parse(server_name_);
  Record record = new_record(Record::Kind::tls);
  record.scheme = Scheme::https;
  if (!server_name_.empty()) record.host = named ? named->text() : server_name_;
  record.reason = hello_refusal_ ? hello_refusal_->reason : Reason::client_tls;
  worker_.recorder.record(*sandbox(), record);
}

Outcome GuestConnection::enter(const Sandbox& sandbox) {
  if (sandbox.is_nobody()) return refuse(Reason::unidentified, "The client is in no sandbox.");
  return ticket_->enter(sandbox);
}

Task<bool> GuestConnection::serve_request() {
  const auto head = co_await session_.read_head();
  bool goes_on = false;
  if (!head) {
    const RequestHead unread;
    goes_on = co_await refuse_request(unread, head.error(), new_record(Record::Kind::http));
    co_return goes_on;
  }
  const bool is_for_proxy = entrance_.kind == Entrance::Kind::proxy;
  // Inside a tunnel, the CONNECT's login holds.
  if (is_for_proxy) {
    caller_.login = worker_.tenancy->takes_tokens() ? read_login(head->fields) : std::nullopt;
  }
  if (is_for_proxy && head->method == "CONNECT") {
    goes_on = co_await open_tunnel(*head);
    if (goes_on && entrance_.kind == Entrance::Kind::tunnel) goes_on = co_await look_inside();
    co_return goes_on;
  }
  Tenancy::SandboxPtr current = sandbox();
  if (const Outcome entered = enter(*current); !entered) {
    const auto target = locate(*head, entrance_);
    Record record = new_record(Record::Kind::http);
    if (target) record.host = target->origin.host.text();
    if (target) record.port = target->origin.port;
    goes_on = co_await refuse_request(*head, entered.error(), record);
    co_return goes_on;
  }
  Http1Downstream downstream(session_, *head);
  co_await run_exchange(worker_, caller_, std::move(current), entrance_, *head, downstream);
  goes_on = co_await session_.finish_reply(downstream.ending());
  co_return goes_on;
}

Task<bool> GuestConnection::open_tunnel(const RequestHead& head) {
  const auto target = locate_tunnel(head);
  Outcome admitted = enter(*sandbox());
  if (admitted && !target) admitted = tl::unexpected(target.error());
  if (admitted && !target->host.is_internal()) {
    admitted = sandbox()->policy->admit_tunnel(target->host, target->port);
  }
  if (!admitted) {
    Record record = new_record(Record::Kind::connect);
    if (target) {
      record.host = target->host.text();
      record.port = target->port;
    }
    const bool goes_on = co_await refuse_request(head, admitted.error(), record);
    co_return goes_on;
  }
  entrance_ = Entrance{.kind = Entrance::Kind::tunnel, .host = target->host, .port = target->port};
  is_first_request_ = true;
  session_.stream().output().append("HTTP/1.1 200 Connection established\r\n\r\n");
  const bool is_sent = co_await session_.flush();
  co_return is_sent;
}

Task<bool> GuestConnection::refuse_request(const RequestHead& head, const Refusal& refusal,
                                           Record record) {
  record.method = head.method;
  record.reason = refusal.reason;
  record.rule = refusal.rule;
  record.detail = refusal.detail;
  if (refusal.reason == Reason::client_closed) {
    worker_.recorder.record(*sandbox(), record);
    co_return false;
  }
  // git and Maven send their login only after a 407, and on the same connection.
  const bool asks_for_login =
      refusal.reason == Reason::unidentified && entrance_.kind == Entrance::Kind::proxy;
  Http1Downstream downstream(session_, head);
  if (!asks_for_login) downstream.close_after_reply();
  record.status =
      send_refusal(downstream, head, refusal, {record.id, sandbox()->describe, asks_for_login});
  worker_.recorder.record(*sandbox(), record);
  const bool goes_on = co_await session_.finish_reply(downstream.ending());
  co_return goes_on;
}

Record GuestConnection::new_record(Record::Kind kind) const {
  Record record{.kind = kind, .id = worker_.recorder.new_id(), .client = caller_.client};
  if (entrance_.host) record.host = entrance_.host->text();
  record.port = entrance_.port.value_or(0);
  return record;
}

}  // namespace egressd
