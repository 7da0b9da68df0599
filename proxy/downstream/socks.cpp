// The part of GuestConnection that speaks SOCKS5. What it opens is what a CONNECT opens.
#include "proxy/downstream/connection.hpp"

namespace egressd {
namespace {

template <typename Message>
using Reader = tl::expected<Message, SocksFault> (*)(std::string_view);

// The message's views last until the session reads again.
template <typename Message>
Task<tl::expected<Message, SocksFault>> read_message(Session& session, Reader<Message> read) {
  Buffer& input = session.stream().input();
  while (true) {
    auto message = read(input.view());
    if (message) input.consume(message->size);
    if (message || message.error() != SocksFault::incomplete) co_return message;
    const bool has_more = co_await session.read_more();
    if (!has_more) co_return message;
  }
}

Refusal refusal_of(SocksFault fault) {
  if (fault == SocksFault::incomplete)
    return refuse(Reason::client_closed, "A SOCKS5 message was cut off.").value();
  return refuse(Reason::malformed_request, "A SOCKS5 message could not be read.").value();
}

}  // namespace

Task<bool> GuestConnection::log_in_by_socks() {
  const std::string no_method = write_socks_method(SocksMethod::no_acceptable);
  const auto greeting = co_await read_message(session_, read_socks_greeting);
  bool goes_on = false;
  if (!greeting) {
    goes_on = co_await refuse_socks(no_method, refusal_of(greeting.error()));
    co_return goes_on;
  }
  const bool is_known = !sandbox()->is_nobody();
  if (!greeting->offers_password && !(is_known && greeting->offers_none)) {
    const Refusal refusal =
        is_known ? refusal_of(SocksFault::malformed) : enter(*sandbox()).error();
    goes_on = co_await refuse_socks(no_method, refusal);
    co_return goes_on;
  }
  const bool takes_login = !is_known || !greeting->offers_none;
  session_.stream().output().append(
      write_socks_method(takes_login ? SocksMethod::password : SocksMethod::none));
  goes_on = co_await session_.flush();
  if (!goes_on || !takes_login) co_return goes_on;

  const auto login = co_await read_message(session_, read_socks_login);
  if (login) caller_.login = Login{std::string(login->user), Fingerprint(login->password)};
  if (!login || sandbox()->is_nobody()) {
    const Refusal refusal = login ? enter(*sandbox()).error() : refusal_of(login.error());
    goes_on = co_await refuse_socks(write_socks_login_result(false), refusal);
    co_return goes_on;
  }
  session_.stream().output().append(write_socks_login_result(true));
  goes_on = co_await session_.flush();
  co_return goes_on;
}

Task<bool> GuestConnection::serve_socks() {
  bool goes_on = co_await log_in_by_socks();
  if (!goes_on) co_return false;
  const auto request = co_await read_message(session_, read_socks_request);
  const std::optional<Host> host =
      request && request->port != 0 ? Host::parse(request->host) : std::nullopt;
  SocksReply reply = SocksReply::failure;
  Outcome admitted;
  if (!request) {
    if (request.error() == SocksFault::unknown_address_type)
      reply = SocksReply::address_not_supported;
    admitted = tl::unexpected(refusal_of(request.error()));
  } else if (request->command != "CONNECT") {
    reply = SocksReply::command_not_supported;
    admitted =
        refuse(Reason::method_not_allowed, "SOCKS5 carries only CONNECT here, not BIND or UDP.");
  } else if (!host) {
    admitted = refuse(Reason::malformed_request, "A SOCKS5 request needs a valid host and port.");
  } else {
    const TunnelTarget target{*host, request->port};
    admitted = admit_tunnel(target);
    if (admitted) {
      goes_on = co_await open_tunnel(target, TunnelWay::socks);
      co_return goes_on;
    }
    if (reason_status(admitted.error().reason) < 500) reply = SocksReply::not_allowed;
  }
  const SocksRequest* read = request ? &*request : nullptr;
  goes_on = co_await refuse_socks(write_socks_reply(reply), admitted.error(), read);
  co_return goes_on;
}

Task<bool> GuestConnection::refuse_socks(std::string reply, Refusal refusal,
                                         const SocksRequest* request) {
  Record record = new_record(Record::Kind::connect);
  RequestHead head;
  const std::optional<Host> host = request != nullptr ? Host::parse(request->host) : std::nullopt;
  if (request != nullptr) {
    head.method = request->command;
    record.host = host ? host->text() : request->host;
    record.port = request->port;
  }
  turn_away(head, refusal, record, nullptr);
  session_.stream().output().append(reply);
  const bool goes_on = co_await session_.finish_reply(Ending::close);
  co_return goes_on;
}

}  // namespace egressd
