/* ticket.h - what a pilot's agents and its server must spell alike. See docs/protocol/pilots.md. */
#ifndef COX_LINK_TICKET_H
#define COX_LINK_TICKET_H

#include "base/secret.h"

#include <stdint.h>

enum { COX_TICKET_VERSION = 1, COX_PILOT_NAME_SIZE = 16 };
enum { COX_JOINING_MS = 180000 }; /* from a pilot's start, for all of its agents */

enum { COX_MSG_NOTICE = 65 }; /* from an agent whose pilot the engine is ending */

#define COX_ALLOCATION_HOMES "allocations" /* in a home: those of the user's own batch jobs */

/* One node of a pilot. */
struct cox_seat {
    char pilot[COX_PILOT_NAME_SIZE];
    int64_t index;
    char node[64]; /* as the engine names it */
};

char *cox_seat_identity(const struct cox_seat *seat); /* for TLS; the caller frees it */
bool cox_seat_parse(const char *identity, struct cox_seat *seat);
/* The key of the host that node `index` becomes. */
void cox_seat_key(const char *pilot_key, int64_t index, char key[COX_KEY_SIZE]);

/* Where the agent of node `index` leaves the results that no server has taken. The caller frees it.
 */
char *cox_legacy_path(const char *pilot_dir, int64_t index);

#endif
