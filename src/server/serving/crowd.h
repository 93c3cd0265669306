/* crowd.h - shares out connections, requests and memory among those who reach the server by TCP.
 *
 * Each connection has a seat with a *party*: its last request's caller, or until then its address.
 * When there are too many, the party with the most loses its oldest, so that one who takes all
 * that they can get never keeps another out. There is no I/O here, and no clock. */
#ifndef COX_SERVING_CROWD_H
#define COX_SERVING_CROWD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct cox_crowd;
struct cox_party;

enum cox_party_kind { COX_PARTY_STRANGERS, COX_PARTY_CALLER, COX_PARTY_OWNER };

struct cox_rate {
    int64_t burst, per_second;
};

struct cox_crowd_limits {
    size_t seats, strangers_seats, caller_seats;
    struct cox_rate strangers_rate, caller_rate; /* of each party; the owner has no limit */
    int64_t held_bytes;                          /* of each party */
};

/* Zeroed at first. The holder sets `holder` and `idle`. */
struct cox_crowd_seat {
    void *holder;
    bool idle;
    struct cox_party *party;
    int64_t turn, held_bytes;
    TAILQ_ENTRY(cox_crowd_seat) link;
};

struct cox_crowd *cox_crowd_create(const struct cox_crowd_limits *limits);
void cox_crowd_destroy(struct cox_crowd *crowd); /* once all have left; accepts NULL */

/* Take the party's newest seat, in place of any other. */
void cox_crowd_join(struct cox_crowd *crowd, struct cox_crowd_seat *seat, enum cox_party_kind kind,
                    const char *name, int64_t now_ms);
void cox_crowd_leave(struct cox_crowd *crowd, struct cox_crowd_seat *seat);

/* Who must go because there are too many in all, or NULL. */
struct cox_crowd_seat *cox_crowd_surplus(const struct cox_crowd *crowd);
/* Who must go because the party of `seat` has too many: one that is idle, or else `seat`; or NULL.
 */
struct cox_crowd_seat *cox_crowd_party_surplus(const struct cox_crowd *crowd,
                                               struct cox_crowd_seat *seat);

/* Count a request, or return false if the party has made too many of late. */
bool cox_crowd_charge(const struct cox_crowd *crowd, struct cox_crowd_seat *seat, int64_t now_ms);
/* Say how much memory the seat is to hold. False if its party holds too much besides. */
bool cox_crowd_hold(const struct cox_crowd *crowd, struct cox_crowd_seat *seat, int64_t size_bytes);

#endif
