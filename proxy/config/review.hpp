// What `check` and `test` want to know of a configuration, and a running proxy has no time for.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "policy/config/reader.hpp"
#include "policy/rules/rule.hpp"
#include "proxy/config/sandbox_settings.hpp"

namespace egressd {

enum class Review : std::uint8_t { none, places, lints };

// Notes where the sandbox's rules are written, and with `lints` warns of them in their document.
void review_policy(Review review, const ConfigTable& root, SandboxSettings& sandbox);

// The deny rules of a main file with [sandbox] tables, which are every sandbox's first.
std::vector<WrittenRule> places_of_shared_rules(const ConfigTable& root,
                                                std::span<const DenyRule> shared);

// Warnings about what the main file offers and no sandbox uses.
std::vector<std::string> lint_main_file(const ConfigTable& root,
                                        std::span<const WrittenRule> shared,
                                        std::span<const SandboxSettings> sandboxes);

}  // namespace egressd
