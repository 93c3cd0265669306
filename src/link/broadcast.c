#include "link/broadcast.h"

#include "base/mem.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    FRAME_BYTES = 128 << 10,
    SHARED_BYTES = 32 << 20,
    LEAST_SHARE_BYTES = 8 << 10,
    MOST_SHARE_BYTES = 1 << 20 /* a heartbeat waits behind no more than this */
};

uint32_t cox_fanout_share_bytes(size_t count)
{
    size_t share = SHARED_BYTES / COX_MAX(count, 1);
    return (uint32_t)COX_MIN(COX_MAX(share, LEAST_SHARE_BYTES), MOST_SHARE_BYTES);
}

void cox_broadcast_restart(struct cox_broadcast *broadcast, int64_t offset)
{
    broadcast->start = broadcast->end = broadcast->origin = offset;
    broadcast->ended = false;
}

void cox_broadcast_free(struct cox_broadcast *broadcast)
{
    free(broadcast->ring);
    *broadcast = (struct cox_broadcast){0};
}

static size_t place_of(const struct cox_broadcast *broadcast, int64_t offset)
{
    return (size_t)(offset - broadcast->origin) % COX_BROADCAST_BYTES;
}

size_t cox_broadcast_add(struct cox_broadcast *broadcast, const void *data, size_t size)
{
    size = COX_MIN(size, COX_BROADCAST_BYTES - (size_t)(broadcast->end - broadcast->start));
    if (!size)
        return 0;
    if (!broadcast->ring)
        broadcast->ring = cox_realloc(NULL, COX_BROADCAST_BYTES, 1);
    size_t place = place_of(broadcast, broadcast->end);
    size_t first = COX_MIN(size, COX_BROADCAST_BYTES - place);
    memcpy(broadcast->ring + place, data, first);
    memcpy(broadcast->ring, (const char *)data + first, size - first);
    broadcast->end += (int64_t)size;
    return size;
}

size_t cox_broadcast_peek(const struct cox_broadcast *broadcast, int64_t offset, const char **data)
{
    assert(offset >= broadcast->start);
    if (offset >= broadcast->end)
        return 0;
    size_t place = place_of(broadcast, offset);
    *data = broadcast->ring + place;
    return COX_MIN((size_t)(broadcast->end - offset), COX_BROADCAST_BYTES - place);
}

void cox_broadcast_drop(struct cox_broadcast *broadcast, int64_t before)
{
    broadcast->start = COX_MAX(broadcast->start, COX_MIN(before, broadcast->end));
    if (broadcast->start == broadcast->end)
        broadcast->origin = broadcast->end; /* a host that keeps up touches few pages */
}

struct cox_outlet cox_outlet_open(const struct cox_broadcast *broadcast)
{
    return (struct cox_outlet){broadcast->start, broadcast->start, broadcast->start, false};
}

void cox_outlet_on_pulse(struct cox_outlet *outlet, const struct cox_pulse *pulse)
{
    outlet->received = COX_MAX(outlet->received, COX_MIN(pulse->received, outlet->sent));
    int64_t needed =
        pulse->taken == COX_INPUT_UNWANTED ? pulse->taken : COX_MIN(pulse->taken, outlet->sent);
    outlet->needed = COX_MAX(outlet->needed, needed);
}

void cox_outlet_send(struct cox_outlet *outlet, const struct cox_broadcast *broadcast,
                     size_t children, struct cox_conn *conn, int64_t operation)
{
    int64_t window = cox_fanout_share_bytes(children);
    while (outlet->needed != COX_INPUT_UNWANTED && !outlet->told_end) {
        const char *data = NULL;
        size_t size = cox_broadcast_peek(broadcast, outlet->sent, &data);
        if (size ? outlet->sent - outlet->received >= window : !broadcast->ended)
            return;
        size = COX_MIN(size, (size_t)COX_MIN(window, FRAME_BYTES));
        cox_conn_send(conn, COX_MSG_INPUT, operation, data, size);
        outlet->sent += (int64_t)size;
        outlet->told_end = !size;
    }
}
