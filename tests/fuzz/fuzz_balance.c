/* What ranks and members say to the lead's balancing mate. An input is events, each a `u32` type, a
 * `u32` rank and bytes. The last rank is on another host. In the end all leave, and every balance
 * that began must have ended. */
#include "fuzz.h"
#include "keeper/balance/message.h"
#include "keeper/site.h"
#include "keeper/steer/helm.h"

#include <event2/event.h>

/* The stand-ins for the deck and the helm ignore most of what they are given. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

enum { RANKS = 3, LEAVE = 1, NEXT_ENTRY = 2 };

static const struct cox_mate *const balancing = &cox_balancing_mate;
static struct cox_player players[RANKS];
static const struct cox_cast cast = {.launch = 1, .ranks = RANKS, .players = players};
static struct cox_seat seats[RANKS - 1];
static void *state;
static json_t *entry;
static int64_t latest, moved;

const struct cox_cast *cox_helm_cast(const struct cox_helm *helm)
{
    return &cast;
}

bool cox_helm_is_busy(const struct cox_helm *helm)
{
    return false;
}

void cox_helm_touch(struct cox_helm *helm)
{
}

void cox_helm_steer(struct cox_helm *helm, json_t *request)
{
    json_decref(request);
}

const json_t *cox_helm_entry(const struct cox_helm *helm, int64_t number)
{
    return number == latest ? entry : NULL;
}

int cox_helm_amend(struct cox_helm *helm, int64_t number, json_t *fields, struct cox_error *err)
{
    const json_t *moves = json_object_get(fields, "moves");
    for (size_t i = 0; i < json_array_size(moves); i++)
        assert(!players[cox_json_int(json_array_get(moves, i), "to", -1)].left);
    moved += cox_json_int(fields, "moved", 0);
    json_decref(fields);
    return number % 4 ? 0 : cox_fail(err, 1, "the disk is full");
}

void *cox_deck_mate(const struct cox_deck *deck, const struct cox_mate *mate)
{
    return state;
}

void cox_deck_send(struct cox_deck *deck, size_t part, uint32_t type, const void *data, size_t size)
{
    abort(); /* the lead has no need of it */
}

void cox_deck_post(struct cox_deck *deck, uint32_t rank, const struct cox_frame *frame)
{
    assert(rank < RANKS);
}

void cox_deck_post_all(struct cox_deck *deck, const struct cox_frame *frame)
{
}

struct cox_seat *cox_deck_seat(const struct cox_deck *deck, uint32_t rank)
{
    return rank < COX_COUNT(seats) ? &seats[rank] : NULL;
}

void cox_seat_post(struct cox_seat *seat, const struct cox_frame *frame)
{
}

/* NOLINTEND(misc-unused-parameters) */

static void leave(uint32_t rank)
{
    players[rank].left = true;
    balancing->cast_changed(state, rank);
}

/* The bytes are a steer's `balance`, or if that is refused, a replayed entry. */
static void next_entry(struct cox_deck *deck, const char *data, size_t size)
{
    struct cox_error err;
    json_t *given = cox_json_parse(data, size, &err);
    json_t *wish = given ? cox_balancing_check(deck, given, &err) : NULL;
    json_decref(entry);
    entry = wish ? json_pack("{s:o}", "balance", wish)
                 : json_pack("{s:{},s:b,s:O?}", "balance", "replayed", true, "moves", given);
    json_decref(given);
    latest++;
}

static void happen(struct cox_deck *deck, uint32_t type, uint32_t rank, const char *data,
                   size_t size)
{
    struct cox_frame frame = {type, latest, data, size};
    if (type == LEAVE)
        leave(rank);
    else if (type == NEXT_ENTRY)
        next_entry(deck, data, size);
    else if (type >= balancing->first_type && type < balancing->end_type && rank < COX_COUNT(seats))
        balancing->from_seat(state, &seats[rank], &frame);
    else if (type >= balancing->first_type && type < balancing->end_type)
        balancing->from_part(state, 1, &frame);
}

static bool is_balancing(void)
{
    json_t *offer = json_object();
    balancing->describe(state, offer);
    bool balancing = cox_json_bool(json_object_get(offer, "balance"), "balancing");
    json_decref(offer);
    return balancing;
}

void fuzz_try(const char *data, size_t size)
{
    static struct cox_site site;
    static struct cox_shared shared;
    static struct cox_spec spec;
    static const struct cox_task task = {.spec = &spec};
    site.base = site.base ? site.base : event_base_new();
    struct cox_deck deck = {.site = &site, .task = &task, .helm = (struct cox_helm *)&site};
    state = balancing->create(&deck);
    latest = moved = 0;
    for (uint32_t rank = 0; rank < RANKS; rank++)
        players[rank] = (struct cox_player){.joined = true};
    for (uint32_t rank = 0; rank < COX_COUNT(seats); rank++)
        seats[rank] = (struct cox_seat){.rank = rank, .launch = 1, .shared = &shared};

    struct cox_reader reader = {.data = data, .size = size};
    while (reader.size && !reader.failed) {
        uint32_t type = cox_get_u32(&reader) & 255, rank = cox_get_u32(&reader) % RANKS;
        size_t length = 0;
        const char *bytes = cox_get_bytes(&reader, &length);
        char *copy = cox_memdup(length ? bytes : "", length);
        happen(&deck, type, rank, copy, length);
        free(copy);
        is_balancing();
    }
    for (uint32_t rank = 0; rank < RANKS; rank++)
        leave(rank);
    for (uint32_t rank = 0; rank < RANKS; rank++)
        players[rank].left = false;
    assert(!is_balancing());
    balancing->destroy(state);
    json_decref(entry);
    entry = NULL;
}

static void add_event(struct cox_buf *seed, uint32_t type, uint32_t rank, struct cox_buf *payload)
{
    struct cox_buf bytes = {0};
    if (rank == RANKS - 1) {
        cox_put_u32(&bytes, 1);
        cox_put_u32(&bytes, rank);
        cox_put_i64(&bytes, 1);
    }
    cox_buf_add(&bytes, cox_buf_str(payload), payload->size);
    cox_put_u32(seed, type);
    cox_put_u32(seed, rank);
    cox_put_bytes(seed, cox_buf_str(&bytes), bytes.size);
    cox_buf_free(&bytes);
    cox_buf_free(payload);
}

/* Rank 0 has three objects, and the others confirm whichever they may have been sent. */
static void sow_balance(const char *wish)
{
    struct cox_buf seed = {0}, out = {0};
    add_event(&seed, COX_BALANCE_ENLIST, 0, &out);
    cox_buf_add_str(&out, wish);
    add_event(&seed, NEXT_ENTRY, 0, &out);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        cox_put_u32(&out, COX_STOCK_IS_LAST | COX_STOCK_TAKES_OBJECTS);
        for (int64_t id = 0; rank == 0 && id < 3; id++) {
            cox_put_i64(&out, id);
            cox_put_i64(&out, 1000);
        }
        add_event(&seed, COX_BALANCE_STOCK, rank, &out);
    }
    cox_put_u32(&out, 2);
    add_event(&seed, COX_BALANCE_PARCEL, 0, &out);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        cox_put_i64(&out, 10);
        for (int64_t id = 0; id < 3; id++) {
            cox_put_i64(&out, id);
            cox_put_u32(&out, 0);
            cox_put_u32(&out, COX_FATE_WHOLE);
        }
        add_event(&seed, COX_BALANCE_RECEIPT, rank, &out);
    }
    fuzz_try(seed.data, seed.size);
    assert(moved == 2);
    fuzz_seed(&seed);
}

void fuzz_sow(void)
{
    sow_balance("{}");
    sow_balance("{\"strategy\": \"greedy\", \"threshold\": 0.5}");
    sow_balance("[{\"from\": 0, \"to\": 1, \"objects\": [0, 2, 9]}]");
}
