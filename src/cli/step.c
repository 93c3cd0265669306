/* The three ways to ask for a step, `cox run`, srun and mpirun, all end in one request. */
#include "cli/step.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/launcher.h"
#include "cli/print.h"
#include "cli/step_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { REFUSED = 125 };

/* The options of `cox run` that can go with a step, by their keys in a submission. */
static const struct {
    const char *key;
    enum cox_step_setting setting;
} run_options[] = {
    {"ntasks", COX_STEP_RANKS},
    {"ntasks_per_node", COX_STEP_RANKS_PER_HOST},
    {"nodes", COX_STEP_HOSTS},
    {"nodelist", COX_STEP_HOST_LIST},
    {"exclude", COX_STEP_EXCLUDED},
    {"constraint", COX_STEP_NO_EFFECT},
    {"cpus_per_task", COX_STEP_CPUS_PER_RANK},
    {"oversubscribe", COX_STEP_OVERSUBSCRIBE},
    {"overlap", COX_STEP_OVERLAP},
    {"label", COX_STEP_LABEL},
    {"time", COX_STEP_TIME},
    {"export", COX_STEP_EXPORT},
    {"chdir", COX_STEP_DIR},
    {"input", COX_STEP_INPUT},
    {"output", COX_STEP_OUTPUT},
    {"error", COX_STEP_ERROR},
    {"open_mode", COX_STEP_OPEN_MODE},
    {"unbuffered", COX_STEP_UNBUFFERED},
    {"each_rank", COX_STEP_NO_EFFECT},
    {"exclusive", COX_STEP_NO_EFFECT},
    {"job_name", COX_STEP_NO_EFFECT},
    {"quiet", COX_STEP_NO_EFFECT},
    {"wrap", COX_STEP_NO_EFFECT}, /* read with the programs */
    {"gpus", COX_STEP_IGNORED},
    {"gres", COX_STEP_IGNORED},
    {"mem", COX_STEP_IGNORED},
    {"mem_per_cpu", COX_STEP_IGNORED},
    {"pty", COX_STEP_IGNORED},
};

static int set_run_option(struct cox_step_request *request, const char *key, const json_t *json,
                          struct cox_error *err)
{
    char *option = cox_strdupf("--%s", key);
    for (char *at = option; (at = strchr(at, '_'));)
        *at = '-';
    size_t i = 0;
    while (i < COX_COUNT(run_options) && !cox_streq(run_options[i].key, key))
        i++;
    int result = -1;
    if (i < COX_COUNT(run_options)) {
        char *value = cox_json_to_str(json);
        result = cox_step_request_set(request, run_options[i].setting, option, value, err);
        free(value);
    } else {
        cox_fail(err, EINVAL, "inside a job, cox run starts a step, which cannot have %s", option);
        cox_error_hint(err, "cox submit starts a job of its own");
    }
    free(option);
    return result;
}

/* `program` has "argv", and perhaps "ntasks". */
static int add_run_program(struct cox_step_request *request, const json_t *program,
                           struct cox_error *err)
{
    const json_t *ranks = json_object_get(program, "ntasks");
    if (ranks && set_run_option(request, "ntasks", ranks, err) < 0)
        return -1;
    struct cox_strv argv = {0};
    cox_json_to_strv(json_object_get(program, "argv"), &argv);
    if (!argv.count)
        return cox_fail(err, EINVAL, "no program was named");
    cox_step_request_add_program(request, argv.items, argv.count);
    cox_strv_free(&argv);
    return 0;
}

static int read_submission(const json_t *submission, struct cox_step_request *request,
                           struct cox_error *err)
{
    json_t *options = json_object_get(submission, "options");
    const char *key = NULL;
    json_t *item = NULL;
    json_object_foreach (options, key, item) {
        if (set_run_option(request, key, item, err) < 0)
            return -1;
    }

    json_t *programs = json_object_get(submission, "programs");
    char *line = cox_json_dup(options, "wrap");
    if (line) {
        cox_step_request_add_program(request, (char *[]){"/bin/sh", "-c", line}, 3);
        free(line);
        bool also = programs || json_object_get(submission, "argv");
        return also ? cox_fail(err, EINVAL, "--wrap takes the place of a program") : 0;
    }
    size_t i = 0;
    json_array_foreach (programs, i, item) {
        if (add_run_program(request, item, err) < 0)
            return -1;
    }
    return programs ? 0 : add_run_program(request, submission, err);
}

int cox_step_run(const json_t *submission)
{
    struct cox_step_request request = {0};
    struct cox_error err;
    int code = read_submission(submission, &request, &err);
    if (code == 0)
        code = cox_step_execute(&request, &err);
    if (code < 0)
        cox_print_error(&err);
    cox_step_request_free(&request);
    return code < 0 ? REFUSED : code;
}

static bool is_mpirun(const char *name)
{
    static const char *const names[] = {"mpirun",         "mpiexec",        "mpirun.mpich",
                                        "mpiexec.mpich",  "mpiexec.hydra",  "orterun",
                                        "mpirun.openmpi", "mpiexec.openmpi"};
    for (size_t i = 0; i < COX_COUNT(names); i++) {
        if (cox_streq(name, names[i]))
            return true;
    }
    return false;
}

bool cox_step_as_launcher(int argc, char **argv, int *exit_code)
{
    const char *name = argc > 0 ? cox_path_base(argv[0]) : "";
    bool is_srun = cox_streq(name, "srun");
    if (!is_srun && !is_mpirun(name))
        return false;
    struct cox_step_request request = {0};
    struct cox_error err;
    int code = (is_srun ? cox_srun_parse : cox_mpirun_parse)(argc, argv, &request, &err);
    if (code == 0 && request.answer)
        fputs(request.answer, stdout);
    else if (code == 0)
        code = cox_step_execute(&request, &err);
    if (code < 0) {
        cox_error_prefix(&err, "%s", name);
        cox_print_error(&err);
    }
    cox_step_request_free(&request);
    *exit_code = code < 0 ? REFUSED : code;
    return true;
}
