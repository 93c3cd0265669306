/* The engine's commands are on this machine. Each errand is a child, `cox pilot --errand`, so a
 * slow engine or a hung disk holds up nothing else. */
#include "server/pools/batch/core.h"

#include "base/channel.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "server/pools/port.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_ERRAND_MS = 180000, REAP_MS = 1000 };

struct here {
    struct cox_pool *pool;
    struct cox_pool_port *port;
    char *dir;
    json_t *whereabouts;

    pid_t child;
    struct cox_channel *output;
    struct cox_timer *deadline;
    cox_site_done *done;
    void *arg;
};

static void end_child(struct here *here)
{
    cox_channel_destroy(here->output);
    here->output = NULL;
    if (here->child > 0)
        kill(here->child, SIGKILL);
}

/* One that waits for a dead disk cannot be killed, and no other errand starts until it has gone. */
static void conclude(struct here *here, json_t *answer)
{
    end_child(here);
    cox_timer_stop(here->deadline);
    if (here->child > 0 && waitpid(here->child, NULL, answer ? 0 : WNOHANG) == 0) {
        cox_timer_set(here->deadline, REAP_MS);
        return;
    }
    here->child = 0;
    if (!answer) {
        struct cox_error err;
        cox_fail(&err, EIO, "the process that runs the engine's commands gave no answer");
        answer = cox_json_from_error(&err);
    }
    here->done(here->arg, answer);
    json_decref(answer);
}

static void on_deadline(void *arg)
{
    conclude(arg, NULL);
}

static void on_readable(void *arg)
{
    (void)arg;
}

static void on_closed(void *arg, int code)
{
    (void)code;
    struct here *here = arg;
    const struct cox_buf *text = cox_channel_input(here->output);
    conclude(here, cox_json_parse(text->data, text->size, &(struct cox_error){0}));
}

static pid_t spawn(int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid = 0;
    char *argv[] = {"cox", "pilot", "--errand", NULL};
    int code = posix_spawn(&pid, "/proc/self/exe", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code ? 0 : pid;
}

static void run(void *site, const json_t *errand, cox_site_done *done, void *arg)
{
    static const struct cox_channel_ops ops = {.readable = on_readable, .closed = on_closed};
    struct here *here = site;
    here->done = done;
    here->arg = arg;
    struct cox_buf text = {0};
    cox_json_dump(errand, &text);
    int input = memfd_create("errand", MFD_CLOEXEC);
    int pair[2];
    if (input >= 0 && pwrite(input, text.data, text.size, 0) == (ssize_t)text.size &&
        cox_socket_pair(pair, &(struct cox_error){0}) == 0) {
        here->child = spawn(input, pair[1]);
        close(pair[1]);
        here->output = cox_channel_create(here->pool->server->base, pair[0], &ops, here);
    }
    if (input >= 0)
        close(input);
    cox_buf_free(&text);
    cox_timer_set(here->deadline, here->child ? LONGEST_ERRAND_MS : 0);
}

static void interrupt(void *site)
{
    const struct here *here = site;
    cox_timer_set(here->deadline, 0);
}

static void *create(struct cox_pool *pool)
{
    struct here *here = cox_alloc(1, sizeof(*here));
    here->pool = pool;
    here->port = cox_pool_port_create(pool, &cox_seat_port_ops, pool);
    here->deadline = cox_timer_create(pool->server->base, on_deadline, here);
    return here;
}

static void destroy(void *site)
{
    struct here *here = site;
    end_child(here);
    if (here->child > 0)
        waitpid(here->child, NULL, WNOHANG);
    cox_timer_destroy(here->deadline);
    cox_pool_port_destroy(here->port);
    json_decref(here->whereabouts);
    free(here->dir);
    free(here);
}

static int set_dir(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    char *given = cox_json_dup(request, "dir");
    char *cwd = cox_json_dup(request, "cwd");
    int result = 0;
    const struct cox_pilot *pilot = NULL;
    while (given && result == 0 && (pilot = cox_pilot_next(pool, pilot))) {
        if (!cox_pilot_has_note(pilot, "cleared"))
            result = cox_fail(err, EBUSY, "--dir cannot change while the pool has pilots");
    }
    char *dir = given && !cox_streq(given, "auto") ? cox_path_join(cwd ? cwd : "/", given) : NULL;
    if (given)
        cox_json_set_str(pool->settings, "dir", dir);
    free(dir);
    free(cwd);
    free(given);
    return result;
}

static int configure(void *site, const json_t *request, struct cox_error *err)
{
    struct here *here = site;
    struct cox_pool *pool = here->pool;
    const char *listen = cox_json_word(request, "listen");
    const char *advertise = cox_json_word(request, "advertise");
    if (set_dir(pool, request, err) < 0 ||
        (advertise && cox_pool_set_advertised(pool, advertise, err) < 0))
        return -1;
    if (pool->imagined || (!listen && json_object_get(pool->settings, "listen")))
        return 0;
    cox_json_set_bool(pool->settings, "listen_chosen", listen != NULL);
    return cox_pool_port_choose(here->port, listen, err);
}

/* A login node is shared, and another user may have taken the port. Agents will read of the new
 * one.
 */
static void start(void *site)
{
    struct here *here = site;
    cox_pool_port_open(here->port);
    if (cox_pool_port_trouble(here->port) &&
        !cox_json_bool(here->pool->settings, "listen_chosen") &&
        cox_pool_port_choose(here->port, NULL, &(struct cox_error){0}) == 0)
        cox_pool_save(here->pool);
    json_decref(here->whereabouts);
    here->whereabouts = cox_pool_whereabouts(here->pool);
}

static int place(void *site, struct cox_site_place *place, struct cox_error *err)
{
    struct here *here = site;
    const struct cox_pool *pool = here->pool;
    char *chosen = cox_json_dup(pool->settings, "dir");
    char *dir = chosen ? cox_strdupf("%s/cox-%s-%s", chosen, pool->name,
                                     cox_json_word(pool->settings, "id"))
                       : cox_strdupf("%s/pilots/%s", pool->server->home.dir, pool->name);
    if (!cox_streq(dir, here->dir))
        cox_str_replace(&here->dir, dir);
    free(dir);
    free(chosen);
    *place = (struct cox_site_place){here->dir, here->whereabouts};
    const char *trouble = cox_pool_port_trouble(here->port);
    if (!trouble)
        return 0;
    cox_fail(err, EADDRINUSE, "it %s", trouble);
    return cox_error_hint(err, "choose another port with `cox pool set %s --listen`", pool->name);
}

static void describe(const void *site, json_t *view)
{
    const struct here *here = site;
    cox_json_set_str(view, "listen", cox_json_word(here->pool->settings, "listen"));
}

/* An engine need not pass these on, and the nodes share this machine's habits. */
static void sign(void *site, const struct cox_pilot *pilot, json_t *ticket)
{
    (void)site;
    static const char *const passed_on[] = {"COX_RUNTIME_DIR", "ASAN_OPTIONS", "UBSAN_OPTIONS"};
    json_t *env = json_object();
    for (size_t i = 0; i < COX_COUNT(passed_on); i++) {
        if (getenv(passed_on[i]))
            cox_json_set_str(env, passed_on[i], getenv(passed_on[i]));
    }
    json_object_set_new(ticket, "env", env);
    if (!cox_batch_is_inside(pilot->pool->state))
        json_object_set_new(ticket, "settings", json_pack("{s:b}", "keeps_files", true));
}

static const char *const fields[] = {"listen", "advertise", "dir", NULL};

const struct cox_site_ops cox_site_here = {.fields = fields,
                                           .keeps_env = true,
                                           .create = create,
                                           .destroy = destroy,
                                           .configure = configure,
                                           .start = start,
                                           .place = place,
                                           .run = run,
                                           .interrupt = interrupt,
                                           .describe = describe,
                                           .sign = sign};
