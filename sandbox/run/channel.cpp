#include "sandbox/run/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace egressd {
namespace {

constexpr std::uint32_t max_text_size = 64 * 1024 * 1024;

struct Header {
  Message::Kind kind;
  int number;
  std::uint32_t text_size;
};

// Sends or receives all of `size` bytes. A descriptor travels with the first of them.
template <typename Call>
bool transfer(int socket, short readiness, char* bytes, std::size_t size, const Call& call) {
  while (size > 0) {
    iovec part{bytes, size};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    const ssize_t done = call(message);
    if (done == 0 || (done < 0 && errno != EAGAIN && errno != EINTR)) return false;
    if (done < 0) {
      pollfd watched{.fd = socket, .events = readiness};
      poll(&watched, 1, -1);
      continue;
    }
    bytes += done;
    size -= static_cast<std::size_t>(done);
  }
  return true;
}

struct Control {
  void attach_to(msghdr& message) {
    message.msg_control = bytes.data();
    message.msg_controllen = bytes.size();
  }
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

bool send_message(int socket, const Message& message) {
  const Header header{message.kind, message.number,
                      static_cast<std::uint32_t>(message.text.size())};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes += message.text;
  int descriptor = message.descriptor.get();
  return transfer(socket, POLLOUT, bytes.data(), bytes.size(), [socket, &descriptor](msghdr part) {
    Control control;
    if (descriptor >= 0) {
      control.attach_to(part);
      const cmsghdr rights{CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(control.bytes.data(), &rights, sizeof rights);
      std::memcpy(control.bytes.data() + CMSG_LEN(0), &descriptor, sizeof descriptor);
    }
    const ssize_t sent = sendmsg(socket, &part, MSG_NOSIGNAL);
    if (sent > 0) descriptor = -1;
    return sent;
  });
}

std::optional<Message> receive_message(int socket) {
  Message message;
  const auto receive = [socket, &message](msghdr part) {
    Control control;
    control.attach_to(part);
    const ssize_t received = recvmsg(socket, &part, MSG_CMSG_CLOEXEC);
    if (received > 0 && part.msg_controllen >= CMSG_LEN(sizeof(int))) {
      int descriptor = -1;
      std::memcpy(&descriptor, control.bytes.data() + CMSG_LEN(0), sizeof descriptor);
      message.descriptor = FileDescriptor(descriptor);
    }
    return received;
  };
  Header header{};
  if (!transfer(socket, POLLIN, reinterpret_cast<char*>(&header), sizeof header, receive) ||
      header.text_size > max_text_size) {
    return std::nullopt;
  }
  message.kind = header.kind;
  message.number = header.number;
  message.text.resize(header.text_size);
  if (!transfer(socket, POLLIN, message.text.data(), header.text_size, receive))
    return std::nullopt;
  return message;
}

}  // namespace egressd
