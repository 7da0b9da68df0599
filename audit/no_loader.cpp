// The static binary loads no code. OpenSSL refers to three functions of glibc that would, so the
// linker sends those calls here (cmake/audit_binary.cmake), where they fail.
#include <netdb.h>

namespace egressd {

void* refuse_module(const char* path, int flags) __asm__("__wrap_dlopen");
hostent* refuse_host(const char* name) __asm__("__wrap_gethostbyname");
int refuse_addresses(const char* name, const char* service, const addrinfo* hints,
                     addrinfo** found) __asm__("__wrap_getaddrinfo");

void* refuse_module(const char*, int) { return nullptr; }
hostent* refuse_host(const char*) { return nullptr; }
int refuse_addresses(const char*, const char*, const addrinfo*, addrinfo**) { return EAI_FAIL; }

}  // namespace egressd
