// OpenSSL gives a record's buffer back whenever it is empty, so that an idle connection holds none.
// That is four allocations for each request, of a size that takes the allocator's slow path. So
// each thread keeps a few.
#pragma once

namespace egressd {

// For before OpenSSL's first allocation; later it does nothing.
void keep_spare_tls_buffers();

}  // namespace egressd
