/* What lets `cox` be one static file that runs on any Linux host.
 *
 * A static glibc answers dlopen and name look-ups by loading the host's shared libraries, which is
 * safe only where the host has the very same glibc. SQLite, hwloc, OpenSSL and libevent refer to
 * those calls for features that we never use, so the linker sends them here (--wrap, in
 * CMakeLists.txt), where they fail. hwloc also asks libudev, which has no static form, for the
 * names of disks. */
#include <netdb.h>
#include <stddef.h>

void *__wrap_dlopen(const char *path, int flags)
{
    (void)path;
    (void)flags;
    return NULL;
}

int __wrap_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                       struct addrinfo **result)
{
    (void)node;
    (void)service;
    (void)hints;
    *result = NULL;
    return EAI_FAIL;
}

struct hostent *__wrap_gethostbyname(const char *name)
{
    (void)name;
    return NULL;
}

struct protoent *__wrap_getprotobynumber(int number)
{
    (void)number;
    return NULL;
}

struct servent *__wrap_getservbyname(const char *name, const char *protocol)
{
    (void)name;
    (void)protocol;
    return NULL;
}

/* Given no context, hwloc makes none of the other calls. */
void *udev_new(void)
{
    return NULL;
}

void *udev_unref(void *udev)
{
    (void)udev;
    return NULL;
}

void *udev_device_new_from_subsystem_sysname(void *udev, const char *subsystem, const char *name)
{
    (void)udev;
    (void)subsystem;
    (void)name;
    return NULL;
}

const char *udev_device_get_property_value(void *device, const char *key)
{
    (void)device;
    (void)key;
    return NULL;
}

void *udev_device_unref(void *device)
{
    (void)device;
    return NULL;
}
