#include "broker/static_broker.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Loaded = tl::expected<Secret, std::string>;
using Error = tl::unexpected<std::string>;

Error unreadable() {
  return Error(fmt::format("cannot be read: {}. Check its path and owner",
                           std::generic_category().message(errno)));
}

Loaded read_secret(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return unreadable();
  if (!S_ISREG(status.st_mode))
    return Error("is not a regular file. Name a file that holds the token");

  std::array<char, max_secret_size + 64> bytes{};  // with room for what is trimmed
  std::size_t size = 0;
  ssize_t count = 1;
  while (size < bytes.size() && count > 0) {
    count = read(descriptor, bytes.data() + size, bytes.size() - size);
    if (count > 0) size += static_cast<std::size_t>(count);
  }
  Loaded secret = count < 0              ? unreadable()
                  : size == bytes.size() ? Error("is over 16 KiB. Put only the token there")
                                         : Secret::parse({bytes.data(), size});
  OPENSSL_cleanse(bytes.data(), size);
  return secret;
}

Loaded load(const FileSource& source) {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const int descriptor = open(source.path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) return unreadable();
  Loaded secret = read_secret(descriptor);
  close(descriptor);
  return secret;
}

Loaded load(const EnvSource& source) {
  const char* value = std::getenv(source.variable.c_str());  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr) return Error("is not set. Export it before starting egressd");
  return Secret::parse(value);
}

Loaded load(const CredentialSettings& credential) {
  Loaded secret = std::visit([](const auto& from) { return load(from); }, credential.source);
  if (secret && secret == Secret::parse(credential.stand_in())) {
    return Error("holds the guest's stand-in. Start egressd where it holds the real token");
  }
  return secret;
}

std::string describe(const FileSource& source) {
  return "the file " + printable(source.path.native());
}
std::string describe(const EnvSource& source) {
  return "the variable " + printable(source.variable);
}

}  // namespace

StaticBroker::StaticBroker(std::span<const CredentialSettings> credentials) {
  std::string errors;
  for (const CredentialSettings& credential : credentials) {
    const Loaded secret = load(credential);
    if (secret) {
      tokens_.emplace(credential.name, std::make_shared<const Token>(credential, *secret));
      continue;
    }
    errors += fmt::format(
        "{}credential {}: {} {}", errors.empty() ? "" : "\n", printable(credential.name),
        std::visit([](const auto& from) { return describe(from); }, credential.source),
        secret.error());
  }
  if (!errors.empty()) throw std::runtime_error(errors);
}

std::shared_ptr<const Token> StaticBroker::token(std::string_view /*sandbox*/,
                                                 std::string_view credential) {
  const auto found = tokens_.find(credential);
  return found == tokens_.end() ? nullptr : found->second;
}

void StaticBroker::report_fetches(FetchObserver observe) {
  for (const auto& [credential, token] : tokens_) observe(credential, true);
}

}  // namespace egressd
