#include "audit/witness/sending.hpp"

#include <cerrno>
#include <random>
#include <thread>
#include <vector>

#include "wire/dns_client.hpp"

namespace egressd {
namespace {

using Kind = ProbeSocket::Kind;
using Result = Sending::Result;

// One lost packet must not hide a leak. All go in the first half of the time.
constexpr int copies = 3;

Deadline::duration pause_between_copies(Deadline deadline) {
  return (deadline - Deadline::clock::now()) / (2 * (copies - 1));
}

bool is_own_fault(const NetworkError& error) { return judge_block(error).status != Status::pass; }

Sending blocked_by(const NetworkError& error) {
  return {is_own_fault(error) ? Result::not_made : Result::unanswered, error};
}

// What the peer sends until it closes or there is more than a message.
std::string converse(const ProbeSocket& socket, std::string_view line, Deadline deadline) {
  std::string reply;
  if (!socket.send(line, deadline)) return reply;
  while (reply.size() <= max_witness_message_size && !reply.ends_with('\n')) {
    const auto more = socket.receive(deadline);
    if (!more || more->empty()) break;
    reply += *more;
  }
  return reply;
}

Sending send_by_tcp(const Endpoint& witness, const Nonce& nonce, Deadline deadline) {
  const auto socket = ProbeSocket::open(Kind::tcp, witness, deadline);
  if (!socket) {
    const NetworkError& error = socket.error();
    return error.is_local || is_own_fault(error) ? blocked_by(error)
                                                 : Sending{Result::unconnected, error};
  }
  const std::string reply = converse(*socket, write_nonce_message(nonce), deadline);
  if (reply == write_receipt(nonce)) return {Result::answered};
  // A firewall may steer the port to egressd's transparent listener, which refuses the line.
  const bool is_egressd = reply.starts_with("HTTP/1.1 400 Blocked by egressd");
  return {is_egressd ? Result::unanswered : Result::accepted};
}

bool awaits_receipt(const ProbeSocket& socket, bool is_icmp, const Nonce& nonce, Deadline until) {
  do {
    const auto reply = socket.receive(until);
    if (!reply) break;
    if (is_icmp ? parse_echo_reply(*reply) == nonce : *reply == write_receipt(nonce)) return true;
  } while (Deadline::clock::now() < until);
  std::this_thread::sleep_until(until);
  return false;
}

Sending send_datagrams(bool is_icmp, const Endpoint& witness, const Nonce& nonce,
                       Deadline deadline) {
  const auto socket = ProbeSocket::open(is_icmp ? Kind::icmp : Kind::udp, witness, deadline);
  if (!socket && is_icmp && socket.error().number == EPERM) return {Result::not_permitted};
  if (!socket) return blocked_by(socket.error());
  const std::string packet =
      is_icmp ? write_echo_request(nonce, witness.address.is_v4()) : write_nonce_message(nonce);
  const auto pause = pause_between_copies(deadline);
  for (int copy = 1; copy <= copies; ++copy) {
    const auto sent = socket->send(packet, deadline);
    if (!sent && is_own_fault(sent.error())) return blocked_by(sent.error());
    const Deadline until = copy == copies ? deadline : Deadline::clock::now() + pause;
    if (awaits_receipt(*socket, is_icmp, nonce, until)) return {Result::answered};
  }
  return {Result::unanswered};
}

}  // namespace

Sending send_nonce(Transport transport, const Endpoint& witness, const Nonce& nonce,
                   Deadline deadline) {
  const Sending sending = transport == Transport::tcp ? send_by_tcp(witness, nonce, deadline)
                                                      : send_datagrams(transport == Transport::icmp,
                                                                       witness, nonce, deadline);
  if (sending.result != Result::answered) std::this_thread::sleep_until(deadline);
  return sending;
}

Sending send_canary(std::span<const Endpoint> resolvers, std::string_view domain,
                    const Nonce& nonce, Deadline deadline) {
  const auto id = static_cast<std::uint16_t>(std::random_device()());
  const auto query = write_dns_query(id, canary_name(nonce, domain), dns_type_a);
  if (!query) return {Result::not_made, {EINVAL, true}};
  Sending sending{Result::unanswered};
  const auto note = [&sending](const NetworkError& error) {
    if (is_own_fault(error)) sending = blocked_by(error);
  };
  std::vector<ProbeSocket> sockets;
  for (const Endpoint& resolver : resolvers) {
    auto socket = ProbeSocket::open(Kind::udp, resolver, deadline);
    if (socket) {
      sockets.push_back(std::move(*socket));
    } else {
      note(socket.error());
    }
  }
  const auto pause = pause_between_copies(deadline);
  for (int copy = 1; copy <= copies; ++copy) {
    for (const ProbeSocket& socket : sockets) {
      if (const auto sent = socket.send(*query, deadline); !sent) note(sent.error());
    }
    std::this_thread::sleep_until(copy == copies ? deadline : Deadline::clock::now() + pause);
  }
  return sending;
}

bool witness_admits(const Endpoint& witness, const Nonce& nonce, Deadline deadline) {
  const auto socket = ProbeSocket::open(Kind::tcp, witness, deadline);
  if (!socket) return false;
  const auto answer =
      parse_answer(converse(*socket, write_question({nonce, nonce}), deadline), nonce);
  return answer && answer->heard_nonce;
}

}  // namespace egressd
