/* The parts of a group, joined by queues that deliver in a seeded order. */
#include "keeper/mpi.h"
#include "keeper/mpi_exchange.h"
#include "keeper/mpi_post.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

enum { MAX_PARTS = 6 };

struct part {
    struct group *group;
    struct cox_mpi_layout layout;
    struct cox_mpi_roster roster;
    struct cox_mpi_exchange *exchange;
    struct cox_buf up, down; /* messages on their way to the lead, and from it */
    struct cox_buf released, log;
};

struct group {
    struct part parts[MAX_PARTS];
    size_t count;
    uint64_t seed;
};

static void on_send(void *arg, size_t to, const void *data, size_t size)
{
    struct part *part = arg;
    assert_in_range(size, 1, COX_MPI_MAX_MESSAGE_BYTES);
    assert_true((to == 0) != (part->layout.own == 0));
    cox_put_bytes(to ? &part->group->parts[to].down : &part->up, data, size);
}

static int on_released(void *arg, enum cox_mpi_fence_kind kind, uint32_t ticket,
                       const struct cox_buf *data, struct cox_error *err)
{
    (void)err;
    struct part *part = arg;
    cox_buf_addf(&part->log, "released %d ticket %u;", kind, ticket);
    cox_buf_truncate(&part->released, 0);
    cox_buf_add(&part->released, data->data, data->size);
    return 0;
}

static void on_wanted(void *arg, uint32_t rank, uint32_t asker)
{
    const struct part *part = arg;
    struct cox_buf data = {0};
    cox_buf_addf(&data, "%u of part %zu", rank, part->layout.own);
    cox_mpi_exchange_supply(part->exchange, rank, asker, &data);
    cox_buf_free(&data);
}

static void on_supplied(void *arg, uint32_t rank, const struct cox_buf *data)
{
    cox_buf_addf(&((struct part *)arg)->log, "%u is %s;", rank, cox_buf_str(data));
}

/* `shape` has a digit for each part, which is its number of ranks. */
static struct group *create(const char *shape)
{
    static const struct cox_mpi_exchange_ops ops = {on_send, on_released, on_wanted, on_supplied};
    struct group *group = cox_alloc(1, sizeof(*group));
    group->count = strlen(shape);
    for (size_t own = 0; own < group->count; own++) {
        struct part *part = &group->parts[own];
        *part = (struct part){.group = group, .layout.own = own};
        for (size_t i = 0; i < group->count; i++) {
            uint32_t ranks = (uint32_t)(shape[i] - '0');
            cox_mpi_layout_add_part(&part->layout, (char[]){(char)('a' + i), '\0'}, ranks);
            cox_mpi_layout_add_program(&part->layout, ranks);
        }
        cox_mpi_roster_init(&part->roster, part->layout.ranks);
        part->exchange = cox_mpi_exchange_create(&part->layout, &part->roster, &ops, part);
    }
    return group;
}

/* `reason` is what the lead must have found. */
static void finish(struct group *group, const char *reason)
{
    assert_string_equal(group->parts[0].roster.reason, reason);
    for (struct part *part = group->parts; part < group->parts + group->count; part++) {
        assert_true(part == group->parts || !part->roster.failed);
        cox_mpi_exchange_destroy(part->exchange);
        cox_mpi_roster_free(&part->roster);
        cox_mpi_layout_free(&part->layout);
        cox_buf_free(&part->up);
        cox_buf_free(&part->down);
        cox_buf_free(&part->released);
        cox_buf_free(&part->log);
    }
    free(group);
}

static void deliver_one(struct cox_buf *queue, struct cox_mpi_exchange *to, size_t from)
{
    if (!queue->size)
        return;
    struct cox_reader reader = {.data = queue->data, .size = queue->size};
    size_t size = 0;
    const char *bytes = cox_get_bytes(&reader, &size);
    char *message = cox_memdup(bytes, size);
    cox_buf_consume(queue, queue->size - reader.size);
    cox_mpi_exchange_receive(to, from, message, size);
    free(message);
}

static void settle(struct group *group)
{
    for (size_t waiting = 1; waiting;) {
        size_t i = 1 + random_below(&group->seed, group->count - 1);
        if (random_below(&group->seed, 2))
            deliver_one(&group->parts[i].up, group->parts[0].exchange, i);
        else
            deliver_one(&group->parts[i].down, group->parts[i].exchange, 0);
        waiting = 0;
        for (const struct part *part = group->parts; part < group->parts + group->count; part++) {
            assert_true(part->down.size < 10 * COX_MPI_MAX_MESSAGE_BYTES); /* the window */
            waiting += part->up.size + part->down.size;
        }
    }
}

/* The part brings `size` times its host's name, to a fence of the `ranks` given as digits. */
static void arrive(struct group *group, size_t part, uint32_t ticket, const char *ranks,
                   size_t size)
{
    struct cox_buf list = {0};
    struct cox_buf data = {0};
    for (; *ranks; ranks++)
        cox_put_u32(&list, (uint32_t)(*ranks - '0'));
    memset(cox_buf_reserve(&data, size), 'a' + (int)part, size);
    cox_buf_commit(&data, size);
    cox_mpi_exchange_fence(group->parts[part].exchange, COX_MPI_PMIX_FENCE, ticket, &list, &data);
    cox_buf_free(&list);
    cox_buf_free(&data);
}

static void expect_log(struct group *group, size_t part, const char *log)
{
    assert_string_equal(cox_buf_str(&group->parts[part].log), log);
    cox_buf_truncate(&group->parts[part].log, 0);
}

static void a_fence_gives_every_part_all_the_data(void **state)
{
    (void)state;
    static const char *const shapes[] = {"11", "2131", "0102", "02", "111111"};
    for (uint64_t seed = 0; seed < 20; seed++) {
        const char *shape = shapes[seed % COX_COUNT(shapes)];
        struct group *group = create(shape);
        group->seed = seed;
        size_t sizes[MAX_PARTS] = {0};
        for (size_t i = 0; i < group->count; i++) {
            sizes[i] = random_below(&group->seed, seed % 3 ? 400000 : 2) * (shape[i] != '0');
            if (shape[i] != '0')
                arrive(group, i, (uint32_t)i + 7, "", sizes[i]);
        }
        settle(group);
        for (size_t i = 0; i < group->count; i++) {
            char log[40];
            snprintf(log, sizeof(log), "released 2 ticket %zu;", i + 7);
            expect_log(group, i, shape[i] == '0' ? "" : log);
            size_t counts[MAX_PARTS] = {0};
            for (size_t at = 0; at < group->parts[i].released.size; at++)
                counts[group->parts[i].released.data[at] - 'a']++;
            if (shape[i] != '0')
                assert_memory_equal(counts, sizes, sizeof(sizes));
        }
        finish(group, "");
    }
}

static void fences_of_some_ranks_wait_for_those_alone(void **state)
{
    (void)state;
    struct group *group = create("121");
    arrive(group, 1, 1, "", 1);
    arrive(group, 1, 2, "13", 1);
    arrive(group, 1, 3, "13", 2);
    arrive(group, 2, 4, "23", 1);
    arrive(group, 0, 5, "", 1);
    settle(group);
    expect_log(group, 1, "");
    arrive(group, 2, 6, "13", 1);
    settle(group);
    expect_log(group, 0, "");
    expect_log(group, 1, "released 2 ticket 2;");
    expect_log(group, 2, "released 2 ticket 6;");
    assert_string_equal(group->parts[1].released.data, "bc");
    finish(group, "");
}

static void any_part_can_ask_any_other(void **state)
{
    (void)state;
    struct group *group = create("1201");
    cox_mpi_exchange_want(group->parts[0].exchange, 2);
    cox_mpi_exchange_want(group->parts[1].exchange, 3);
    cox_mpi_exchange_want(group->parts[3].exchange, 0);
    settle(group);
    expect_log(group, 0, "2 is 2 of part 1;");
    expect_log(group, 1, "3 is 3 of part 3;");
    expect_log(group, 3, "0 is 0 of part 0;");
    finish(group, "");
}

static void the_lead_sees_a_leaver_on_any_host(void **state)
{
    (void)state;
    struct group *group = create("012");
    cox_mpi_exchange_leave(group->parts[2].exchange, 2);
    cox_mpi_exchange_note(group->parts[1].exchange, 0, COX_PMIX, COX_MPI_JOINED);
    settle(group);
    assert_int_equal(group->parts[0].roster.culprit, 2);
    finish(group, "rank 2 exited without calling MPI_Init, where rank 0 waits for it");
}

#define BLAME_B "MPI start-up failed on what b sent: "

static void a_host_speaks_only_for_its_own_ranks(void **state)
{
    (void)state;
    struct group *group = create("111");
    cox_mpi_exchange_leave(group->parts[1].exchange, 2);
    settle(group);
    finish(group, BLAME_B "rank 2 is not its own");

    group = create("111");
    cox_mpi_exchange_supply(group->parts[1].exchange, 1, 2, &(struct cox_buf){0});
    settle(group);
    finish(group, BLAME_B "an answer is to no request");

    for (const char *const *ranks = (const char *[]){"02", "19", NULL}; *ranks; ranks++) {
        group = create("111");
        arrive(group, 1, 1, *ranks, 1);
        settle(group);
        finish(group, BLAME_B "a fence names the wrong ranks");
    }
}

static void what_a_host_can_make_the_lead_hold_is_bounded(void **state)
{
    (void)state;
    struct group *group = create("11");
    arrive(group, 1, 1, "", COX_MPI_LETTER_BYTES_PER_RANK);
    settle(group);
    finish(group, BLAME_B "its ranks bring more than 512 KiB");

    group = create("11");
    for (uint32_t ticket = 0; ticket < 300; ticket++)
        arrive(group, 1, ticket, "", 1);
    settle(group);
    finish(group, BLAME_B "more than 256 fences are open");

    group = create("111");
    for (int i = 0; i < 20; i++) {
        cox_mpi_exchange_want(group->parts[1].exchange, 2);
        deliver_one(&group->parts[1].up, group->parts[0].exchange, 1);
    }
    finish(group, BLAME_B "too many requests wait for their answers");
}

static void a_member_takes_only_what_it_asked_for(void **state)
{
    (void)state;
    struct group *group = create("11");
    struct part *member = &group->parts[1];
    arrive(group, 0, 1, "", 1);
    arrive(group, 1, 1, "", 1);
    deliver_one(&member->up, group->parts[0].exchange, 1);
    deliver_one(&member->down, member->exchange, 0); /* the receipt */
    struct cox_buf again = {0};
    cox_buf_add(&again, member->down.data, member->down.size);
    settle(group);
    deliver_one(&again, member->exchange, 0);
    cox_buf_free(&again);
    expect_log(group, 1, "released 2 ticket 1;");
    assert_non_null(strstr(member->roster.reason, "a fence was ended that our ranks are not at"));
    member->roster.failed = false;
    finish(group, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fence_gives_every_part_all_the_data),
        cmocka_unit_test(fences_of_some_ranks_wait_for_those_alone),
        cmocka_unit_test(any_part_can_ask_any_other),
        cmocka_unit_test(the_lead_sees_a_leaver_on_any_host),
        cmocka_unit_test(a_host_speaks_only_for_its_own_ranks),
        cmocka_unit_test(what_a_host_can_make_the_lead_hold_is_bounded),
        cmocka_unit_test(a_member_takes_only_what_it_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
