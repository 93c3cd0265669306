#include "unit.h"

#include "link/loan.h"
#include "sched/deadlock.h"
#include "sched/lending.h"

#include <string.h>

enum { MOST_TASKS = 64 };

/* One host as its agent and the server each see it, with one context on it. */
struct world {
    struct cox_slots agent;
    struct cox_sitter *sitters[MOST_TASKS];
    size_t count;
    int64_t now_us, granted_us, held_us;
};

static struct cox_bench bench_of(struct world *world)
{
    return (struct cox_bench){world->sitters, world->count};
}

static int64_t cpus_charged(struct world *world)
{
    int64_t cpus = 0;
    cox_lending_share(bench_of(world));
    for (size_t i = 0; i < world->count; i++)
        cpus += world->sitters[i]->needs.cpus - world->sitters[i]->shared.cpus;
    return cpus;
}

/* As the server does. Whatever it counts room for, the agent must be able to name. */
static struct cox_sitter *start(struct world *world, struct cox_resources needs,
                                struct cox_borrower borrower)
{
    struct cox_claim spare = cox_lending_spare(bench_of(world), borrower);
    struct cox_claim lent = cox_claim_take(&spare, needs);
    int64_t free_cpus = borrower.allocation ? 0 : world->agent.total.cpus - cpus_charged(world);
    if (world->count == MOST_TASKS || cox_claim_size(&lent).cpus + free_cpus < needs.cpus)
        return NULL;
    struct cox_sitter *sitter = cox_alloc(1, sizeof(*sitter));
    *sitter = (struct cox_sitter){.needs = needs,
                                  .started_us = world->now_us,
                                  .is_allocation = borrower.is_allocation,
                                  .allocation =
                                      borrower.is_allocation ? world->now_us : borrower.allocation};
    assert_true(cox_slots_choose_with(&world->agent, needs, &lent, &sitter->slots));
    cox_slots_hold(&world->agent, &sitter->slots);
    return world->sitters[world->count++] = sitter;
}

static void end(struct world *world, size_t index)
{
    struct cox_sitter *sitter = world->sitters[index];
    world->granted_us += cox_sitter_granted_us(bench_of(world), sitter, world->now_us);
    cox_slots_release(&world->agent, &sitter->slots);
    memmove(&world->sitters[index], &world->sitters[index + 1],
            (--world->count - index) * sizeof(struct cox_sitter *));
    free(sitter);
}

static void take_random_step(struct world *world, uint64_t *seed)
{
    size_t index = world->count ? random_below(seed, world->count) : 0;
    struct cox_sitter *some = world->count ? world->sitters[index] : NULL;
    size_t step = random_below(seed, 8);
    struct cox_borrower borrower = {.is_allocation = step == 0, .stalled = step == 1};
    if (step == 2 && some && some->is_allocation)
        borrower.allocation = some->allocation;
    if (step < 4 || !some)
        start(world, (struct cox_resources){1 + (int64_t)random_below(seed, 3), 0, 0}, borrower);
    else if (step < 7)
        some->blocked = step < 6 && !some->is_allocation;
    else
        end(world, index);
}

static void test_the_server_counts_each_slot_that_the_agent_holds_once(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 200; trial++) {
        uint64_t seed = trial;
        struct world world = {.agent.total.cpus = 1 + (int64_t)(trial % 7), .now_us = 1};
        for (int step = 0; step < 150; step++, world.now_us++) {
            take_random_step(&world, &seed);
            assert_int_equal(cpus_charged(&world), cox_claim_size(&world.agent.held).cpus);
            world.held_us += cpus_charged(&world);
        }
        while (world.count)
            end(&world, random_below(&seed, world.count));
        assert_int_equal(cox_claim_size(&world.agent.held).cpus, 0);
        assert_int_equal(world.granted_us, world.held_us);
    }
}

static void test_a_recursion_needs_one_slot_and_has_one_task_awake(void **state)
{
    (void)state;
    struct world world = {.agent.total.cpus = 1, .now_us = 1};
    struct cox_resources one = {1, 0, 0};
    for (int depth = 0; depth < MOST_TASKS - 1; depth++) {
        struct cox_sitter *task = start(&world, one, (struct cox_borrower){0});
        assert_non_null(task);
        assert_null(start(&world, one, (struct cox_borrower){0}));
        task->blocked = true;
    }
    while (world.count)
        end(&world, world.count - 1);
}

static void test_an_allocation_is_kept_for_its_own_tasks(void **state)
{
    (void)state;
    struct world world = {.agent.total = {4, 100, 2}, .now_us = 7};
    start(&world, (struct cox_resources){4, 100, 2}, (struct cox_borrower){.is_allocation = true});
    struct cox_borrower own = {.allocation = 7};
    struct cox_sitter *task = start(&world, (struct cox_resources){1, 30, 1}, own);
    task->blocked = true;
    cox_lending_share(bench_of(&world));
    assert_memory_equal(&task->shared, &task->needs, sizeof(task->needs));
    const struct {
        struct cox_borrower borrower;
        struct cox_resources spare;
    } cases[] = {{own, {4, 70, 1}},
                 {{0}, {1, 0, 0}},
                 {{.stalled = true}, {4, 0, 0}},
                 {{.stalled = true, .is_allocation = true}, {1, 0, 0}},
                 {{.allocation = 8}, {0, 0, 0}}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_claim spare = cox_lending_spare(bench_of(&world), cases[i].borrower);
        struct cox_resources size = cox_claim_size(&spare);
        assert_memory_equal(&size, &cases[i].spare, sizeof(size));
    }
    while (world.count)
        end(&world, 0);
}

static void test_a_user_is_charged_for_all_that_computes_and_no_loan_twice(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 500; trial++) {
        uint64_t seed = trial;
        struct cox_member members[8];
        struct cox_member *list[COX_COUNT(members)];
        int64_t awake = 0;
        int64_t own = 0;
        int64_t charged = 0;
        for (size_t i = 0; i < COX_COUNT(members); i++) {
            bool is_allocation = !random_below(&seed, 5);
            members[i] = (struct cox_member){
                .needs = {1, 1 + (int64_t)random_below(&seed, 4), 0},
                .blocked = !is_allocation && random_below(&seed, 2),
                .is_allocation = is_allocation,
                .on_credit = random_below(&seed, 2),
                .allocation = is_allocation ? (int64_t)i + 1 : (int64_t)random_below(&seed, 9)};
            list[i] = &members[i];
            awake += members[i].blocked || is_allocation ? 0 : members[i].needs.cpus;
            own += members[i].on_credit ? 0 : members[i].needs.cpus;
        }
        cox_lending_relieve(list, COX_COUNT(list));
        for (size_t i = 0; i < COX_COUNT(members); i++)
            charged += members[i].needs.cpus - members[i].relief.cpus;
        assert_int_equal(charged, COX_MAX(awake, own));
    }
}

enum { PARTIES = 4, HOSTS = 2 };

struct knot {
    struct cox_offer offers[HOSTS], *list[HOSTS];
    struct cox_spec specs[PARTIES];
    struct cox_pin pins[PARTIES];
    struct cox_wish wishes[PARTIES];
    struct cox_party parties[PARTIES];
};

static void tie(struct knot *knot, uint64_t seed)
{
    for (size_t i = 0; i < HOSTS; i++) {
        knot->list[i] = &knot->offers[i];
        knot->offers[i] = (struct cox_offer){.total = {4, 8, 0}, .host = &knot->offers[i]};
    }
    for (size_t i = 0; i < PARTIES; i++) {
        knot->specs[i] = (struct cox_spec){.ranks = 1 + (uint32_t)random_below(&seed, 4),
                                           .cpus_per_rank = 1,
                                           .mem_bytes = (int64_t)random_below(&seed, 9)};
        knot->pins[i] = (struct cox_pin){
            knot->list[i % HOSTS],
            {1 + (int64_t)random_below(&seed, 2), (int64_t)random_below(&seed, 5), 0}};
        knot->wishes[i] = (struct cox_wish){
            .spec = &knot->specs[i], .span = {1, 1}, .offers = knot->list, .offer_count = HOSTS};
        knot->parties[i] = (struct cox_party){&knot->pins[i], 1, &knot->wishes[i], 1, false};
    }
}

/* Whether, in some order, parties can end until this one does. `alive` has a bit for each. */
static bool can_end(const struct knot *knot, size_t party, unsigned alive)
{
    for (size_t next = 0; next < PARTIES; next++) {
        for (size_t host = 0; alive >> next & 1 && host < HOSTS; host++) {
            struct cox_resources left = knot->offers[host].total;
            for (size_t i = host; i < PARTIES; i += HOSTS)
                cox_resources_add(&left, knot->pins[i].held, -(int64_t)(alive >> i & 1));
            left.cpus += next % HOSTS == host ? knot->pins[next].held.cpus : 0;
            if (left.cpus >= knot->specs[next].ranks &&
                left.mem_bytes >= knot->specs[next].mem_bytes &&
                (next == party || can_end(knot, party, alive & ~(1U << next))))
                return true;
        }
    }
    return false;
}

static void test_a_party_is_stuck_just_if_no_order_of_events_frees_it(void **state)
{
    (void)state;
    int stuck = 0;
    for (uint64_t trial = 0; trial < 1000; trial++) {
        struct knot knot;
        tie(&knot, trial);
        cox_deadlock_find(knot.parties, PARTIES);
        for (size_t i = 0; i < PARTIES; i++) {
            assert_int_equal(knot.parties[i].stuck, !can_end(&knot, i, (1U << PARTIES) - 1));
            stuck += knot.parties[i].stuck;
        }
    }
    assert_in_range(stuck, 200, 3800);
}

static void test_a_limit_is_lent_within_a_party_only(void **state)
{
    (void)state;
    struct cox_spec spec = {.ranks = 2, .cpus_per_rank = 1};
    struct cox_pin pin = {&spec, {1, 0, 0}};
    struct cox_wish wish = {.spec = &spec, .more_hosts = true, .caps = {{&spec, 2, 0}}};
    struct cox_party parties[] = {{&pin, 1, &wish, 1, false}, {&pin, 1, &wish, 1, false}};
    cox_deadlock_find(parties, 1);
    assert_false(parties[0].stuck);
    cox_deadlock_find(parties, 2);
    assert_true(parties[0].stuck && parties[1].stuck && wish.capped);
}

static void test_a_hosts_word_names_only_slots_that_can_exist(void **state)
{
    (void)state;
    json_t *told = json_pack("{s:[i,i,i,s], s:[i,i], s:i}", "cpus", 4095, 4096, -1, "0", "gpus", 63,
                             64, "mem_bytes", -5);
    struct cox_claim claim = cox_claim_from_json(told);
    json_t *kept = cox_claim_to_json(&claim);
    json_t *expected = json_pack("{s:[i], s:[i], s:i}", "cpus", 4095, "gpus", 63, "mem_bytes", 0);
    assert_true(json_equal(kept, expected));
    json_decref(told);
    json_decref(kept);
    json_decref(expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_server_counts_each_slot_that_the_agent_holds_once),
        cmocka_unit_test(test_a_recursion_needs_one_slot_and_has_one_task_awake),
        cmocka_unit_test(test_an_allocation_is_kept_for_its_own_tasks),
        cmocka_unit_test(test_a_user_is_charged_for_all_that_computes_and_no_loan_twice),
        cmocka_unit_test(test_a_party_is_stuck_just_if_no_order_of_events_frees_it),
        cmocka_unit_test(test_a_limit_is_lent_within_a_party_only),
        cmocka_unit_test(test_a_hosts_word_names_only_slots_that_can_exist)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
