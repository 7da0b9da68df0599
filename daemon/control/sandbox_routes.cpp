#include "daemon/control/sandbox_routes.hpp"

#include <fmt/core.h>

#include "daemon/control/service.hpp"
#include "os/io/socket.hpp"
#include "policy/body/strict_json.hpp"
#include "sandbox/environment.hpp"
#include "wire/ascii.hpp"
#include "wire/time.hpp"

namespace egressd {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t usual_page = 100;
constexpr std::uint64_t largest_page = 1000;

ControlReply problem_of(const ChangeFailure& failure) {
  constexpr std::array<unsigned, 5> statuses{404, 409, 412, 422, 503};
  Json errors = Json::array();
  for (const auto& [pointer, line, message] : failure.errors) {
    errors.push_back({{"pointer", pointer}, {"detail", message}});
    if (line != 0) errors.back()["line"] = line;
  }
  return problem(statuses.at(static_cast<std::size_t>(failure.kind)), failure.detail, errors);
}

Precondition precondition_of(const ControlRequest& request) {
  Precondition expected{.is_absent = find_field(request.fields, "If-None-Match") == "*"};
  if (const auto tag = find_field(request.fields, "If-Match")) {
    expected.version = *tag;
    std::erase(*expected.version, '"');
  }
  return expected;
}

// A guest's token is its caller's to fill in, and so is the path of the CA's certificate.
Json environment_of(const Entry& entry, Keeper& keeper) {
  GuestAccess access;
  for (const auto& [kind, socket] : keeper.listeners()) {
    if (kind != Listener::Kind::proxy || !access.proxy.empty()) continue;
    const Endpoint endpoint = local_endpoint(socket.get());
    if (!endpoint.address.is_unspecified())
      access.proxy = (entry.token ? entry.name() + ":${EGRESSD_TOKEN}@" : "") + endpoint.text();
  }
  access.bundle = "${EGRESSD_CA_FILE}";
  Json environment = Json::object();
  for (const auto& [name, value] : access_variables(access)) environment[name] = value;
  const auto add = [&environment](const CredentialSettings& credential) {
    Variables variables;
    add_stand_ins(variables, {&credential, 1});
    for (const auto& [name, value] : variables) environment[name] = value;
  };
  for (const CredentialSettings& credential :
       keeper.sandboxes().loaded()->configuration().credentials) {
    if (std::ranges::count(entry.settings.credentials, credential.name) != 0) add(credential);
  }
  for (const OwnSecret& secret : entry.settings.secrets) add(secret.settings);
  return environment;
}

Json definition_of(const Entry& entry) {
  if (entry.is_from_api()) return without_secrets(Json::parse(entry.definition));
  Json sources = Json::array();
  for (const IpRange& range : entry.settings.sources) sources.push_back(range.text());
  return {{"sources", sources},
          {"credentials", entry.settings.credentials},
          {"labels", entry.settings.labels}};
}

const char* state_of(const Entry& entry, const Sandboxes& all) {
  if (entry.expiry().value_or(WallTime::max()) <= wall_time()) return "expired";
  if (entry.is_served) return all.is_in_force(entry) ? "served" : "closed";
  return entry.settings.fault.empty() ? "elsewhere" : "closed";
}

Json json_of(const Entry& entry, Keeper& keeper, const std::optional<Usage>& usage) {
  Json object{{"name", entry.name()},
              {"id", entry.birth.id},
              {"defined_by", entry.is_from_api() ? "api" : "file"},
              {"state", state_of(entry, keeper.sandboxes())},
              {"created", time_text(entry.birth.time)},
              {"policy_digest", entry.settings.digest},
              {"definition", definition_of(entry)},
              {"environment", environment_of(entry, keeper)}};
  if (const auto expiry = entry.expiry()) object["expires"] = time_text(*expiry);
  if (!entry.settings.fault.empty()) object["error"] = entry.settings.fault;
  if (usage)
    object["usage"] = {{"requests", usage->requests},
                       {"denied", usage->denied},
                       {"bytes_out", usage->bytes_out},
                       {"bytes_in", usage->bytes_in}};
  return object;
}

// Nothing for each while the store is down.
Task<std::vector<std::optional<Usage>>> stored_usage(Keeper& keeper,
                                                     std::vector<EntryPtr> entries) {
  const std::function read = [entries](Store& store) {
    std::vector<std::optional<Usage>> all(entries.size());
    try {
      std::ranges::transform(entries, all.begin(), [&store](const EntryPtr& entry) {
        return store.usage_of(entry->birth.id);
      });
    } catch (const StoreError&) {
      all.assign(entries.size(), std::nullopt);
    }
    return all;
  };
  auto all = co_await keeper.read_store(read);
  co_return all;
}

Task<ControlReply> reply_on(Keeper& keeper, EntryPtr entry, bool is_removed) {
  const std::vector<EntryPtr> one(1, entry);
  const auto usage = co_await stored_usage(keeper, one);
  Json object = json_of(*entry, keeper, usage.front());
  if (is_removed) object["state"] = "removed";
  ControlReply reply = json_reply(object);
  reply.version = version_of(*entry);
  co_return reply;
}

Task<ControlReply> list_sandboxes(Keeper& keeper, std::string query) {
  std::string after;
  std::uint64_t limit = usual_page;
  std::multimap<std::string, std::string> labels;
  for (const auto& [key, value] : read_query(query)) {
    std::string_view rest = value;
    if (key == "after") {
      after = value;
    } else if (key == "limit") {
      limit = parse_decimal(value).value_or(0);
    } else if (key == "label" && value.find('=') != npos) {
      const std::string_view label = take_until(rest, '=');
      labels.emplace(label, rest);
    } else {
      limit = 0;
    }
    if (limit == 0 || limit > largest_page)
      co_return problem(
          400, fmt::format("The query takes label=KEY=VALUE, after=NAME, and a limit of up to {}.",
                           largest_page));
  }
  const auto& all = keeper.sandboxes().registry().all();
  std::vector<EntryPtr> page;
  Json list{{"sandboxes", Json::array()}};
  for (auto next = all.upper_bound(after); next != all.end() && !list.contains("next"); ++next) {
    const auto& own = next->second->settings.labels;
    if (!std::ranges::all_of(labels, [&own](const auto& label) {
          return own.contains(label.first) && own.at(label.first) == label.second;
        }))
      continue;
    if (page.size() == limit) list["next"] = page.back()->name();
    if (page.size() < limit) page.push_back(next->second);
  }
  const auto usage = co_await stored_usage(keeper, page);
  for (std::size_t i = 0; i < page.size(); ++i)
    list["sandboxes"].push_back(json_of(*page[i], keeper, usage[i]));
  co_return json_reply(list);
}

Task<ControlReply> put_sandbox(Keeper& keeper, const ControlRequest& request,
                               const std::string& name) {
  const auto definition = parse_strict_json(request.body);
  if (!definition) co_return problem(400, definition.error());
  if (!definition->is_object()) co_return problem(400, "The body must be a JSON object.");
  const auto put = co_await keeper.sandboxes().put(name, *definition, precondition_of(request));
  if (!put) co_return problem_of(put.error());
  Json object = json_of(*put->entry, keeper, std::nullopt);
  object["warnings"] = put->warnings;
  ControlReply reply = json_reply(object, put->is_new ? 201 : 200);
  reply.version = version_of(*put->entry);
  co_return reply;
}

}  // namespace

Task<ControlReply> answer_on_sandboxes(Keeper& keeper, const ControlRequest& request,
                                       std::string name, std::string query) {
  ControlReply reply =
      problem(405, name.empty() ? "The list takes GET." : "A sandbox takes GET, PUT and DELETE.");
  if (name.empty()) {
    if (request.method == "GET") reply = co_await list_sandboxes(keeper, query);
  } else if (!is_sandbox_name(name)) {
    reply = problem(400, fmt::format("A sandbox's name is {}.", sandbox_name_form));
  } else if (request.method == "PUT") {
    reply = co_await put_sandbox(keeper, request, name);
  } else if (request.method == "GET") {
    co_await keeper.usage(name);  // which brings the store up to date
    const EntryPtr entry = keeper.sandboxes().registry().find(name);
    if (!entry) co_return problem(404, "There is no sandbox of that name.");
    reply = co_await reply_on(keeper, entry, false);
  } else if (request.method == "DELETE") {
    const auto removed = co_await keeper.sandboxes().remove(name, precondition_of(request));
    if (!removed) co_return problem_of(removed.error());
    reply = co_await reply_on(keeper, *removed, true);
  }
  co_return reply;
}

}  // namespace egressd
