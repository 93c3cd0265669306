#include "agent/peers.h"

#include "agent/fanout.h"
#include "agent/peers_direct.h"
#include "agent/sampling.h"
#include "agent/volunteer.h"
#include "base/footprint.h"
#include "base/fs.h"
#include "base/listener.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "link/lobby.h"
#include "link/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHRINK_AFTER_MS = 200 };

struct cox_peers {
    struct cox_direct *direct;
    struct cox_timer *shrink;
    struct cox_footprint footprint;
    struct cox_listener *listener; /* for this host's keepers, and a volunteer's owner */
    struct cox_lobby *lobby;
};

static void dial(struct cox_agent *agent, const char *host, const char *service, int64_t id, int fd)
{
    json_t *request = json_object();
    cox_json_set_str(request, "host", host);
    cox_json_set_str(request, "service", service);
    cox_json_set_int(request, "id", id);
    cox_direct_dial(agent->peers->direct, request, fd);
}

int cox_peers_dial(struct cox_agent *agent, const char *host, const char *service, int64_t id,
                   struct cox_error *err)
{
    int pair[2];
    if (cox_socket_pair(pair, err) < 0)
        return -1;
    dial(agent, host, service, id, pair[1]);
    return pair[0];
}

static void on_local_caller(void *arg, int fd, const struct cox_frame *frame)
{
    struct cox_agent *agent = arg;
    json_t *request = cox_frame_json(frame);
    char *host = cox_json_dup(request, "host");
    bool proved =
        cox_key_equal(cox_json_word(request, "key"), cox_json_word(agent->settings, "key"));
    bool for_owner = frame->type == COX_MSG_STANDING || frame->type == COX_MSG_LEAVE;
    if (proved && frame->type == COX_MSG_DIAL && host)
        dial(agent, host, "keeper", cox_json_int(request, "run", 0), fd);
    else if (proved && for_owner && agent->volunteer)
        cox_volunteer_attend(agent->volunteer, fd, frame->type, request);
    else
        close(fd);
    free(host);
    json_decref(request);
}

static int reach_keeper(struct cox_agent *agent, int64_t run_id, struct cox_error *err)
{
    const struct cox_agent_run *run = cox_map_get(&agent->runs, run_id);
    if (!run || !run->keeper)
        return cox_fail(err, ESRCH, "the task is not running here");
    char *path = cox_strdupf("%s/k/%d", agent->dir, (int)run->entry->keeper_pid);
    int fd = cox_unix_connect_now(path, err);
    free(path);
    if (fd >= 0)
        cox_write_all(fd, &(char){COX_PEER_KNOCK}, 1); /* a failure shows as a closed pipe */
    return fd;
}

int cox_peers_answer(struct cox_agent *agent, const json_t *request, struct cox_error *err)
{
    const char *service = cox_json_word(request, "service");
    const char *from = cox_json_word(request, "from");
    if (cox_streq(service, "keeper"))
        return reach_keeper(agent, cox_json_int(request, "id", 0), err);
    bool folds = cox_streq(service, "fold");
    if ((!folds && !cox_streq(service, "tree")) || !from)
        return cox_fail(err, ENOSYS, "this host has no such service");
    int pair[2];
    if (cox_socket_pair(pair, err) < 0)
        return -1;
    if (folds)
        cox_sampling_accept(agent, pair[1]);
    else
        cox_fanout_accept(agent, from, pair[1]);
    return pair[0];
}

void cox_peers_on_frame(struct cox_agent *agent, const struct cox_frame *frame)
{
    if (frame->type != COX_MSG_ADDRESSES)
        cox_direct_on_frame(agent->peers->direct, frame);
    else if (agent->volunteer)
        cox_volunteer_on_addresses(agent->volunteer, frame);
}

void cox_peers_welcomed(struct cox_agent *agent)
{
    cox_direct_welcomed(agent->peers->direct);
    cox_volunteer_welcomed(agent->volunteer);
}

static void shrink(void *arg)
{
    struct cox_peers *peers = arg;
    cox_footprint_shrink(&peers->footprint);
}

void cox_peers_on_heartbeat(struct cox_agent *agent)
{
    if (agent->peers->footprint.at_last_shrink) /* only one that has used TLS is near its bound */
        cox_footprint_tend(&agent->peers->footprint);
}

void cox_peers_shrink_soon(struct cox_agent *agent)
{
    cox_timer_set(agent->peers->shrink, SHRINK_AFTER_MS);
}

void cox_peers_start(struct cox_agent *agent)
{
    struct cox_peers *peers = agent->peers = cox_alloc(1, sizeof(*peers));
    peers->direct = cox_direct_create(agent);
    peers->shrink = cox_timer_create(agent->base, shrink, peers);
    agent->volunteer = cox_volunteer_create(agent);
    char *path = cox_path_join(agent->dir, "dial");
    struct cox_error err;
    int fd = cox_unix_listen(path, &err);
    free(path);
    if (fd < 0) {
        cox_log("tasks on several hosts cannot run here: %s", err.message);
        return;
    }
    peers->lobby = cox_lobby_create(agent->base, on_local_caller, agent);
    peers->listener = cox_listener_create(agent->base, fd, cox_lobby_admit, peers->lobby);
}

void cox_peers_stop(struct cox_agent *agent)
{
    struct cox_peers *peers = agent->peers;
    cox_listener_destroy(peers->listener);
    cox_lobby_destroy(peers->lobby);
    cox_direct_destroy(peers->direct);
    cox_timer_destroy(peers->shrink);
    cox_volunteer_destroy(agent->volunteer);
    agent->volunteer = NULL;
    free(peers);
    agent->peers = NULL;
}
