/* HTCondor's answers are as 23.9 gave them. PBS's are in the forms of its sources. */
#include "unit.h"

#include "base/text.h"
#include "base/words.h"
#include "pool/batch/htcondor.h"
#include "pool/batch/pbs.h"

#include <errno.h>
#include <string.h>

#define GIB (INT64_C(1) << 30)
#define TEN_O_CLOCK_US INT64_C(1772791200000000) /* Fri Mar  6 10:00:00 2026 */

static const struct cox_engine *const pbs = &cox_pbs_engine;
static const struct cox_engine *const condor = &cox_htcondor_engine;

/* What is submitted for work of 2 nodes, each of 4 CPUs and 8 GiB, for 90 minutes; or the refusal.
 */
static void assert_submits(const struct cox_engine *engine, const char *dialect, const char *words,
                           const char *expected)
{
    struct cox_error err;
    struct cox_strv options = {0};
    struct cox_batch_size fixed;
    struct cox_buf shown = {0};
    assert_int_equal(cox_words_split(words, &options, &err), 0);
    if (engine->read_options(&options, &fixed, &err) < 0) {
        cox_buf_add_str(&shown, err.message);
    } else {
        struct cox_batch_size size = {
            fixed.nodes ? 0 : 2,
            {fixed.each.cpus ? 0 : 4, fixed.each.mem_bytes ? 0 : 8 * GIB, 0},
            fixed.time_ms ? 0 : 5400000};
        json_t *facts = json_pack("{s:s}", "dialect", dialect);
        struct cox_errand errand = {0};
        engine->submit(&(struct cox_engine_setup){&options, facts},
                       &(struct cox_pilot_request){"cox-a", "/d", "/$d/exe", size}, &errand);
        for (size_t i = 0; i < errand.argv.count; i++)
            cox_buf_addf(&shown, "%s ", errand.argv.items[i]);
        cox_buf_add_str(&shown, errand.files->text);
        cox_errand_free(&errand);
        json_decref(facts);
    }
    if (!strstr(shown.data, expected))
        fail_msg("'%s' gave: %s", words, shown.data);
    cox_buf_free(&shown);
    cox_strv_free(&options);
}

static void qsub_asks_in_each_dialect_for_what_the_user_has_left_open(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"pro", "-q long -A x",
         "qsub -f -S /bin/sh -r n -m n -q long -A x -l select=2:ncpus=4:mem=8192mb,place=scatter,"
         "walltime=01:30:00 -N cox-a "},
        {"torque", "", "qsub -S /bin/sh -r n -m n -l nodes=2:ppn=4,mem=16384mb,walltime=01:30:00 "},
        {"pro", "-l select=ncpus=9:model=a -lplace=excl,walltime=60",
         "-l place=excl,walltime=60,select=2:ncpus=9:model=a:mem=8192mb -N"},
        {"pro", "-l select=3:mem=1gb", "-l select=3:mem=1gb:ncpus=4,place=scatter,wall"},
        {"pro", "-l select=1:ncpus=8+2", "-l select=1:ncpus=8+2,place=scatter,wall"},
        {"pro", "-l ncpus=48,storage=a+b", "-l ncpus=48,storage=a+b,mem=8192mb,wall"},
        {"torque", "-l nodes=3:big,pmem=1gb", "-l pmem=1gb,nodes=3:big:ppn=4,wall"},
        {"torque", "-l mem=2gb", "-l mem=2gb,nodes=1:ppn=4,wall"},
        {"pro", "-V -N mine", "cannot have qsub's -N"},
        {"pro", "-W block=true", "must return at once"},
        {"pro", "-V script.sh", "'script.sh' is not an option"},
        {"pro", "-q", "-q needs a value"},
        {"pro", "-l walltime=2h", "qsub's -l: '2h' is not a time"},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++)
        assert_submits(pbs, cases[i][0], cases[i][1], cases[i][2]);
}

static void a_submit_description_keeps_the_users_lines_and_ours(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"-name ap1 request_disk=2G", "condor_submit -terse -name ap1 job batch_name = cox\n"
                                      "request_disk=2G\nrequest_cpus = 4\nrequest_memory = 8192\n"},
        {"RequestCpus=2 request_memory=1G", "RequestCpus=2\nrequest_memory=1G\nuniverse"},
        {"-a 'Requirements = A || B'", "\nrequirements = (A || B) && (NumJobStarts == 0)\n"},
        {"", "executable = /$(DOLLAR)d/exe\n"},
        {"Executable=x", "cannot set HTCondor's executable"},
        {"'a=1\nqueue 99'", "is not one line"},
        {"-spool", "is not one line"},
        {"-name", "needs a value"},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++)
        assert_submits(condor, "", cases[i][0], cases[i][1]);
}

struct reading {
    const char *dialect, *id;
    int status;
    const char *out, *err;
    const char *expected;
};

static void assert_reads(const struct cox_engine *engine, const struct reading *reading)
{
    static const char *const states[] = {"absent", "waiting", "held", "running", "ended"};
    json_t *facts = json_pack("{s:s}", "dialect", reading->dialect);
    struct cox_batch_job job = {.name = "cox-a", .id = cox_strdup(reading->id)};
    struct cox_answer answer = {
        .status = reading->status, .out = reading->out, .err = reading->err};
    struct cox_error err;
    struct cox_buf found = {0};
    if (engine->read_query(&(struct cox_engine_setup){NULL, facts}, &answer, &job, 1, &err) < 0)
        cox_buf_add_str(&found, "refused");
    else
        cox_buf_addf(&found, "%s%s%s", states[job.state], job.hopeless ? " hopeless" : "",
                     job.interrupted ? " interrupted" : "");
    if (!reading->id && job.id)
        cox_buf_addf(&found, " as %s", job.id);
    if (job.end_us)
        cox_buf_addf(&found, " until %+lld", (long long)(job.end_us - TEN_O_CLOCK_US) / 1000000);
    if (job.reason)
        cox_buf_addf(&found, ": %s", job.reason);
    assert_string_equal(found.data, reading->expected);
    cox_buf_free(&found);
    free(job.id);
    free(job.reason);
    json_decref(facts);
}

#define JOB(state) "Job Id: 12.head.x\n    Job_Name = cox-a\n    job_state = " state "\n"

static void only_qstats_own_word_ends_a_job(void **state)
{
    (void)state;
    static const struct reading cases[] = {
        {"pro", "12.head", 0, JOB("Q") "    comment = Can Never Run: no no\n\tde\n", "",
         "waiting hopeless: Can Never Run: no node"},
        {"pro", "12.head", 0, JOB("H") "    Hold_Types = u\n", "", "held: Hold_Types = u"},
        {"torque", "12.head", 153,
         JOB("R") "    start_time = Fri Mar  6 10:00:00 2026\n\n    Resource_List.walltime = "
                  "1:30\n",
         "qstat: Unknown Job Id Error 11.head\n", "running until +90"},
        {"pro", "12.head", 0, JOB("Z"), "", "running"},
        {"pro", "12.head", 0, JOB("F") "    Exit_status = -11\n", "",
         "ended interrupted: was pre-empted or requeued"},
        {"torque", "12.head", 0, JOB("C") "    exit_status = -11\n", "",
         "ended interrupted: reached its time limit"},
        {"torque", "12.head", 0, JOB("C") "    exit_status = 0\n", "", "ended"},
        {"pro", "12.head", 35, "", "qstat: 12.head Job has finished, use -x or -H\n", "absent"},
        {"pro", "12.head", 0, "Job Id: 12.head\n    Job_Name = theirs\n    job_state = R\n", "",
         "absent"},
        {"pro", "12.head", 153, "", "qstat: Unknown Job Id 123.head\n", "refused"},
        {"pro", "12.head", 255, "", "qstat: cannot connect to server head\n", "refused"},
        {"pro", "12.head", 0, "Job Id: 12.head\n    Job_Na", "", "refused"},
        {"pro", "12.head", 0, "", "", "refused"},
        {"pro", NULL, 0, "Sought cox-a 12.head\n" JOB("Q"), "", "waiting as 12.head.x"},
        {"pro", NULL, 0, "Sought cox-a\n", "", "absent"},
        {"pro", NULL, 255, "Sought cox-a 12.head\n", "qstat: cannot connect\n", "refused"},
        {"pro", NULL, 1, "", "qselect: cannot connect\n", "refused"},
        {"wrapper", NULL, 0, "Job Id:\t12\n\tJob_Name = cox-a\n\tjob_state = R\n", "",
         "running as 12"},
        {"wrapper", "12", 0, "", "", "absent"},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++)
        assert_reads(pbs, &cases[i]);
}

#define AD(rest) "[\n{\"CoxPilot\": \"cox-a\", \"ClusterId\": 12, \"ProcId\": 0, " rest "}\n]\n"
#define RAN "\"NumJobStarts\": 1, \"JobCurrentStartDate\": 9, "

static void evictions_and_holds_become_reasons(void **state)
{
    (void)state;
    static const struct reading cases[] = {
        {"", NULL, 0, AD("\"JobStatus\": 1, \"LastRejMatchReason\": \"no match found \""), "",
         "waiting as 12.0: no match found"},
        {"", "12.0", 0, AD(RAN "\"JobStatus\": 1, \"VacateReason\": \"\""), "",
         "ended interrupted: was evicted"},
        {"", "12.0", 0,
         AD(RAN "\"JobStatus\": 3, \"VacateReason\": \"Preempted\", \"RemoveReason\": \"The job "
                "attribute PeriodicRemove expression 'NumJobStarts > 0' evaluated to TRUE\""),
         "", "ended interrupted: was evicted: Preempted"},
        {"", "12.0", 0, AD(RAN "\"JobStatus\": 3, \"RemoveReason\": \"via condor_rm\""), "",
         "ended interrupted: was removed: via condor_rm"},
        {"", "12.0", 0, AD("\"JobStatus\": 5, \"HoldReasonCode\": 13, \"HoldReason\": \"caf\xe9\""),
         "", "held hopeless: caf\xe9"},
        {"", "12.0", 0, AD("\"JobStatus\": 5, \"HoldReasonCode\": 1"), "", "held"},
        {"", "12.0", 0, AD(RAN "\"JobStatus\": 4, \"ExitCode\": 3"), "", "ended: exited with 3"},
        {"", "12.0", 0, AD("\"JobStatus\": 99"), "", "running"},
        {"", "11.0", 0, AD("\"JobStatus\": 2"), "", "absent"},
        {"", "12.0", 0, "", "", "absent"},
        {"", "12.0", 0, "", "-- Failed to fetch ads from: <127.0.0.1:1>", "refused"},
        {"", "12.0", 1, "", "", "refused"},
        {"", "12.0", 0, "[\n{\"CoxPilot\": \"cox-b\", \"ClusterId\": 11}\n,", "", "refused"},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++)
        assert_reads(condor, &cases[i]);
}

static bool path_is_text(const char *path, struct cox_buf *text)
{
    cox_buf_add_str(text, path);
    return true;
}

static struct cox_allocation allocation_of(const struct cox_engine *engine, char *const variables[],
                                           const char *inquiry)
{
    struct cox_strv env = {0};
    struct cox_allocation allocation = {0};
    struct cox_error err;
    struct cox_job_view view = {&env, "here", path_is_text};
    assert_int_equal(engine->read_allocation(&view, &allocation, &err), -1);
    assert_int_equal(err.code, ENOENT);
    cox_strv_add_all(&env, variables);
    assert_int_equal(engine->read_allocation(&view, &allocation, &err), 0);
    if (inquiry)
        assert_int_equal(engine->read_inquiry(&(struct cox_answer){.out = inquiry, .err = ""},
                                              &allocation, &err),
                         0);
    cox_strv_free(&env);
    return allocation;
}

static void assert_share(struct cox_allocation allocation, struct cox_resources share,
                         int64_t seconds)
{
    assert_memory_equal(&allocation.share, &share, sizeof(share));
    assert_int_equal(allocation.end_us, TEN_O_CLOCK_US + seconds * 1000000);
    assert_string_equal(allocation.node, "n1");
    cox_allocation_free(&allocation);
}

static void a_job_knows_its_share_and_its_end(void **state)
{
    (void)state;
    assert_share(
        allocation_of(pbs,
                      (char *[]){"PBS_JOBID=12", "PBS_ENVIRONMENT=PBS_BATCH", "NCPUS=3",
                                 "PBS_NODEFILE=n1\nn1\nn2\n", NULL},
                      JOB("R") "    stime = Fri Mar  6 10:00:00 2026\n"
                               "    Resource_List.walltime = 00:10:00\n"
                               "    exec_vnode = (n1:ncpus=6:mem=8gb:ngpus=2)+(n2[0]:ncpus=2:me\n"
                               "\tm=2gb:ngpus=1+n2[1]:ncpus=1:mem=1gb)\n"),
        (struct cox_resources){6, 3 * GIB, 1}, 600);
    assert_share(
        allocation_of(pbs,
                      (char *[]){"PBS_JOBID=12", "PBS_ENVIRONMENT=PBS_BATCH", "NCPUS=64",
                                 "PBS_VERSION=TORQUE-6.1", "PBS_NODEFILE=n1\nn1\nn2\nn2", NULL},
                      JOB("R") "    start_time = Fri Mar  6 10:00:00 2026\n"
                               "    Resource_List.walltime = 60\n"
                               "    Resource_List.nodes = 2:ppn=2:gpus=1\n"
                               "    Resource_List.mem = 4gb\n"),
        (struct cox_resources){2, 2 * GIB, 1}, 60);
    assert_share(
        allocation_of(condor,
                      (char *[]){"_CONDOR_MACHINE_AD=TotalCpus = 64\nCpus = 2\nMemory = 1024\n"
                                 "Machine = \"n1.x\"\nGLIDEIN_ToDie = 1772799999\n",
                                 "_CONDOR_JOB_AD=JobCurrentStartDate = 1772791200\n"
                                 "AllowedExecuteDuration = 500\n",
                                 NULL},
                      NULL),
        (struct cox_resources){2, GIB, 0}, 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qsub_asks_in_each_dialect_for_what_the_user_has_left_open),
        cmocka_unit_test(a_submit_description_keeps_the_users_lines_and_ours),
        cmocka_unit_test(only_qstats_own_word_ends_a_job),
        cmocka_unit_test(evictions_and_holds_become_reasons),
        cmocka_unit_test(a_job_knows_its_share_and_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
