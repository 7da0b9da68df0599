#include "sandbox/run/network.hpp"

#include <net/if.h>
#include <sys/ioctl.h>

#include <cstring>
#include <set>

#include "proxy/io/socket.hpp"
#include "sandbox/run/failure.hpp"
#include "sandbox/run/layout.hpp"

namespace egressd {
namespace {

constexpr std::uint16_t dns_port = 53;

void raise_loopback(const IpAddress& second_address) {
  const FileDescriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  require(ioctl(control.get(), SIOCSIFFLAGS, &loopback) == 0, "raise the loopback interface");

  const auto set = [&control](unsigned long request, const IpAddress& value) {
    ifreq alias{.ifr_ifrn = {"lo:egressd"}};
    std::memcpy(&alias.ifr_addr, SocketAddress({value, 0}).get(), sizeof alias.ifr_addr);
    require(ioctl(control.get(), request, &alias) == 0, "add the proxy's address");
  };
  set(SIOCSIFADDR, second_address);
  set(SIOCSIFNETMASK, *IpAddress::parse("255.255.255.255"));
}

}  // namespace

std::vector<Listener> open_inside_network(std::span<const std::uint16_t> policy_ports) {
  const IpAddress address = *IpAddress::parse(inside_address);
  raise_loopback(address);
  // A resolver with no resolv.conf asks 127.0.0.1.
  ListenSettings settings{.proxy = {{address, inside_proxy_port}},
                          .dns = {{address, dns_port}, {*IpAddress::parse("127.0.0.1"), dns_port}}};
  // 80 and 443 in any case, so that a client hears why it is refused.
  std::set<std::uint16_t> ports{80, 443};
  ports.insert(policy_ports.begin(), policy_ports.end());
  for (const std::uint16_t port : ports) {
    if (port != dns_port && port != inside_proxy_port)
      settings.transparent.push_back({address, port});
  }
  return open_listeners(settings);
}

}  // namespace egressd
