// A guest's connection, by any way in: a proxy request, a CONNECT tunnel, or a transparent
// listener, in cleartext or under TLS. No byte is ever relayed raw; each request becomes an
// Exchange.
#pragma once

#include "policy/request/target.hpp"
#include "proxy/worker.hpp"

namespace egressd {

class GuestConnection {
 public:
  GuestConnection(WorkerState& worker, Accepted accepted, Entrance::Kind kind);

  Task<> run();

 private:
  // Each returns whether the connection goes on.
  Task<bool> look_inside();
  Task<bool> serve_request();
  Task<bool> open_tunnel(const RequestHead& head);
  Task<bool> refuse_request(const RequestHead& head, const Refusal& refusal, Record record);

  // Under the tenancy of this moment, so it is not to be held across a wait.
  const Tenancy::SandboxPtr& sandbox() const { return worker_.tenancy->identify(caller_); }
  // Whether the client is identified, and its sandbox has room for this connection.
  Outcome enter(const Sandbox& sandbox);
  tl::expected<Host, Refusal> judge_server_name(std::optional<std::string_view> name);
  void record_failed_handshake();
  Record new_record(Record::Kind kind) const;

  WorkerState& worker_;
  std::unique_ptr<Admission::Ticket> ticket_;
  Caller caller_;
  Entrance entrance_;
  HostChooser choose_host_;
  std::string server_name_;
  std::unique_ptr<Refusal> hello_refusal_;
  bool is_first_request_ = true;
  Session session_;
};

}  // namespace egressd
