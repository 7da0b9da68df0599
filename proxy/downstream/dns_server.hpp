// The guests' resolver. It answers from the policy alone and has no way to forward: an allowlisted
// name gets the proxy's address, and any other name does not exist.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proxy/downstream/session.hpp"
#include "proxy/record/recorder.hpp"
#include "wire/dns.hpp"

namespace egressd {

class DnsServer {
 public:
  // With no `answer`, each reply holds the address that the query was sent to.
  DnsServer(std::shared_ptr<const Sandbox> sandbox, std::vector<IpAddress> answer,
            Recorder& recorder)
      : sandbox_(std::move(sandbox)), answer_(std::move(answer)), recorder_(recorder) {}

  Task<> serve_udp(EventLoop& loop, FileDescriptor socket);
  Task<> serve_tcp(Session& session, Endpoint client);

 private:
  // False if nothing waits on the socket.
  bool answer_datagram(int socket);
  // False if the message gets no reply. Otherwise the reply is in `reply_`.
  bool answer(std::string_view message, const Endpoint& client, const IpAddress& asked,
              DnsTransport transport);

  std::shared_ptr<const Sandbox> sandbox_;
  std::vector<IpAddress> answer_;
  Recorder& recorder_;
  std::string reply_;
};

}  // namespace egressd
