#include "agent/gate.h"

#include "agent/dirs.h"
#include "base/fs.h"
#include "base/listener.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "link/bridge.h"
#include "link/lobby.h"

#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_ENVIRONMENT_BYTES = 4 << 20 };

struct cox_gate {
    struct cox_agent *agent;
    char settings_hash[COX_HASH_SIZE]; /* as they were read, before the agent added to them */
    struct cox_listener *listener;
    struct cox_lobby *lobby;
    struct event *arrival; /* a bridge that has proved the key, and owes its descriptors */
    int bridge_fd;         /* the one whose descriptors are the link, or -1 */
    struct cox_strv environment;
};

static void adopt_environment(struct cox_gate *gate)
{
    char *path = cox_path_join(gate->agent->dir, "environment");
    struct cox_buf text = {0};
    if (cox_file_read(path, MAX_ENVIRONMENT_BYTES, &text, &(struct cox_error){0}) == 0 &&
        text.size) {
        clearenv();
        cox_strv_free(&gate->environment);
        for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1)
            cox_strv_add(&gate->environment, text.data + at);
        for (size_t i = 0; i < gate->environment.count; i++)
            putenv(gate->environment.items[i]);
    }
    cox_buf_free(&text);
    free(path);
}

static bool receive_descriptors(int fd, int pair[2])
{
    char byte = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *header =
        recvmsg(fd, &message, MSG_CMSG_CLOEXEC) > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!header || header->cmsg_type != SCM_RIGHTS)
        return false;
    size_t size = header->cmsg_len - CMSG_LEN(0);
    memcpy(pair, CMSG_DATA(header), COX_MIN(size, 2 * sizeof(int)));
    if (size == sizeof(int))
        close(pair[0]);
    return size == 2 * sizeof(int);
}

static void turn_away_arrival(struct cox_gate *gate)
{
    if (!gate->arrival)
        return;
    int fd = event_get_fd(gate->arrival);
    event_free(gate->arrival);
    gate->arrival = NULL;
    close(fd);
}

static void on_descriptors(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_gate *gate = arg;
    int pair[2];
    if (!receive_descriptors(fd, pair)) {
        turn_away_arrival(gate);
        return;
    }
    event_free(gate->arrival);
    gate->arrival = NULL;
    adopt_environment(gate);
    cox_uplink_attach(gate->agent, pair[0], pair[1]);
    gate->bridge_fd = fd;
}

static void on_greeting(void *arg, int fd, const struct cox_frame *frame)
{
    struct cox_gate *gate = arg;
    json_t *wanted = frame->type == COX_MSG_BRIDGE ? cox_frame_json(frame) : NULL;
    bool proved =
        cox_key_equal(cox_json_word(wanted, "key"), cox_json_word(gate->agent->settings, "key"));
    bool current = cox_streq(cox_json_word(wanted, "settings"), gate->settings_hash);
    json_decref(wanted);
    if (proved && !current)
        cox_agent_make_way(gate->agent);
    if (!proved || !current || cox_frame_write(fd, COX_MSG_BRIDGE, 0, "", 0) < 0) {
        close(fd);
        return;
    }
    turn_away_arrival(gate);
    gate->arrival = event_new(gate->agent->base, fd, EV_READ, on_descriptors, gate);
    event_add(gate->arrival, NULL);
}

struct cox_gate *cox_gate_create(struct cox_agent *agent, struct cox_error *err)
{
    char *path = cox_path_join(agent->dir, "link");
    int fd = cox_unix_listen(path, err);
    free(path);
    if (fd < 0)
        return NULL;
    struct cox_gate *gate = cox_alloc(1, sizeof(*gate));
    *gate = (struct cox_gate){.agent = agent, .bridge_fd = -1};
    cox_dirs_hash_settings(agent->settings, gate->settings_hash);
    gate->lobby = cox_lobby_create(agent->base, on_greeting, gate);
    gate->listener = cox_listener_create(agent->base, fd, cox_lobby_admit, gate->lobby);
    adopt_environment(gate);
    return gate;
}

void cox_gate_release_bridge(struct cox_gate *gate)
{
    if (gate && gate->bridge_fd >= 0) {
        close(gate->bridge_fd);
        gate->bridge_fd = -1;
    }
}

void cox_gate_destroy(struct cox_gate *gate)
{
    if (!gate)
        return;
    cox_gate_release_bridge(gate);
    turn_away_arrival(gate);
    cox_listener_destroy(gate->listener);
    cox_lobby_destroy(gate->lobby);
    if (gate->environment.count)
        clearenv();
    cox_strv_free(&gate->environment);
    free(gate);
}
