#include "agent/facts.h"

#include "base/address.h"
#include "base/build.h"
#include "base/cell.h"
#include "base/clock.h"
#include "base/mem.h"

#include <stdio.h>
#include <stdlib.h>

static void note_network(json_t *settings)
{
    char *network = cox_own_network();
    cox_json_set_str(settings, "network", network);
    free(network);
}

/* SSH_CONNECTION is the client's address and port, and then the host's. */
static void note_address(json_t *settings)
{
    const char *connection = getenv("SSH_CONNECTION");
    char address[64];
    if (cox_json_bool(settings, "bridged") && connection &&
        sscanf(connection, "%*s %*s %63s", address) == 1)
        cox_json_set_str(settings, "address", address);
}

/* What was granted stands for what was found, and no setting of the pool's can raise it. */
static void add_grant(json_t *hello, const json_t *settings)
{
    static const char *const counts[] = {"cpus", "mem_bytes", "gpus"};
    json_t *grant = json_deep_copy(json_object_get(settings, "pilot"));
    if (!grant)
        return;
    int64_t most_bytes = cox_json_int(grant, "most_mem_bytes", 0);
    if (most_bytes > 0 && most_bytes < cox_json_int(hello, "mem_bytes", 0))
        cox_json_set_int(hello, "mem_bytes", most_bytes);
    json_t *offer = json_object();
    for (size_t i = 0; i < COX_COUNT(counts); i++) {
        int64_t count = cox_json_int(grant, counts[i], cox_json_int(hello, counts[i], 0));
        cox_json_set_int(hello, counts[i], count);
        cox_json_set_int(offer, counts[i], count);
    }
    int64_t end_us = cox_json_int(settings, "end_us", 0);
    if (end_us) {
        cox_json_set_int(grant, "end_us", end_us);
        cox_json_set_int(grant, "left_ms", (end_us - cox_wall_us()) / 1000);
    }
    json_object_set_new(hello, "offer", offer);
    json_object_set_new(hello, "pilot", grant);
}

static void add_confinement(json_t *hello)
{
    struct cox_error why;
    int abi = cox_cell_abi(&why);
    cox_json_set_int(hello, "landlock", COX_MAX(abi, 0));
    if (abi < 0)
        cox_json_set_str(hello, "cannot_confine", why.message);
}

void cox_facts_add(json_t *hello, json_t *settings)
{
    note_network(settings);
    note_address(settings);
    add_grant(hello, settings);
    add_confinement(hello);
    cox_json_set_str(hello, "arch", cox_build_arch());
    cox_json_set_str(hello, "hash", cox_build_hash());
    cox_json_set_int(hello, "time_us", cox_wall_us());
    cox_json_set_str(hello, "user", getenv("USER") ? getenv("USER") : getenv("LOGNAME"));
    cox_json_set_str(hello, "home", getenv("HOME"));
    cox_json_set_str(hello, "address", cox_json_word(settings, "address"));
    cox_json_set_str(hello, "network", cox_json_word(settings, "network"));
}
