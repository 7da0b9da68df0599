// Counts guests' connections against the caps, in all and for each source address. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "proxy/io/file_descriptor.hpp"
#include "proxy/record/metrics.hpp"
#include "wire/ip.hpp"

namespace egressd {

class Admission {
 public:
  // A connection's place, given back when the ticket ends.
  class Ticket {
   public:
    Ticket(Admission& admission, const IpAddress& client, bool is_over_cap)
        : admission_(admission), client_(client), is_over_cap_(is_over_cap) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { admission_.release(client_, is_over_cap_); }

    // Such a connection is kept only long enough to be told so.
    bool is_over_cap() const { return is_over_cap_; }

   private:
    Admission& admission_;
    IpAddress client_;
    bool is_over_cap_;
  };

  static constexpr std::size_t max_over_cap = 128;

  Admission(std::size_t most, std::size_t most_per_client, Metrics& metrics)
      : most_(most), most_per_client_(most_per_client), metrics_(metrics) {}

  // Null when there is no room even to refuse the connection politely.
  std::unique_ptr<Ticket> admit(const IpAddress& client);
  bool is_empty();

 private:
  void release(const IpAddress& client, bool is_over_cap);

  std::size_t most_;
  std::size_t most_per_client_;
  Metrics& metrics_;
  std::mutex mutex_;
  std::size_t admitted_ = 0;
  std::size_t over_cap_ = 0;
  std::map<IpAddress, std::size_t> by_client_;
};

// A connection on its way from the listener to the code that serves it.
struct Accepted {
  FileDescriptor socket;
  Endpoint client;
  std::unique_ptr<Admission::Ticket> ticket;
};

}  // namespace egressd
