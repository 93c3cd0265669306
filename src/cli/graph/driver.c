/* It makes the moves of a course (sched/course.h) by asks, which outlast the server and the agent.
 *
 * It keeps no record of its own. A subtask is a spawned task of the same name, so the next attempt
 * learns from the server what has succeeded, at whatever moment this one was killed. */
#include "cli/graph/driver.h"

#include "base/fs.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/ask.h"
#include "cli/graph/report.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/step.h"
#include "model/graph_job.h"
#include "model/state.h"
#include "model/submission.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FAILURES_NAMED = 20 };

struct driver {
    struct cox_graph *graph;
    struct cox_terms terms;
    struct cox_course *course;
    long long job;
    json_t *allocation;     /* its id, or NULL */
    struct cox_map running; /* subtasks, by their task's number */
    struct cox_graph_progress progress;
    json_t *report;
    int exit_code; /* of the first that failed */
};

static json_t *ask(const char *op, json_t *request, struct cox_error *err)
{
    return cox_ask(op, request, NULL, 0, NULL, err);
}

static int tell(const char *op, json_t *request, struct cox_error *err)
{
    json_t *answer = ask(op, request, err);
    json_decref(answer);
    return answer ? 0 : -1;
}

static bool has_succeeded(const json_t *task)
{
    return cox_streq(cox_json_word(task, "state"), "done");
}

/* Those of an attempt that has just ended may still be going, and may yet succeed. */
static json_t *await_earlier(int64_t number, struct cox_error *err)
{
    json_t *answer = ask("wait", json_pack("{s:[I]}", "tasks", (json_int_t)number), err);
    json_t *task = json_incref(json_array_get(json_object_get(answer, "tasks"), 0));
    json_decref(answer);
    return task;
}

static int drop_what_succeeded(struct driver *driver, struct cox_error *err)
{
    json_t *self = ask("self", NULL, err);
    if (!self)
        return -1;
    driver->job = cox_json_int(self, "job", 0);
    int64_t size = cox_json_int(self, "size", 1);
    json_decref(self);
    json_t *names = json_object();
    int64_t number = 1;
    for (json_t *task; number < size && (task = await_earlier(number, err)); number++) {
        const char *name = cox_json_word(task, "name");
        if (name && cox_json_int(task, "parent", -1) == 0 && has_succeeded(task))
            json_object_set_new(names, name, json_true());
        json_decref(task);
    }
    struct cox_graph *graph = driver->graph;
    bool *dropped = cox_alloc(graph->count, sizeof(*dropped));
    for (size_t i = 0; i < graph->count; i++) {
        json_t *name = cox_json_str(graph->subtasks[i].name);
        dropped[i] = json_object_get(names, json_string_value(name));
        driver->progress.earlier += dropped[i];
        json_decref(name);
    }
    cox_graph_drop(graph, dropped);
    free(dropped);
    json_decref(names);
    return number < size ? -1 : 0;
}

/* By the accounts, over all attempts. We run on the server's host, as its owner. */
static double cpu_seconds_held(const struct driver *driver)
{
    struct cox_error err;
    struct cox_client *client = cox_client_create_for(NULL, &err);
    char *path = cox_strdupf("/usage?by=job&job=%lld", driver->job);
    json_t *usage = client ? cox_client_call(client, "GET", path, NULL, &err) : NULL;
    double hours =
        usage ? cox_json_real(json_object_get(usage, "total"), "granted_core_hours", 0) : NAN;
    if (!usage)
        cox_print_note("cannot read the accounts: %s", err.message);
    json_decref(usage);
    free(path);
    cox_client_destroy(client);
    return hours * 3600;
}

/* The last one becomes the reason of a job that fails. */
static void show_progress(struct driver *driver)
{
    struct cox_buf status = {0};
    const json_t *failure = json_array_get(json_object_get(driver->report, "failures"), 0);
    cox_graph_report_count(driver->report, &driver->progress);
    cox_graph_report_sum_up(driver->report, &status);
    if (failure) {
        cox_buf_add_str(&status, driver->progress.failed > 1 ? "; first, " : "; ");
        cox_json_to_buf(json_object_get(failure, "message"), &status);
    }
    cox_step_set_status(status.data, &(struct cox_error){0});
    cox_buf_free(&status);
}

static int publish_report(const struct driver *driver, struct cox_error *err)
{
    struct cox_buf text = {0};
    cox_json_dump(driver->report, &text);
    json_t *answer = cox_ask("attr_set", json_pack("{s:s}", "name", COX_GRAPH_ATTRIBUTE), text.data,
                             text.size, NULL, err);
    json_decref(answer);
    cox_buf_free(&text);
    return answer ? 0 : -1;
}

/* `task` is NULL if it could not be spawned. */
static void note_failure(struct driver *driver, const struct cox_subtask *subtask,
                         const json_t *task, const char *reason)
{
    int code = (int)cox_json_int(task, "exit_code", 0);
    code = code ? code : COX_EXIT_REFUSED;
    if (!driver->progress.failed++)
        driver->exit_code = code;
    if (driver->progress.failed > MOST_FAILURES_NAMED)
        return;
    char *message = task ? cox_strdupf("'%s' (%lld.%lld): %s", subtask->name, driver->job,
                                       (long long)cox_json_int(task, "task", 0), reason)
                         : cox_strdupf("'%s' could not start: %s", subtask->name, reason);
    cox_print_note("subtask %s", message);
    json_array_append_new(json_object_get(driver->report, "failures"),
                          json_pack("{s:o,s:O?,s:i,s:o}", "name", cox_json_str(subtask->name),
                                    "task", json_object_get(task, "task"), "exit_code", code,
                                    "message", cox_json_str(message)));
    free(message);
}

static void note_end(struct driver *driver, const json_t *task)
{
    const struct cox_subtask *subtask =
        cox_map_remove(&driver->running, cox_json_int(task, "task", 0));
    if (!subtask)
        return;
    struct cox_graph_progress *progress = &driver->progress;
    int64_t started_us = cox_json_int(task, "started_us", 0);
    if (started_us && (!progress->first_start_us || started_us < progress->first_start_us))
        progress->first_start_us = started_us;
    if (started_us)
        progress->last_end_us = COX_MAX(progress->last_end_us, cox_json_int(task, "ended_us", 0));
    cox_course_ended(driver->course, (uint32_t)(subtask - driver->graph->subtasks),
                     has_succeeded(task));
    char *reason = cox_json_dup(task, "reason");
    if (has_succeeded(task))
        progress->done++;
    else
        note_failure(driver, subtask, task, reason && *reason ? reason : "cancelled");
    free(reason);
}

static int await_any(struct driver *driver, struct cox_error *err)
{
    json_t *answer = ask("wait", json_pack("{s:b}", "any", true), err);
    const json_t *tasks = json_object_get(answer, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++)
        note_end(driver, json_array_get(tasks, i));
    show_progress(driver);
    json_decref(answer);
    return answer ? 0 : -1;
}

/* Takes `options`. */
static json_t *request_with(json_t *options)
{
    struct cox_strv words = {0};
    cox_options_spell(options, &words);
    json_t *request = json_pack("{s:o}", "options", cox_json_strv(&words));
    cox_strv_free(&words);
    json_decref(options);
    return request;
}

static int allocate(struct driver *driver, struct cox_move move, struct cox_error *err)
{
    json_t *answer = ask("allocate", request_with(cox_terms_options(&driver->terms, &move)), err);
    int64_t cpus = cox_bundle_cpus(move.bundle);
    if (!answer && err->code == EINVAL && cox_bundle_cpus(move.with_gaps) > cpus) {
        cox_print_note("no host has %lld CPUs, and on several the subtasks need %lld to fit",
                       (long long)cpus, (long long)cox_bundle_cpus(move.with_gaps));
        move.bundle = move.with_gaps;
        answer = ask("allocate", request_with(cox_terms_options(&driver->terms, &move)), err);
    }
    driver->allocation = json_incref(json_object_get(answer, "allocation"));
    json_decref(answer);
    return answer ? 0 : cox_error_prefix(err, "cannot reserve %lld CPUs", (long long)cpus);
}

static int release(struct driver *driver, struct cox_error *err)
{
    json_t *request = json_pack("{s:o}", "allocation", driver->allocation);
    driver->allocation = NULL;
    return tell("release", request, err);
}

static int spawn(struct driver *driver, const struct cox_move *move, struct cox_error *err)
{
    struct cox_subtask *subtask = &driver->graph->subtasks[move->subtask];
    json_t *options = cox_terms_options(&driver->terms, move);
    cox_json_set_str(options, "job_name", subtask->name);
    cox_json_set_str(options, "wrap", subtask->run);
    cox_json_set_bool(options, "once", true);
    json_t *request = request_with(options);
    json_object_set(request, "allocation", driver->allocation);
    json_t *answer = NULL;
    int result = 0;
    /* A layer may have more subtasks than a job may have unfinished. */
    while (result == 0 && !(answer = ask("spawn", json_copy(request), err)) &&
           err->code == EDQUOT && driver->running.count)
        result = await_any(driver, err);
    if (answer) {
        cox_map_put(&driver->running, cox_json_int(answer, "task", 0), subtask);
    } else if (result == 0) {
        note_failure(driver, subtask, NULL, err->message);
        cox_course_ended(driver->course, move->subtask, false);
    }
    json_decref(answer);
    json_decref(request);
    return result;
}

static int follow_course(struct driver *driver, struct cox_error *err)
{
    for (int result = 0; result == 0;) {
        struct cox_move move = cox_course_next(driver->course);
        switch (move.kind) {
        case COX_MOVE_ALLOCATE:
            result = allocate(driver, move, err);
            break;
        case COX_MOVE_SPAWN:
            result = spawn(driver, &move, err);
            break;
        case COX_MOVE_WAIT:
            result = await_any(driver, err);
            break;
        case COX_MOVE_RELEASE:
            result = release(driver, err);
            break;
        case COX_MOVE_FINISH:
            return 0;
        }
    }
    return -1;
}

static int drive(struct driver *driver, struct cox_error *err)
{
    if (drop_what_succeeded(driver, err) < 0)
        return -1;
    double earlier_seconds = cpu_seconds_held(driver);
    driver->report = cox_graph_report_create(driver->graph, &driver->terms);
    driver->course = cox_course_create(driver->graph, driver->terms.scenario - 1);
    show_progress(driver);
    if (publish_report(driver, err) < 0 || follow_course(driver, err) < 0)
        return -1;
    for (uint32_t i = 0; i < driver->graph->count; i++)
        driver->progress.stopped += cox_course_fate(driver->course, i) == COX_FATE_STOPPED;
    cox_graph_report_measure(driver->report, &driver->terms, &driver->progress,
                             cpu_seconds_held(driver) - earlier_seconds, earlier_seconds);
    show_progress(driver);
    cox_graph_report_print(driver->report, &driver->terms);
    return publish_report(driver, err);
}

static struct cox_graph *read_graph(const char *script, struct cox_error *err)
{
    struct cox_buf text = {0};
    struct cox_graph *graph = NULL;
    if (cox_file_read(script, (size_t)2 * COX_MAX_SCRIPT_BYTES, &text, err) == 0 &&
        cox_graph_job_unwrap(&text, err) == 0)
        graph = cox_graph_parse("the graph", &text, err);
    cox_buf_free(&text);
    return graph;
}

static int read_terms(json_t *options, struct cox_terms *terms, struct cox_error *err)
{
    if (!options || cox_terms_read(options, terms, err) < 0)
        return -1;
    return terms->scenario ? 0 : cox_fail(err, EINVAL, "a graph's job needs --scenario");
}

int cox_graph_drive(char *const words[], size_t count)
{
    signal(SIGUSR1, SIG_IGN); /* `cox signal JOB` means them for the subtasks */
    signal(SIGUSR2, SIG_IGN);
    struct cox_error err;
    struct driver driver = {0};
    json_t *parsed = cox_options_parse(words + 1, count - 1, cox_graph_options, &err);
    if (read_terms(json_object_get(parsed, "options"), &driver.terms, &err) < 0 ||
        !(driver.graph = read_graph(words[0], &err)) || drive(&driver, &err) < 0) {
        cox_print_error(&err);
        cox_step_set_status(err.message, &(struct cox_error){0});
        driver.exit_code = COX_EXIT_REFUSED;
    }
    cox_course_destroy(driver.course);
    cox_graph_destroy(driver.graph);
    cox_map_free(&driver.running);
    json_decref(driver.allocation);
    json_decref(driver.report);
    json_decref(parsed);
    return driver.exit_code;
}
