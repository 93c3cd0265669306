/* What the parts of an MPI group send one another. An input is our own part's number, and then
 * messages, each after the number of its sender. */
#include "fuzz.h"
#include "keeper/mpi.h"
#include "keeper/mpi_exchange.h"
#include "keeper/mpi_network.h"

static const uint32_t part_ranks[] = {1, 2, 0, 1};
enum { PARTS = COX_COUNT(part_ranks), RANKS = 4 };

struct part {
    struct cox_mpi_layout layout;
    struct cox_mpi_roster roster;
    struct cox_mpi_exchange *exchange;
    struct cox_buf *record; /* of what it sends, when that is to be a seed */
};

static void on_send(void *arg, size_t to, const void *data, size_t size)
{
    const struct part *part = arg;
    assert(size <= COX_MPI_MAX_MESSAGE_BYTES);
    assert(part->layout.own ? to == 0 : to > 0 && to < PARTS && part_ranks[to]);
    if (part->record) {
        cox_put_u32(part->record, (uint32_t)part->layout.own);
        cox_put_bytes(part->record, data, size);
    }
}

static const struct cox_mpi_network network = {
    .id = "boot/1", .interfaces = {{"eth0", 1}, {"docker0", 2}}, .count = 2};

static int on_released(void *arg, enum cox_mpi_fence_kind kind, uint32_t ticket,
                       const struct cox_buf *data, struct cox_error *err)
{
    (void)arg;
    (void)ticket;
    (void)err;
    assert(kind < COX_MPI_FENCE_KINDS);
    struct cox_strv env = {0};
    cox_mpi_network_apply(&network, data, (struct cox_mpi_network_choices){0}, &env);
    cox_strv_free(&env);
    return 0;
}

static void on_wanted(void *arg, uint32_t rank, uint32_t asker)
{
    const struct part *part = arg;
    assert(cox_mpi_layout_holds(&part->layout, part->layout.own, rank));
    cox_mpi_exchange_supply(part->exchange, rank, asker, &(struct cox_buf){"found", 5, 6});
}

static void on_supplied(void *arg, uint32_t rank, const struct cox_buf *data)
{
    (void)arg;
    (void)rank;
    (void)data;
}

/* It starts at a fence of each kind, and with a request open. */
static void open_part(struct part *part, size_t own, struct cox_buf *record)
{
    static const struct cox_mpi_exchange_ops ops = {on_send, on_released, on_wanted, on_supplied};
    *part = (struct part){.layout.own = own, .record = record};
    cox_mpi_layout_add_program(&part->layout, RANKS);
    for (size_t i = 0; i < PARTS; i++)
        cox_mpi_layout_add_part(&part->layout, "host", part_ranks[i]);
    cox_mpi_roster_init(&part->roster, RANKS);
    part->exchange = cox_mpi_exchange_create(&part->layout, &part->roster, &ops, part);
    struct cox_buf data = {0};
    cox_mpi_network_describe(&network, &data);
    for (enum cox_mpi_fence_kind kind = 0; kind < COX_MPI_FENCE_KINDS; kind++)
        cox_mpi_exchange_fence(part->exchange, kind, 1, NULL, &data);
    cox_buf_free(&data);
    cox_mpi_exchange_want(part->exchange, own == 1 ? 0 : 1);
}

static void close_part(struct part *part)
{
    cox_mpi_exchange_destroy(part->exchange);
    cox_mpi_roster_free(&part->roster);
    cox_mpi_layout_free(&part->layout);
}

static void feed(const struct part *part, struct cox_reader reader)
{
    while (reader.size && !reader.failed) {
        uint32_t from = cox_get_u32(&reader);
        size_t size = 0;
        const char *bytes = cox_get_bytes(&reader, &size);
        char *message = memcpy(cox_alloc(size, 1), bytes, size); /* so that ASan sees its end */
        cox_mpi_exchange_receive(part->exchange, from, message, size);
        free(message);
    }
    assert(part->roster.culprit < RANKS);
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_reader reader = {.data = data, .size = size};
    struct part part;
    open_part(&part, cox_get_u32(&reader) % 2, NULL);
    feed(&part, reader);
    close_part(&part);
}

void fuzz_sow(void)
{
    struct cox_buf to_lead = {0};
    struct part part;
    cox_put_u32(&to_lead, 0);
    for (size_t own = 1; own < PARTS; own += 2) {
        open_part(&part, own, &to_lead);
        uint32_t rank = cox_mpi_layout_local(&part.layout).first;
        struct cox_buf ranks = {0};
        cox_put_u32(&ranks, 1);
        cox_put_u32(&ranks, 3);
        cox_mpi_exchange_fence(part.exchange, COX_MPI_PMIX_FENCE, 2, &ranks, &ranks);
        if (own == 1)
            cox_mpi_exchange_supply(part.exchange, rank, 0, &ranks);
        cox_mpi_exchange_note(part.exchange, rank, COX_PMIX, COX_MPI_JOINED);
        cox_mpi_exchange_note(part.exchange, rank, COX_PMIX, COX_MPI_FINALIZED);
        cox_mpi_exchange_leave(part.exchange, rank);
        cox_buf_free(&ranks);
        close_part(&part);
    }
    struct cox_buf to_member = {0};
    cox_put_u32(&to_member, 1);
    open_part(&part, 0, &to_member);
    feed(&part, (struct cox_reader){.data = to_lead.data + 4, .size = to_lead.size - 4});
    assert(!part.roster.failed);
    close_part(&part);
    fuzz_seed(&to_lead);
    fuzz_seed(&to_member);
}
