#include "broker/local_secret.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "policy/config/reader.hpp"
#include "wire/ascii.hpp"

namespace egressd {
namespace {

using Loaded = tl::expected<SecretText, std::string>;
using Error = tl::unexpected<std::string>;

Error unreadable() {
  return Error(fmt::format("cannot be read: {}. Check its path and owner",
                           std::generic_category().message(errno)));
}

Loaded read_text(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return unreadable();
  if (!S_ISREG(status.st_mode))
    return Error("is not a regular file. Name a file that holds the token");
  SecretText text(max_source_text + 1, '\0');
  std::size_t size = 0;
  for (ssize_t count = 1; size < text.size() && count > 0;
       size += static_cast<std::size_t>(count)) {
    count = read(descriptor, text.data() + size, text.size() - size);
    if (count < 0) return unreadable();
  }
  if (size == text.size()) return Error("is over 64 KiB. Put only the token there");
  return text.substr(0, size);
}

Loaded load(const FileSource& source) {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const int descriptor = open(source.path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) return unreadable();
  Loaded text = read_text(descriptor);
  close(descriptor);
  return text;
}

Loaded load(const EnvSource& source) {
  const char* value = std::getenv(source.variable.c_str());  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr) return Error("is not set. Export it before starting egressd");
  return SecretText(value);
}

}  // namespace

std::optional<std::string> read_variable_name(const ConfigValue& value) {
  auto name = value.string();
  if (!name) return std::nullopt;
  const auto is_plain = [](char c) { return is_alphanumeric(c) || c == '_'; };
  if (!name->empty() && std::ranges::all_of(*name, is_plain) && !is_digit(name->front()))
    return name;
  value.error("this must be a variable's name, such as \"API_TOKEN\": no '$', and not its value");
  return std::nullopt;
}

LocalSource read_local_source(const ConfigValue& value, std::string_view key) {
  const std::string fix = fmt::format(
      R"(say where the secret is, not what it is: write either {0}.file = "PATH" or {0}.env = "NAME")",
      key);
  if (!value.is_table()) {
    value.error(fix);
    return {};
  }
  const ConfigValue env = value.table()["env"];
  const ConfigValue file = value.table()["file"];
  if (static_cast<bool>(env) == static_cast<bool>(file)) value.table().error(fix);
  auto variable = read_variable_name(env);
  if (auto path = file.path()) return FileSource{std::move(*path)};
  return EnvSource{variable.value_or("")};
}

std::string describe_source(const LocalSource& source) {
  if (const auto* file = std::get_if<FileSource>(&source)) {
    return "the file " + printable(file->path.native());
  }
  return "the variable " + printable(std::get<EnvSource>(source).variable);
}

tl::expected<SecretText, std::string> load_text(const LocalSource& source) {
  Loaded text = std::visit([](const auto& from) { return load(from); }, source);
  if (!text) return Error(describe_source(source) + " " + text.error());
  return text;
}

tl::expected<Secret, std::string> load_secret(const LocalSource& source) {
  const Loaded text = load_text(source);
  if (!text) return Error(text.error());
  auto secret = Secret::parse(*text);
  if (!secret) return Error(describe_source(source) + " " + secret.error());
  return secret;
}

}  // namespace egressd
