#include "server/serving/crowd.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

/* A party outlasts its seats until its requests are forgiven, or until there are this many. */
enum { FIRST_SWEEP = 256, MOST_REMEMBERED = 1 << 15 };

struct cox_party {
    int64_t key;
    enum cox_party_kind kind;
    TAILQ_HEAD(, cox_crowd_seat) seats; /* the oldest first */
    size_t count;
    int64_t held_bytes;
    int64_t paid_until_us; /* each request moves it on by one share of a second */
    LIST_ENTRY(cox_party) seated;
};

struct cox_crowd {
    struct cox_crowd_limits limits;
    struct cox_map parties;
    LIST_HEAD(, cox_party) seated;
    size_t count, strangers, sweep_at;
    int64_t turns;
};

struct cox_crowd *cox_crowd_create(const struct cox_crowd_limits *limits)
{
    struct cox_crowd *crowd = cox_alloc(1, sizeof(*crowd));
    crowd->limits = *limits;
    crowd->sweep_at = FIRST_SWEEP;
    return crowd;
}

static void sweep(struct cox_crowd *crowd, int64_t now_us)
{
    struct cox_map kept = {0};
    size_t cursor = 0;
    for (struct cox_party *party; (party = cox_map_next(&crowd->parties, &cursor));) {
        if (party->count || (party->paid_until_us > now_us && kept.count < MOST_REMEMBERED))
            cox_map_put(&kept, party->key, party);
        else
            free(party);
    }
    cox_map_free(&crowd->parties);
    crowd->parties = kept;
    crowd->sweep_at = COX_MAX(2 * kept.count, FIRST_SWEEP);
}

void cox_crowd_destroy(struct cox_crowd *crowd)
{
    if (crowd)
        sweep(crowd, INT64_MAX);
    free(crowd);
}

static struct cox_party *find_party(struct cox_crowd *crowd, enum cox_party_kind kind,
                                    const char *name, int64_t now_ms)
{
    int64_t key = (int64_t)(cox_text_hash(name) >> 3 << 2 | kind);
    struct cox_party *party = cox_map_get(&crowd->parties, key);
    if (party)
        return party;
    if (crowd->parties.count >= crowd->sweep_at)
        sweep(crowd, now_ms * 1000);
    party = cox_alloc(1, sizeof(*party));
    party->key = key;
    party->kind = kind;
    TAILQ_INIT(&party->seats);
    cox_map_put(&crowd->parties, key, party);
    return party;
}

void cox_crowd_join(struct cox_crowd *crowd, struct cox_crowd_seat *seat, enum cox_party_kind kind,
                    const char *name, int64_t now_ms)
{
    cox_crowd_leave(crowd, seat);
    struct cox_party *party = seat->party = find_party(crowd, kind, name, now_ms);
    seat->turn = ++crowd->turns;
    TAILQ_INSERT_TAIL(&party->seats, seat, link);
    if (party->count++ == 0)
        LIST_INSERT_HEAD(&crowd->seated, party, seated);
    crowd->count++;
    crowd->strangers += kind == COX_PARTY_STRANGERS;
}

void cox_crowd_leave(struct cox_crowd *crowd, struct cox_crowd_seat *seat)
{
    struct cox_party *party = seat->party;
    if (!party)
        return;
    cox_crowd_hold(crowd, seat, 0);
    TAILQ_REMOVE(&party->seats, seat, link);
    if (--party->count == 0)
        LIST_REMOVE(party, seated);
    crowd->count--;
    crowd->strangers -= party->kind == COX_PARTY_STRANGERS;
    seat->party = NULL;
}

static struct cox_crowd_seat *oldest_idle(const struct cox_party *party)
{
    struct cox_crowd_seat *seat = TAILQ_FIRST(&party->seats);
    while (seat && !seat->idle)
        seat = TAILQ_NEXT(seat, link);
    return seat;
}

static bool goes_before(const struct cox_party *a, const struct cox_party *b)
{
    return a->count != b->count ? a->count > b->count
                                : TAILQ_FIRST(&a->seats)->turn < TAILQ_FIRST(&b->seats)->turn;
}

struct cox_crowd_seat *cox_crowd_surplus(const struct cox_crowd *crowd)
{
    bool of_strangers = crowd->strangers > crowd->limits.strangers_seats;
    if (!of_strangers && crowd->count <= crowd->limits.seats)
        return NULL;
    const struct cox_party *largest = NULL;
    const struct cox_party *party = NULL;
    LIST_FOREACH (party, &crowd->seated, seated) {
        if ((!of_strangers || party->kind == COX_PARTY_STRANGERS) &&
            (!largest || goes_before(party, largest)))
            largest = party;
    }
    if (!largest)
        return NULL;
    /* Among strangers the newcomer is idle too, and must not go before those who dawdle. */
    struct cox_crowd_seat *idle =
        largest->kind == COX_PARTY_STRANGERS ? NULL : oldest_idle(largest);
    return idle ? idle : TAILQ_FIRST(&largest->seats);
}

struct cox_crowd_seat *cox_crowd_party_surplus(const struct cox_crowd *crowd,
                                               struct cox_crowd_seat *seat)
{
    const struct cox_party *party = seat->party;
    if (party->kind != COX_PARTY_CALLER || party->count <= crowd->limits.caller_seats)
        return NULL;
    struct cox_crowd_seat *idle = oldest_idle(party);
    return idle ? idle : seat;
}

bool cox_crowd_charge(const struct cox_crowd *crowd, struct cox_crowd_seat *seat, int64_t now_ms)
{
    struct cox_party *party = seat->party;
    if (party->kind == COX_PARTY_OWNER)
        return true;
    struct cox_rate rate =
        party->kind == COX_PARTY_CALLER ? crowd->limits.caller_rate : crowd->limits.strangers_rate;
    int64_t share_us = 1000000 / rate.per_second;
    int64_t owed_us = COX_MAX(party->paid_until_us - now_ms * 1000, 0) + share_us;
    if (owed_us > rate.burst * share_us)
        return false;
    party->paid_until_us = now_ms * 1000 + owed_us;
    return true;
}

bool cox_crowd_hold(const struct cox_crowd *crowd, struct cox_crowd_seat *seat, int64_t size_bytes)
{
    struct cox_party *party = seat->party;
    int64_t besides = party->held_bytes - seat->held_bytes;
    if (size_bytes && besides && besides + size_bytes > crowd->limits.held_bytes)
        return false;
    party->held_bytes = besides + size_bytes;
    seat->held_bytes = size_bytes;
    return true;
}
