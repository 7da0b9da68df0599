// The witness at work, on one thread. Strangers can make it use neither unbounded memory nor
// unbounded descriptors, and it reads all that has arrived before it says that something has not.
#pragma once

#include <string>
#include <vector>

#include "audit/witness/sockets.hpp"

namespace egressd {

// Until `stop` is readable. Throws std::system_error.
void serve_as_witness(std::vector<WitnessSocket> sockets, std::string domain, int stop);

}  // namespace egressd
