#include <fmt/core.h>

#include <memory>

#include "certs/authority.hpp"
#include "certs/trust.hpp"
#include "cli/command.hpp"
#include "cli/policy_options.hpp"

namespace egressd {
namespace {

struct CaOptions {
  PolicyOptions policy;
  bool bundle = false;
};

int print_ca(const CaOptions& options) {
  const auto configuration = load_or_report(options.policy);
  if (!configuration) return 1;
  const Authority authority = Authority::open(configuration->ca);
  fmt::print("{}", options.bundle ? trust_bundle(authority) : authority.certificate_pem());
  return 0;
}

}  // namespace

Command ca_command() {
  auto options = std::make_shared<CaOptions>();
  return {.name = "ca",
          .summary = "Print the CA's certificate, creating the CA if it is missing",
          .example = "egressd ca -c egressd.toml > egressd-ca.pem",
          .arguments = {config_argument(options->policy),
                        {"--bundle", "", "Print the system's roots first", &options->bundle}},
          .run = [options] { return print_ca(*options); }};
}

}  // namespace egressd
