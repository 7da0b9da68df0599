#include "broker/sources/http_client.hpp"

#include <algorithm>
#include <ctime>

#include "policy/config/reader.hpp"
#include "policy/config/url.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

tl::expected<ServiceUrl, std::string> parse_service_url(std::string_view text) {
  using Error = tl::unexpected<std::string>;
  const auto typed = split_typed_url(trim(text));
  if (!typed) return Error(typed.error());
  if (typed->authority.find('@') != std::string_view::npos) {
    return Error("a user or password does not belong in this URL; remove it");
  }
  auto host = Host::parse_configured(typed->host);
  if (!host) return Error(host.error());
  const auto port = typed->port ? parse_decimal(*typed->port) : default_port(typed->scheme);
  if (!port || *port == 0 || *port > 65535) return Error("a port is a number from 1 to 65535");
  const bool is_loopback =
      host->literal() ? host->literal()->is_loopback() : host->text() == "localhost";
  if (typed->scheme != Scheme::https && !is_loopback) {
    return Error(
        "secrets would cross the network in cleartext; use https://, or a loopback address");
  }
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '#'; };
  if (!std::ranges::all_of(typed->rest, is_plain) || typed->rest.starts_with('?')) {
    return Error("write the URL as https://host/path, with no spaces and no '#'");
  }
  return ServiceUrl{{typed->scheme, std::move(*host), static_cast<std::uint16_t>(*port)},
                    std::string(typed->rest)};
}

// RFC 9110 section 5.6.7.
std::optional<std::chrono::sys_seconds> parse_http_date(std::string_view text) {
  std::tm parts{};
  const std::string copy(text);
  const char* end = strptime(copy.c_str(), "%a, %d %b %Y %T GMT", &parts);
  if (end == nullptr || *end != '\0') return std::nullopt;
  return std::chrono::sys_seconds(std::chrono::seconds(timegm(&parts)));
}

}  // namespace

ServiceUrl ServiceUrl::with(std::string_view path) const {
  return {origin, target.substr(0, target.find_last_not_of('/') + 1).append(path)};
}

std::optional<ServiceUrl> read_service_url(const ConfigValue& value) {
  const auto text = value.string();
  if (!text) return std::nullopt;
  auto url = parse_service_url(*text);
  if (url) return std::move(*url);
  value.error(url.error());
  return std::nullopt;
}

std::string_view HttpReply::field(std::string_view name) const {
  const auto found = std::ranges::find_if(
      fields, [name](const auto& one) { return equals_ignoring_case(one.first, name); });
  return found == fields.end() ? std::string_view() : found->second;
}

std::chrono::sys_seconds HttpReply::time() const {
  return parse_http_date(field("Date"))
      .value_or(floor<std::chrono::seconds>(std::chrono::system_clock::now()));
}

std::optional<std::chrono::seconds> HttpReply::retry_after() const {
  const std::string_view text = field("Retry-After");
  if (const auto seconds = parse_decimal(text)) {
    return std::chrono::seconds(std::min<std::uint64_t>(*seconds, 86'400));
  }
  if (const auto date = parse_http_date(text)) return *date - time();
  return std::nullopt;
}

}  // namespace egressd
