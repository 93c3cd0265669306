#include "unit.h"

#include "sched/spread.h"

#include <string.h>

enum { MOST_HOSTS = 8 };

struct site {
    struct cox_offer hosts[MOST_HOSTS];
    struct cox_offer *offers[MOST_HOSTS];
    size_t count, tasks;
    uint32_t ranks[MOST_HOSTS]; /* of the last task placed */
    size_t parts;
};

static void build(struct site *site, const char *totals, const char *free, const char *groups)
{
    *site = (struct site){.count = strlen(totals)};
    for (size_t i = 0; i < site->count; i++) {
        site->hosts[i] = (struct cox_offer){.total = {totals[i] - '0', 100, 2},
                                            .free = {free[i] - '0', 100, 2},
                                            .group = groups ? (uint64_t)groups[i] : 0};
        site->offers[i] = &site->hosts[i];
    }
}

static void note(void *arg, const struct cox_share *shares, size_t count)
{
    struct site *site = arg;
    memset(site->ranks, 0, sizeof(site->ranks));
    site->tasks++;
    site->parts = count;
    for (size_t i = 0; i < count; i++) {
        assert_true(shares[i].ranks > 0);
        assert_true(!i || shares[i - 1].offer < shares[i].offer);
        site->ranks[shares[i].offer - site->hosts] = shares[i].ranks;
    }
}

static int64_t spread(struct site *site, struct cox_spec spec, size_t named, int64_t wanted)
{
    spec.cpus_per_rank = COX_MAX(spec.cpus_per_rank, 1);
    struct cox_span span = cox_span_on(&spec, named, site->offers, site->count);
    return cox_spread(&spec, span, wanted, site->offers, site->count, note, site);
}

static void expect_ranks(const struct site *site, const char *expected)
{
    char got[MOST_HOSTS + 1] = "";
    for (size_t i = 0; i < site->count; i++)
        got[i] = (char)('0' + site->ranks[i]);
    assert_string_equal(got, expected);
}

static void ranks_are_dealt_as_asked(void **state)
{
    (void)state;
    static const struct {
        struct cox_spec spec;
        const char *totals, *free, *groups, *ranks;
    } cases[] = {
        {{.ranks = 5, .nodes = 2}, "444", "444", NULL, "320"},
        {{.ranks = 4, .nodes = 2}, "444", "122", NULL, "022"},
        {{.ranks = 4, .nodes = 2}, "444", "103", NULL, "103"},
        {{.ranks = 5, .ranks_per_node = 4}, "444", "444", NULL, "410"},
        {{.ranks = 4, .nodes = 3, .ranks_per_node = 4}, "444", "444", NULL, "211"},
        {{.ranks = 6, .nodes = 2, .max_nodes = 8}, "4444", "4404", NULL, "2202"},
        {{.ranks = 9}, "2828", "2828", NULL, "0504"},
        {{.ranks = 8, .oversubscribe = true}, "222", "222", NULL, "332"},
        {{.ranks = 3, .oversubscribe = true}, "222", "222", NULL, "210"},
        {{.ranks = 8, .nodes = 2, .oversubscribe = true}, "222", "212", NULL, "404"},
        {{.ranks = 2, .nodes = 2, .exclusive = true}, "444", "344", NULL, "011"},
        {{.ranks = 4, .mem_bytes = 200, .mem_divided = true}, "444", "444", NULL, "220"},
        {{.ranks = 3, .gpus = 3, .gpus_divided = true}, "444", "444", NULL, "210"},
        /* One switch, the smallest that will do; failing that, as few as can be. */
        {{.ranks = 2, .nodes = 2}, "111111", "111111", "abcbbc", "001001"},
        {{.ranks = 3, .nodes = 3}, "111111", "111111", "abcbbc", "010110"},
        {{.ranks = 5, .nodes = 5}, "111111", "111111", "abcbbc", "011111"},
        {{.ranks = 4, .nodes = 4}, "111111", "111111", "abcabc", "110110"},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct site site;
        build(&site, cases[i].totals, cases[i].free, cases[i].groups);
        assert_int_equal(spread(&site, cases[i].spec, 0, 1), 0);
        expect_ranks(&site, cases[i].ranks);
    }
}

static void a_task_spreads_only_if_asked_or_if_no_host_holds_it(void **state)
{
    (void)state;
    struct site site;
    build(&site, "228", "220", NULL);
    struct cox_spec spec = {.ranks = 4, .cpus_per_rank = 1};
    assert_int_equal(cox_span_on(&spec, 0, site.offers, 3).most, 1);
    assert_int_equal(cox_span_on(&spec, 0, site.offers, 2).most, 4);
    assert_int_equal(cox_span_on(&spec, 3, site.offers, 3).least, 3);
    spec.kind = COX_ARRAY;
    assert_int_equal(cox_span_on(&spec, 3, site.offers, 3).most, 1);
}

static void required_hosts_are_used_and_avoided_ones_come_last(void **state)
{
    (void)state;
    struct site site;
    build(&site, "2222", "2222", "aabb");
    site.hosts[3].required = true;
    spread(&site, (struct cox_spec){.ranks = 2, .nodes = 2}, 1, 1);
    expect_ranks(&site, "0011");
    site.hosts[3].free.cpus = 0;
    assert_int_equal(spread(&site, (struct cox_spec){.ranks = 2, .nodes = 2}, 1, 1), 1);

    build(&site, "222", "222", NULL);
    site.hosts[0].avoided = true;
    spread(&site, (struct cox_spec){.ranks = 2, .nodes = 2}, 0, 1);
    expect_ranks(&site, "011");
    spread(&site, (struct cox_spec){.ranks = 3, .nodes = 3}, 0, 1);
    expect_ranks(&site, "111");
}

static void a_task_keeps_to_one_side(void **state)
{
    (void)state;
    struct site site;
    build(&site, "1111", "0111", NULL);
    site.hosts[1].side = site.hosts[3].side = 7;
    assert_int_equal(spread(&site, (struct cox_spec){.ranks = 2, .nodes = 2}, 0, 2), 1);
    expect_ranks(&site, "0101");
    struct cox_spec wide = {.ranks = 3, .cpus_per_rank = 1};
    assert_false(cox_could_hold(&wide, cox_span_asked(&wide, 0), site.offers, 4));
}

static bool some_hosts_hold(const struct site *site, const struct cox_spec *spec)
{
    for (unsigned set = 1; set < 1U << site->count; set++) {
        uint32_t hosts = (uint32_t)__builtin_popcount(set);
        int64_t room = 0;
        bool each_holds_one = true;
        for (size_t i = 0; i < site->count; i++) {
            int64_t here = site->hosts[i].free.cpus / spec->cpus_per_rank;
            if (set >> i & 1) {
                each_holds_one &= here > 0;
                room += spec->ranks_per_node ? COX_MIN(here, spec->ranks_per_node) : here;
            }
        }
        if (each_holds_one && room >= spec->ranks && hosts >= spec->nodes &&
            hosts <= COX_MAX(spec->max_nodes, spec->nodes))
            return true;
    }
    return false;
}

static void a_task_is_placed_exactly_when_some_hosts_hold_it(void **state)
{
    (void)state;
    uint64_t seed = 7;
    for (int round = 0; round < 20000; round++) {
        char text[3][MOST_HOSTS + 1] = {0};
        for (size_t i = 0, count = 2 + random_below(&seed, MOST_HOSTS - 1); i < count; i++) {
            size_t cpus = 1 + random_below(&seed, 9);
            text[0][i] = (char)('0' + cpus);
            text[1][i] = (char)('0' + random_below(&seed, cpus + 1));
            text[2][i] = (char)random_below(&seed, 4);
        }
        struct cox_spec spec = {.nodes = 2 + (uint32_t)random_below(&seed, 3),
                                .cpus_per_rank = 1 + (uint32_t)random_below(&seed, 2)};
        spec.ranks = spec.nodes + (uint32_t)random_below(&seed, 10);
        spec.max_nodes = random_below(&seed, 3) ? 0 : COX_MIN(spec.nodes + 2, spec.ranks);
        if (!random_below(&seed, 3))
            spec.ranks_per_node = spec.ranks / spec.nodes + 1;
        struct site site;
        build(&site, text[0], text[1], text[2]);
        bool possible = some_hosts_hold(&site, &spec);
        spread(&site, spec, 0, 1);
        assert_int_equal(site.tasks, possible);
        uint32_t ranks = 0;
        for (size_t i = 0; possible && i < site.count; i++) {
            ranks += site.ranks[i];
            assert_true(site.hosts[i].free.cpus >= 0);
            assert_int_equal(site.hosts[i].free.cpus,
                             text[1][i] - '0' - (int)(site.ranks[i] * spec.cpus_per_rank));
            assert_true(!spec.ranks_per_node || site.ranks[i] <= spec.ranks_per_node);
        }
        assert_int_equal(ranks, possible ? spec.ranks : 0);
        assert_true(!possible || site.parts >= spec.nodes);
    }
}

static void count_task(void *tasks, const struct cox_share *shares, size_t count)
{
    for (size_t i = 1; i < count; i++)
        assert_int_equal(shares[i].offer->group, shares->offer->group);
    ++*(int64_t *)tasks;
}

static void ten_thousand_hosts_are_filled_switch_by_switch(void **state)
{
    (void)state;
    enum { HOSTS = 10000 };
    struct cox_offer *hosts = cox_alloc(HOSTS, sizeof(*hosts));
    struct cox_offer **offers = cox_alloc(HOSTS, sizeof(struct cox_offer *));
    for (size_t i = 0; i < HOSTS; i++) {
        hosts[i] =
            (struct cox_offer){.total = {32, 0, 0}, .free = {32, 0, 0}, .group = 1 + i % 250};
        offers[i] = &hosts[i];
    }
    struct cox_spec spec = {.ranks = 32, .cpus_per_rank = 1, .nodes = 4};
    int64_t tasks = 0;
    assert_int_equal(
        cox_spread(&spec, cox_span_asked(&spec, 0), HOSTS + 5, offers, HOSTS, count_task, &tasks),
        5);
    assert_int_equal(tasks, HOSTS);
    free(offers);
    free(hosts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_are_dealt_as_asked),
        cmocka_unit_test(a_task_spreads_only_if_asked_or_if_no_host_holds_it),
        cmocka_unit_test(required_hosts_are_used_and_avoided_ones_come_last),
        cmocka_unit_test(a_task_keeps_to_one_side),
        cmocka_unit_test(a_task_is_placed_exactly_when_some_hosts_hold_it),
        cmocka_unit_test(ten_thousand_hosts_are_filled_switch_by_switch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
