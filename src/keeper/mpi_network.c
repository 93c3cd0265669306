/* A verdict is some flags, and then the addresses that occur in two networks. */
#include "keeper/mpi_network.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/launch_env.h"

#include <glob.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SIGHTINGS = 1 << 18 }; /* which bounds the lead's work, whatever the parts say */
enum { ONE_NETWORK = 1, CONTAINERS = 2 /* two networks have one kernel */ };

static void identify(struct cox_mpi_network *network)
{
    struct stat status;
    char *boot_id = cox_file_first_line("/proc/sys/kernel/random/boot_id");
    if (boot_id && stat("/proc/self/ns/net", &status) == 0)
        snprintf(network->id, sizeof(network->id), "%s/%ju", boot_id, (uintmax_t)status.st_ino);
    free(boot_id);
}

void cox_mpi_network_survey(struct cox_mpi_network *network)
{
    *network = (struct cox_mpi_network){0};
    identify(network);
    glob_t found = {0};
    network->has_fabric = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);

    struct ifaddrs *list = NULL;
    if (getifaddrs(&list) < 0)
        return;
    for (const struct ifaddrs *entry = list; entry && network->count < COX_MPI_MAX_INTERFACES;
         entry = entry->ifa_next) {
        if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET ||
            (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
            continue;
        struct sockaddr_in address;
        memcpy(&address, entry->ifa_addr, sizeof(address));
        struct cox_mpi_interface *interface = &network->interfaces[network->count++];
        snprintf(interface->name, sizeof(interface->name), "%s", entry->ifa_name);
        interface->address = ntohl(address.sin_addr.s_addr);
    }
    freeifaddrs(list);
}

void cox_mpi_network_describe(const struct cox_mpi_network *network, struct cox_buf *out)
{
    cox_put_bytes(out, network->id, strlen(network->id));
    cox_put_u32(out, (uint32_t)network->count);
    for (size_t i = 0; i < network->count; i++)
        cox_put_u32(out, network->interfaces[i].address);
}

struct sighting {
    uint32_t address;
    const char *id;
    size_t id_size;
};

static int by_address(const void *a, const void *b)
{
    const struct sighting *left = a;
    const struct sighting *right = b;
    return (left->address > right->address) - (left->address < right->address);
}

static bool same_network(const struct sighting *a, const struct sighting *b)
{
    return a->id_size && a->id_size == b->id_size && memcmp(a->id, b->id, a->id_size) == 0;
}

static int by_id(const void *a, const void *b)
{
    const struct sighting *left = a;
    const struct sighting *right = b;
    int order = memcmp(left->id, right->id, COX_MIN(left->id_size, right->id_size));
    return order ? order : (left->id_size > right->id_size) - (left->id_size < right->id_size);
}

static bool same_kernel(const struct sighting *a, const struct sighting *b)
{
    const char *slash = memchr(a->id, '/', a->id_size);
    size_t size = slash ? (size_t)(slash - a->id) + 1 : 0;
    return size && size <= b->id_size && memcmp(a->id, b->id, size) == 0;
}

/* Each part is sighted once with the address 0, since it may have no other. */
static size_t read_sightings(const struct cox_buf *descriptions, struct sighting *seen,
                             size_t capacity)
{
    size_t count = 0;
    struct cox_reader reader = {.data = descriptions->data, .size = descriptions->size};
    while (reader.size && !reader.failed && count < capacity) {
        struct sighting sighting = {0};
        sighting.id = cox_get_bytes(&reader, &sighting.id_size);
        seen[count++] = sighting;
        for (uint32_t left = cox_get_u32(&reader); left && !reader.failed && count < capacity;
             left--) {
            sighting.address = cox_get_u32(&reader);
            seen[count++] = sighting;
        }
    }
    return count;
}

void cox_mpi_network_judge(const struct cox_buf *descriptions, struct cox_buf *verdict)
{
    size_t capacity = COX_MIN(descriptions->size / sizeof(uint32_t), (size_t)MAX_SIGHTINGS);
    struct sighting *seen = cox_alloc(capacity, sizeof(*seen));
    size_t count = read_sightings(descriptions, seen, capacity);

    qsort(seen, count, sizeof(*seen), by_id);
    uint32_t flags = count && same_network(&seen[0], &seen[count - 1]) ? ONE_NETWORK : 0;
    for (size_t i = 1; i < count; i++) {
        if (same_kernel(&seen[i - 1], &seen[i]) && !same_network(&seen[i - 1], &seen[i]))
            flags |= CONTAINERS;
    }
    cox_put_u32(verdict, flags);

    qsort(seen, count, sizeof(*seen), by_address);
    for (size_t start = 0, end = 0; start < count; start = end) {
        bool ambiguous = false;
        for (end = start + 1; end < count && seen[end].address == seen[start].address; end++)
            ambiguous |= !same_network(&seen[start], &seen[end]);
        if (ambiguous && seen[start].address)
            cox_put_u32(verdict, seen[start].address);
    }
    free(seen);
}

bool cox_mpi_network_is_one(const struct cox_buf *verdict)
{
    return cox_get_u32(&(struct cox_reader){.data = verdict->data, .size = verdict->size}) &
           ONE_NETWORK;
}

static bool is_listed(struct cox_reader addresses, uint32_t address)
{
    while (addresses.size >= sizeof(address)) {
        if (cox_get_u32(&addresses) == address)
            return true;
    }
    return false;
}

void cox_mpi_network_apply(const struct cox_mpi_network *network, const struct cox_buf *verdict,
                           struct cox_mpi_network_choices chosen, struct cox_strv *env)
{
    struct cox_reader reader = {.data = verdict->data, .size = verdict->size};
    struct cox_buf usable = {0};
    uint32_t flags = cox_get_u32(&reader);
    if (flags & CONTAINERS && !chosen.ucx_transports)
        cox_env_set(env, "UCX_TLS", "^posix,cma" COX_MPI_OWN_LIST_MARK);
    /* UCX would take parts on one machine to share /dev/shm, and each has its own. */
    if (flags & (CONTAINERS | ONE_NETWORK) && chosen.confined)
        cox_env_set(env, "UCX_TLS", "^posix,cma,sysv" COX_MPI_OWN_LIST_MARK);
    bool narrowed = flags & ONE_NETWORK && !chosen.not_loopback;
    if (narrowed) {
        cox_buf_add_str(&usable, "lo");
    } else {
        for (size_t i = 0; i < network->count; i++) {
            const struct cox_mpi_interface *interface = &network->interfaces[i];
            if (!reader.failed && is_listed(reader, interface->address))
                narrowed = true;
            else
                cox_buf_addf(&usable, "%s%s", usable.size ? "," : "", interface->name);
        }
    }
    if (narrowed && usable.size) {
        cox_buf_add_str(&usable, COX_MPI_OWN_LIST_MARK);
        if (!chosen.open_mpi)
            cox_env_set(env, "OMPI_MCA_btl_tcp_if_include", usable.data);
        if (!chosen.ucx && !network->has_fabric)
            cox_env_set(env, "UCX_NET_DEVICES", usable.data);
    }
    cox_buf_free(&usable);
}

bool cox_mpi_network_chose_loopback(const struct cox_strv *env)
{
    return cox_streq(cox_env_get(env, "OMPI_MCA_btl_tcp_if_include"), "lo" COX_MPI_OWN_LIST_MARK);
}
