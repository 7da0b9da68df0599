#include "os/io/tcp_stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <new>

#include "os/io/socket.hpp"

namespace egressd {
namespace {

// After this many bytes a fast peer waits for the loop's next turn, so others get theirs.
constexpr std::uint32_t max_read_in_a_row = 512 * 1024;

// On AMD processors a copy is several times slower between two places that lie just over a multiple
// of 4 KiB apart. Where the heap has put OpenSSL's buffer and ours so, every record would pay.
void vary_start(Buffer& empty) {
  thread_local std::size_t skew = 0;
  skew = (skew + 320) % 4096;
  empty.prepare(skew + tls_record_size);
  empty.commit(skew);
  empty.consume(skew);
}

// recv() and send() are cancellation points, which costs each call two atomic operations. No thread
// here is ever cancelled.
ssize_t receive_now(int socket, std::span<char> room) {
  return syscall(SYS_recvfrom, socket, room.data(), room.size(), 0, nullptr, nullptr);
}

ssize_t send_now(int socket, std::string_view bytes, int flags) {
  return syscall(SYS_sendto, socket, bytes.data(), bytes.size(), flags | MSG_NOSIGNAL, nullptr, 0);
}

}  // namespace

std::size_t TcpStream::receive(std::span<char> room) {
  if (!early_input_.empty()) {
    const std::size_t size = early_input_.copy(room.data(), room.size());
    early_input_.erase(0, size);
    early_input_.shrink_to_fit();
    return size;
  }
  if (!carrier_) return receive_from_socket(room);
  std::size_t size = 0;
  if (read_failed_ || SSL_read_ex(carrier_.get(), room.data(), room.size(), &size) == 1)
    return size;
  const int error = SSL_get_error(carrier_.get(), 0);
  at_end_ = at_end_ || error == SSL_ERROR_ZERO_RETURN;
  read_failed_ = read_failed_ || error == SSL_ERROR_SSL || error == SSL_ERROR_SYSCALL;
  ERR_clear_error();
  return 0;
}

std::size_t TcpStream::receive_from_socket(std::span<char> room) {
  if (at_end_ || read_failed_ || !descriptor_.may_read()) return 0;
  const ssize_t result = receive_now(descriptor_.get(), room);
  at_end_ = result == 0;
  read_failed_ = result < 0 && errno != EAGAIN;
  if (at_end_ || read_failed_) return 0;
  const std::size_t size = result < 0 ? 0 : static_cast<std::size_t>(result);
  read_in_a_row_ += static_cast<std::uint32_t>(size);
  if (write_failed_ && size != 0) return size;  // the end lies right behind
  if (size < room.size()) {
    read_in_a_row_ = 0;
    descriptor_.watch_for_new_bytes();
  } else if (read_in_a_row_ >= max_read_in_a_row) {
    read_in_a_row_ = 0;
    descriptor_.watch_readable();
  }
  return size;
}

// After a failure bytes count as sent. OpenSSL then stays usable for reading, and a peer's last
// words, such as an early refusal of an upload, are not lost.
std::size_t TcpStream::send(std::string_view bytes) {
  if (!carrier_ || write_failed_) return send_or_gather(bytes);
  std::size_t size = 0;
  if (SSL_write_ex(carrier_.get(), bytes.data(), bytes.size(), &size) == 1) return size;
  if (SSL_want_write(carrier_.get()) || SSL_want_read(carrier_.get())) return 0;
  ERR_clear_error();
  write_failed_ = true;
  return bytes.size();
}

// A system call for each record of a long reply costs a tenth of all that is spent on it. A batch
// is no more than the kernel will take, or a slow reader would seem silent. Nothing is gathered for
// an origin, since what the log counts as sent to it must not wait in memory.
std::size_t TcpStream::send_or_gather(std::string_view bytes) {
  if (batch_.add(bytes)) return bytes.size();
  if (!send_batch(true)) return 0;
  if (more_follows_ && bytes.size() >= tls_record_size && tls_ && SSL_is_server(tls_.get()) &&
      batch_.start(bytes, room_to_send(descriptor_.get())))
    return bytes.size();
  return send_to_socket(bytes, more_follows_);
}

// Whether all of it has gone.
bool TcpStream::send_batch(bool more_follows) {
  if (!batch_.empty()) batch_.consume(send_to_socket(batch_.view(), more_follows));
  return batch_.empty();
}

std::size_t TcpStream::send_to_socket(std::string_view bytes, bool more_follows) {
  if (write_failed_) return bytes.size();
  if (!descriptor_.may_write()) return 0;
  const ssize_t result = send_now(descriptor_.get(), bytes, more_follows ? MSG_MORE : 0);
  is_held_back_ = more_follows || (is_held_back_ && result <= 0);
  write_failed_ = result < 0 && errno != EAGAIN;
  was_reset_ = write_failed_ && errno != EPIPE;  // which is what a reset after a FIN gives
  if (write_failed_) {
    descriptor_.assume_readable();
    return bytes.size();
  }
  const std::size_t size = result < 0 ? 0 : static_cast<std::size_t>(result);
  bytes_sent_ += size;
  if (size < bytes.size()) descriptor_.watch_writable();
  return size;
}

// The end of input and errors look like "try again" to OpenSSL; input_state() tells them apart.
// Flattened, like flush(), since after a system call the processor mispredicts each return.
[[gnu::flatten]] int TcpStream::read_for_tls(BIO* bio, char* room, std::size_t size,
                                             std::size_t* read) {
  TcpStream& stream = *static_cast<TcpStream*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  *read = stream.is_carriers(bio) ? stream.receive_from_socket({room, size})
                                  : stream.receive({room, size});
  stream.socket_had_nothing_ = *read == 0;
  if (*read == 0) BIO_set_retry_read(bio);
  return *read == 0 ? 0 : 1;
}

[[gnu::flatten]] int TcpStream::write_for_tls(BIO* bio, const char* data, std::size_t size,
                                              std::size_t* sent) {
  TcpStream& stream = *static_cast<TcpStream*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  *sent = stream.is_carriers(bio) ? stream.send_or_gather({data, size}) : stream.send({data, size});
  stream.socket_had_nothing_ = *sent == 0;
  if (*sent == 0) BIO_set_retry_write(bio);
  return *sent == 0 ? 0 : 1;
}

const BIO_METHOD* TcpStream::bio_method() {
  static const std::unique_ptr<BIO_METHOD, decltype(&BIO_meth_free)> method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "egressd");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, read_for_tls);
    BIO_meth_set_write_ex(made, write_for_tls);
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return std::unique_ptr<BIO_METHOD, decltype(&BIO_meth_free)>(made, BIO_meth_free);
  }();
  return method.get();
}

bool TcpStream::is_carriers(const BIO* bio) const {
  return carrier_ && SSL_get_rbio(carrier_.get()) == bio;
}

bool TcpStream::has_unread_tls() const {
  return (tls_ && SSL_has_pending(tls_.get())) || (carrier_ && SSL_has_pending(carrier_.get()));
}

void TcpStream::start_tls(SslPtr tls) {
  BIO* bio = BIO_new(bio_method());
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(tls.get(), bio, bio);
  carrier_ = std::exchange(tls_, std::move(tls));
  early_input_ = input_.view();
  input_.consume(input_.size());
  input_.shrink();
}

Io TcpStream::input_state() const {
  if (read_failed_) return Io::failed;
  return at_end_ ? Io::closed : Io::wait;
}

Io TcpStream::tls_state(int result) {
  if (socket_had_nothing_ && SSL_want_write(tls_.get())) return Io::wait;
  if (socket_had_nothing_ && SSL_want_read(tls_.get())) return input_state();
  if (SSL_get_error(tls_.get(), result) == SSL_ERROR_ZERO_RETURN) {
    at_end_ = close_notified_ = true;
    return Io::closed;
  }
  tls_reason_ = ERR_GET_REASON(ERR_peek_error());
  tls_failure_ = openssl_error();
  read_failed_ = write_failed_ = true;
  return Io::failed;
}

Io TcpStream::handshake() {
  socket_had_nothing_ = false;
  const int result = SSL_do_handshake(tls_.get());
  if (result == 1) return Io::done;
  return SSL_want_x509_lookup(tls_.get()) ? Io::wait : tls_state(result);
}

std::string_view TcpStream::chosen_protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  if (tls_) SSL_get0_alpn_selected(tls_.get(), &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

Io TcpStream::fill() {
  if (read_failed_) return Io::failed;
  if (close_notified_) return Io::closed;
  Io state = Io::done;
  if (!descriptor_.may_read() && early_input_.empty() && !has_unread_tls()) {
    state = input_state();
  } else if (tls_) {
    socket_had_nothing_ = false;
    if (input_.empty()) vary_start(input_);
    const int result =
        SSL_read(tls_.get(), input_.prepare(tls_record_size).data(), tls_record_size);
    if (result > 0) input_.commit(static_cast<std::size_t>(result));
    if (result <= 0) state = tls_state(result);
  } else {
    const std::size_t size = receive(input_.prepare(tls_record_size));
    input_.commit(size);
    if (size == 0) state = input_state();
  }
  input_.shrink();
  return state;
}

// The kernel gathers records into whole segments, which costs far less than a segment for each.
[[gnu::flatten]] Io TcpStream::flush(Flush extent) {
  more_follows_ = extent == Flush::more_follows;
  Io state = write_output(tls_ && more_follows_ ? tls_record_size : 1);
  if (state == Io::done && !more_follows_ && !send_batch(false)) state = Io::wait;
  if (write_failed_) {
    batch_.consume(batch_.view().size());
    state = Io::failed;
  }
  if (!std::exchange(more_follows_, false) && std::exchange(is_held_back_, false)) {
    set_option(descriptor_.get(), IPPROTO_TCP, TCP_NODELAY);  // sends what it holds
  }
  return state;
}

// OpenSSL wants a write that had to wait repeated with the same bytes, which output() then begins
// with.
void TcpStream::write(std::string_view bytes) {
  if (tls_ && bytes.size() >= tls_record_size) {
    more_follows_ = true;
    if (write_output(1) == Io::done && descriptor_.may_write()) write_record(bytes);
    more_follows_ = false;
  }
  if (!bytes.empty()) output_.append(bytes);
}

// Takes what is written off the front.
Io TcpStream::write_record(std::string_view& bytes) {
  const std::string_view record = bytes.substr(0, tls_record_size);
  socket_had_nothing_ = false;
  const int result = SSL_write(tls_.get(), record.data(), static_cast<int>(record.size()));
  if (result <= 0) return tls_state(result) == Io::wait ? Io::wait : Io::failed;
  bytes.remove_prefix(static_cast<std::size_t>(result));
  return Io::done;
}

Io TcpStream::write_output(std::size_t least) {
  while (output_.size() >= least && !write_failed_) {
    if (!descriptor_.may_write()) return Io::wait;
    if (!tls_) {
      output_.consume(send(output_.view()));
      continue;
    }
    std::string_view rest = output_.view();
    if (const Io state = write_record(rest); state != Io::done) return state;
    output_.consume(output_.size() - rest.size());
  }
  if (write_failed_) output_.consume(output_.size());
  output_.shrink();
  return write_failed_ ? Io::failed : Io::done;
}

// A reset is reported once. If a write took that report, the reader sees only the end of input.
bool TcpStream::closed_cleanly() const {
  return tls_ ? close_notified_ : at_end_ && !write_failed_;
}

bool TcpStream::is_silent_now() {
  char byte = 0;
  return recv(descriptor_.get(), &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}

bool TcpStream::has_taken_nothing_past(std::uint64_t place) const {
  int unacknowledged = 0;
  return ioctl(descriptor_.get(), TIOCOUTQ, &unacknowledged) == 0 &&
         bytes_sent_ <= place + static_cast<std::uint64_t>(unacknowledged);
}

void TcpStream::end_output(bool orderly) {
  if (orderly && tls_ && !read_failed_ && !write_failed_ && SSL_is_init_finished(tls_.get())) {
    more_follows_ = true;  // the FIN, in the same segment
    if (SSL_shutdown(tls_.get()) < 0) ERR_clear_error();
    more_follows_ = false;
  }
  send_batch(true);
  shutdown(descriptor_.get(), SHUT_WR);
}

Io TcpStream::discard_input() {
  do {
    input_.consume(input_.size());
    input_.shrink();
  } while (receive(input_.prepare(tls_record_size)) != 0);
  input_.shrink();
  return input_state();
}

void TcpStream::reset_on_close() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(descriptor_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace egressd
