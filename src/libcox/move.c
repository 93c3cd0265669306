/* A rank's part in a balance: list its objects, send those that it is told to, unpack those that
 * come, and learn which moves have become final. An old owner keeps its object until then.
 *
 * Two ranks may each be inside `pack` for the other, waiting for credit. So a parcel is credited as
 * soon as it is read, and opened only between the program's calls. */
#include "libcox/objects.h"

#include <stdlib.h>
#include <string.h>

struct piece {
    int64_t id, cost_ns, offset;
    uint32_t fate, size;
};

/* An object that has come in part. A sender has one under way at a time. */
struct partial {
    struct partial *next;
    uint32_t from;
    char *data;
    size_t size, capacity;
};

struct arrival {
    int64_t id;
    uint32_t from, fate;
};

static struct {
    int64_t number;
    struct cox_note *orders, *result;
    bool stopped, deserted; /* by the lead; by the keeper */

    int64_t window, uncredited;
    uint32_t to;        /* of the parcel that is being filled */
    size_t filled;      /* with whole pieces */
    struct piece piece; /* the one after them, while `packing` */
    bool packing, unpacking;

    struct cox_note *parcels, *last_parcel;
    struct partial *partials;
    struct cox_scan unread; /* while `unpacking` */
    struct arrival *arrivals;
    size_t arrived, expected;
    int64_t arrived_bytes;
} move;

static char outgoing[COX_PARCEL_BYTES];

static bool is_over(void)
{
    return move.stopped || move.deserted || move.result;
}

static void keep_parcel(struct cox_note *parcel, struct cox_scan scan)
{
    uint32_t from = cox_scan_u32(&scan);
    int64_t size = (int64_t)scan.size;
    cox_link_send(COX_BALANCE_CREDIT, move.number, &from, sizeof(from), &size, sizeof(size));
    parcel->next = NULL;
    *(move.parcels ? &move.last_parcel->next : &move.parcels) = parcel;
    move.last_parcel = parcel;
}

static void hear(void)
{
    struct cox_note *note = cox_link_await();
    if (!note) {
        move.deserted = true;
        return;
    }
    struct cox_scan scan = {.data = note->data, .size = note->size};
    uint32_t type = note->id == move.number ? note->type : 0;
    if (type == COX_BALANCE_PARCEL) {
        keep_parcel(note, scan);
    } else if (type == COX_BALANCE_ORDERS && !move.orders) {
        move.orders = note;
    } else if (type == COX_BALANCE_RESULT && !move.result) {
        move.result = note;
    } else {
        cox_scan_u32(&scan);
        if (type == COX_BALANCE_CREDIT)
            move.uncredited -= cox_scan_u32(&scan);
        move.stopped |= type == COX_BALANCE_STOP;
        free(note);
    }
}

static int64_t cost_of(const struct cox_object *object, float usual_ns)
{
    return (int64_t)(object->mean_ns < 0 ? usual_ns : object->mean_ns);
}

static void send_stock(float usual_ns)
{
    uint32_t flags = cox_own.pack ? COX_STOCK_TAKES_OBJECTS : 0;
    struct cox_slate slate = {.data = outgoing, .capacity = sizeof(outgoing)};
    for (size_t i = 0; i < cox_own.slot_count; i++) {
        if (!cox_own.slots[i].used)
            continue;
        cox_slate_i64(&slate, cox_own.slots[i].id);
        cox_slate_i64(&slate, cost_of(&cox_own.slots[i], usual_ns));
        if (slate.size == slate.capacity) {
            cox_link_send(COX_BALANCE_STOCK, move.number, &flags, sizeof(flags), outgoing,
                          slate.size);
            slate.size = 0;
        }
    }
    flags |= COX_STOCK_IS_LAST;
    cox_link_send(COX_BALANCE_STOCK, move.number, &flags, sizeof(flags), outgoing, slate.size);
}

/* Receiving */

static enum cox_fate unpack(uint32_t from, const struct piece *last, const char *data, size_t size)
{
    if (!cox_own.unpack || cox_object_find(last->id))
        return COX_FATE_UNPACK_FAILED;
    struct cox_object *object = cox_object_insert(last->id);
    if (!object)
        return COX_FATE_NO_MEMORY;
    move.unread = (struct cox_scan){.data = data, .size = size};
    move.unpacking = true;
    int failure = cox_own.unpack(cox_own.user, last->id, size);
    move.unpacking = false;
    if (failure) {
        cox_object_erase(object);
        return COX_FATE_UNPACK_FAILED;
    }
    if (last->cost_ns >= 0 && last->cost_ns <= COX_MAX_OBJECT_NS)
        object->mean_ns = (float)last->cost_ns;
    object->lender = from + 1;
    move.arrived_bytes += (int64_t)size;
    return COX_FATE_WHOLE;
}

int cox_unpack(void *data, size_t size)
{
    if (!move.unpacking)
        return cox_lib_fail("cox_unpack is called outside an unpack function");
    if (size > move.unread.size)
        return cox_lib_fail("cox_unpack is asked for %zu bytes, and %zu are left", size,
                            move.unread.size);
    if (size)
        memcpy(data, move.unread.data, size);
    move.unread.data += size;
    move.unread.size -= size;
    return 0;
}

static struct partial *take_partial(uint32_t from)
{
    struct partial **place = &move.partials;
    while (*place && (*place)->from != from)
        place = &(*place)->next;
    struct partial *partial = *place;
    if (partial)
        *place = partial->next;
    return partial;
}

static void free_partial(struct partial *partial)
{
    if (partial)
        free(partial->data);
    free(partial);
}

/* What has come of the object, with this piece. NULL if any of it found no memory. */
static struct partial *extend(uint32_t from, const struct piece *piece, const char *data)
{
    struct partial *partial = take_partial(from);
    if (!partial && !(partial = calloc(1, sizeof(*partial))))
        return NULL;
    size_t size = partial->size + piece->size;
    if (size >= partial->capacity) {
        char *room = realloc(partial->data, size + size / 4 + 1);
        partial->data = room ? room : partial->data;
        partial->capacity = room ? size + size / 4 + 1 : 0;
    }
    if (!partial->capacity || piece->offset != (int64_t)partial->size) {
        free_partial(partial);
        return NULL;
    }
    memcpy(partial->data + partial->size, data, piece->size);
    partial->size = size;
    partial->from = from;
    return partial;
}

static void take_piece(uint32_t from, const struct piece *piece, const char *data)
{
    bool is_alone = piece->offset == 0 && piece->fate != COX_FATE_UNDER_WAY;
    struct partial *partial = is_alone ? NULL : extend(from, piece, data);
    if (piece->fate == COX_FATE_UNDER_WAY) {
        if (partial) {
            partial->next = move.partials;
            move.partials = partial;
        }
        return;
    }
    enum cox_fate fate = COX_FATE_NO_MEMORY;
    if (piece->fate != COX_FATE_WHOLE)
        fate = COX_FATE_PACK_FAILED;
    else if (is_alone)
        fate = unpack(from, piece, data, piece->size);
    else if (partial)
        fate = unpack(from, piece, partial->data, partial->size);
    free_partial(partial);
    move.arrivals[move.arrived++] = (struct arrival){piece->id, from, fate};
}

static void open_parcels(void)
{
    for (struct cox_note *parcel; (parcel = move.parcels); free(parcel)) {
        move.parcels = parcel->next;
        struct cox_scan scan = {.data = parcel->data, .size = parcel->size};
        uint32_t from = cox_scan_u32(&scan);
        while (scan.size && from < (uint32_t)cox_self.ranks && move.arrived < move.expected) {
            struct piece piece = {.id = cox_scan_i64(&scan)};
            piece.cost_ns = cox_scan_i64(&scan);
            piece.offset = cox_scan_i64(&scan);
            piece.fate = cox_scan_u32(&scan);
            size_t size;
            const char *data = cox_scan_bytes(&scan, &size);
            piece.size = (uint32_t)size;
            if (scan.failed)
                break;
            take_piece(from, &piece, data);
        }
    }
}

/* Sending */

static void send_parcel(void)
{
    while (move.filled && move.uncredited >= move.window && !is_over())
        hear();
    if (move.filled && !is_over())
        cox_link_send(COX_BALANCE_PARCEL, move.number, &move.to, sizeof(move.to), outgoing,
                      move.filled);
    move.uncredited += (int64_t)move.filled;
    move.filled = 0;
}

static void end_piece(enum cox_fate fate)
{
    move.piece.fate = fate;
    memcpy(outgoing + move.filled, &move.piece, sizeof(move.piece));
    move.filled += sizeof(move.piece) + move.piece.size;
    move.piece.offset += move.piece.size;
    move.piece.size = 0;
    if (move.filled + sizeof(move.piece) >= sizeof(outgoing))
        send_parcel();
}

int cox_pack(const void *data, size_t size)
{
    if (!move.packing)
        return cox_lib_fail("cox_pack is called outside a pack function");
    for (size_t done = 0; done < size && !is_over();) {
        size_t at = move.filled + sizeof(move.piece) + move.piece.size;
        size_t taken = size - done < sizeof(outgoing) - at ? size - done : sizeof(outgoing) - at;
        memcpy(outgoing + at, (const char *)data + done, taken);
        move.piece.size += (uint32_t)taken;
        done += taken;
        if (at + taken == sizeof(outgoing))
            end_piece(COX_FATE_UNDER_WAY);
    }
    return is_over() ? cox_lib_fail("the balance has been called off") : 0;
}

static void send_object(int64_t id, uint32_t to)
{
    if (to != move.to)
        send_parcel();
    move.to = to;
    const struct cox_object *object = cox_object_find(id);
    bool is_ours = object && !object->lender;
    move.piece = (struct piece){.id = id, .cost_ns = is_ours ? cost_of(object, -1) : -1};
    move.packing = true;
    bool packed = is_ours && cox_own.pack(cox_own.user, id) == 0;
    move.packing = false;
    end_piece(packed ? COX_FATE_WHOLE : COX_FATE_PACK_FAILED);
}

static void follow_orders(void)
{
    struct cox_scan scan = {.data = move.orders->data, .size = move.orders->size};
    uint32_t expected = cox_scan_u32(&scan);
    move.window = cox_scan_u32(&scan);
    if (expected <= COX_MAX_MOVES && (move.arrivals = calloc(expected + 1, sizeof(struct arrival))))
        move.expected = expected;
    while (scan.size && !scan.failed && !is_over()) {
        int64_t id = cox_scan_i64(&scan);
        uint32_t to = cox_scan_u32(&scan);
        if (!scan.failed)
            send_object(id, to);
        open_parcels();
    }
    send_parcel();
    for (open_parcels(); move.arrived < move.expected && !is_over(); open_parcels())
        hear();
    move.expected = move.arrived; /* what comes after the receipt is left unopened */
    cox_link_send(COX_BALANCE_RECEIPT, move.number, &move.arrived_bytes, sizeof(move.arrived_bytes),
                  move.arrivals, move.arrived * sizeof(struct arrival));
}

/* Ending */

static void make_final(int64_t id, uint32_t from, uint32_t to)
{
    struct cox_object *object = cox_object_find(id);
    if (object && from == (uint32_t)cox_self.rank)
        cox_object_erase(object);
    else if (object)
        object->lender = 0;
    if (cox_own.moved)
        cox_own.moved(cox_own.user, id, (int)from, (int)to);
}

static int take_result(void)
{
    if (!move.result)
        return cox_lib_fail("the job's keeper has gone");
    struct cox_scan scan = {.data = move.result->data, .size = move.result->size};
    uint32_t teller = cox_scan_u32(&scan), ranks = (uint32_t)cox_self.ranks;
    size_t size;
    const char *trouble = cox_scan_bytes(&scan, &size);
    while (scan.size && !scan.failed) {
        int64_t id = cox_scan_i64(&scan);
        uint32_t from = cox_scan_u32(&scan), to = cox_scan_u32(&scan);
        if (!scan.failed && from < ranks && to < ranks)
            make_final(id, from, to);
    }
    bool tells = size && teller == (uint32_t)cox_self.rank;
    return tells ? cox_lib_fail("%.*s", (int)size, trouble) : 0;
}

/* A copy whose move has not become final goes back, since its old owner still has the object. */
static void give_back(void)
{
    for (size_t i = 0; i < move.arrived; i++) {
        const struct cox_object *object = cox_object_find(move.arrivals[i].id);
        if (object && object->lender)
            make_final(object->id, (uint32_t)cox_self.rank, object->lender - 1);
    }
}

int cox_objects_balance(int64_t number)
{
    cox_meter_settle();
    cox_own.moving = true;
    move.number = number;
    send_stock(cox_meter_report());
    while (!move.orders && !move.result && !move.deserted)
        hear();
    if (move.orders)
        follow_orders();
    for (open_parcels(); !move.result && !move.deserted; open_parcels())
        hear();
    int result = take_result();
    give_back();

    while (move.partials)
        free_partial(take_partial(move.partials->from));
    if (move.arrived)
        cox_objects_remeasure(); /* this host may be faster or slower */
    free(move.arrivals);
    free(move.orders);
    free(move.result);
    memset(&move, 0, sizeof(move));
    cox_own.moving = false;
    cox_meter_report();
    if (cox_own.pack)
        cox_link_send(COX_BALANCE_ENLIST, 0, NULL, 0, NULL, 0);
    return result;
}
