#include "unit.h"

#include "base/words.h"
#include "link/ticket.h"
#include "pool/batch/slurm.h"

#include <errno.h>
#include <string.h>

static const struct cox_engine *const slurm = &cox_slurm_engine;
static const struct cox_strv no_options;
static const struct cox_engine_setup setup = {.options = &no_options};

static struct cox_answer printed(const char *out)
{
    return (struct cox_answer){.started = true, .out = out, .err = "", .tail = ""};
}

static int read_options(const char *line, struct cox_batch_size *fixed)
{
    struct cox_strv words = {0};
    struct cox_error err;
    assert_int_equal(cox_words_split(line, &words, &err), 0);
    int result = slurm->read_options(&words, fixed, &err);
    cox_strv_free(&words);
    return result;
}

static void options_fix_what_they_name(void **state)
{
    (void)state;
    static const struct {
        const char *line;
        struct cox_batch_size fixed;
    } cases[] = {
        {"-A x -p long --qos high -H", {0}},
        {"-t 3-00:00:00", {.time_ms = 259200000}},
        {"-t5 --time=1:30", {.time_ms = 120000}},
        {"--time UNLIMITED", {.time_ms = -1}},
        {"-N2-4 -n 8 -c3", {2, {.cpus = 12}, 0}},
        {"--ntasks-per-node 4 --mem-per-cpu 1G", {0, {4, INT64_C(4) << 30, 0}, 0}},
        {"--excl --mem=0", {0, {-1, -1, 0}, 0}},
        {"--exclusive=user --gres gpu:a100:2,tmp:5", {.each.gpus = 2}},
        {"-N 2 -G 8", {2, {.gpus = 4}, 0}},
    };
    struct cox_batch_size fixed;
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        assert_int_equal(read_options(cases[i].line, &fixed), 0);
        assert_memory_equal(&fixed, &cases[i].fixed, sizeof(fixed));
    }
    static const char *const refused[] = {"-Jx",  "--job=x", "--array 1-4", "-t soon",
                                          "-N x", "a.sh",    "-p a b.sh",   "-A x : -N 2"};
    for (size_t i = 0; i < COX_COUNT(refused); i++)
        assert_int_equal(read_options(refused[i], &fixed), -1);
}

static void the_default_partition_bounds_a_pilot(void **state)
{
    (void)state;
    struct cox_answer answer = printed("main*|10|32|128000|1-00:00:00|(null)\n"
                                       "main*|2|64|256000|1-00:00:00|(null)\n"
                                       "gpu|1|128|512000|infinite|gpu:a100:4(S:0-1)\n");
    struct cox_batch_size most;
    assert_int_equal(slurm->read_survey(&setup, &answer, NULL, &most, &(struct cox_error){0}), 0);
    assert_memory_equal(&most,
                        (&(struct cox_batch_size){12, {64, INT64_C(256000) << 20, 0}, 86400000}),
                        sizeof(most));
}

static void the_id_is_found_among_a_sites_chatter(void **state)
{
    (void)state;
    char *id = NULL;
    struct cox_error err;
    struct cox_answer answer = printed("2 projects match\n4711;alpha\n");
    assert_int_equal(slurm->read_submit(&answer, &id, &err), 0);
    assert_string_equal(id, "4711");
    free(id);
    answer = printed("Welcome\n");
    assert_int_equal(slurm->read_submit(&answer, &id, &err), -1);
}

static void only_known_words_end_a_job(void **state)
{
    (void)state;
    struct cox_batch_job jobs[] = {{.name = "a"},
                                   {.name = "b"},
                                   {.name = "c"},
                                   {.name = "d"},
                                   {.name = "e", .id = cox_strdup("9")}};
    struct cox_answer answer = printed("CLUSTER: alpha\n"
                                       "1|a|PENDING|1800000000|N/A|PartitionTimeLimit\n"
                                       "2|b|STAGE_OUT|1700000000|1700000600|None\n"
                                       "3|c|PREEMPTED|1700000000|1700000100|None\n"
                                       "4|d|PENDING|N/A|N/A|JobHeldAdmin\n"
                                       "5|e|RUNNING|1700000000|NONE|None\n");
    struct cox_error err;
    assert_int_equal(slurm->read_query(&setup, &answer, jobs, COX_COUNT(jobs), &err), 0);
    assert_true(jobs[0].state == COX_BATCH_WAITING && jobs[0].hopeless);
    assert_int_equal(jobs[0].start_us, INT64_C(1800000000000000));
    assert_int_equal(jobs[1].state, COX_BATCH_RUNNING);
    assert_true(jobs[2].state == COX_BATCH_ENDED && jobs[2].interrupted);
    assert_string_equal(jobs[2].reason, "was pre-empted");
    assert_int_equal(jobs[3].state, COX_BATCH_HELD);
    assert_int_equal(jobs[4].state, COX_BATCH_ABSENT); /* a namesake is not ours */
    static const char *const broken[] = {"1|a|PEND", "1|a|PENDING\n", "back soon\n"};
    for (size_t i = 0; i < COX_COUNT(broken); i++) {
        answer = printed(broken[i]);
        assert_int_equal(slurm->read_query(&setup, &answer, jobs, 1, &err), -1);
    }
    for (size_t i = 0; i < COX_COUNT(jobs); i++) {
        free(jobs[i].id);
        free(jobs[i].reason);
    }
}

static void a_node_reads_its_own_share(void **state)
{
    (void)state;
    struct cox_strv env = {0};
    struct cox_job_view view = {.env = &env};
    struct cox_allocation allocation = {0};
    struct cox_error err;
    assert_int_equal(slurm->read_allocation(&view, &allocation, &err), -1);
    assert_int_equal(err.code, ENOENT);
    cox_strv_add_all(&env,
                     (char *[]){"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[1-3]", "SLURMD_NODENAME=n3",
                                "SLURM_JOB_CPUS_PER_NODE=4(x2),3", "SLURM_MEM_PER_CPU=100", NULL});
    assert_int_equal(slurm->read_allocation(&view, &allocation, &err), 0);
    assert_int_equal(allocation.node_index, 2);
    assert_memory_equal(&allocation.share, (&(struct cox_resources){3, 300 << 20, 0}),
                        sizeof(allocation.share));
    cox_allocation_free(&allocation);
    cox_strv_free(&env);
}

static void each_seat_has_a_key_of_its_own(void **state)
{
    (void)state;
    struct cox_seat seat;
    assert_true(cox_seat_parse("pilot cox-0123456789a 12 n1", &seat) && seat.index == 12);
    assert_false(cox_seat_parse("pilot cox-0123456789a 12 ../n1", &seat));
    assert_false(cox_seat_parse("pilot cox-0123456789a -1 n1", &seat));
    char keys[2][COX_KEY_SIZE];
    cox_seat_key("secret", 0, keys[0]);
    cox_seat_key("secret", 1, keys[1]);
    assert_string_not_equal(keys[0], keys[1]);
}

static void an_errand_that_hangs_is_killed_and_may_have_had_its_effect(void **state)
{
    struct cox_errand errand = {.timeout_ms = 50, .tail = cox_path_join(*state, "pilot/log")};
    cox_errand_add_file(&errand, *state, "pilot/log", "last words");
    cox_errand_add_words(&errand, "/bin/sleep", "600", NULL);
    json_t *order = cox_errand_to_json(&errand);
    json_t *reply = cox_errand_run(order, false);
    struct cox_answer answer;
    cox_answer_from_json(reply, &answer);
    assert_true(answer.started && answer.failure.code == ETIMEDOUT);
    assert_string_equal(answer.tail, "last words");
    cox_answer_free(&answer);
    json_decref(reply);
    json_decref(order);
    cox_errand_free(&errand);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_fix_what_they_name),
        cmocka_unit_test(the_default_partition_bounds_a_pilot),
        cmocka_unit_test(the_id_is_found_among_a_sites_chatter),
        cmocka_unit_test(only_known_words_end_a_job),
        cmocka_unit_test(a_node_reads_its_own_share),
        cmocka_unit_test(each_seat_has_a_key_of_its_own),
        scratch_test(an_errand_that_hangs_is_killed_and_may_have_had_its_effect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
