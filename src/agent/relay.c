#include "agent/relay.h"

#include "base/mem.h"
#include "base/text.h"
#include "link/bridge.h"
#include "link/pipe.h"
#include "pool/ssh/launcher.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_RELAYED_HOSTS = 1024, HOLD_BACK_MS = 3000 };

struct cox_relays {
    struct cox_agent *agent;
    struct cox_launcher *launcher; /* NULL until it is needed */
    struct cox_map by_stream;
    struct cox_timer *patience;
    bool out_of_patience;
};

struct relay {
    struct cox_relays *relays;
    int64_t id;
    struct cox_login *login;
    struct cox_pipe *pipe; /* once it is linked */
};

static void destroy(struct relay *relay)
{
    cox_pipe_destroy(relay->pipe);
    cox_login_end(relay->login);
    free(relay);
}

static void finish(void *arg)
{
    struct relay *relay = arg;
    struct cox_relays *relays = relay->relays;
    cox_map_remove(&relays->by_stream, relay->id);
    destroy(relay);
    cox_agent_leave_if_done(relays->agent);
}

static void on_stage(void *arg, const char *stage)
{
    struct relay *relay = arg;
    cox_conn_send_json(relay->relays->agent->uplink, COX_MSG_HEAD, relay->id,
                       json_pack("{s:s}", "stage", stage));
}

static void on_linked(void *arg, int fd)
{
    struct relay *relay = arg;
    struct cox_agent *agent = relay->relays->agent;
    on_stage(relay, "linked");
    relay->pipe = cox_pipe_create(agent->base, fd, agent->uplink, relay->id, finish, relay);
}

static void on_failed(void *arg, const struct cox_error *err)
{
    struct relay *relay = arg;
    if (relay->pipe) /* which has yet to pass on the last bytes */
        return;
    cox_uplink_send_error(relay->relays->agent, COX_MSG_END, relay->id, err);
    finish(relay);
}

/* The server's ssh configuration may be here too, as in a shared home. Another user's file at the
 * same path could run any command. */
static bool is_own_file(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && status.st_uid == geteuid();
}

static struct cox_login *log_in(struct relay *relay, const json_t *request, struct cox_error *err)
{
    static const struct cox_login_ops ops = {on_stage, on_linked, on_failed};
    struct cox_relays *relays = relay->relays;
    char *destination = cox_json_dup(request, "destination");
    char *config = cox_json_dup(request, "ssh_config");
    struct cox_strv env = {0};
    cox_strv_add_all(&env, environ);
    struct cox_ssh_target target = {.destination = destination,
                                    .config = is_own_file(config) ? config : NULL,
                                    .cwd = cox_env_get(&env, "HOME"),
                                    .env = &env};
    if (!relays->launcher)
        relays->launcher = cox_launcher_create(relays->agent->base);
    struct cox_login *login = NULL;
    if (!destination || relays->by_stream.count > MAX_RELAYED_HOSTS)
        cox_fail(err, EBUSY, "a host starts at most %d others", MAX_RELAYED_HOSTS);
    else
        login = cox_login_start(relays->launcher, &target, json_object_get(request, "order"), &ops,
                                relay, err);
    cox_strv_free(&env);
    free(config);
    free(destination);
    return login;
}

static bool on_open(struct cox_relays *relays, const struct cox_frame *frame)
{
    /* Spares every other request a second parse. */
    static const char op[] = "\"" COX_RELAY_OP "\"";
    json_t *request =
        memmem(frame->data, frame->size, op, strlen(op)) ? cox_frame_json(frame) : NULL;
    bool ours = cox_streq(cox_json_word(request, "op"), COX_RELAY_OP);
    if (ours) {
        struct relay *relay = cox_alloc(1, sizeof(*relay));
        *relay = (struct relay){.relays = relays, .id = frame->id};
        cox_map_put(&relays->by_stream, relay->id, relay);
        struct cox_error err;
        if (!(relay->login = log_in(relay, request, &err)))
            on_failed(relay, &err);
    }
    json_decref(request);
    return ours;
}

bool cox_relays_on_frame(struct cox_relays *relays, const struct cox_frame *frame)
{
    struct relay *relay = cox_map_get(&relays->by_stream, frame->id);
    if (!relay) /* a volunteer lends no logins */
        return frame->type == COX_MSG_OPEN && relays->agent->gate && on_open(relays, frame);
    if (relay->pipe)
        cox_pipe_on_frame(relay->pipe, frame);
    else
        finish(relay);
    return true;
}

void cox_relays_close_all(struct cox_relays *relays)
{
    size_t cursor = 0;
    for (struct relay *relay; (relay = cox_map_next(&relays->by_stream, &cursor));)
        destroy(relay);
    cox_map_free(&relays->by_stream);
    cox_timer_stop(relays->patience);
    relays->out_of_patience = false;
}

bool cox_relays_hold_back(struct cox_relays *relays)
{
    if (!relays->by_stream.count || relays->out_of_patience)
        return false;
    cox_timer_ensure(relays->patience, HOLD_BACK_MS);
    return true;
}

static void on_patience_ended(void *arg)
{
    struct cox_relays *relays = arg;
    relays->out_of_patience = true;
    cox_agent_leave_if_done(relays->agent);
}

struct cox_relays *cox_relays_create(struct cox_agent *agent)
{
    struct cox_relays *relays = cox_alloc(1, sizeof(*relays));
    relays->agent = agent;
    relays->patience = cox_timer_create(agent->base, on_patience_ended, relays);
    return relays;
}

void cox_relays_destroy(struct cox_relays *relays)
{
    cox_launcher_destroy(relays->launcher);
    cox_timer_destroy(relays->patience);
    free(relays);
}
