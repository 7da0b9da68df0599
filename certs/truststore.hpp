// The CA in the form that Java reads.
#pragma once

#include <string>

namespace egressd {

class Authority;

// A JKS keystore whose only entry is the CA's certificate, under Java's usual password "changeit".
// Throws std::runtime_error.
std::string java_truststore(const Authority& authority);

}  // namespace egressd
