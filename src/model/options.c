#include "model/options.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/suggest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char resources[] = "Resources";
static const char hosts[] = "Hosts";
static const char limits[] = "Time and order";
static const char sweeps[] = "Sweeps";
static const char streams[] = "Input and output";
static const char files[] = "Files";
static const char notices[] = "Notices";
static const char program[] = "The program";

const struct cox_option cox_job_options[] = {
    {"ntasks", 'n', "N", false, resources, "ranks to start (also -np)"},
    {"cpus-per-task", 'c', "N", false, resources, "CPUs for each rank"},
    {"mem", 0, "SIZE", false, resources, "memory on each host, such as 4G"},
    {"mem-per-cpu", 0, "SIZE", false, resources, "memory for each CPU"},
    {"gpus", 'G', "N", false, resources, "GPUs for all ranks together"},
    {"gpus-per-node", 0, "N", false, resources, "GPUs on each host"},
    {"gres", 0, "gpu:N", false, resources, "another spelling of --gpus-per-node"},
    {"oversubscribe", 0, NULL, false, resources, "allow more ranks than CPUs, and bind none"},
    {"nice", 0, "N", false, resources, "the priority of its processes; 19 is the lowest"},

    {"partition", 'p', "QUEUE", false, hosts, "the queue to run in; each pool is one"},
    {"nodes", 'N', "N", false, hosts, "hosts for each task, or a range such as 2-4"},
    {"ntasks-per-node", 0, "N", false, hosts, "ranks on each host"},
    {"nodelist", 'w', "HOSTS", false, hosts, "hosts to run on, such as node[01-04]"},
    {"exclude", 'x', "HOSTS", false, hosts, "hosts to keep off"},
    {"constraint", 'C', "LABELS", false, hosts, "labels that hosts must have, as in switch=s1"},
    {"exclusive", 0, NULL, false, hosts, "share its hosts with no other job"},
    {"lost-after", 0, "TIME", false, hosts, "give up on a silent host (1d; 2m with --retries)"},

    {"time", 't', "TIME", false, limits, "time limit: 90s, 2h, minutes or HH:MM:SS"},
    {"signal", 0, "SIG@SECONDS", false, limits, "warn before the limit, as in USR1@60"},
    {"grace", 0, "SECONDS", false, limits, "time from SIGTERM to SIGKILL (10)"},
    {"priority", 0, "N", false, limits, "its place in the queue: the higher, the sooner"},
    {"dependency", 'd', "LIST", false, limits, "wait for other jobs, as in afterok:7"},
    {"hold", 'H', NULL, false, limits, "wait for `cox release`"},
    {"retries", 0, "N", false, limits, "run a failed task again, up to N times"},

    {"array", 'a', "LIST", false, sweeps, "a task for each number, as in 1-500%20"},
    {"sweep", 0, "FILE", false, sweeps, "a task for each row of a CSV file; use {column}"},
    {"each-line", 0, "FILE", false, sweeps, "a task for each line of a file; use {}"},
    {"max-running", 0, "N", false, sweeps, "run at most N tasks at once"},
    {"max-failures", 0, "N", false, sweeps, "stop once N tasks have failed"},

    {"output", 'o', "FILE", false, streams, "write output here; %j is the job, %a the task"},
    {"error", 'e', "FILE", false, streams, "write standard error here"},
    {"open-mode", 0, "MODE", false, streams, "append to those files, or truncate them"},
    {"input", 'i', "FILE", false, streams, "read standard input from this file"},
    {"pty", 0, NULL, false, streams, "give it a terminal"},
    {"unbuffered", 'u', NULL, false, streams, "make C and C++ programs write at once"},

    {"chdir", 'D', "DIR", false, files, "the working directory"},
    {"scratch", 0, NULL, false, files, "run in a new directory and bring the results back"},
    {"in", 0, "FILE", true, files, "a file that the job needs; may be repeated"},
    {"out", 0, "GLOB", true, files, "files that are its results; may be repeated"},
    {"archive", 0, NULL, false, files, "keep an archive of the results"},

    {"notify", 0, "TARGET", true, notices, "tell a mail address, a URL or a command of its end"},
    {"notify-on", 0, "LIST", false, notices, "some of start,end,fail, in place of end"},
    {"mail-type", 0, "LIST", false, notices, "send mail at BEGIN, END, FAIL or ALL"},
    {"mail-user", 0, "ADDRESS", false, notices, "send that mail here"},

    {"job-name", 'J', "NAME", false, program, "a name, which works in place of the id"},
    {"trace", 0, NULL, false, program, "record its MPI calls and messages; see cox trace view"},
    {"trace-limit", 0, "SIZE", false, program, "--trace, with room for this much instead of 1G"},
    {"paused", 0, NULL, false, program, "hold it at its first cox_step; see cox steer"},
    {"replay", 0, "JOB", false, program, "steer it exactly as that job was steered"},
    {"export", 0, "LIST", false, program, "variables: ALL, NONE, or ALL,NAME=VALUE..."},
    {"once", 0, NULL, false, program, "start one process, which holds all the slots"},
    {"each-rank", 0, NULL, false, program, "start a copy for each rank, even of a script"},
    {"wrap", 0, "COMMAND", false, program, "run a line of shell in place of a program"},
    {"dry-run", 0, NULL, false, program, "check and describe the job, but submit nothing"},
    {0},
};

struct parser {
    char *const *words;
    size_t count, next;
    const struct cox_option *tables[2]; /* the caller's, which may be NULL, and ours */
    bool after_dashes;
    struct cox_error *err;
};

static char *respell(const char *name, char from, char to)
{
    char *copy = cox_strdup(name);
    for (char *at = copy; (at = strchr(at, from));)
        *at = to;
    return copy;
}

/* By `name`, or by `letter` if that is NULL. */
static const struct cox_option *find_option(const struct parser *parser, const char *name,
                                            char letter)
{
    for (size_t i = 0; i < COX_COUNT(parser->tables); i++) {
        for (const struct cox_option *option = parser->tables[i]; option && option->name;
             option++) {
            if (name ? cox_streq(option->name, name) : option->letter == letter)
                return option;
        }
    }
    return NULL;
}

static int unknown_option(const struct parser *parser, const char *dashes, const char *name)
{
    struct cox_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COX_COUNT(parser->tables); i++) {
        for (const struct cox_option *option = parser->tables[i]; option && option->name; option++)
            cox_suggestion_offer(&suggestion, option->name);
    }
    cox_fail(parser->err, EINVAL, "unknown option '%s%.80s'", dashes, name);
    if (suggestion.nearest)
        return cox_error_hint(parser->err, "did you mean --%s?", suggestion.nearest);
    return cox_error_hint(parser->err, "--help lists the options; the program's own go after it");
}

const struct cox_option *cox_option_by_key(const char *key, struct cox_error *err)
{
    struct parser parser = {.tables = {NULL, cox_job_options}, .err = err};
    char *name = respell(key, '_', '-');
    const struct cox_option *option = find_option(&parser, name, 0);
    free(name);
    if (!option)
        unknown_option(&parser, "", key);
    if (option && strchr(key, '-')) {
        cox_fail(err, EINVAL, "in JSON, the option '%s' is written with '_' for '-'", key);
        return NULL;
    }
    return option;
}

static bool is_long_option(const struct parser *parser, const char *word)
{
    if (!cox_starts_with(word, "--"))
        return false;
    char *name = cox_memdup(word + 2, strcspn(word + 2, "="));
    bool known = find_option(parser, name, 0);
    free(name);
    return known;
}

/* `value` is what was joined to the option's name, or NULL. */
static int store(struct parser *parser, const struct cox_option *option, const char *value,
                 json_t *options)
{
    if (value && !option->value)
        return cox_fail(parser->err, EINVAL, "--%s takes no value", option->name);
    if (!value && option->value) {
        if (parser->next == parser->count || is_long_option(parser, parser->words[parser->next]))
            return cox_fail(parser->err, EINVAL, "--%s needs a value: --%s %s", option->name,
                            option->name, option->value);
        value = parser->words[parser->next++];
    }
    char *key = respell(option->name, '-', '_');
    json_t *item = value ? cox_json_str(value) : json_true();
    if (option->repeats && !json_object_get(options, key))
        json_object_set_new(options, key, json_array());
    if (option->repeats)
        json_array_append_new(json_object_get(options, key), item);
    else
        json_object_set_new(options, key, item);
    free(key);
    return 0;
}

static int read_long(struct parser *parser, const char *text, json_t *options)
{
    size_t length = strcspn(text, "=");
    char *name = cox_memdup(text, length);
    const struct cox_option *option =
        find_option(parser, cox_streq(name, "np") ? "ntasks" : name, 0);
    int result = option ? store(parser, option, text[length] ? text + length + 1 : NULL, options)
                        : unknown_option(parser, "--", name);
    free(name);
    return result;
}

static int read_short(struct parser *parser, const char *letters, json_t *options)
{
    if (cox_streq(letters, "np"))
        return read_long(parser, letters, options);
    /* Or else -time would quietly mean -t ime, and -output -o utput. */
    if (strlen(letters) > 3 && find_option(parser, letters, 0))
        return unknown_option(parser, "-", letters);
    for (const char *at = letters; *at; at++) {
        const struct cox_option *option = find_option(parser, NULL, *at);
        if (!option)
            return unknown_option(parser, "-", letters);
        if (option->value)
            return store(parser, option, at[1] ? at + 1 : NULL, options);
        if (store(parser, option, NULL, options) < 0)
            return -1;
    }
    return 0;
}

/* Read up to the name of a program. */
static int read_options(struct parser *parser, json_t *options)
{
    while (parser->next < parser->count) {
        const char *word = parser->words[parser->next];
        if (word[0] != '-' || !word[1])
            return 0;
        parser->next++;
        if (cox_streq(word, "--")) {
            parser->after_dashes = true;
            return 0;
        }
        if ((word[1] == '-' ? read_long(parser, word + 2, options)
                            : read_short(parser, word + 1, options)) < 0)
            return -1;
    }
    return 0;
}

/* After "--" a colon is an argument like any other, unless a count of ranks follows it. */
static bool at_separator(const struct parser *parser)
{
    if (!cox_streq(parser->words[parser->next], ":"))
        return false;
    const char *next = parser->next + 1 < parser->count ? parser->words[parser->next + 1] : "";
    return !parser->after_dashes || cox_starts_with(next, "-n") ||
           cox_starts_with(next, "--ntasks");
}

static json_t *read_argv(struct parser *parser, bool separable)
{
    json_t *argv = json_array();
    while (parser->next < parser->count && !(separable && at_separator(parser)))
        json_array_append_new(argv, cox_json_str(parser->words[parser->next++]));
    return argv;
}

/* Read ": [-n N] PROGRAM [ARG...]". */
static int read_further_program(struct parser *parser, json_t *programs)
{
    json_t *item = json_object();
    json_array_append_new(programs, item);
    parser->next++;
    bool valid = read_options(parser, item) == 0 &&
                 json_object_size(item) == (json_object_get(item, "ntasks") ? 1U : 0U);
    json_t *argv = read_argv(parser, true);
    json_object_set_new(item, "argv", argv);
    if (valid && json_array_size(argv))
        return 0;
    cox_fail(parser->err, EINVAL, "a lone ':' must be followed by [-n N] PROGRAM");
    return cox_error_hint(parser->err, "other options go before the first program; if ':' is just "
                                       "an argument, put -- before the program");
}

static int read_programs(struct parser *parser, json_t *options, json_t *submission)
{
    json_t *ranks = json_object_get(options, "ntasks");
    json_t *argv = read_argv(parser, ranks);
    if (parser->next == parser->count)
        return json_object_set_new(submission, "argv", argv);
    json_t *programs = json_pack("[{s:o,s:O}]", "argv", argv, "ntasks", ranks);
    json_object_set_new(submission, "programs", programs);
    json_object_del(options, "ntasks");
    if (!json_array_size(argv))
        return cox_fail(parser->err, EINVAL, "a program must come before ':'");
    while (parser->next < parser->count) {
        if (read_further_program(parser, programs) < 0)
            return -1;
    }
    return 0;
}

json_t *cox_options_parse(char *const words[], size_t count, const struct cox_option *extra,
                          struct cox_error *err)
{
    struct parser parser = {
        .words = words, .count = count, .tables = {extra, cox_job_options}, .err = err};
    json_t *options = json_object();
    json_t *submission = json_pack("{s:o}", "options", options);
    if (read_options(&parser, options) == 0 &&
        (parser.next == count || read_programs(&parser, options, submission) == 0))
        return submission;
    json_decref(submission);
    return NULL;
}

static void spell(const char *key, const json_t *value, struct cox_strv *words)
{
    if (json_is_false(value) || json_is_null(value))
        return;
    struct cox_buf word = {0};
    char *name = respell(key, '_', '-');
    cox_buf_addf(&word, "--%s", name);
    free(name);
    if (!json_is_true(value))
        cox_buf_add_char(&word, '=');
    if (json_is_number(value))
        cox_buf_addf(&word, "%.15g", json_number_value(value));
    else
        cox_json_to_buf(value, &word);
    cox_strv_take(words, cox_buf_take(&word));
}

void cox_options_spell(const json_t *options, struct cox_strv *words)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)options, key, value) {
        if (!json_is_array(value))
            spell(key, value, words);
        for (size_t i = 0; i < json_array_size(value); i++)
            spell(key, json_array_get(value, i), words);
    }
}
