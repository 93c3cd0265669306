#include "unit.h"

#include "sched/slots.h"

#define ONLY(offer) ((struct cox_offer *[]){&(offer)})

static struct cox_spec task_of(uint32_t cpus, int64_t mem_bytes, uint32_t gpus)
{
    return (struct cox_spec){
        .ranks = cpus, .cpus_per_rank = 1, .mem_bytes = mem_bytes, .gpus = gpus};
}

static struct cox_offer offer_of(struct cox_resources total, struct cox_resources free)
{
    return (struct cox_offer){.total = total, .free = free};
}

static void the_scarcest_resource_sets_the_count(void **state)
{
    (void)state;
    struct cox_resources host = {16, 1000, 4};
    struct cox_offer offers[] = {offer_of(host, host), offer_of(host, host), offer_of(host, host)};
    struct cox_spec spec = task_of(2, 300, 1);
    assert_int_equal(cox_place(&spec, 10, (struct cox_offer *[]){offers, offers + 2}, 2), 4);
    assert_int_equal(offers[0].granted, 3);
    assert_int_equal(offers[1].granted, 0);
    assert_int_equal(offers[2].granted, 3);
}

static void tasks_go_to_the_emptiest_hosts_and_last_to_avoided_ones(void **state)
{
    (void)state;
    static const struct {
        int64_t wanted, granted[4];
    } cases[] = {{1, {0, 1, 0, 0}}, {4, {1, 3, 0, 0}}, {6, {1, 4, 1, 0}}, {11, {2, 5, 2, 2}}};
    struct cox_resources host = {8, 0, 0};
    struct cox_spec spec = task_of(1, 0, 0);
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_offer hosts[] = {offer_of(host, (struct cox_resources){2, 0, 0}),
                                    offer_of(host, (struct cox_resources){5, 0, 0}),
                                    offer_of(host, (struct cox_resources){2, 0, 0}),
                                    offer_of(host, host)};
        hosts[3].avoided = true;
        struct cox_offer *offers[] = {hosts, hosts + 1, hosts + 2, hosts + 3};
        assert_int_equal(cox_place(&spec, cases[i].wanted, offers, 4), 0);
        for (size_t k = 0; k < 4; k++)
            assert_int_equal(hosts[k].granted, cases[i].granted[k]);
    }
}

static void a_task_too_large_fits_only_by_oversubscribing(void **state)
{
    (void)state;
    struct cox_resources host = {4, 0, 0};
    struct cox_offer offer = offer_of(host, host);
    struct cox_spec spec = task_of(5, 0, 0);
    assert_int_equal(cox_place(&spec, 1, ONLY(offer), 1), 1);
    assert_int_equal(offer.free.cpus, 4);
    spec.oversubscribe = true;
    cox_place(&spec, 2, ONLY(offer), 1);
    assert_int_equal(offer.granted, 1);
}

static void exclusive_takes_the_whole_host(void **state)
{
    (void)state;
    struct cox_spec spec = task_of(1, 0, 0);
    spec.exclusive = true;
    assert_int_equal(cox_task_needs(&spec, (struct cox_resources){12, 0, 0}).cpus, 12);
}

static void short_tasks_are_prefetched_deeper_within_bounds(void **state)
{
    (void)state;
    assert_int_equal(cox_prefetch_depth(4, 0, false), 4);
    assert_int_equal(cox_prefetch_depth(4, 3600000000, false), 4);
    assert_int_equal(cox_prefetch_depth(4, 10000, false), 40);
    assert_int_equal(cox_prefetch_depth(4, 1, false), 1024);
    assert_int_equal(cox_prefetch_depth(4, 0, true), 0);
    assert_int_equal(cox_prefetch_depth(4, 3600000000, true), 0);
    assert_int_equal(cox_prefetch_depth(4, 10000, true), 40);
    assert_int_equal(cox_prefetch_depth(4096, 1, false), 8192);
}

static int64_t count_cpus(const struct cox_claim *claim)
{
    int64_t count = 0;
    for (int64_t slot = 0; slot < COX_MAX_HOST_CPUS; slot++)
        count += cox_claim_has_cpu(claim, slot);
    return count;
}

static void claims_never_overlap_and_are_refused_only_when_full(void **state)
{
    (void)state;
    enum { CLAIMS = 40 };
    uint64_t seed = 1;
    struct cox_slots slots = {.total = {70, 100, 5}, .cores = 35, .first_single = 12345};
    struct cox_claim *claims = cox_alloc(CLAIMS, sizeof(*claims));
    struct cox_resources taken[CLAIMS] = {0};
    struct cox_resources available = slots.total;
    for (int round = 0; round < 3000; round++) {
        size_t i = random_below(&seed, CLAIMS);
        if (taken[i].cpus) {
            cox_slots_release(&slots, &claims[i]);
            cox_resources_add(&available, taken[i], 1);
            taken[i].cpus = 0;
            continue;
        }
        struct cox_resources needs = {1 + (int64_t)random_below(&seed, 8),
                                      (int64_t)random_below(&seed, 10),
                                      (int64_t)random_below(&seed, 5) / 3};
        bool fits = cox_shortage_of(needs, available) == COX_ENOUGH;
        assert_int_equal(cox_slots_choose(&slots, needs, &claims[i]), fits);
        if (!fits)
            continue;
        int64_t held_before = count_cpus(&slots.held);
        assert_int_equal(claims[i].gpus & slots.held.gpus, 0);
        cox_slots_hold(&slots, &claims[i]);
        assert_int_equal(count_cpus(&slots.held), held_before + needs.cpus);
        cox_resources_add(&available, needs, -1);
        taken[i] = needs;
    }
    free(claims);
}

static void single_tasks_fill_the_cores_before_their_siblings(void **state)
{
    (void)state;
    static const int64_t order[] = {2, 3, 0, 1, 4};
    struct cox_slots slots = {.total = {8, 0, 0}, .cores = 4, .first_single = 6};
    for (size_t i = 0; i < COX_COUNT(order); i++) {
        struct cox_claim claim;
        assert_true(cox_slots_choose(&slots, (struct cox_resources){1, 0, 0}, &claim));
        assert_true(cox_claim_has_cpu(&claim, order[i]));
        cox_slots_hold(&slots, &claim);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scarcest_resource_sets_the_count),
        cmocka_unit_test(tasks_go_to_the_emptiest_hosts_and_last_to_avoided_ones),
        cmocka_unit_test(a_task_too_large_fits_only_by_oversubscribing),
        cmocka_unit_test(exclusive_takes_the_whole_host),
        cmocka_unit_test(short_tasks_are_prefetched_deeper_within_bounds),
        cmocka_unit_test(claims_never_overlap_and_are_refused_only_when_full),
        cmocka_unit_test(single_tasks_fill_the_cores_before_their_siblings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
