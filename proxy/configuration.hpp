// Everything that one file and the command line say, checked as a whole. Loading reads that file
// and nothing else: no secret, no certificate, no socket.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "broker/settings.hpp"
#include "certs/settings.hpp"
#include "policy/config/test_case.hpp"
#include "proxy/settings.hpp"
#include "proxy/witness/settings.hpp"
#include "wire/ip.hpp"

namespace egressd {

class Policy;

struct Configuration {
  std::shared_ptr<const Policy> policy;
  bool describe = true;
  std::string digest;  // 16 hexadecimal digits, of the file, the --allow flags and the presets
  std::vector<CredentialSettings> credentials;
  CaSettings ca;
  ListenSettings listen;
  Limits limits;
  UpstreamSettings upstream;
  LogSettings log;
  AuditSettings audit;
  std::vector<IpAddress> dns_answer;  // empty: the address that the query was sent to
  std::vector<TestCase> tests;
  std::vector<std::string> warnings;  // ready to print, each without a final newline
  std::optional<std::filesystem::path> source;
};

// Without a file, every setting has its default. The file's rules come first, then --allow, then
// presets. The error is ready to print, without a final newline.
tl::expected<Configuration, std::string> load_configuration(
    const std::optional<std::filesystem::path>& file, std::span<const std::string> allow_flags,
    std::span<const std::string> use_flags = {});

// The same for text that has been read already. `file` is never opened.
tl::expected<Configuration, std::string> parse_configuration(
    std::string_view text, const std::filesystem::path& file,
    std::span<const std::string> allow_flags, std::span<const std::string> use_flags = {});

}  // namespace egressd
