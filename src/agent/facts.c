#include "agent/facts.h"

#include "base/address.h"
#include "base/build.h"
#include "base/clock.h"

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

void cox_facts_add(json_t *hello, json_t *settings)
{
    note_network(settings);
    note_address(settings);
    cox_json_set_str(hello, "arch", cox_build_arch());
    cox_json_set_str(hello, "hash", cox_build_hash());
    cox_json_set_int(hello, "time_us", cox_wall_us());
    cox_json_set_str(hello, "user", getenv("USER") ? getenv("USER") : getenv("LOGNAME"));
    cox_json_set_str(hello, "home", getenv("HOME"));
    cox_json_set_str(hello, "address", cox_json_word(settings, "address"));
    cox_json_set_str(hello, "network", cox_json_word(settings, "network"));
}
