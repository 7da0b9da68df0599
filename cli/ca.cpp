#include <fmt/core.h>

#include <fstream>
#include <memory>

#include "certs/authority.hpp"
#include "certs/trust.hpp"
#include "cli/command.hpp"
#include "cli/new_file.hpp"
#include "cli/policy_options.hpp"

namespace egressd {
namespace {

constexpr std::uintmax_t largest_bundle = std::uintmax_t{4} * 1024 * 1024;

struct CaOptions {
  PolicyOptions policy;
  std::optional<std::string> dir;
  std::optional<std::string> output;
  bool bundle = false;
};

// A file that already holds the text is no error, so that a start-up job can run again.
void write_once(const std::string& path, const std::string& text) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (!error && size <= largest_bundle) {
    std::string old(size, '\0');
    std::ifstream(path).read(old.data(), std::ssize(old));
    if (old.find(text) != std::string::npos) return;
  }
  NewFile(path).write(text);
}

int print_ca(const CaOptions& options) {
  if (options.dir && (options.policy.file || options.dir->empty()))
    throw UsageError("give either -c FILE or --dir FOLDER");
  auto configuration = load_or_report(options.policy);
  if (!configuration) return 1;
  if (options.dir) configuration->ca.dir = std::filesystem::absolute(*options.dir);
  const Authority authority = Authority::open(configuration->ca);
  const std::string text = options.bundle ? trust_bundle(authority) : authority.certificate_pem();
  if (options.output && *options.output != "-") {
    write_once(*options.output, text);
  } else {
    fmt::print("{}", text);
  }
  return 0;
}

}  // namespace

Command ca_command() {
  auto options = std::make_shared<CaOptions>();
  return {.name = "ca",
          .summary = "Print the CA's certificate, creating the CA if it is missing",
          .example = "egressd ca -c egressd.toml > egressd-ca.pem",
          .arguments = {config_argument(options->policy),
                        {"--dir", "FOLDER", "The CA's folder, in place of a configuration's",
                         &options->dir},
                        {"-o,--output", "FILE", "A new file, in place of standard output",
                         &options->output},
                        {"--bundle", "", "Print the system's roots first", &options->bundle}},
          .run = [options] { return print_ca(*options); }};
}

}  // namespace egressd
