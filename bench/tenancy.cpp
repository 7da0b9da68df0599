// Times what grows with the number of sandboxes, in CPU time, and prints one JSON object.
//
//   egressd-tenancy ONE.toml MANY.toml
//
// Each rule must have one host, and a path that ends in /**.
#include "proxy/tenancy/tenancy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <random>
#include <stdexcept>

#include "policy/policy.hpp"

namespace egressd {
namespace {

constexpr std::size_t batch_size = 200;
constexpr std::size_t batches_per_turn = 500;
constexpr int turns = 11;

double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Tenancy load(const char* file) {
  auto configuration = load_configuration({.file = file});
  if (!configuration) throw std::runtime_error(configuration.error().message);
  return {std::move(*configuration), nullptr, {}, nullptr};
}

// A request that one rule allows. It shares no memory with the rule, so making it warms nothing.
struct Case {
  IpAddress source;
  std::string host;
  std::string path;
  const AllowRule* rule = nullptr;
};

std::vector<Case> cases_of(const Tenancy& tenancy, std::size_t rules_each) {
  std::vector<Case> cases;
  for (const auto& sandbox : tenancy.sandboxes()) {
    const auto rules = sandbox->policy->allow_rules();
    for (const AllowRule& rule : rules.first(std::min(rules_each, rules.size()))) {
      std::string path = rule.paths.at(0).text();
      path.replace(path.size() - 2, 2, "items/12345");
      cases.push_back({sandbox->sources.at(0).first(), rule.hosts.at(0).text(), path, &rule});
    }
  }
  return cases;
}

// As a connection holds it just after parsing.
struct Request {
  Case wanted;
  Caller caller;
  Entrance entrance;
  RequestHead head;

  void become(const Case& next) {
    wanted = next;
    caller.client = {wanted.source, 40000};
    entrance = {Entrance::Kind::tunnel, Scheme::https, Host::parse(wanted.host), 443};
    head.method = "GET";
    head.target = wanted.path;
    head.host = wanted.host;
    head.fields = {{"Host", wanted.host}, {"User-Agent", "curl/8.5.0"}, {"Accept", "*/*"}};
  }
};

void decide(const Tenancy& tenancy, const Request& request) {
  const Sandbox& sandbox = *tenancy.identify(request.caller);
  const auto target = locate(request.head, request.entrance);
  if (!target) throw std::runtime_error(target.error().detail);
  const auto permit = sandbox.policy->decide(request.head, *target);
  if (!permit || &permit->rule() != request.wanted.rule) {
    throw std::runtime_error("the wrong decision for " + request.wanted.host);
  }
}

double nanoseconds_per_decision(const Tenancy& tenancy, const std::vector<Case>& cases,
                                std::mt19937& random) {
  std::vector<Request> batch(batch_size);
  double seconds = 0;
  for (std::size_t i = 0; i < batches_per_turn; ++i) {
    for (Request& request : batch) request.become(cases.at(random() % cases.size()));
    const double start = cpu_seconds();
    for (const Request& request : batch) decide(tenancy, request);
    seconds += cpu_seconds() - start;
  }
  return seconds * 1e9 / (batch_size * batches_per_turn);
}

void measure(const char* one_file, const char* many_file) {
  const Tenancy one = load(one_file);
  const double start = cpu_seconds();
  const Tenancy many = load(many_file);
  const double load_seconds = cpu_seconds() - start;

  const std::vector<Case> sole = cases_of(one, SIZE_MAX);
  const std::vector<Case> every = cases_of(many, SIZE_MAX);
  const std::vector<Case> few = cases_of(many, 1);
  const std::vector<Case> last(every.end() - std::ssize(sole), every.end());
  std::mt19937 random(std::random_device{}());
  std::vector<double> alone;
  std::vector<double> every_ratio;
  std::vector<double> few_ratio;
  std::vector<double> last_ratio;
  for (int turn = 0; turn < turns; ++turn) {
    alone.push_back(nanoseconds_per_decision(one, sole, random));
    every_ratio.push_back(nanoseconds_per_decision(many, every, random) / alone.back());
    few_ratio.push_back(nanoseconds_per_decision(many, few, random) / alone.back());
    last_ratio.push_back(nanoseconds_per_decision(many, last, random) / alone.back());
  }
  fmt::print(R"({{"load_seconds":{},"one_ns":{},"every_rule_ratio":{},"one_rule_ratio":{},)"
             R"("one_sandbox_ratio":{}}})"
             "\n",
             load_seconds, median(alone), median(every_ratio), median(few_ratio),
             median(last_ratio));
}

}  // namespace
}  // namespace egressd

int main(int count, char** arguments) {
  try {
    if (count != 3) throw std::runtime_error("usage: egressd-tenancy ONE.toml MANY.toml");
    egressd::measure(arguments[1], arguments[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
