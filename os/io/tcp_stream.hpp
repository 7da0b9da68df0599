// A TCP connection, in cleartext or under TLS, with a buffer for each direction. No call blocks.
// One that returns Io::wait has arranged for activity() to be raised, and no system call is made
// that is known to fail with EAGAIN.
#pragma once

#include <cstdint>
#include <string>

#include "os/io/event_loop.hpp"
#include "os/openssl.hpp"
#include "wire/buffer.hpp"

struct bio_method_st;
struct bio_st;

namespace egressd {

enum class Io : std::uint8_t { failed, closed, wait, done };

// With more to come at once, bytes may be held back until a flush of all.
enum class Flush : std::uint8_t { all, more_follows };

inline constexpr std::size_t tls_record_size = std::size_t{16} * 1024;

class TcpStream {
 public:
  TcpStream(EventLoop& loop, BufferPool& buffers, FileDescriptor socket)
      : descriptor_(loop, std::move(socket)), input_(buffers), output_(buffers), batch_(buffers) {}

  WatchedFd& descriptor() { return descriptor_; }
  Event& activity() { return descriptor_.activity(); }
  Buffer& input() { return input_; }
  Buffer& output() { return output_; }
  // How much has been written that the kernel does not have yet.
  std::size_t backlog() const { return output_.size() + batch_.view().size(); }

  // Adds at most one record's worth to input().
  Io fill();
  Io flush(Flush extent = Flush::all);
  // Like appending to output(), and a flush must follow. A whole record is sent without that copy.
  void write(std::string_view bytes);

  // After Io::closed: whether the peer is known to have sent all it meant to. Under TLS only
  // close_notify shows that, since anyone on the path can forge a FIN.
  bool closed_cleanly() const;

  // From here on both directions are under TLS. Unread input is the start of the handshake.
  // A second call starts TLS inside the first, as for a tunnel through an https proxy.
  void start_tls(SslPtr tls);
  Io handshake();
  const std::string& tls_failure() const { return tls_failure_; }
  int tls_reason() const { return tls_reason_; }  // one of OpenSSL's SSL_R_ codes
  std::string_view chosen_protocol() const;       // by ALPN, or empty
  bool has_chosen_http2() const { return chosen_protocol() == "h2"; }
  SSL* tls() const { return tls_.get(); }

  // Asks the kernel, rather than the event loop's last news, whether nothing waits to be read.
  bool is_silent_now();

  // A place in the outgoing bytes: all that is written from now on lies past it.
  std::uint64_t bytes_sent() const { return bytes_sent_; }
  // Whether the peer's kernel has acknowledged nothing past `place`.
  bool has_taken_nothing_past(std::uint64_t place) const;
  // Whether the peer ended its direction, rather than reset the connection. The end acknowledges
  // all that the peer had been sent by then, which a reset does not.
  bool has_peer_ended() const { return close_notified_ || (at_end_ && !was_reset_); }

  // Ends our direction. Without `orderly`, a TLS peer can tell that it was cut off.
  void end_output(bool orderly);
  // Throws input away, undecrypted, until there is none.
  Io discard_input();
  // Makes the close a reset.
  void reset_on_close();

 private:
  static const bio_method_st* bio_method();
  static int read_for_tls(bio_st* bio, char* room, std::size_t size, std::size_t* read);
  static int write_for_tls(bio_st* bio, const char* data, std::size_t size, std::size_t* sent);
  std::size_t receive(std::span<char> room);
  std::size_t send(std::string_view bytes);
  std::size_t receive_from_socket(std::span<char> room);
  std::size_t send_or_gather(std::string_view bytes);
  bool send_batch(bool more_follows);
  std::size_t send_to_socket(std::string_view bytes, bool more_follows);
  bool is_carriers(const bio_st* bio) const;
  bool has_unread_tls() const;
  Io write_output(std::size_t least);
  Io write_record(std::string_view& bytes);
  Io input_state() const;
  Io tls_state(int result);

  WatchedFd descriptor_;
  Buffer input_;
  Buffer output_;
  WriteBatch batch_;  // of TLS records, which go before output_
  SslPtr carrier_;    // the TLS that `tls_` runs inside, if any
  SslPtr tls_;
  std::string early_input_;
  std::string tls_failure_;
  std::uint64_t bytes_sent_ = 0;
  int tls_reason_ = 0;
  std::uint32_t read_in_a_row_ = 0;
  bool more_follows_ = false;        // in the flush that is running
  bool is_held_back_ = false;        // the kernel may be waiting for more
  bool socket_had_nothing_ = false;  // in the TLS call that is running
  bool at_end_ = false;
  bool close_notified_ = false;
  bool read_failed_ = false;
  bool write_failed_ = false;
  bool was_reset_ = false;  // as a write found
};

}  // namespace egressd
