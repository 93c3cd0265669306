/* A relay with no server stays for as long as the engine has any of its pilots. It asks as the
 * server would, though seldom, and from a child, since the command blocks. */
#include "agent/via/parts.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/proc.h"
#include "pool/batch/engine.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define LONGEST_WAIT_MS (INT64_C(30) * 24 * 60 * 60 * 1000)

struct cox_lookout {
    struct event *answer; /* while a child is asking */
    int64_t asked_ms, answers;
    bool all_gone;
};

static bool are_all_gone(const struct cox_engine *engine, const json_t *roster)
{
    const json_t *pilots = json_object_get(roster, "pilots");
    size_t count = json_array_size(pilots);
    struct cox_batch_job *jobs = cox_alloc(count + 1, sizeof(*jobs));
    for (size_t i = 0; i < count; i++) {
        jobs[i].name = cox_json_word(json_array_get(pilots, i), "name");
        jobs[i].id = cox_json_dup(json_array_get(pilots, i), "id");
    }
    struct cox_strv options = {0};
    cox_json_to_strv(json_object_get(roster, "options"), &options);
    struct cox_engine_setup setup = {&options, json_object_get(roster, "facts")};
    struct cox_errand errand = {0};
    struct cox_answer answer;
    cox_env_set(&errand.env, "LC_ALL", "C");
    engine->query(&setup, jobs, count, &errand);
    cox_answer_from_json(cox_errand_run(cox_errand_to_json(&errand), true), &answer);
    bool gone = !answer.failure.code &&
                engine->read_query(&setup, &answer, jobs, count, &(struct cox_error){0}) == 0;
    for (size_t i = 0; i < count; i++)
        gone &= jobs[i].state == COX_BATCH_ABSENT || jobs[i].state == COX_BATCH_ENDED;
    return gone;
}

/* It writes a byte if no pilot is left. */
static _Noreturn void ask_in_child(const json_t *roster, int fd)
{
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    const struct cox_engine *engine = cox_engine_find(cox_json_word(roster, "engine"));
    if (dup3(fd, 3, O_CLOEXEC) < 0)
        _exit(1);
    cox_close_from(4);
    if (!json_array_size(json_object_get(roster, "pilots")) ||
        (engine && are_all_gone(engine, roster)))
        cox_write_all(3, "", 1);
    _exit(0);
}

static void stop_asking(struct cox_lookout *lookout)
{
    if (!lookout->answer)
        return;
    int fd = event_get_fd(lookout->answer);
    event_free(lookout->answer);
    lookout->answer = NULL;
    close(fd);
}

static void on_answer(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_depot *depot = arg;
    char byte = 0;
    depot->lookout->all_gone = read(fd, &byte, 1) == 1;
    if (!depot->lookout->all_gone && !depot->lookout->answers++)
        cox_log("the relay stays, since the engine may still have a pilot");
    stop_asking(depot->lookout);
    cox_timer_set(depot->agent->redial, 0);
}

static void ask(struct cox_depot *depot)
{
    int ends[2];
    depot->lookout->asked_ms = cox_monotonic_ms();
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    if (fork() == 0)
        ask_in_child(depot->roster, ends[1]);
    close(ends[1]);
    depot->lookout->answer = event_new(depot->agent->base, ends[0], EV_READ, on_answer, depot);
    event_add(depot->lookout->answer, NULL);
}

bool cox_lookout_expects(struct cox_depot *depot)
{
    if (!depot->lookout)
        depot->lookout = cox_alloc(1, sizeof(*depot->lookout));
    const struct cox_lookout *lookout = depot->lookout;
    int64_t now_ms = cox_monotonic_ms();
    int64_t pause_ms = cox_json_int(depot->agent->settings, "linger_ms", 0);
    if (lookout->all_gone || now_ms - depot->agent->alone_since_ms > LONGEST_WAIT_MS)
        return false;
    if (!lookout->answer && (!lookout->asked_ms || now_ms - lookout->asked_ms >= pause_ms))
        ask(depot);
    return true;
}

void cox_lookout_stop(struct cox_depot *depot)
{
    if (depot->lookout)
        stop_asking(depot->lookout);
    free(depot->lookout);
    depot->lookout = NULL;
}
