/* Our side of preparing a host. After the survey each task gets a plan: its manifest, and which of
 * its programs are the host's own. The programs and libraries of all plans are offered together,
 * the host checks each program once, and then the other files follow. */
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/placeholder.h"
#include "stage/consignment.h"
#include "stage/files.h"
#include "stage/hashes.h"
#include "stage/inputs.h"
#include "stage/offer.h"
#include "stage/survey.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct supply {
    const struct cox_consignment *consignment;
    struct cox_talk *talk;
    struct cox_survey survey;
    bool dry_run; /* only what the programs' check needs is sent */
    int hashes;
    struct cox_offer_list for_check, rest; /* a host that fails the check is spared the rest */
    json_t *answers;                       /* of the host, by the question's text */
};

struct plan {
    struct supply *supply;
    const struct cox_task *task;
    char *workdir;
    struct cox_inputs inputs;
    struct cox_buf manifest;
    json_t *terms, *checks;
    struct cox_error failure;
};

/* The host's answer, which stays ours. */
static const json_t *ask_once(struct supply *supply, json_t *question, struct cox_error *err)
{
    struct cox_buf text = {0};
    cox_json_dump(question, &text);
    json_t *answer = json_object_get(supply->answers, text.data);
    if (!answer && (answer = cox_talk_ask(supply->talk, json_incref(question), err)))
        json_object_set_new(supply->answers, text.data, answer);
    json_decref(question);
    cox_buf_free(&text);
    return answer;
}

/* `name` is as in a manifest. */
static int add_file(struct plan *plan, const char *name, const char *source,
                    char hash[COX_HASH_SIZE], struct cox_error *err)
{
    struct stat status;
    if (cox_hashes_get(plan->supply->hashes, source, hash, &status, err) < 0)
        return -1;
    struct supply *supply = plan->supply;
    cox_offer_add(cox_may_be_loaded(name, status.st_mode) ? &supply->for_check : &supply->rest,
                  hash, status.st_size, source, NULL);
    cox_manifest_add(&plan->manifest, &(struct cox_manifest_entry){status.st_mode, status.st_mtim,
                                                                   (char *)name, hash});
    return 0;
}

static int add_input(void *arg, const struct cox_input_file *file, struct cox_error *err)
{
    struct plan *plan = arg;
    char hash[COX_HASH_SIZE];
    if (plan->manifest.size > COX_MAX_MANIFEST_BYTES - 4 * PATH_MAX) {
        cox_fail(err, E2BIG, "--in names more files than can be staged");
        return cox_error_hint(err, "pack them into an archive, and unpack that in the job");
    }
    if (S_ISREG(file->status.st_mode))
        return plan->supply->dry_run && !cox_may_be_loaded(file->name, file->status.st_mode)
                   ? 0
                   : add_file(plan, file->name, file->source, hash, err);
    cox_manifest_add(&plan->manifest, &(struct cox_manifest_entry){
                                          .mode = file->status.st_mode,
                                          .name = (char *)file->name,
                                          .content = (char *)(file->target ? file->target : "")});
    return 0;
}

/* Send a file that is used where the cache has it. */
static int add_outsider(struct plan *plan, const char *path, char hash[COX_HASH_SIZE],
                        struct cox_error *err)
{
    char *real = realpath(path, NULL);
    int result =
        real ? add_file(plan, "", real, hash, err) : cox_fail_errno(err, "cannot read '%s'", path);
    free(real);
    return result;
}

/* What follows the working directory in a path that lies in it, or NULL. */
static const char *within_workdir(const struct plan *plan, const char *path)
{
    size_t length = strlen(plan->workdir);
    if (cox_path_climbs(path))
        return NULL;
    if (*path != '/')
        return path;
    return cox_starts_with(path, plan->workdir) && path[length] == '/' ? path + length + 1 : NULL;
}

static int plan_input(struct plan *plan, struct cox_error *err)
{
    const struct cox_survey *survey = &plan->supply->survey;
    char *path = cox_task_path(plan->task, plan->task->spec->input);
    char hash[COX_HASH_SIZE];
    bool is_there = survey->has_input || cox_starts_with(path, "/dev/") ||
                    (survey->shares_workdir && within_workdir(plan, path));
    int result = is_there ? 0 : add_outsider(plan, path, hash, err);
    if (!is_there && result == 0)
        cox_json_set_str(plan->terms, "input", hash);
    free(path);
    return result < 0 ? cox_error_prefix(err, "-i") : 0;
}

/* The variable as the task will have it. */
static const char *variable(const struct supply *supply, const char *name)
{
    const struct cox_spec *spec = supply->consignment->spec;
    bool given = supply->consignment->trusted;
    for (size_t i = 0; i < spec->exported.count; i++)
        given |= cox_streq(spec->exported.items[i], name);
    return given ? cox_env_get(&spec->env, name) : NULL;
}

/* `path` is on the host, and from the task's directory if it is relative. */
static json_t *add_check(struct plan *plan, const char *shown, const char *path)
{
    json_t *check = json_pack("{s:s}", "ask", "check");
    cox_json_set_str(check, "shown", shown);
    cox_json_set_str(check, "path", path);
    cox_json_set_str(check, "library_path", variable(plan->supply, "LD_LIBRARY_PATH"));
    json_array_append_new(plan->checks, check);
    return check;
}

/* These three set `*sent` to what the task is to run, if that is not the word itself. */

static int send_in_scratch(struct plan *plan, const char *word, const char *relative, char **sent,
                           struct cox_error *err)
{
    int result = cox_inputs_add(&plan->inputs, relative, err);
    if (*word == '/')
        *sent = cox_strdupf("./%s", relative);
    add_check(plan, word, relative);
    return result;
}

static int send_to_cache(struct plan *plan, const char *word, char **sent, struct cox_error *err)
{
    const struct cox_task *task = plan->task;
    char *path = cox_stage_find_program(word, cox_env_get(&task->spec->env, "PATH"), plan->workdir);
    char hash[COX_HASH_SIZE];
    int result = path ? add_outsider(plan, path, hash, err)
                      : cox_fail(err, ENOENT, "cannot run '%s' on %s: %s", word, task->host,
                                 strchr(word, '/') ? strerror(ENOENT) : "command not found");
    if (result == 0) {
        *sent = cox_strdupf("%s.d/%s", hash, cox_path_base(path));
        cox_json_set_str(add_check(plan, word, cox_path_base(path)), "hash", hash);
    }
    free(path);
    return result;
}

static int plan_program(struct plan *plan, const char *word, char **sent, struct cox_error *err)
{
    struct supply *supply = plan->supply;
    bool staged = supply->survey.manner == COX_STAGED;
    const char *relative = strchr(word, '/') ? within_workdir(plan, word) : NULL;
    if (cox_stage_is_launcher(word))
        return 0;
    if (relative && !staged) {
        add_check(plan, word, relative);
        return 0;
    }
    char *here = relative ? cox_stage_find_program(word, NULL, plan->workdir) : NULL;
    bool is_here = here != NULL;
    free(here);
    if (is_here)
        return send_in_scratch(plan, word, relative, sent, err);

    /* What the host has under that name is likelier to fit it than ours. */
    json_t *question = json_pack("{s:s}", "ask", "find");
    cox_json_set_str(question, "word", word);
    cox_json_set_str(question, "search_path", variable(supply, "PATH"));
    cox_json_set_str(question, "dir", staged || *word == '/' ? NULL : plan->workdir);
    const json_t *answer = ask_once(supply, question, err);
    char *found = cox_json_dup(answer, "path");
    int result = answer ? 0 : -1;
    if (found)
        add_check(plan, word, found);
    else if (answer)
        result = send_to_cache(plan, word, sent, err);
    free(found);
    return result;
}

static int plan_programs(struct plan *plan, struct cox_error *err)
{
    const struct cox_spec *spec = plan->task->spec;
    json_t *programs = json_array();
    int result = 0;
    for (size_t i = 0; i < spec->program_count && result == 0; i++) {
        char *word = cox_task_expand(plan->task, spec->programs[i].argv.items[0]);
        char *sent = NULL;
        if (i > 0 || !spec->script.size) /* a stored script travels with the job */
            result = plan_program(plan, word, &sent, err);
        json_array_append_new(programs, cox_json_str(sent));
        if (sent)
            json_object_set(plan->terms, "programs", programs);
        free(sent);
        free(word);
    }
    json_decref(programs);
    return result;
}

static int make_plan(struct plan *plan, struct cox_error *err)
{
    struct supply *supply = plan->supply;
    plan->workdir = cox_task_workdir(plan->task);
    plan->terms = json_pack("{s:i}", "manner", (int)supply->survey.manner);
    plan->checks = json_array();
    plan->inputs = (struct cox_inputs){
        .task = plan->task, .visit = add_input, .arg = plan, .for_other_host = true};
    if (plan_programs(plan, err) < 0)
        return -1;
    if ((supply->survey.manner == COX_STAGED && cox_inputs_add_listed(&plan->inputs, err) < 0) ||
        (plan->task->spec->input && !plan->task->part && !supply->dry_run &&
         plan_input(plan, err) < 0)) {
        err->code = EINVAL; /* ENOENT would stand for a missing program */
        return -1;
    }
    if (plan->manifest.size) {
        char hash[COX_HASH_SIZE];
        cox_hash(plan->manifest.data, plan->manifest.size, hash);
        cox_offer_add(&supply->for_check, hash, (int64_t)plan->manifest.size, NULL,
                      plan->manifest.data);
        cox_json_set_str(plan->terms, "manifest", hash);
    }
    return 0;
}

static void free_plan(struct plan *plan)
{
    free(plan->workdir);
    cox_inputs_free(&plan->inputs);
    cox_buf_free(&plan->manifest);
    json_decref(plan->terms);
    json_decref(plan->checks);
}

/* Tasks that run one program have one check, in the surroundings of the first. */
static int check_programs(struct plan *plan, struct cox_error *err)
{
    struct supply *supply = plan->supply;
    for (size_t i = 0; i < json_array_size(plan->checks) && !plan->failure.code; i++) {
        json_t *check = json_array_get(plan->checks, i);
        struct cox_buf key = {0};
        cox_json_dump(check, &key);
        const json_t *verdict = json_object_get(supply->answers, key.data);
        if (!verdict) {
            if (supply->survey.manner == COX_STAGED)
                json_object_set(check, "manifest", json_object_get(plan->terms, "manifest"));
            else
                cox_json_set_str(check, "dir", plan->workdir);
            verdict = ask_once(supply, json_incref(check), err);
            json_object_set(supply->answers, key.data, (json_t *)verdict);
        }
        cox_buf_free(&key);
        if (!verdict)
            return -1;
        cox_json_to_error(verdict, &plan->failure);
    }
    return 0;
}

static bool varies(const struct cox_spec *spec, const char *pattern)
{
    return pattern && (strchr(pattern, '%') || cox_has_placeholder(pattern, &spec->columns));
}

/* Whether one plan does for every task of the job. */
static bool is_uniform(const struct supply *supply)
{
    const struct cox_spec *spec = supply->consignment->spec;
    bool staged = supply->survey.manner == COX_STAGED;
    bool own_workdirs = cox_has_placeholder(spec->workdir, &spec->columns);
    bool differs =
        (staged && own_workdirs) || (spec->input && supply->consignment->tasks->spans_hosts);
    if (spec->input &&
        (!supply->survey.shares_workdir || *spec->input == '/' || cox_path_climbs(spec->input)))
        differs |= own_workdirs || varies(spec, spec->input);
    differs |= cox_task_programs_vary(spec);
    for (size_t i = 0; staged && i < spec->in_files.count; i++)
        differs |= varies(spec, spec->in_files.items[i]);
    return !differs;
}

static int supply_tasks(struct supply *supply, json_t *answer, struct cox_error *err)
{
    const struct cox_consignment *consignment = supply->consignment;
    size_t count = is_uniform(supply) ? 1 : consignment->count;
    struct plan *plans = cox_alloc(count, sizeof(*plans));
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        plans[i] = (struct plan){.supply = supply, .task = &consignment->tasks[i]};
        if (make_plan(&plans[i], err) < 0)
            plans[i].failure = *err;
        cox_buf_free(&plans[i].manifest);
        result = supply->talk->broken ? -1 : 0;
    }
    if (result == 0)
        result = cox_offer_make(&supply->for_check, supply->talk, err);
    json_t *runs = json_array();
    bool any_fit = false;
    for (size_t i = 0; i < count; i++) {
        struct plan *plan = &plans[i];
        if (result == 0 && (result = check_programs(plan, err)) == 0)
            json_array_append_new(runs, plan->failure.code ? cox_json_from_error(&plan->failure)
                                                           : json_incref(plan->terms));
        any_fit |= !plan->failure.code;
        free_plan(plan);
    }
    free(plans);
    json_object_set_new(answer, "runs", runs);
    cox_json_set_bool(answer, "uniform", is_uniform(supply));
    return result == 0 && any_fit ? cox_offer_make(&supply->rest, supply->talk, err) : result;
}

int cox_stage_supply(struct cox_talk *talk, const struct cox_consignment *consignment,
                     json_t *answer, struct cox_error *err)
{
    const json_t *request = consignment->request;
    char *cache_dir = cox_json_dup(request, "cache_dir");
    struct supply supply = {.consignment = consignment,
                            .talk = talk,
                            .survey = {.manner = COX_STAGED},
                            .dry_run = cox_json_bool(request, "dry_run"),
                            .hashes = cache_dir ? cox_hashes_open(cache_dir) : -1,
                            .answers = json_object()};
    int result =
        consignment->trusted ? cox_survey_host(talk, consignment->tasks, &supply.survey, err) : 0;
    if (cox_json_int(request, "manner", COX_MANNER_UNKNOWN))
        supply.survey.manner = (enum cox_manner)cox_json_int(request, "manner", 0);
    if (result == 0)
        result = supply_tasks(&supply, answer, err);
    if (result == 0)
        cox_talk_say(talk, json_pack("{s:s}", "ask", "end"));
    cox_json_set_int(answer, "manner", supply.survey.manner);
    json_object_set_new(answer, "lacking", cox_json_strv(&supply.survey.lacking));
    cox_strv_free(&supply.survey.lacking);
    cox_offer_free(&supply.for_check);
    cox_offer_free(&supply.rest);
    json_decref(supply.answers);
    if (supply.hashes >= 0)
        close(supply.hashes);
    free(cache_dir);
    return result;
}
