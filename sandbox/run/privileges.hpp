// What the sandbox's processes give up, for good and for all their children. Each function throws
// std::runtime_error.
#pragma once

#include <sys/types.h>

namespace egressd {

// Maps the caller's own user and group, and no others, into the new user namespace.
void map_identity(uid_t user, gid_t group);

// In a user namespace of its own a process can shed the mounts that pin and cover files, and then
// rename those files through a descriptor that it kept.
void forbid_user_namespaces();

// Every capability, even for UID 0; gaining any by exec; the system calls that reach past the
// namespaces; and, from Linux 6.12, signals to processes outside.
void drop_privileges();

}  // namespace egressd
