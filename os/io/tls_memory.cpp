#include "os/io/tls_memory.hpp"

#include <malloc.h>
#include <openssl/crypto.h>

#include <array>
#include <cstdlib>

// NOLINTBEGIN(*-no-malloc): these stand in for it
namespace egressd {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr bool is_address_sanitized = true;
#else
constexpr bool is_address_sanitized = false;
#endif

constexpr std::size_t smallest_tls_buffer = std::size_t{16} * 1024;
constexpr std::size_t tls_buffer_size = std::size_t{17} * 1024;

// With no destructor, since OpenSSL frees memory after a thread's destructors have run.
struct SpareTlsBuffers {
  std::array<void*, 4> blocks;
  std::size_t count;
};

SpareTlsBuffers& spare_tls_buffers() {
  thread_local SpareTlsBuffers spare;
  return spare;
}

void* allocate_for_tls(std::size_t size, const char* /*file*/, int /*line*/) {
  if (size <= smallest_tls_buffer || size > tls_buffer_size) return std::malloc(size);
  SpareTlsBuffers& spare = spare_tls_buffers();
  return spare.count == 0 ? std::malloc(tls_buffer_size) : spare.blocks[--spare.count];
}

void* reallocate_for_tls(void* block, std::size_t size, const char* /*file*/, int /*line*/) {
  return std::realloc(block, size);
}

void free_for_tls(void* block, const char* /*file*/, int /*line*/) {
  const std::size_t size = malloc_usable_size(block);
  SpareTlsBuffers& spare = spare_tls_buffers();
  if (size < tls_buffer_size || size > tls_buffer_size + 64 || spare.count == spare.blocks.size())
    return std::free(block);
  spare.blocks[spare.count++] = block;
}

}  // namespace

void keep_spare_tls_buffers() {
  // A sanitizer must see each buffer freed.
  if (!is_address_sanitized)
    CRYPTO_set_mem_functions(allocate_for_tls, reallocate_for_tls, free_for_tls);
}

}  // namespace egressd
// NOLINTEND(*-no-malloc)
