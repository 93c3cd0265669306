/* Where a step's ranks go, and what its request becomes on another host. */
#include "keeper/step_travel.h"
#include "sched/step_layout.h"
#include "unit.h"

#include <string.h>

enum { MOST_HOSTS = 6, TRIALS = 20000 };

/* By trying every set of hosts. */
static bool can_fit(const struct cox_step_wish *wish, const struct cox_step_host *hosts,
                    size_t count)
{
    for (unsigned set = 1; set < 1U << count; set++) {
        uint32_t used = 0;
        uint32_t room = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t own = hosts[i].free_slots / wish->cpus_per_rank;
            own = hosts[i].limit ? COX_MIN(own, hosts[i].limit) : own;
            own = wish->ranks_per_host ? COX_MIN(own, wish->ranks_per_host) : own;
            used += set >> i & 1 && own;
            room += set >> i & 1 ? own : 0;
        }
        if (used >= wish->least_hosts && used <= wish->most_hosts && room >= wish->ranks)
            return true;
    }
    return false;
}

static void check_layout(const struct cox_step_wish *wish, const struct cox_step_host *hosts,
                         size_t count)
{
    uint32_t ranks = 0;
    uint32_t used = 0;
    for (const struct cox_step_host *host = hosts; host < hosts + count; host++) {
        ranks += host->ranks;
        used += host->ranks > 0;
        assert_true(wish->oversubscribe || host->ranks * wish->cpus_per_rank <= host->free_slots);
        assert_true(!host->limit || host->ranks <= host->limit);
        assert_true(!wish->ranks_per_host || host->ranks <= wish->ranks_per_host);
    }
    assert_int_equal(ranks, wish->ranks);
    assert_in_range(used, wish->least_hosts, wish->most_hosts);
}

static uint32_t perhaps(uint64_t *seed, size_t most)
{
    return random_below(seed, 2) ? 0 : 1 + (uint32_t)random_below(seed, most);
}

static void a_step_is_laid_out_whenever_it_can_be(void **state)
{
    (void)state;
    uint64_t seed = 7;
    size_t laid = 0;
    size_t waited = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct cox_step_host hosts[MOST_HOSTS];
        size_t count = 1 + random_below(&seed, MOST_HOSTS);
        for (size_t i = 0; i < count; i++) {
            uint32_t ranks = 1 + (uint32_t)random_below(&seed, 4);
            hosts[i] = (struct cox_step_host){.job_ranks = ranks,
                                              .slots = 2 * ranks + perhaps(&seed, 3),
                                              .limit = trial % 4 ? 0 : perhaps(&seed, 4)};
        }
        struct cox_step_wish wish = {.spread = trial % 2, .oversubscribe = trial % 7 == 0};
        wish.ranks = perhaps(&seed, 14);
        wish.cpus_per_rank = perhaps(&seed, 3);
        wish.least_hosts = perhaps(&seed, 3);
        wish.most_hosts = wish.least_hosts ? wish.least_hosts + perhaps(&seed, 2) : 0;
        wish.ranks_per_host = perhaps(&seed, 4);
        struct cox_error err;
        if (cox_step_wish_settle(&wish, 2, hosts, count, &err) < 0)
            continue;
        assert_true(cox_step_lay_out(&wish, hosts, count)); /* or it would wait for ever */
        check_layout(&wish, hosts, count);
        if (wish.oversubscribe)
            continue;
        for (size_t i = 0; i < count; i++)
            hosts[i].free_slots -= perhaps(&seed, hosts[i].slots);
        bool fits = cox_step_lay_out(&wish, hosts, count);
        assert_int_equal(fits, can_fit(&wish, hosts, count));
        if (fits)
            check_layout(&wish, hosts, count);
        laid += fits;
        waited += !fits;
    }
    assert_true(laid > TRIALS / 10 && waited > TRIALS / 10);
}

static void a_step_as_wide_as_the_job_lies_as_it_does(void **state)
{
    (void)state;
    struct cox_step_host hosts[] = {{.slots = 16, .job_ranks = 3}, {.slots = 16, .job_ranks = 1}};
    struct cox_step_wish wish = {0};
    struct cox_error err;
    assert_int_equal(cox_step_wish_settle(&wish, 1, hosts, 2, &err), 0);
    assert_true(cox_step_lay_out(&wish, hosts, 2));
    assert_int_equal(hosts[0].ranks, 3);
    assert_int_equal(hosts[1].ranks, 1);
}

struct host {
    struct cox_site site;
    struct cox_strv env;
    struct cox_group_program program;
    struct cox_group_plan task;
};

static void set_up(struct host *host, char *dir, char *bin_dir, char *program, char *const env[])
{
    *host = (struct host){.site = {.bin_dir = bin_dir, .temp_dir = "/", .cache_dir = bin_dir}};
    cox_strv_add_all(&host->env, env);
    cox_strv_add(&host->program.argv, program);
    host->task = (struct cox_group_plan){.dir = dir, .env = &host->env, .programs = &host->program};
}

static void paths_and_variables_become_the_other_hosts(void **state)
{
    (void)state;
    struct host here;
    struct host there;
    set_up(&here, "/s/7", "/a1/bin", "/a1/bin/staged",
           (char *[]){"COX_HOST=one", "PATH=/a1/bin:/bin", "GONE=x", NULL});
    set_up(&there, "/other/8", "/a2/bin", "/cache/abc",
           (char *[]){"COX_HOST=two", "PATH=/a2/bin:/bin", "GONE=x", "ONLY=there", NULL});
    json_t *request =
        json_loads("{\"key\": \"k\", \"cwd\": \"/s/7/sub\", \"env\": [\"COX_HOST=one\", \"EMPTY=\","
                   " \"PATH=/opt:/a1/bin::/s/7:\", \"NEAR=/s/77\"], \"programs\": [{\"argv\":"
                   " [\"/a1/bin/staged\", \"--in=/s/7/a\", \"X=/s/7 sh\", \"/s/7\", \"\"]}]}",
                   0, NULL);
    json_t *expected = json_loads(
        "{\"cwd\": \"/other/8/sub\", \"env\": [\"COX_HOST=two\", \"PATH=/opt:/a2/bin::/other/8:\","
        " \"ONLY=there\", \"EMPTY=\", \"NEAR=/s/77\"], \"programs\": [{\"argv\":"
        " [\"/cache/abc\", \"--in=/other/8/a\", \"X=/s/7 sh\", \"/other/8\", \"\"]}]}",
        0, NULL);
    json_t *packed = cox_step_pack(request, &here.site, &here.task);
    json_t *arrived = cox_step_unpack(packed, &there.site, &there.task);
    json_object_del(arrived, "places");
    if (!json_equal(arrived, expected))
        fail_msg("%s", json_dumps(arrived, 0));
    json_t *const all[] = {request, expected, packed, arrived};
    for (size_t i = 0; i < COX_COUNT(all); i++)
        json_decref(all[i]);
    struct cox_strv *const lists[] = {&here.env, &here.program.argv, &there.env,
                                      &there.program.argv};
    for (size_t i = 0; i < COX_COUNT(lists); i++)
        cox_strv_free(lists[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_laid_out_whenever_it_can_be),
        cmocka_unit_test(a_step_as_wide_as_the_job_lies_as_it_does),
        cmocka_unit_test(paths_and_variables_become_the_other_hosts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
