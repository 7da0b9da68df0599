// From what a source gave to a token that is ready to send.
#pragma once

#include <memory>
#include <string>
#include <tl/expected.hpp>

#include "broker/sources/source.hpp"
#include "broker/token.hpp"

namespace egressd {

// The error is a sentence that names the source and the fix, never the value.
tl::expected<std::shared_ptr<const Token>, std::string> make_token(
    const CredentialSettings& settings, const Fetched& fetched);

// What a variable or a file holds now. Null for another source, or if it cannot be read.
std::shared_ptr<const Token> read_local_token(const CredentialSettings& settings);

}  // namespace egressd
