/* A pilot's nodes as hosts. A host is made when its agent first proves the key of its seat. */
#include "server/pools/batch/core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "server/dispatch.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_NODES_UNASKED = 4096 };

struct cox_pilot *cox_pilot_of_host(const struct cox_host *host)
{
    return host->pool->kind->engine ? host->state : NULL;
}

static int64_t index_of(const struct cox_host *host)
{
    return cox_json_int(host->record.notes, "index", 0);
}

static void seat(struct cox_pilot *pilot, struct cox_host *host)
{
    host->state = pilot;
    host->side = (uintptr_t)pilot;
    host->end_us = cox_json_int(host->record.notes, "end_us", 0);
    cox_map_put(&pilot->hosts, index_of(host) + 1, host);
    cox_dispatch_note_host(host);
}

void cox_seats_load(struct cox_batch *batch)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &batch->pool->hosts, pool_link) {
        struct cox_pilot *pilot = cox_pilot_find(batch, cox_json_word(host->record.notes, "pilot"));
        if (pilot)
            seat(pilot, host);
        else /* as after a damaged database */
            cox_json_set_bool(host->record.notes, "removing", true);
    }
}

static struct cox_host *add_host(struct cox_pilot *pilot, int64_t index, const char *name,
                                 struct cox_error *err)
{
    struct cox_host *host = cox_pool_add_host(pilot->pool, name, err);
    if (!host)
        return NULL;
    char key[COX_KEY_SIZE];
    cox_seat_key(pilot->record.key, index, key);
    cox_host_set_key(host, key);
    cox_json_set_str(host->record.notes, "pilot", pilot->record.name);
    cox_json_set_int(host->record.notes, "index", index);
    seat(pilot, host);
    cox_host_save(host);
    return host;
}

struct cox_host *cox_pilot_reserve_host(struct cox_pilot *pilot, int64_t index,
                                        struct cox_error *err)
{
    struct cox_host *host = cox_map_get(&pilot->hosts, index + 1);
    if (host)
        return host;
    if (!pilot->record.key) {
        cox_fail(err, ESRCH, "%s has ended", cox_pilot_title(pilot).text);
        return NULL;
    }
    char *name =
        cox_strdupf("%.40s-%lld.%lld", pilot->pool->name,
                    (long long)cox_json_int(pilot->record.notes, "number", 0), (long long)index);
    if ((host = add_host(pilot, index, name, err))) {
        host->record.detected = pilot->record.each;
        cox_host_apply_settings(host);
        cox_host_save(host);
    }
    free(name);
    return host;
}

/* By its node's name, unless another pilot is there too, or this server. */
static struct cox_host *host_for(struct cox_pilot *pilot, const struct cox_seat *seat)
{
    struct cox_error ignored;
    struct cox_host *host = cox_map_get(&pilot->hosts, seat->index + 1);
    if (!host)
        host = add_host(pilot, seat->index, seat->node, &ignored);
    char *name = cox_strdupf("%.40s-p%lld", seat->node,
                             (long long)cox_json_int(pilot->record.notes, "number", 0));
    if (!host)
        host = add_host(pilot, seat->index, name, &ignored);
    free(name);
    return host ? host : cox_pilot_reserve_host(pilot, seat->index, &ignored);
}

/* The pilot whose agent may have `identity`, or NULL. An engine may give more nodes than we asked
 * for, as it does for a range. */
static struct cox_pilot *pilot_for(const struct cox_pool *pool, const char *identity,
                                   struct cox_seat *seat)
{
    struct cox_pilot *pilot =
        cox_seat_parse(identity, seat) ? cox_pilot_find(pool->state, seat->pilot) : NULL;
    if (!pilot || !pilot->record.key || seat->index >= pilot->record.nodes + MOST_NODES_UNASKED)
        return NULL;
    bool takes_hosts = pilot->record.state < COX_PILOT_LEAVING && !pool->removing;
    return takes_hosts || cox_map_get(&pilot->hosts, seat->index + 1) ? pilot : NULL;
}

static bool find_key(void *pool, const char *identity, char key[COX_HASH_SIZE])
{
    struct cox_seat seat;
    const struct cox_pilot *pilot = pilot_for(pool, identity, &seat);
    if (pilot)
        cox_seat_key(pilot->record.key, seat.index, key);
    return pilot != NULL;
}

static void close_tunnel(struct cox_host *host)
{
    struct cox_batch *batch = host->pool->state;
    struct cox_tls *tunnel = cox_map_get(&batch->tunnels, (intptr_t)host);
    if (!tunnel)
        return;
    cox_map_remove(&batch->tunnels, (intptr_t)host);
    cox_tls_destroy(tunnel);
}

static void on_tunnel_closed(void *host, const struct cox_error *why)
{
    (void)why;
    close_tunnel(host);
}

static void on_admitted(void *arg, struct cox_tls *tls, const union cox_address *from)
{
    (void)from;
    struct cox_pool *pool = arg;
    struct cox_batch *batch = pool->state;
    struct cox_seat seat;
    struct cox_pilot *pilot = pilot_for(pool, cox_tls_identity(tls), &seat);
    struct cox_host *host = pilot ? host_for(pilot, &seat) : NULL;
    int pair[2];
    if (!host || cox_socket_pair(pair, &(struct cox_error){0}) < 0) {
        cox_tls_destroy(tls);
        return;
    }
    close_tunnel(host);
    cox_map_put(&batch->tunnels, (intptr_t)host, tls);
    cox_tls_carry(tls, pair[0], on_tunnel_closed, host);
    cox_link_accept(pool->server, pair[1]);
}

const struct cox_tls_port_ops cox_seat_port_ops = {find_key, on_admitted};

void cox_seats_close(struct cox_batch *batch)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &batch->pool->hosts, pool_link) {
        close_tunnel(host);
        host->state = NULL;
    }
    cox_map_free(&batch->tunnels);
}

/* By the earlier of the node's clock and our own, since a relay may have kept the greeting. */
static void note_end(struct cox_host *host, const json_t *grant)
{
    int64_t end_us = cox_json_int(grant, "end_us", 0);
    int64_t left_ms = COX_MIN(COX_MAX(cox_json_int(grant, "left_ms", 0), 0), INT64_C(1) << 40);
    host->end_us = end_us > 0 ? COX_MIN(end_us, cox_wall_us() + left_ms * 1000) : 0;
    cox_json_set_int(host->record.notes, "end_us", host->end_us);
}

/* For the accounts, which outlast the host. */
static void note_seat(struct cox_pilot *pilot, const struct cox_host *host)
{
    json_t *notes = pilot->record.notes;
    if (!json_object_get(notes, "seats"))
        json_object_set_new(notes, "seats", json_array());
    json_t *seats = json_object_get(notes, "seats");
    size_t index = (size_t)index_of(host);
    while (json_array_size(seats) <= index)
        json_array_append_new(seats, json_null());
    json_array_set_new(seats, index,
                       json_pack("{s:s, s:I}", "host", host->record.name, "cpus",
                                 (json_int_t)host->record.detected.cpus));
    pilot->record.nodes = COX_MAX(pilot->record.nodes, (int64_t)index + 1);
    pilot->record.each.cpus = host->record.detected.cpus;
}

void cox_seat_host_up(struct cox_host *host)
{
    struct cox_pilot *pilot = host->state;
    const json_t *grant = json_object_get(host->facts, "pilot");
    if (!pilot || host->promised)
        return;
    const char *node = cox_json_word(grant, "node");
    if (node && !cox_streq(node, host->record.name) &&
        cox_host_check_name(node, &(struct cox_error){0}) == 0) {
        if (!json_object_get(host->record.notes, "labels"))
            json_object_set_new(host->record.notes, "labels", json_object());
        cox_json_set_str(json_object_get(host->record.notes, "labels"), "node", node);
        cox_json_set_str(host->labels, "node", node);
    }
    note_end(host, grant);
    cox_host_save(host);
    note_seat(pilot, host);
    pilot->busy_ms = cox_monotonic_ms();
    cox_pilot_seen_started(pilot, cox_json_int(grant, "started_us", 0));
    cox_pilot_save(pilot);
}

void cox_seat_host_away(struct cox_host *host)
{
    if (!host->down) /* its link has closed only now, and has not fallen silent */
        host->seen_us = cox_wall_us();
    if (host->state && host->pool->state)
        cox_batch_query_soon(host->pool->state);
}

void cox_seat_host_removed(struct cox_host *host)
{
    struct cox_pilot *pilot = host->state;
    close_tunnel(host);
    if (pilot)
        cox_map_remove(&pilot->hosts, index_of(host) + 1);
    host->state = NULL;
    cox_batch_work_changed(host->pool);
}

bool cox_pilot_is_heard(const struct cox_pilot *pilot)
{
    size_t cursor = 0;
    for (const struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));) {
        if (host->conn && !host->promised && !host->departed && !host->dismissed)
            return true;
    }
    return false;
}

int64_t cox_pilot_nodes_present(const struct cox_pilot *pilot)
{
    int64_t count = 0;
    size_t cursor = 0;
    for (const struct cox_host *host; (host = cox_map_next(&pilot->hosts, &cursor));)
        count += !host->promised && host->seen_us;
    return count;
}
