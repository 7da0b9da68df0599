// egressd-audit: the audit and the witness, for a guest that has nothing else.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

#include "audit/audit.hpp"
#include "audit/witness/witness.hpp"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  const std::span<const std::string> arguments(words);
  const std::string first = words.empty() ? "" : words.front();
  if (first == "witness") return egressd::run_witness(arguments.subspan(1));
  return egressd::run_audit("egressd-audit", arguments.subspan(first == "audit" ? 1 : 0));
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "egressd: %s\n", error.what()));
  return 1;
}
