// A secret that this machine holds in a variable or a file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <tl/expected.hpp>
#include <variant>

#include "broker/secret.hpp"

namespace egressd {

class ConfigValue;

inline constexpr std::size_t max_source_text = std::size_t{64} * 1024;

struct EnvSource {
  std::string variable;

  bool operator==(const EnvSource&) const = default;
};

struct FileSource {
  std::filesystem::path path;

  bool operator==(const FileSource&) const = default;
};

using LocalSource = std::variant<EnvSource, FileSource>;

// `value` is a table with `env` or `file`. `key` is its own key, for messages.
LocalSource read_local_source(const ConfigValue& value, std::string_view key);
std::optional<std::string> read_variable_name(const ConfigValue& value);

// "the file PATH" or "the variable NAME".
std::string describe_source(const LocalSource& source);

// The error is a sentence that names the source and the fix, never the value.
tl::expected<Secret, std::string> load_secret(const LocalSource& source);
// The same for all of its text, such as a key or JSON.
tl::expected<SecretText, std::string> load_text(const LocalSource& source);

}  // namespace egressd
