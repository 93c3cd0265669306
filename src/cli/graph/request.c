/* Whether the queue could ever hold something is asked as a dry run of a job of that size, so every
 * rule of admission applies without being repeated here. */
#include "cli/graph/request.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/graph/terms.h"
#include "cli/plan/theta.h"
#include "cli/print.h"
#include "cli/submit.h"
#include "model/encoding.h"
#include "model/graph_job.h"
#include "model/submission.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Half of what a job may spawn, so that every subtask can be run again. */
enum { MOST_SUBTASKS = 50000 };
enum { WIDTH_PARTS = 20 }; /* a queue's width is sought to within one of these */

struct request {
    struct cox_client *client;
    json_t *submission;
    char *path;
    struct cox_buf text;
    struct cox_graph *graph;
    struct cox_terms terms;
    int64_t limit_ms; /* the time limit that the queue gave the latest trial, or 0 */
};

static json_t *options_but_graph(const json_t *submission)
{
    json_t *options = json_copy(json_object_get(submission, "options"));
    json_object_del(options, "graph");
    json_object_del(options, "json");
    return options;
}

int cox_graph_check_usage(const json_t *submission, struct cox_error *err)
{
    const json_t *given = json_object_get(submission, "options");
    if (!json_object_get(given, "graph")) {
        for (const struct cox_option *option = cox_graph_options; option->name; option++) {
            if (json_object_get(given, option->name))
                return cox_fail(err, EINVAL, "--%s needs --graph", option->name);
        }
        return 0;
    }
    if (json_object_get(submission, "argv") || json_object_get(submission, "programs"))
        return cox_fail(err, EINVAL, "give either --graph or a program, not both");
    json_t *options = options_but_graph(submission);
    struct cox_terms terms;
    int result = cox_terms_read(options, &terms, err);
    json_decref(options);
    return result;
}

/* Values of INI files are often quoted, but a shell would take this one for a program's name. */
static int check_quotes(const char *file, const struct cox_subtask *subtask, struct cox_error *err)
{
    const char *run = subtask->run;
    if (!strchr("\"'", *run) || strchr(run + 1, *run) != run + strlen(run) - 1 || !strchr(run, ' '))
        return 0;
    cox_fail(err, EINVAL, "%s, line %u: the whole `run` of '%s' is in quotes", file, subtask->line,
             subtask->name);
    return cox_error_hint(err, "leave them out; if it is one program's name, put `exec` before it");
}

static int read_graph(struct request *request, struct cox_error *err)
{
    const char *name = cox_streq(request->path, "-") ? "standard input" : request->path;
    if (cox_submit_read(request->path, COX_MAX_SCRIPT_BYTES, &request->text, err) < 0)
        return -1;
    struct cox_buf copy = {0};
    cox_buf_add(&copy, request->text.data, request->text.size);
    request->graph = cox_graph_parse(name, &copy, err);
    cox_buf_free(&copy);
    if (!request->graph)
        return -1;
    if (request->graph->count > MOST_SUBTASKS) {
        cox_fail(err, E2BIG, "%s has %zu subtasks, and at most %d can be run as one graph", name,
                 request->graph->count, MOST_SUBTASKS);
        return cox_error_hint(err, "run its wide layers as sweeps, joined by --dependency");
    }
    for (size_t i = 0; i < request->graph->count; i++) {
        if (check_quotes(name, &request->graph->subtasks[i], err) < 0)
            return -1;
    }
    return cox_encoding_to_utf8(&request->text, err) < 0 ? -1 : 0;
}

/* Takes `options`. The first trial settles the queue, for the job and all its subtasks. */
static int try_job(struct request *request, json_t *options, struct cox_error *err)
{
    json_t *given = request->terms.options;
    json_object_set(options, "chdir", json_object_get(given, "chdir"));
    cox_json_set_str(options, "wrap", ":");
    cox_json_set_bool(options, "once", true);
    cox_json_set_bool(options, "dry_run", true);
    json_t *trial = json_copy(request->submission);
    json_object_set_new(trial, "options", options);
    json_t *reply = cox_submit_post(request->client, trial, err);
    const json_t *job = json_object_get(reply, "job");
    if (!json_object_get(given, "partition"))
        json_object_set(given, "partition", json_object_get(job, "queue"));
    request->limit_ms = (int64_t)(cox_json_real(job, "time_limit", 0) * 1000);
    json_decref(trial);
    json_decref(reply);
    return reply ? 0 : -1;
}

static int try_move(struct request *request, const struct cox_move *move, struct cox_error *err)
{
    return try_job(request, cox_terms_options(&request->terms, move), err);
}

/* As an array of as many tasks as the job will have. */
static int check_count(struct request *request, const struct cox_move *least, struct cox_error *err)
{
    size_t count = request->graph->count;
    json_t *options = cox_terms_options(&request->terms, least);
    json_object_set_new(options, "array", json_sprintf("0-%zu", count));
    struct cox_error cause;
    if (try_job(request, options, &cause) == 0 || !strstr(cause.message, "(max_tasks)"))
        return 0;
    cox_fail(err, EINVAL, "with %zu subtask%s and a task that runs them, %s", count,
             cox_plural(count), cause.message);
    return cox_error_hint(err, "split the graph, or choose another of `cox queues` with -p");
}

/* The server's own words are about a job, and its hints about options that a graph lacks. */
static void reword(struct cox_error *err, const char *subject, const struct cox_move *move)
{
    struct cox_bundle bundle = move->bundle;
    const char *has =
        cox_starts_with(err->message, "the job needs ") ? strstr(err->message, ", and ") : NULL;
    bool of_cpus = has && memmem(err->message, (size_t)(has - err->message), " CPUs", 5);
    char *cause = cox_strdupf("%s%s", of_cpus ? "" : ": ", of_cpus ? has : err->message);
    int64_t cpus = cox_bundle_cpus(bundle);
    cox_fail(err, EINVAL, "%s %lld CPU%s%s%s", subject, (long long)cpus, cox_plural((uint64_t)cpus),
             move->kind == COX_MOVE_SPAWN && bundle.ranks == 1 ? " on one host" : " at once",
             cause);
    free(cause);
}

static int check_subtasks(struct request *request, struct cox_error *err)
{
    const struct cox_graph *graph = request->graph;
    const struct cox_move least = {.kind = COX_MOVE_SPAWN, .bundle = {1, 1}};
    if (try_move(request, &least, err) < 0)
        return -1;
    const struct cox_subtask *longest = graph->subtasks;
    for (size_t i = 0; i < graph->count; i++)
        longest = graph->subtasks[i].time_ms > longest->time_ms ? &graph->subtasks[i] : longest;
    if (request->limit_ms && longest->time_ms > request->limit_ms)
        cox_print_note("'%s' is to take %s, but each subtask is ended after %s; -t changes that",
                       longest->name, cox_duration_label(longest->time_ms).text,
                       cox_duration_label(request->limit_ms).text);
    if (check_count(request, &least, err) < 0)
        return -1;

    size_t count = 0;
    struct cox_move *moves =
        cox_course_demands(graph, COX_JOB_PER_SUBTASK, false, COX_MOVE_SPAWN, &count);
    size_t fit = 0;
    while (fit < count && try_move(request, &moves[fit], err) == 0)
        fit++;
    if (fit < count && err->code == EINVAL) {
        const struct cox_subtask *subtask = &graph->subtasks[moves[fit].subtask];
        char *subject = cox_strdupf("'%s', in line %u, needs", subtask->name, subtask->line);
        reword(err, subject, &moves[fit]);
        cox_error_hint(err, "lower its `cpus`, or choose another of `cox queues` with -p%s",
                       moves[fit].bundle.ranks == 1
                           ? "; a `run` that starts mpirun or srun may span hosts"
                           : "");
        free(subject);
    }
    free(moves);
    return fit < count ? -1 : 0;
}

static int try_allocation(struct request *request, const struct cox_move *move, const char *subject,
                          struct cox_error *err)
{
    if (try_move(request, move, err) < 0) {
        if (err->code == EINVAL)
            reword(err, subject, move);
        return -1;
    }
    if (!request->limit_ms || move->time_ms <= request->limit_ms)
        return 0;
    return cox_fail(err, EINVAL, "%s its CPUs for %s s, and would lose them after %s s (-t)",
                    subject, cox_time_figure_label(move->time_ms).text,
                    cox_time_figure_label(request->limit_ms).text);
}

static int try_allocations(struct request *request, enum cox_scenario scenario, bool with_gaps,
                           struct cox_error *err)
{
    size_t count = 0;
    struct cox_move *moves =
        cox_course_demands(request->graph, scenario, with_gaps, COX_MOVE_ALLOCATE, &count);
    char *subject = cox_strdupf("scenario %d holds", cox_scenario_number(scenario));
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = try_allocation(request, &moves[i], subject, err);
    free(subject);
    free(moves);
    return result;
}

/* A refusal is EINVAL. */
static int check_scenario(struct request *request, enum cox_scenario scenario,
                          struct cox_error *err)
{
    if (cox_graph_options_check(request->terms.options, cox_scenario_number(scenario), err) < 0)
        return -1;
    if (try_allocations(request, scenario, false, err) == 0)
        return 0;
    struct cox_error second = *err;
    if (err->code == EINVAL && try_allocations(request, scenario, true, &second) == 0)
        return 0;
    if (strchr(second.message, ':')) /* it speaks of several hosts, and so says more */
        *err = second;
    return cox_error_hint(err, "scenarios 3 and 5 need room for only one subtask at a time; "
                               "without --scenario, the cheapest that fits is taken");
}

/* The most CPUs, up to the widest layer's, that the queue could give at once. */
static int64_t find_width(struct request *request, const struct cox_plan *plan)
{
    int64_t low = plan->estimates[COX_RESERVED_SERIAL].peak_cpus;
    int64_t high = plan->estimates[COX_RESERVED_PARALLEL].peak_cpus;
    for (int64_t cpus = high; low < high;) {
        struct cox_move move = {.kind = COX_MOVE_ALLOCATE, .bundle = {cpus, 1}, .stages = 1};
        if (try_move(request, &move, &(struct cox_error){0}) == 0)
            low = cpus;
        else
            high = cpus - 1;
        if (high - low < low / WIDTH_PARTS)
            break;
        cpus = high - (high - low) / 2;
    }
    return low;
}

/* Returns COX_SCENARIO_COUNT after a failure. */
static enum cox_scenario choose(struct request *request, struct cox_plan *plan,
                                struct cox_error *err)
{
    int wanted = request->terms.scenario;
    int64_t widest = plan->estimates[COX_RESERVED_PARALLEL].peak_cpus;
    int64_t width = !wanted || wanted == 5 ? find_width(request, plan) : widest;
    if (width < widest) {
        cox_plan_narrow(plan, width);
        cox_print_note("the widest layer takes %lld CPUs, and the queue has %s%lld to give",
                       (long long)widest, width < WIDTH_PARTS ? "" : "about ", (long long)width);
    }
    for (unsigned open = wanted ? 1U << (wanted - 1) : COX_CONTENDERS;;) {
        enum cox_scenario best = cox_plan_best_among(plan, open);
        if (check_scenario(request, best, err) == 0)
            return best;
        if (err->code != EINVAL || wanted)
            return COX_SCENARIO_COUNT;
        if (width == widest || plan->estimates[best].peak_cpus <= width)
            cox_print_note("%s", err->message);
        open &= ~(1U << best);
    }
}

/* Appends where it comes from. */
static int settle_theta(struct request *request, struct cox_buf *source, struct cox_error *err)
{
    json_t *options = request->terms.options;
    if (json_object_get(options, "theta"))
        return 0;
    char *queue = cox_json_dup(options, "partition");
    struct cox_theta theta;
    int result = cox_theta_measure(queue, &theta, err);
    if (result == 0)
        cox_buf_addf(source, " (from %zu job%s in '%s')", theta.jobs, cox_plural(theta.jobs),
                     queue);
    else
        cox_buf_addf(source, " (no waits are known in '%s')", queue);
    request->terms.prices.theta_ms = theta.median_ms;
    json_object_set_new(options, "theta", json_sprintf("%lldms", (long long)theta.median_ms));
    free(theta.queue);
    free(queue);
    return result < 0 && err->code != ENODATA && err->code != ENOENT ? -1 : 0;
}

static void announce(const struct request *request, const struct cox_plan *plan,
                     enum cox_scenario scenario, const char *theta_source)
{
    const struct cox_terms *terms = &request->terms;
    const struct cox_estimate *estimate = &plan->estimates[scenario];
    const char *why = terms->scenario          ? ""
                      : scenario == plan->best ? ", the cheapest,"
                                               : ", the cheapest that fits,";
    cox_print_note(
        "scenario %d%s should take %s s (cost: %s), with pi = %.12g%s and theta = %s s%s",
        cox_scenario_number(scenario), why, cox_time_figure_label(estimate->time_ms).text,
        cox_cost_label(estimate->cost).text, terms->prices.pi,
        json_object_get(terms->options, "pi") ? "" : " (the default)",
        cox_time_figure_label(terms->prices.theta_ms).text, theta_source);
}

static void rewrite(const struct request *request, enum cox_scenario scenario)
{
    json_t *options = request->terms.options;
    json_object_set_new(options, "scenario", json_sprintf("%d", cox_scenario_number(scenario)));
    if (!json_object_get(options, "pi"))
        cox_json_set_str(options, "pi", COX_DEFAULT_PI);
    if (json_object_get(options, "retries") && !json_object_get(options, "lost_after"))
        cox_json_set_str(options, "lost_after", "2m"); /* as for any task that has retries */
    struct cox_strv argv = {0};
    cox_strv_add(&argv, cox_streq(request->path, "-") ? "graph" : request->path);
    cox_graph_options_spell(options, &argv);
    json_t *submission = request->submission;
    json_object_set_new(submission, "argv", cox_json_strv(&argv));
    json_object_set_new(submission, "options", cox_graph_options_for(options, COX_FOR_JOB));
    json_object_set_new(submission, "graph_text",
                        cox_json_bytes(request->text.data, request->text.size));
    cox_strv_free(&argv);
}

static int settle(struct request *request, struct cox_error *err)
{
    struct cox_buf source = {0};
    enum cox_scenario scenario = COX_SCENARIO_COUNT;
    if (read_graph(request, err) == 0 && check_subtasks(request, err) == 0 &&
        settle_theta(request, &source, err) == 0) {
        struct cox_plan plan = cox_plan_make(request->graph, &request->terms.prices);
        scenario = choose(request, &plan, err);
        if (scenario != COX_SCENARIO_COUNT) {
            announce(request, &plan, scenario, cox_buf_str(&source));
            rewrite(request, scenario);
        }
    }
    cox_buf_free(&source);
    return scenario == COX_SCENARIO_COUNT ? -1 : 0;
}

int cox_graph_request(struct cox_client *client, json_t *submission, struct cox_error *err)
{
    json_t *options = options_but_graph(submission);
    struct request request = {.client = client,
                              .submission = submission,
                              .path =
                                  cox_json_dup(json_object_get(submission, "options"), "graph")};
    int result = cox_terms_read(options, &request.terms, err) < 0 ? -1 : settle(&request, err);
    cox_graph_destroy(request.graph);
    cox_buf_free(&request.text);
    free(request.path);
    json_decref(options);
    return result;
}
