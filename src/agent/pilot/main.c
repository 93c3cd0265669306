#include "agent/pilot.h"

#include "agent/pilot/warden.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "link/ticket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 16 << 20, PRESENCE_FD = 3 };

static int do_errand(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct cox_buf text = {0};
    struct cox_error err;
    for (ssize_t size = 1; size > 0 && text.size < MAX_FILE_BYTES;) {
        size = cox_read_all(STDIN_FILENO, cox_buf_reserve(&text, BUFSIZ), BUFSIZ);
        cox_buf_commit(&text, size > 0 ? (size_t)size : 0);
    }
    json_t *errand = cox_json_parse(text.data, text.size, &err);
    json_t *answer = errand ? cox_errand_run(errand, false) : cox_json_from_error(&err);
    cox_buf_truncate(&text, 0);
    cox_json_dump(answer, &text);
    int result = cox_write_all(STDOUT_FILENO, text.data, text.size);
    json_decref(answer);
    json_decref(errand);
    cox_buf_free(&text);
    return result < 0;
}

static int read_ticket(const char *path, struct cox_posting *posting, struct cox_error *err)
{
    struct cox_buf text = {0};
    if (cox_file_read(path, MAX_FILE_BYTES, &text, err) == 0)
        posting->ticket = cox_json_parse(text.data, text.size, err);
    else if (err->code == ENOENT)
        cox_error_hint(err, "the pilot has been given up, or this node does not share that "
                            "directory; `cox pool set --dir` names one that it does");
    cox_buf_free(&text);
    if (!posting->ticket)
        return -1;
    posting->engine = cox_engine_find(cox_json_word(posting->ticket, "engine"));
    if (cox_json_int(posting->ticket, "version", 0) != COX_TICKET_VERSION || !posting->engine ||
        !cox_json_word(posting->ticket, "name") || !cox_json_word(posting->ticket, "key"))
        return cox_fail(err, EINVAL, "'%s' is not a ticket that this cox can read", path);
    return 0;
}

static bool read_file(const char *path, struct cox_buf *text)
{
    return cox_file_read(path, MAX_FILE_BYTES, text, &(struct cox_error){0}) == 0;
}

static void inquire(struct cox_posting *posting)
{
    struct cox_allocation *allocation = &posting->allocation;
    struct cox_errand errand = {0};
    if (posting->engine->inquire)
        posting->engine->inquire(allocation, &errand);
    if (errand.argv.count) {
        json_t *order = cox_errand_to_json(&errand);
        json_t *reply = cox_errand_run(order, true);
        struct cox_answer answer;
        cox_answer_from_json(reply, &answer);
        if (answer.failure.code ||
            posting->engine->read_inquiry(&answer, allocation, &answer.failure) < 0)
            cox_log("cannot ask %s about this job: %s", posting->engine->title,
                    answer.failure.message);
        cox_answer_free(&answer);
        json_decref(reply);
        json_decref(order);
    }
    cox_errand_free(&errand);
    int64_t time_ms =
        allocation->time_ms ? allocation->time_ms : cox_json_int(posting->ticket, "time_ms", 0);
    if (!allocation->end_us && time_ms > 0)
        allocation->end_us = posting->started_us + time_ms * 1000;
}

/* All that a node may need, since some engines pass on no variable. */
static void word_for_nodes(const struct cox_posting *posting, const char *path,
                           struct cox_strv *argv)
{
    const struct cox_allocation *allocation = &posting->allocation;
    char *executable = cox_json_dup(posting->ticket, "executable");
    cox_strv_take(argv, executable ? executable : cox_proc_self_path());
    cox_strv_add_all(argv, (char *[]){"pilot", "--each", (char *)path, NULL});
    cox_strv_take(argv, cox_strdupf("--id=%s", allocation->id ? allocation->id : ""));
    cox_strv_take(argv, cox_strdupf("--started=%lld", (long long)posting->started_us));
    cox_strv_take(argv, cox_strdupf("--end=%lld", (long long)allocation->end_us));
    cox_strv_take(argv, cox_strdupf("--usual-cpus=%lld", (long long)allocation->share.cpus));
    cox_strv_take(argv, cox_strdupf("--usual-mem=%lld", (long long)allocation->share.mem_bytes));
    cox_strv_take(argv, cox_strdupf("--usual-gpus=%lld", (long long)allocation->share.gpus));
}

static void read_words(char **words, bool has_own_share, struct cox_posting *posting)
{
    struct cox_allocation *allocation = &posting->allocation;
    struct cox_resources *share = &allocation->share;
    struct cox_resources usual = {0};
    const struct {
        const char *prefix;
        int64_t *value;
    } numbers[] = {{"--started=", &posting->started_us},
                   {"--end=", &allocation->end_us},
                   {"--usual-cpus=", &usual.cpus},
                   {"--usual-mem=", &usual.mem_bytes},
                   {"--usual-gpus=", &usual.gpus},
                   {"--node=", &allocation->node_index},
                   {"--cpus=", &share->cpus}};
    for (; *words; words++) {
        const char *value = strchr(*words, '=');
        if (cox_starts_with(*words, "--id="))
            cox_str_replace(&allocation->id, value + 1);
        else if (cox_starts_with(*words, "--name="))
            cox_str_replace(&allocation->node, value + 1);
        for (size_t i = 0; i < COX_COUNT(numbers); i++) {
            if (cox_starts_with(*words, numbers[i].prefix))
                cox_parse_int(value + 1, -1, INT64_MAX, numbers[i].value);
        }
    }
    share->cpus = share->cpus ? share->cpus : usual.cpus;
    share->mem_bytes = share->mem_bytes ? share->mem_bytes : usual.mem_bytes;
    share->gpus = has_own_share && share->gpus >= 0 ? share->gpus : usual.gpus;
}

static int start_command(const struct cox_strv *command, struct cox_error *err)
{
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid = 0;
    errno = posix_spawnp(&pid, command->items[0], NULL, &attributes, command->items, environ);
    int result = errno ? cox_fail_errno(err, "cannot run %s", command->items[0]) : 0;
    posix_spawnattr_destroy(&attributes);
    return result;
}

/* The engine signals every node by itself. We stay, since the job ends with its first process. */
static int spread(const struct cox_posting *posting, const struct cox_job_view *view,
                  const char *path, struct cox_error *err)
{
    sigset_t unheeded;
    sigemptyset(&unheeded);
    sigaddset(&unheeded, SIGTERM);
    sigprocmask(SIG_BLOCK, &unheeded, NULL);
    struct cox_strv argv = {0};
    struct cox_strv command = {0};
    word_for_nodes(posting, path, &argv);
    const json_t *facts = json_object_get(posting->ticket, "facts");
    int result = 0;
    for (size_t i = 0; result == 0 && posting->engine->spread(view, &posting->allocation, facts,
                                                              &argv, i, &command);
         i++) {
        result = start_command(&command, err);
        cox_strv_free(&command);
    }
    cox_strv_free(&argv);
    for (int status = 0; result >= 0 && TEMP_FAILURE_RETRY(wait(&status)) > 0;)
        result |= status != 0;
    return result;
}

/* One engine's commands may be a front for another, as Slurm's qsub is. */
static int read_allocation(struct cox_posting *posting, const struct cox_job_view *view,
                           struct cox_error *err)
{
    int result = posting->engine->read_allocation(view, &posting->allocation, err);
    for (const struct cox_engine *const *other = cox_engines;
         result < 0 && err->code == ENOENT && *other; other++) {
        cox_allocation_free(&posting->allocation);
        result = (*other)->read_allocation(view, &posting->allocation, &(struct cox_error){0});
        posting->engine = result == 0 ? *other : posting->engine;
    }
    return result;
}

static int run(char **words, struct cox_posting *posting, struct cox_error *err)
{
    bool each = cox_streq(words[0], "--each") && words[1];
    const char *path = words[each];
    if (read_ticket(path, posting, err) < 0)
        return -1;
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, HOST_NAME_MAX);
    struct cox_strv env = {0};
    cox_strv_add_all(&env, environ);
    struct cox_job_view view = {&env, host_name, read_file};
    int result = read_allocation(posting, &view, err);
    if (each) {
        read_words(words + 2, result == 0, posting);
        result = cox_warden_run(posting, err);
    } else if (result == 0) {
        inquire(posting);
        /* A job of the user's own ends what it has started only if that is one of its steps. */
        bool spreads =
            posting->allocation.nodes.count > 1 || cox_json_bool(posting->ticket, "inside");
        result = spreads && posting->engine->spread ? spread(posting, &view, path, err)
                                                    : cox_warden_run(posting, err);
        unlink(path);
    }
    cox_strv_free(&env);
    return result;
}

int cox_pilot_main(char **words)
{
    if (cox_streq(words[0], "--errand"))
        return do_errand();
    fcntl(PRESENCE_FD, F_SETFD, FD_CLOEXEC); /* a lock, by which a server beside us sees our end */
    struct cox_posting posting = {.started_us = cox_wall_us()};
    struct cox_error err;
    int result = run(words, &posting, &err);
    if (result < 0)
        cox_log("%s%s%s", err.message, *err.hint ? "; " : "", err.hint);
    cox_allocation_free(&posting.allocation);
    json_decref(posting.ticket);
    return result != 0;
}
