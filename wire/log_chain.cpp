#include "wire/log_chain.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <charconv>
#include <memory>
#include <new>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

constexpr std::string_view instance_key = R"(,"instance":")";
constexpr std::string_view number_key = R"(","seq":)";
constexpr std::string_view chain_key = R"(,"chain":")";
constexpr std::string_view time_start = R"({"time":")";
constexpr std::size_t time_end = std::string_view(R"({"time":"2000-01-01T00:00:00.000Z")").size();

// The first half of SHA-256(the hash before, the text), in hexadecimal.
void hash_on(std::array<char, 32>& hash, std::string_view text) {
  thread_local const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::array<unsigned char, 32> digest{};
  if (!context || EVP_DigestInit_ex2(context.get(), sha256, nullptr) != 1 ||
      EVP_DigestUpdate(context.get(), hash.data(), hash.size()) != 1 ||
      EVP_DigestUpdate(context.get(), text.data(), text.size()) != 1 ||
      EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) {
    throw std::bad_alloc();
  }
  for (std::size_t i = 0; i < hash.size() / 2; ++i) {
    hash[2 * i] = "0123456789abcdef"[digest[i] / 16];
    hash[(2 * i) + 1] = "0123456789abcdef"[digest[i] % 16];
  }
}

bool follows_time(std::string_view line, std::string_view key) {
  return line.starts_with(time_start) && line.size() > time_end &&
         line.substr(time_end).starts_with(key);
}

std::optional<ChainLink> link_of(std::string_view instance, std::string_view number,
                                 std::string_view hash) {
  ChainLink link{.number = parse_decimal(number).value_or(0)};
  if (link.number == 0 || instance.size() != link.instance.size() ||
      hash.size() != link.hash.size())
    return std::nullopt;
  instance.copy(link.instance.data(), instance.size());
  hash.copy(link.hash.data(), hash.size());
  return link;
}

}  // namespace

std::string ChainLink::text() const {
  return fmt::format("{}:{}:{}", instance_text(), number, hash_text());
}

std::optional<ChainLink> ChainLink::parse(std::string_view text) {
  const std::string_view instance = take_until(text, ':');
  const std::string_view number = take_until(text, ':');
  return link_of(instance, number, text);
}

void append_chained(std::string& out, std::string_view body, ChainLink& link) {
  const std::size_t start = out.size();
  std::array<char, 20> digits{};
  out.append(body).append(instance_key).append(link.instance_text()).append(number_key);
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), ++link.number).ptr);
  hash_on(link.hash, std::string_view(out).substr(start));
  out.append(chain_key).append(link.hash_text()).append("\"}\n");
}

std::optional<ChainedLine> parse_chained(std::string_view line) {
  const std::size_t instance = line.rfind(instance_key);
  const std::size_t number = line.rfind(number_key);
  const std::size_t chain = line.rfind(chain_key);
  if (chain == npos || number >= chain || instance >= number || !line.ends_with("\"}"))
    return std::nullopt;
  const auto between = [line](std::size_t from, std::size_t to) {
    return from <= to ? line.substr(from, to - from) : std::string_view();
  };
  const auto link = link_of(between(instance + instance_key.size(), number),
                            between(number + number_key.size(), chain),
                            between(chain + chain_key.size(), line.size() - 2));
  if (!link) return std::nullopt;
  return ChainedLine{line.substr(0, instance), *link};
}

bool is_request_line(std::string_view line) { return follows_time(line, R"(,"id":")"); }
bool is_event_line(std::string_view line) { return follows_time(line, R"(,"event":")"); }

std::string signed_text(std::string_view body, const ChainLink& before) {
  return fmt::format("egressd log 1\n{}\n{}", before.text(), body);
}

}  // namespace egressd
