/* Whatever Slurm, PBS or HTCondor answers, and whatever a job's variables and files hold, is read
 * or refused with a reason, and a job is never taken for one of another id. An input is lines of
 * options, a variable's value, standard error and standard output, parted by form feeds. Its first
 * byte picks the dialect and the exit status. Quick runs: 6000 */
#include "base/text.h"
#include "fuzz.h"
#include "pool/batch/engine.h"

static const char *file_text;

static bool read_file(const char *path, struct cox_buf *text)
{
    (void)path;
    cox_buf_add_str(text, file_text);
    return true;
}

static void check(int result, struct cox_error *err)
{
    assert(result >= 0 || *err->message);
    *err->message = '\0';
}

static void try_queries(const struct cox_engine *engine, const struct cox_engine_setup *setup,
                        const struct cox_answer *answer)
{
    const char *id = cox_streq(engine->name, "htcondor") ? "12.0" : "12";
    for (int history = 0; history <= (engine->read_history != NULL); history++) {
        struct cox_error err = {0};
        struct cox_batch_job jobs[] = {{.name = "cox-a", .id = cox_strdup(id)}, {.name = "cox-b"}};
        check((history ? engine->read_history : engine->read_query)(setup, answer, jobs, 2, &err),
              &err);
        assert(cox_streq(jobs[0].id, id));
        for (struct cox_batch_job *job = jobs; job < jobs + 2; job++) {
            assert(job->state == COX_BATCH_ABSENT ||
                   (job->id && *job->id >= '0' && *job->id <= '9'));
            assert(job->start_us >= 0 && job->end_us >= 0);
            free(job->id);
            free(job->reason);
        }
    }
}

static void try_survey(const struct cox_engine *engine, const struct cox_strv *options,
                       const struct cox_answer *answer)
{
    json_t *facts = json_object();
    struct cox_batch_size most = {0};
    struct cox_error err = {0};
    int result = 1;
    for (int round = 0; result == 1; round++) {
        assert(round < 4);
        struct cox_engine_setup setup = {options, facts};
        result = engine->read_survey(&setup, answer, facts, &most, &err);
        check(result, &err);
    }
    assert(most.nodes >= 0 && most.each.cpus >= 0 && most.each.mem_bytes >= 0 && most.time_ms >= 0);
    json_decref(facts);
}

static void try_submit(const struct cox_engine *engine, const struct cox_engine_setup *setup,
                       const struct cox_answer *answer)
{
    struct cox_error err = {0};
    struct cox_batch_size fixed = {0};
    struct cox_errand errand = {0};
    struct cox_pilot_request request = {"cox-a", "/d", "/d/exe", {2, {4, 1 << 30, 1}, 60000}};
    int result = engine->read_options(setup->options, &fixed, &err);
    check(result, &err);
    if (result == 0)
        engine->submit(setup, &request, &errand);
    cox_errand_free(&errand);
    char *id = NULL;
    check(engine->read_submit(answer, &id, &err), &err);
    assert(!id || (*id >= '0' && *id <= '9' && !strpbrk(id, " \n*$;")));
    free(id);
}

static void try_job(const struct cox_engine *engine, const char *value,
                    const struct cox_answer *answer)
{
    struct cox_strv env = {0};
    cox_strv_add_all(&env, (char *[]){"SLURM_JOB_ID=12", "SLURM_JOB_NODELIST=n[1-3]",
                                      "SLURMD_NODENAME=n3", "PBS_JOBID=12", "PBS_ENVIRONMENT=x",
                                      "PBS_NODEFILE=f", "_CONDOR_MACHINE_AD=f", "_CONDOR_JOB_AD=f",
                                      NULL});
    static const char *const names[] = {"SLURM_JOB_CPUS_PER_NODE", "SLURM_MEM_PER_CPU", "NCPUS",
                                        "PBS_WALLTIME"};
    for (size_t i = 0; i < COX_COUNT(names); i++)
        cox_env_set(&env, names[i], value);
    file_text = answer->err;
    struct cox_job_view view = {&env, "n1", read_file};
    struct cox_allocation allocation = {0};
    struct cox_error err = {0};
    int result = engine->read_allocation(&view, &allocation, &err);
    check(result, &err);
    if (result == 0 && engine->read_inquiry)
        check(engine->read_inquiry(answer, &allocation, &err), &err);
    assert(allocation.share.cpus >= 0 && allocation.share.mem_bytes >= 0 && allocation.end_us >= 0);
    cox_allocation_free(&allocation);
    cox_strv_free(&env);
}

void fuzz_try(const char *data, size_t size)
{
    static const char *const dialects[] = {"pro", "torque", "wrapper", "pro"};
    if (!size)
        return;
    unsigned choice = (unsigned char)data[0];
    char *text = cox_memdup(data + 1, size - 1);
    char *rest = text;
    struct cox_strv options = {0};
    for (char *words = strsep(&rest, "\f"), *word; (word = strsep(&words, "\n")) && *word;)
        cox_strv_add(&options, word);
    const char *value = strsep(&rest, "\f");
    const char *complaint = strsep(&rest, "\f");
    struct cox_answer answer = {.started = true,
                                .status = choice & 4 ? 153 : 0,
                                .err = complaint ? complaint : "",
                                .out = rest ? rest : "",
                                .tail = ""};
    json_t *facts = json_pack("{s:s}", "dialect", dialects[choice & 3]);
    struct cox_engine_setup setup = {&options, facts};
    for (const struct cox_engine *const *engine = cox_engines; *engine; engine++) {
        try_survey(*engine, &options, &answer);
        try_submit(*engine, &setup, &answer);
        try_queries(*engine, &setup, &answer);
        try_job(*engine, value ? value : "", &answer);
    }
    json_decref(facts);
    cox_strv_free(&options);
    free(text);
}

void fuzz_sow(void)
{
    fuzz_seed_text("0-p\nlong\n--mem-per-cpu=2G\n-n8\n--gres=gpu:a:2\f2(x2),1\f\f"
                   "12|cox-a|PENDING|1800000000|N/A|Resources\n13|cox-b|TIMEOUT|1|2|None\n");
    fuzz_seed_text("0\f\f\flong*|4|32|64000|3-00:00:00|gpu:a100:4(S:0-1)\n");
    fuzz_seed_text("0\f\f\f1:00|1800000000\n12;cluster\n");
    fuzz_seed_text(
        "0-l\nselect=2:ncpus=4:mem=8gb,walltime=1:00:00\n-q\nw\f4\fn1\nn1\nn2\f"
        "Job Id: 12.head\n    Job_Name = cox-a\n    job_state = R\n"
        "    stime = Fri Mar  6 10:00:00 2026\n    Resource_List.walltime = 01:00:00\n"
        "    exec_vnode = (n1:ncpus=4:mem=8gb)+(n2[0]:ncpu\n\ts=4:ngpus=1)\n\nSought cox-b\n");
    fuzz_seed_text(
        "5-lnodes=a+2:ppn=4,mem=1gb\f\fqstat: Unknown Job Id Error 12.head\f"
        "Sought cox-b 13.head\nJob Id: 13.head\n    Job_Name = cox-b\n    job_state = C\n"
        "    exit_status = -11\n    Resource_List.pmem = 2gb\n");
    fuzz_seed_text("0\f\f\fpbs_version = 23\n12.head\nQueue: w\n    resources_max.walltime = 1:00\n"
                   "n1\n     np = 4\n     resources_available.mem = 8gb\n");
    fuzz_seed_text(
        "0request_memory = 2G\n-a\nrequirements=A\n+MaxRuntime=60\f\f"
        "Cpus = 2\nMemory = 100\nMachine = \"a.b\"\nJobCurrentStartDate = 9\nMaxRuntime = 5\f"
        "[{\"CoxPilot\":\"cox-a\",\"ClusterId\":12,\"JobStatus\":5,\"HoldReason\":\"x\"},"
        "{\"CoxPilot\":\"cox-b\",\"ClusterId\":13,\"JobStatus\":3,\"NumJobStarts\":1,"
        "\"JobCurrentStartDate\":9,\"RemoveReason\":\"NumJobStarts > 0\"}]");
    fuzz_seed_text("0\f\f\f12.0 - 12.0\n4 2048 undefined\n");
}
