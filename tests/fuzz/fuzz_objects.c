/* What a rank is told during a balance. An input is messages, each a `u32` type and its bytes; when
 * they run out, the keeper has gone. Whatever they say, the program and libcox must agree on which
 * objects are here, and none may be here twice. */
#include "fuzz.h"
#include "libcox/objects.h"
#include "link/wire.h"

enum { RANK = 1, RANKS = 3, NUMBER = 5, OURS = 4, MOST_HELD = 4096 };

struct cox_self cox_self = {.rank = RANK, .ranks = RANKS};

static struct cox_reader input;
static int64_t held[MOST_HELD];
static size_t held_count;

int cox_lib_fail(const char *fmt, ...)
{
    (void)fmt;
    return -1;
}

void cox_init_once(void)
{
}

bool cox_link_send(uint32_t type, int64_t id, const void *head, size_t head_size, const void *body,
                   size_t body_size)
{
    (void)id;
    assert(type != COX_BALANCE_PARCEL || body_size <= COX_PARCEL_BYTES);
    free(cox_memdup(head_size ? head : "", head_size)); /* so that ASan sees them read */
    free(cox_memdup(body_size ? body : "", body_size));
    return true;
}

struct cox_note *cox_link_await(void)
{
    uint32_t type = cox_get_u32(&input);
    size_t size = 0;
    const char *data = cox_get_bytes(&input, &size);
    if (input.failed)
        return NULL;
    struct cox_note *note = cox_alloc(1, sizeof(*note) + size);
    *note = (struct cox_note){.type = type & 255, .id = NUMBER + (type >> 31), .size = size};
    memcpy(note->data, data, size);
    return note;
}

static int64_t *find(int64_t id)
{
    for (size_t i = 0; i < held_count; i++)
        if (held[i] == id)
            return &held[i];
    return NULL;
}

static int pack(void *user, int64_t id)
{
    (void)user;
    static const char bytes[2 * COX_PARCEL_BYTES];
    assert(find(id));
    return cox_pack(bytes, id == 0 ? sizeof(bytes) : 10) < 0 || id == 1;
}

static int unpack(void *user, int64_t id, size_t size)
{
    (void)user;
    assert(!find(id));
    char *data = cox_alloc(size + 1, 1);
    assert(cox_unpack(data, size) == 0 && cox_unpack(data, 1) < 0);
    bool fails = data[0] == '!' || held_count == MOST_HELD;
    free(data);
    if (!fails)
        held[held_count++] = id;
    return fails;
}

static void moved(void *user, int64_t id, int from, int to)
{
    (void)user;
    assert(from >= 0 && from < RANKS && to >= 0 && to < RANKS);
    int64_t *place = find(id);
    if (place && from == RANK)
        *place = held[--held_count];
}

void fuzz_try(const char *data, size_t size)
{
    input = (struct cox_reader){.data = data, .size = size};
    cox_objects(pack, unpack, moved, NULL);
    for (held_count = 0; held_count < OURS; held_count++)
        cox_object_add(held[held_count] = (int64_t)held_count);
    while (!input.failed)
        cox_objects_balance(NUMBER);
    assert(cox_own.count == held_count);
    for (size_t i = 0; i < held_count; i++)
        assert(cox_object_find(held[i]) && !cox_object_find(held[i])->lender);
    cox_objects_finish();
}

static void add_message(struct cox_buf *seed, uint32_t type, struct cox_buf *payload)
{
    cox_put_u32(seed, type);
    cox_put_bytes(seed, payload->data, payload->size);
    cox_buf_free(payload);
}

static void add_piece(struct cox_buf *parcel, int64_t id, int64_t offset, enum cox_fate fate,
                      const char *text)
{
    cox_put_i64(parcel, id);
    cox_put_i64(parcel, 1000);
    cox_put_i64(parcel, offset);
    cox_put_u32(parcel, fate);
    cox_put_bytes(parcel, text, strlen(text));
}

void fuzz_sow(void)
{
    struct cox_buf seed = {0}, out = {0};
    cox_put_u32(&out, 0);
    add_piece(&out, 7, 0, COX_FATE_WHOLE, "seven");
    add_piece(&out, 8, 0, COX_FATE_UNDER_WAY, "eig");
    add_message(&seed, COX_BALANCE_PARCEL, &out);
    cox_put_u32(&out, 3);
    cox_put_u32(&out, 2 * COX_PARCEL_BYTES);
    for (int64_t id = 0; id < 3; id++) {
        cox_put_i64(&out, id);
        cox_put_u32(&out, 2);
    }
    add_message(&seed, COX_BALANCE_ORDERS, &out);
    cox_put_u32(&out, 2);
    cox_put_i64(&out, COX_PARCEL_BYTES);
    add_message(&seed, COX_BALANCE_CREDIT, &out);
    cox_put_u32(&out, 0);
    add_piece(&out, 8, 3, COX_FATE_WHOLE, "ht");
    add_piece(&out, 9, 0, COX_FATE_WHOLE, "!");
    add_message(&seed, COX_BALANCE_PARCEL, &out);
    add_message(&seed, COX_BALANCE_STOP, &out);
    cox_put_u32(&out, RANK);
    cox_put_bytes(&out, "trouble", 7);
    static const uint32_t moves[][3] = {{0, RANK, 2}, {8, 0, RANK}};
    for (size_t i = 0; i < COX_COUNT(moves); i++) {
        cox_put_i64(&out, moves[i][0]);
        cox_put_u32(&out, moves[i][1]);
        cox_put_u32(&out, moves[i][2]);
    }
    add_message(&seed, COX_BALANCE_RESULT, &out);

    fuzz_try(seed.data, seed.size);
    assert(held_count == OURS && find(8) && !find(7) && !find(0)); /* 7 was given back */
    fuzz_seed(&seed);
}
