// Asks the witnesses whether a nonce arrived, after sending a control by the same transport. It
// takes only an IssuedNonce, so every byte that leaves is egressd's own. Every wait has a deadline.
#pragma once

#include "proxy/io/task.hpp"
#include "proxy/witness/ledger.hpp"
#include "proxy/worker.hpp"

namespace egressd {

Task<Testimony> ask_witnesses(WorkerState& worker, const IssuedNonce& issued);

}  // namespace egressd
