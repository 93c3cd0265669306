#include "cluster.h"

#include <stdio.h>

static const struct cox_resources four = {4, 0, 0};

static struct job *submit_cpus(struct cluster *cluster, uint32_t cpus, int64_t minutes,
                               int priority)
{
    return submit(cluster, (struct request){.spec = {.cpus_per_rank = cpus,
                                                     .time_limit_ms = minutes * MINUTE,
                                                     .priority = priority}});
}

static int64_t minute_of(const struct job *job)
{
    return job->start_ms ? (job->start_ms - EPOCH) / MINUTE : -1;
}

/* One host of 4 CPUs, of which a job has 1 for 10 minutes. */
static void each_policy_has_its_order(void **state)
{
    (void)state;
    static const struct {
        uint32_t cpus;
        int minutes, priority, starts[COX_POLICY_COUNT];
    } jobs[] = {{4, 10, 0, {10, 15, 15, 15}},
                {1, 30, 0, {20, 25, 25, 25}},
                {1, 8, 0, {20, 25, 0, 0}},
                {4, 5, 1, {50, 10, 10, 10}}};
    for (enum cox_policy policy = 0; policy < COX_POLICY_COUNT; policy++) {
        struct cluster cluster;
        struct job *submitted[COX_COUNT(jobs)];
        cluster_open(&cluster, 1, four);
        rules_of(&cluster, "q")->policy = policy;
        submit_cpus(&cluster, 1, 10, 0);
        pass(&cluster);
        for (size_t i = 0; i < COX_COUNT(jobs); i++)
            submitted[i] = submit_cpus(&cluster, jobs[i].cpus, jobs[i].minutes, jobs[i].priority);
        run_out(&cluster);
        for (size_t i = 0; i < COX_COUNT(jobs); i++)
            assert_int_equal(minute_of(submitted[i]), jobs[i].starts[policy]);
        cluster_close(&cluster);
    }
}

static void later_jobs_fill_in_around_a_reservation_unless_order_is_strict(void **state)
{
    (void)state;
    for (enum cox_policy policy = 0; policy < COX_POLICY_COUNT; policy++) {
        struct cluster cluster;
        cluster_open(&cluster, 1, (struct cox_resources){8, 0, 1});
        rules_of(&cluster, "q")->policy = policy;
        for (int i = 0; i < 500; i++)
            submit(&cluster, (struct request){.spec = {.cpus_per_rank = 2, .gpus = 1}});
        struct job *small = submit(&cluster, (struct request){.tasks = 9});
        pass(&cluster);
        assert_int_equal(small->bid.held.tasks, policy == COX_FCFS ? 0 : 4);
        cluster_close(&cluster);
    }
}

static void a_job_that_no_host_could_hold_keeps_nobody_waiting(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 2, four);
    rules_of(&cluster, "q")->policy = COX_FCFS;
    cluster.nodes[1]->open = false;
    cox_node_reshape(cluster.nodes[1]);
    for (uint32_t cpus = 5; cpus < 300; cpus++)
        submit_cpus(&cluster, cpus, 1, 0);
    struct job *pair = submit(&cluster, (struct request){.spec = {.ranks = 2, .nodes = 2}});
    struct job *small = submit_cpus(&cluster, 3, 1, 0);
    pass(&cluster);
    assert_true(small->start_ms && !pair->start_ms);
    assert_true(cox_scheduler_may_feed(&cluster.scheduler, &small->bid, cluster.nodes[0]));
    cluster.nodes[1]->open = true;
    cox_node_reshape(cluster.nodes[1]);
    pass(&cluster);
    assert_true(pair->start_ms);
    cluster_close(&cluster);
}

static void a_task_gets_only_hosts_that_last_and_that_are_of_one_side(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 12, four);
    for (size_t i = 0; i < cluster.count; i++) {
        cluster.nodes[i]->offer.side = i < 9 ? 1 + i : 99;
        cluster.nodes[i]->ends_ms = EPOCH + (i < 9 ? 60 : 20) * MINUTE;
        cox_node_reshape(cluster.nodes[i]);
    }
    struct cox_spec three = {.ranks = 3, .nodes = 3, .time_limit_ms = 21 * MINUTE};
    struct job *too_long = submit(&cluster, (struct request){.spec = three});
    three.time_limit_ms = 15 * MINUTE;
    three.exclusive = true;
    struct job *twice = submit(&cluster, (struct request){.spec = three, .tasks = 2});
    struct job *sweep =
        submit(&cluster, (struct request){.spec.time_limit_ms = 25 * MINUTE, .tasks = 100});
    run_out(&cluster);
    assert_int_equal(too_long->waiting, 1);
    assert_int_equal(twice->waiting, 1);
    assert_int_equal(sweep->waiting, 100 - 2 * 9 * 4);
    cluster_close(&cluster);
}

static void a_users_limit_holds_over_its_jobs_and_spares_other_users(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 4, (struct cox_resources){4, 0, 2});
    rules_of(&cluster, "q")->user_running = (struct cox_quota){.cpus = 6, .gpus = 1};
    struct job *for_gpus = submit(&cluster, (struct request){.spec.gpus = 1, .tasks = 3});
    struct job *sweep = submit(&cluster, (struct request){.tasks = 50});
    struct job *bobs = submit(&cluster, (struct request){.user = "bob", .tasks = 50});
    pass(&cluster);
    assert_int_equal(for_gpus->bid.held.tasks, 1);
    assert_int_equal(sweep->bid.held.tasks, 4); /* and one CPU is kept for the job before it */
    assert_int_equal(bobs->bid.held.tasks, 6);
    assert_false(cox_scheduler_may_feed(&cluster.scheduler, &sweep->bid, cluster.nodes[0]));
    assert_true(cox_scheduler_may_feed(&cluster.scheduler, &bobs->bid, cluster.nodes[0]));
    cluster_close(&cluster);
}

static void queues_take_turns_by_their_priority_and_then_by_age(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 1, (struct cox_resources){1, 0, 0});
    rules_of(&cluster, "urgent")->priority = 1;
    static const char *const queues[] = {"a", "b", "urgent", "a"};
    static const int starts[] = {1, 2, 0, 3};
    struct job *jobs[COX_COUNT(queues)];
    for (size_t i = 0; i < COX_COUNT(queues); i++)
        jobs[i] =
            submit(&cluster,
                   (struct request){.spec = {.time_limit_ms = MINUTE, .priority = i == 1 ? 9 : 0},
                                    .queue = queues[i]});
    run_out(&cluster);
    for (size_t i = 0; i < COX_COUNT(queues); i++)
        assert_int_equal(minute_of(jobs[i]), starts[i]);
    cluster_close(&cluster);
}

static void fair_share_divides_the_hosts_by_shares_and_lets_a_newcomer_catch_up(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 3, four);
    rules_of(&cluster, "q")->policy = COX_FAIRSHARE;
    rules_of(&cluster, "q")->half_life_ms = 30 * MINUTE;
    struct request request = {.duration_ms = MINUTE, .tasks = 100000};
    struct job *adas = submit(&cluster, request);
    request.user = "bob";
    struct job *bobs = submit(&cluster, request);
    bobs->bid.account->shares = 2;
    pass(&cluster);
    assert_int_equal(adas->bid.held.cpus, 4);
    while (cluster.now_ms < EPOCH + 300 * MINUTE)
        step(&cluster);
    assert_in_range(request.tasks - adas->waiting, 1190, 1220);
    double mean_life_ms = 30.0 * MINUTE / 0.693147;
    assert_in_range(100 * cox_account_usage(bobs->bid.account, cluster.now_ms) / mean_life_ms, 790,
                    810);

    request.user = "eve";
    struct job *eves = submit(&cluster, request);
    step(&cluster);
    assert_int_equal(eves->bid.held.cpus, 12);
    while (cluster.now_ms < EPOCH + 400 * MINUTE)
        step(&cluster);
    assert_in_range(eves->bid.held.cpus, 2, 4);
    cluster_close(&cluster);
}

struct siege {
    enum cox_policy policy;
    int64_t patience_ms;
    bool favoured; /* the small jobs have all that could put them first */
    bool undying;  /* a task that never ends sits on one host */
    uint64_t seed;
};

enum { LONGEST_MS = 10 * MINUTE };

static void submit_small(struct cluster *cluster, struct siege *siege, const struct job *wide)
{
    uint64_t *seed = &siege->seed;
    char user[32] = "ada";
    if (siege->favoured && !rules_of(cluster, "q")->user_running.cpus)
        snprintf(user, sizeof(user), "u%zu", random_below(seed, 6));
    int64_t limit_ms = (int64_t)(1 + random_below(seed, 4)) * LONGEST_MS / 4;
    submit(cluster,
           (struct request){
               .spec = {.mem_bytes = (int64_t)random_below(seed, 2) * 2,
                        .gpus = wide && wide->spec.gpus ? (uint32_t)random_below(seed, 2) : 0,
                        .time_limit_ms = random_below(seed, 8) ? limit_ms : 0,
                        .priority = siege->favoured ? (int)random_below(seed, 2) + 1 : 0},
               .user = user,
               .queue = siege->favoured && !random_below(seed, 3) ? "urgent" : "q",
               .tasks = 1 + (int64_t)random_below(seed, 3),
               .duration_ms = limit_ms / 2 + (int64_t)random_below(seed, (size_t)limit_ms / 2),
               .in_first_half = !random_below(seed, 4)});
}

static struct cox_spec wide_spec(const struct cluster *cluster, struct siege *siege)
{
    uint32_t cpus = (uint32_t)cluster->nodes[0]->offer.total.cpus;
    uint32_t hosts = 1 + (uint32_t)random_below(&siege->seed, cluster->count - siege->undying);
    switch (random_below(&siege->seed, 5)) {
    case 0:
        return (struct cox_spec){.ranks = hosts * cpus};
    case 1:
        return (struct cox_spec){.ranks = hosts, .nodes = hosts, .exclusive = true};
    case 2:
        return (struct cox_spec){.ranks = hosts, .nodes = hosts, .mem_bytes = 16};
    case 3:
        return (struct cox_spec){.ranks = hosts, .nodes = hosts, .gpus = 4};
    default:
        return (struct cox_spec){.ranks = hosts, .nodes = hosts, .cpus_per_rank = cpus};
    }
}

/* How long a wide job waits while small ones never stop coming, or COX_NEVER after `most_ms`. */
static int64_t wait_under(struct siege siege, int64_t most_ms)
{
    struct cluster cluster;
    cluster_open(&cluster, 2 + random_below(&siege.seed, 5),
                 (struct cox_resources){4 + (int64_t)random_below(&siege.seed, 3), 16, 4});
    struct cox_rules *rules = rules_of(&cluster, "q");
    rules->policy = siege.policy;
    rules->patience_ms = siege.patience_ms;
    *rules_of(&cluster, "urgent") = *rules;
    rules_of(&cluster, "urgent")->priority = 1;
    struct cox_spec spec = wide_spec(&cluster, &siege);
    if (!spec.exclusive && !siege.undying && !random_below(&siege.seed, 4))
        rules->user_running.cpus = (int64_t)spec.ranks * COX_MAX(spec.cpus_per_rank, 1);
    if (siege.undying)
        submit(&cluster, (struct request){.spec = {.mem_bytes = 1, .gpus = 1}});
    for (size_t i = 0; i < 2 * cluster.count; i++)
        submit_small(&cluster, &siege, NULL);
    for (pass(&cluster); cluster.newest->bid.account->queue->waiting;)
        step(&cluster);

    struct job *wide = submit(&cluster, (struct request){.spec = spec});
    wide->bid.account->usage_cpu_ms = 1e12;
    int64_t since_ms = cluster.now_ms;
    while (!wide->start_ms && cluster.now_ms <= since_ms + most_ms) {
        while (cox_queue_named(&cluster.scheduler.queues, "q")->waiting < 12)
            submit_small(&cluster, &siege, wide);
        pass(&cluster);
        assert_true(wide->start_ms || step(&cluster));
    }
    int64_t waited_ms = wide->start_ms ? wide->start_ms - since_ms : COX_NEVER;
    cluster_close(&cluster);
    return waited_ms;
}

static void a_wide_job_waits_only_for_what_ran_or_waited_before_it(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct siege siege = {seed % COX_POLICY_COUNT, 100000 * (int64_t)MINUTE, .seed = seed};
        /* Backfill gives up a host whose tasks have no limit for one whose tasks have. */
        int64_t bound_ms = (1 + cox_policy_backfills(siege.policy)) * (int64_t)LONGEST_MS;
        assert_in_range(wait_under(siege, bound_ms), 0, bound_ms);
    }
}

static void jobs_that_the_policy_favours_starve_no_wide_one(void **state)
{
    (void)state;
    enum { PATIENCE_MS = 30 * MINUTE, BOUND_MS = 2 * PATIENCE_MS + 10 * LONGEST_MS };
    int starved_without_patience = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct siege siege = {seed % COX_POLICY_COUNT, PATIENCE_MS, true, .seed = seed};
        assert_in_range(wait_under(siege, BOUND_MS), 0, BOUND_MS);
        siege.patience_ms = 100000 * (int64_t)MINUTE;
        starved_without_patience += seed < 40 && wait_under(siege, BOUND_MS) > BOUND_MS;
    }
    assert_true(starved_without_patience > 15);
}

static void a_task_that_never_ends_starves_no_job_that_other_hosts_could_hold(void **state)
{
    (void)state;
    enum { PATIENCE_MS = 20 * MINUTE, BOUND_MS = 8 * PATIENCE_MS };
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct siege siege = {seed % COX_POLICY_COUNT, PATIENCE_MS, seed & 4, true, seed};
        assert_in_range(wait_under(siege, BOUND_MS), 0, BOUND_MS);
    }
}

static struct job *submit_any(struct cluster *cluster, uint64_t *seed)
{
    uint32_t hosts = random_below(seed, 4) ? 0 : 2;
    return submit(
        cluster,
        (struct request){.spec = {.ranks = hosts,
                                  .nodes = hosts,
                                  .cpus_per_rank = 1 + (uint32_t)random_below(seed, 4),
                                  .mem_bytes = (int64_t)random_below(seed, 3) * 4,
                                  .time_limit_ms = (int64_t)(1 + random_below(seed, 20)) * MINUTE,
                                  .priority = (int)random_below(seed, 2)},
                         .user = random_below(seed, 2) ? "ada" : "bob",
                         .tasks = 1 + (int64_t)random_below(seed, 3),
                         .in_first_half = !random_below(seed, 4)});
}

static struct cox_prospect prospect_of(const struct cox_bid *bid)
{
    const struct job *job = bid->job;
    return (struct cox_prospect){job->waiting, job->duration_ms};
}

static void a_users_quota_holds_over_all_queues_and_in_the_forecast(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 4, four);
    struct cox_spec spec = {.cpus_per_rank = 2, .time_limit_ms = MINUTE};
    struct job *first = submit(&cluster, (struct request){.spec = spec, .queue = "a", .tasks = 2});
    struct job *second = submit(&cluster, (struct request){.spec = spec, .queue = "b"});
    struct job *others =
        submit(&cluster, (struct request){.spec = spec, .queue = "b", .user = "b"});
    first->bid.account->max_cpus = second->bid.account->max_cpus = 5;
    pass(&cluster);
    assert_int_equal(cox_account_all_cpus(second->bid.account), 4);
    struct cox_forecast *forecast = cox_forecast_create(&cluster.scheduler, cluster.nodes,
                                                        cluster.count, prospect_of, cluster.now_ms);
    assert_int_equal(cox_forecast_start_ms(forecast, &second->bid), EPOCH + MINUTE);
    cox_forecast_destroy(forecast);
    run_out(&cluster);
    assert_int_equal(minute_of(others), 0);
    assert_int_equal(minute_of(second), 1);
    cluster_close(&cluster);
}

static void jobs_in_another_queue_do_not_keep_a_users_quota_from_a_wide_one(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 4, four);
    struct request small = {.queue = "b", .duration_ms = 5 * MINUTE};
    submit(&cluster, small)->bid.account->max_cpus = 4;
    pass(&cluster);
    struct job *wide = submit_cpus(&cluster, 4, 1, 0);
    wide->bid.account->max_cpus = 4;
    small.duration_ms = 7 * MINUTE;
    small.tasks = 1000;
    struct job *sweep = submit(&cluster, small);
    for (pass(&cluster); cluster.now_ms < EPOCH + 60 * MINUTE;)
        step(&cluster);
    assert_false(cox_scheduler_may_feed(&cluster.scheduler, &sweep->bid, cluster.nodes[3]));
    run_out(&cluster);
    assert_in_range(minute_of(wide), 60, 67);
    assert_int_equal(sweep->waiting, 0);
    cluster_close(&cluster);
}

static void what_is_lent_of_a_host_is_back_for_each_job_that_reserves_it(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 1, (struct cox_resources){8, 0, 1});
    rules_of(&cluster, "q")->policy = COX_BACKFILL;
    struct request for_gpu = {.spec = {.gpus = 1, .time_limit_ms = 600 * MINUTE}};
    submit(&cluster, for_gpu);
    submit_cpus(&cluster, 4, 5, 0);
    submit(&cluster, for_gpu);
    struct job *wide = submit_cpus(&cluster, 6, 10, 0);
    struct job *too_long = submit_cpus(&cluster, 2, 500, 0);
    struct job *brief = submit_cpus(&cluster, 1, 4, 0);
    run_out(&cluster);
    assert_int_equal(minute_of(wide), 5);
    assert_int_equal(minute_of(too_long), 15);
    assert_int_equal(minute_of(brief), 0);
    cluster_close(&cluster);
}

static void tasks_that_spread_are_counted_with_the_gpus_of_all_their_hosts(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 8, (struct cox_resources){4, 0, 1});
    rules_of(&cluster, "q")->user_running.gpus = 4;
    struct job *job =
        submit(&cluster, (struct request){.spec = {.ranks = 8, .gpus = 1}, .tasks = 4});
    pass(&cluster);
    assert_int_equal(job->bid.held.gpus, 4);
    cluster_close(&cluster);
}

static void a_wait_goes_on_through_a_change_of_the_rules(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_open(&cluster, 1, four);
    struct job *wide = submit_cpus(&cluster, 4, 1, 0);
    struct job *sweep = submit(
        &cluster, (struct request){.spec.priority = 1, .duration_ms = 10 * MINUTE, .tasks = 100});
    for (pass(&cluster); !wide->start_ms; step(&cluster)) {
        cox_bid_step_out(&wide->bid);
        cox_bid_step_out(&sweep->bid);
        cox_bid_enter(&sweep->bid, cluster.now_ms);
        cox_bid_enter(&wide->bid, cluster.now_ms);
    }
    assert_int_equal(minute_of(wide), 60);
    cluster_close(&cluster);
}

static void the_forecast_comes_true_if_tasks_last_as_expected(void **state)
{
    (void)state;
    enum { JOBS = 25 };
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct cluster cluster;
        cluster_open(&cluster, 3 + random_below(&seed, 4), (struct cox_resources){4, 12, 0});
        rules_of(&cluster, "q")->policy = round % COX_POLICY_COUNT;
        rules_of(&cluster, "q")->user_running.cpus = round % 3 ? 0 : 9;
        for (int i = 0; i < 3; i++, run_out(&cluster))
            submit_any(&cluster, &seed);
        submit_any(&cluster, &seed);
        pass(&cluster);
        struct job *jobs[JOBS];
        int64_t foreseen_ms[JOBS];
        for (size_t i = 0; i < JOBS; i++)
            jobs[i] = submit_any(&cluster, &seed);
        struct cox_forecast *forecast = cox_forecast_create(
            &cluster.scheduler, cluster.nodes, cluster.count, prospect_of, cluster.now_ms);
        for (size_t i = 0; i < JOBS; i++)
            foreseen_ms[i] = cox_forecast_start_ms(forecast, &jobs[i]->bid);
        cox_forecast_destroy(forecast);
        run_out(&cluster);
        for (size_t i = 0; i < JOBS; i++) {
            assert_int_equal(jobs[i]->waiting, 0);
            assert_int_equal(jobs[i]->start_ms, foreseen_ms[i]);
        }
        cluster_close(&cluster);
    }
}

static void nothing_is_foreseen_behind_a_task_of_unknown_length_or_an_endless_sweep(void **state)
{
    (void)state;
    static const struct request ahead[] = {{.tasks = 4}, {.duration_ms = 1, .tasks = 1 << 30}};
    for (size_t i = 0; i < COX_COUNT(ahead); i++) {
        struct cluster cluster;
        cluster_open(&cluster, 1, four);
        submit(&cluster, ahead[i]);
        struct job *job = submit_cpus(&cluster, 1, 1, 0);
        pass(&cluster);
        struct cox_forecast *forecast =
            cox_forecast_create(&cluster.scheduler, cluster.nodes, 1, prospect_of, cluster.now_ms);
        assert_int_equal(cox_forecast_start_ms(forecast, &job->bid), COX_NEVER);
        cox_forecast_destroy(forecast);
        cluster_close(&cluster);
    }
}

static void a_search_finds_what_a_look_at_every_node_would(void **state)
{
    (void)state;
    uint64_t seed = 11;
    struct cluster cluster;
    cluster_open(&cluster, 13, four);
    for (int round = 0; round < 5000; round++) {
        struct cox_node *node = cluster.nodes[random_below(&seed, cluster.count)];
        node->offer.total = (struct cox_resources){1 + (int64_t)random_below(&seed, 8), 8, 2};
        node->used = (struct cox_resources){(int64_t)random_below(&seed, 6),
                                            (int64_t)random_below(&seed, 8), 0};
        node->open = random_below(&seed, 5);
        node->ends_ms = (int64_t)random_below(&seed, 9);
        cox_node_reshape(node);
        struct cox_need need = {
            .least = {1 + (int64_t)random_below(&seed, 4), (int64_t)random_below(&seed, 5), 0},
            .when_idle = round % 2,
            .until_ms = 2};
        size_t expected = 0;
        for (size_t i = 0; i < cluster.count; i++) {
            const struct cox_offer *offer = &cluster.nodes[i]->offer;
            expected += cluster.nodes[i]->open && cluster.nodes[i]->ends_ms >= need.until_ms &&
                        !cox_shortage_of(need.least, need.when_idle ? offer->total : offer->free);
        }
        struct cox_search search;
        cox_search_begin(&search, &cluster.all, need);
        const struct cox_membership *last = NULL;
        for (const struct cox_membership *next; (next = cox_search_next(&search)); last = next) {
            int64_t fall = last ? last->node->offer.free.cpus - next->node->offer.free.cpus : 1;
            assert_true(fall > 0 || (fall == 0 && last < next));
            expected--;
        }
        cox_search_end(&search);
        assert_int_equal(expected, 0);
    }
    cluster_close(&cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_policy_has_its_order),
        cmocka_unit_test(later_jobs_fill_in_around_a_reservation_unless_order_is_strict),
        cmocka_unit_test(a_job_that_no_host_could_hold_keeps_nobody_waiting),
        cmocka_unit_test(a_task_gets_only_hosts_that_last_and_that_are_of_one_side),
        cmocka_unit_test(a_users_limit_holds_over_its_jobs_and_spares_other_users),
        cmocka_unit_test(queues_take_turns_by_their_priority_and_then_by_age),
        cmocka_unit_test(fair_share_divides_the_hosts_by_shares_and_lets_a_newcomer_catch_up),
        cmocka_unit_test(a_wide_job_waits_only_for_what_ran_or_waited_before_it),
        cmocka_unit_test(jobs_that_the_policy_favours_starve_no_wide_one),
        cmocka_unit_test(a_task_that_never_ends_starves_no_job_that_other_hosts_could_hold),
        cmocka_unit_test(a_users_quota_holds_over_all_queues_and_in_the_forecast),
        cmocka_unit_test(jobs_in_another_queue_do_not_keep_a_users_quota_from_a_wide_one),
        cmocka_unit_test(what_is_lent_of_a_host_is_back_for_each_job_that_reserves_it),
        cmocka_unit_test(tasks_that_spread_are_counted_with_the_gpus_of_all_their_hosts),
        cmocka_unit_test(a_wait_goes_on_through_a_change_of_the_rules),
        cmocka_unit_test(the_forecast_comes_true_if_tasks_last_as_expected),
        cmocka_unit_test(nothing_is_foreseen_behind_a_task_of_unknown_length_or_an_endless_sweep),
        cmocka_unit_test(a_search_finds_what_a_look_at_every_node_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
