#include "cli/steer.h"

#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/route.h"
#include "model/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { QUIET_WAIT_MS = 2000 };

static void explain_wait(const json_t *answer, struct cox_error *err)
{
    int64_t step = cox_json_int(answer, "step", 0);
    if (json_object_get(answer, "lowest_step"))
        cox_fail(err, ETIMEDOUT,
                 "it will be applied at step %" PRId64 "; the slowest rank is at step %" PRId64,
                 step, cox_json_int(answer, "lowest_step", 0));
    else
        cox_fail(err, ETIMEDOUT, "it was applied at step %" PRId64 ", and the reply is to come",
                 step);
}

static json_t *post(struct cox_client *client, const char *job, json_t *steer, int64_t wait_ms,
                    struct cox_error *err)
{
    cox_json_set_real(steer, "wait", (double)wait_ms / 1000);
    return cox_job_insist(client, job, "steer", steer, err);
}

json_t *cox_steer_send(struct cox_client *client, const struct cox_args *args, json_t *steer,
                       struct cox_error *err)
{
    const char *timeout = cox_args_value(args, "timeout");
    int64_t wait_ms = 0;
    char *job = NULL;
    if (!timeout || cox_timeout_parse(timeout, &wait_ms, err) == 0)
        job = cox_job_pin(client, args->words[0], err);
    wait_ms = cox_args_flag(args, "no-wait") ? 0 : wait_ms ? wait_ms : INT64_MAX / 2;
    char request_id[COX_KEY_SIZE];
    cox_key_generate(request_id);
    cox_json_set_str(steer, "request_id", request_id);
    json_t *answer = job ? post(client, job, steer, COX_MIN(wait_ms, QUIET_WAIT_MS), err) : NULL;
    if (cox_json_int(answer, "awaited", 0) && wait_ms > QUIET_WAIT_MS) {
        explain_wait(answer, err);
        cox_print_note("%s", err->message);
        json_decref(answer);
        answer = post(client, job, steer, wait_ms - QUIET_WAIT_MS, err);
    }
    json_decref(steer);
    free(job);
    return answer;
}

/* A change that every rank has applied may still lack a reply that was promised. */
static int check_replies(const json_t *answer, struct cox_error *err)
{
    const json_t *replies = json_object_get(answer, "replies");
    for (size_t i = 0; i < json_array_size(replies); i++) {
        const json_t *reply = json_array_get(replies, i);
        if (cox_json_bool(reply, "failed"))
            return cox_fail(err, EIO,
                            "it was applied at step %" PRId64 ", with no answer from rank %" PRId64
                            ": %.300s",
                            cox_json_int(answer, "step", 0), cox_json_int(reply, "rank", 0),
                            cox_json_word(reply, "text"));
    }
    return 0;
}

int cox_steer_check(const struct cox_args *args, const json_t *answer, struct cox_error *err)
{
    char *reason = cox_json_dup(answer, "reason");
    int result = 0;
    if (reason && cox_streq(cox_json_word(answer, "state"), "missed")) {
        result = cox_fail(err, ESRCH, "it was not applied: %s", reason);
    } else if (reason) {
        result = cox_fail(err, EIO, "it failed at step %" PRId64 ": %s",
                          cox_json_int(answer, "step", 0), reason);
    } else if (cox_json_int(answer, "awaited", 0) && !cox_args_flag(args, "no-wait")) {
        explain_wait(answer, err);
        result =
            cox_error_hint(err, "`cox steer %s --journal` says what becomes of it", args->words[0]);
    } else if (cox_streq(cox_json_word(answer, "state"), "applied")) {
        result = check_replies(answer, err);
    }
    free(reason);
    return result;
}

/* The words from `first` on, as an object. NULL after saying what is wrong. */
static json_t *read_pairs(const struct cox_args *args, size_t first)
{
    json_t *pairs = json_object();
    for (size_t i = first; i < args->word_count; i++) {
        const char *word = args->words[i];
        char *name = cox_memdup(word, strcspn(word, "="));
        const char *fault =
            !word[strlen(name)] || !*name  ? "is not NAME=VALUE"
            : json_object_get(pairs, name) ? "gives a second value"
            : json_object_set_new(pairs, name, cox_json_str(word + strlen(name) + 1))
                ? "has a name that is not text"
                : NULL;
        free(name);
        if (fault) {
            bool is_bare_value = first == 2 && args->word_count == 3 && !strchr(word, '=');
            cox_usage_error(args, "'%.80s' %s%s", word, fault,
                            is_bare_value ? ": join a name and its value with '='" : "");
            json_decref(pairs);
            return NULL;
        }
    }
    return pairs;
}

static json_t *read_control(const struct cox_args *args, const char *control)
{
    const char *count = args->words[2];
    int64_t steps = 1;
    if (count && !cox_streq(control, "step")) {
        cox_usage_error(args, "%s takes no argument", args->words[1]);
        return NULL;
    }
    if (count && (args->word_count > 3 || !cox_parse_int(count, 1, INT32_MAX, &steps))) {
        cox_usage_error(args, "step takes a count, as in `cox steer %s step 10`", args->words[0]);
        return NULL;
    }
    return json_pack("{s:s, s:I}", "control", control, "steps", (json_int_t)steps);
}

static json_t *read_steer(const struct cox_args *args)
{
    const char *word = args->words[1];
    if (cox_control_named(word))
        return read_control(args, cox_control_named(word));
    bool sets = strchr(word, '=');
    json_t *pairs = read_pairs(args, sets ? 1 : 2);
    if (!pairs)
        return NULL;
    return sets ? json_pack("{s:o}", "set", pairs)
                : json_pack("{s:o, s:o}", "action", cox_json_str(word), "args", pairs);
}

static void print_answer(const json_t *answer)
{
    const char *control = cox_json_word(answer, "control");
    bool pending = cox_streq(cox_json_word(answer, "state"), "pending");
    bool unchanged = cox_streq(cox_json_word(answer, "state"), "unchanged");
    int64_t step = cox_json_int(answer, "step", 0);
    if (cox_streq(control, "resume") && unchanged)
        puts("it is not paused");
    else if (cox_streq(control, "resume"))
        printf("resumed from step %" PRId64 "\n", step);
    else if (control)
        printf("%s at step %" PRId64 "\n", pending ? "will pause" : "paused", step);
    else
        printf("%sapplied at step %" PRId64 "\n", pending ? "will be " : "", step);
}

static int show(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    bool journal = cox_args_flag(args, "journal");
    json_t *reply =
        cox_job_call(client, "GET", args->words[0], journal ? "journal" : "steering", NULL, err);
    if (!reply)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    else if (journal)
        cox_print_journal(reply);
    else
        cox_print_offer(args->words[0], reply);
    json_decref(reply);
    return 0;
}

static int steer(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    const char *ranks = cox_args_value(args, "ranks");
    if (args->word_count == 1)
        return show(client, args, err);
    if (cox_args_flag(args, "journal"))
        return cox_usage_error(args, "--journal only shows what was done, and takes no change");
    json_t *request = read_steer(args);
    if (!request)
        return COX_EXIT_USAGE;
    if (ranks)
        cox_json_set_str(request, "ranks", ranks);
    json_t *answer = cox_steer_send(client, args, request, err);
    if (!answer)
        return -1;
    int result = cox_steer_check(args, answer, err);
    if (cox_args_flag(args, "json")) {
        cox_print_json(answer);
    } else {
        if (result == 0)
            print_answer(answer);
        cox_print_replies(json_object_get(answer, "replies"));
    }
    json_decref(answer);
    return result;
}

static const struct cox_option options[] = {
    {.name = "ranks", .value = "LIST", .help = "steer only these, as in 0,2-5"},
    {.name = "timeout", .value = "TIME", .help = "wait no longer for the ranks; it stays in force"},
    {.name = "no-wait", .help = "return as soon as its step is settled"},
    {.name = "journal", .help = "list the changes so far, with who made them and when"},
    {0}};

const struct cox_command cox_steer_commands[] = {
    {.name = "steer",
     .group = "Watching and steering a program",
     .summary = "change a running program's parameters, run its actions, or pause it",
     .usage = "JOB [NAME=VALUE... | ACTION [ARG=VALUE...]]",
     .description = "With only the job, it lists what the program offers through libcox. A change "
                    "lands on every rank at the same step, or on none, and is journalled for "
                    "`cox run --replay`.\n"
                    "Every program has the actions pause, resume (or start), and step [COUNT].",
     .options = options,
     .example = "cox steer 7\ncox steer 7 omega=1.8\ncox steer 7 refine cells=0,0,0.5,0.5\n"
                "cox steer 7 pause",
     .min_words = 1,
     .max_words = COX_ANY_COUNT,
     .json = true,
     .run = steer},
    {0}};
