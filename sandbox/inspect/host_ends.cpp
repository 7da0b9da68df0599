#include "sandbox/inspect/host_ends.hpp"

#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "proxy/io/file_descriptor.hpp"
#include "proxy/io/notice.hpp"

namespace egressd::inspect {
namespace {

template <typename Value>
Value read_as(std::string_view bytes) {
  Value value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

void skip_aligned(std::string_view& bytes, std::size_t size) {
  bytes.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(size), bytes.size()));
}

// `message` is a body: a header of `header_size` bytes, then attributes.
std::optional<std::string_view> attribute(std::string_view message, std::size_t header_size,
                                          unsigned type) {
  for (skip_aligned(message, header_size); message.size() >= sizeof(rtattr);) {
    const auto head = read_as<rtattr>(message);
    if (head.rta_len < sizeof head) break;
    if (head.rta_type == type) return message.substr(sizeof head, head.rta_len - sizeof head);
    skip_aligned(message, head.rta_len);
  }
  return std::nullopt;
}

// The bodies of the replies.
template <typename Body>
tl::expected<Names, std::string> ask_kernel(std::uint16_t type, std::uint16_t flags, Body body) {
  const struct {
    nlmsghdr head;
    Body body;
  } request{{sizeof(nlmsghdr) + sizeof(Body), type, flags}, body};
  const FileDescriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return tl::unexpected(error_text(errno));
  Names replies;
  for (std::string block(65536, '\0');;) {
    const ssize_t size = recv(kernel.get(), block.data(), block.size(), 0);
    if (size <= 0) return tl::unexpected(error_text(errno));
    for (std::string_view rest(block.data(), static_cast<std::size_t>(size)); !rest.empty();) {
      const auto head = read_as<nlmsghdr>(rest);
      if (head.nlmsg_len < sizeof head || head.nlmsg_len > rest.size()) {
        return tl::unexpected(error_text(EBADMSG));
      }
      const std::string_view reply = rest.substr(sizeof head, head.nlmsg_len - sizeof head);
      if (head.nlmsg_type == NLMSG_ERROR) return tl::unexpected(error_text(-read_as<int>(reply)));
      if (head.nlmsg_type == NLMSG_DONE) return replies;
      replies.emplace_back(reply);
      if ((head.nlmsg_flags & NLM_F_MULTI) == 0) return replies;
      skip_aligned(rest, head.nlmsg_len);
    }
  }
}

struct NamespaceQuestion {
  std::uint32_t family = AF_UNSPEC;  // an rtgenmsg and its padding
  rtattr about{sizeof(rtattr) + sizeof(int), NETNSA_FD};
  int descriptor = -1;
};

}  // namespace

tl::expected<std::vector<HostEnd>, std::string> find_host_ends(int network_namespace) {
  // In this order: listing the links gives each of their namespaces its number.
  const auto links = ask_kernel(RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP, ifinfomsg{});
  if (!links) return tl::unexpected(links.error());
  const auto answer =
      ask_kernel(RTM_GETNSID, NLM_F_REQUEST, NamespaceQuestion{.descriptor = network_namespace});
  if (!answer) return tl::unexpected(answer.error());
  const auto number =
      answer->empty() ? std::nullopt : attribute(answer->front(), sizeof(rtgenmsg), NETNSA_NSID);
  if (!number) return tl::unexpected(error_text(EBADMSG));

  const auto of = [](const std::string& link, unsigned type) {
    return attribute(link, sizeof(ifinfomsg), type);
  };
  std::map<int, std::string> names;
  for (const std::string& link : *links) {
    const std::string_view name = of(link, IFLA_IFNAME).value_or("");
    names[read_as<ifinfomsg>(link).ifi_index] = name.substr(0, name.find('\0'));
  }
  std::vector<HostEnd> ends;
  for (const std::string& link : *links) {
    if (of(link, IFLA_LINK_NETNSID) != number || read_as<int>(*number) < 0) continue;
    HostEnd& end = ends.emplace_back(HostEnd{names[read_as<ifinfomsg>(link).ifi_index]});
    if (const auto master = of(link, IFLA_MASTER)) end.bridge = names[read_as<int>(*master)];
  }
  return ends;
}

}  // namespace egressd::inspect
