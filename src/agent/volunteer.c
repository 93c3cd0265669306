#include "agent/volunteer.h"

#include "agent/peers.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "link/membership.h"
#include "link/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { FIRST_PAUSE_MS = 1000, LONGEST_PAUSE_MS = 15000, MAX_AUDIENCE = 16, MAX_UNSENT = 64 << 10 };

/* A command of the owner's that wants to know how things stand. */
struct hearer {
    struct cox_volunteer *volunteer;
    struct cox_conn *conn;
};

struct cox_volunteer {
    struct cox_agent *agent;
    char *path;
    json_t *membership; /* NULL until it has been read */
    struct cox_dial *dial;
    struct cox_tls *tls;
    int64_t pause_ms;
    bool connected;
    char *trouble; /* why it is not, or NULL while that is being found out */
    struct hearer audience[MAX_AUDIENCE];
};

static void dismiss(void *arg)
{
    struct hearer *hearer = arg;
    cox_conn_destroy(hearer->conn);
    hearer->conn = NULL;
}

static void tell(struct hearer *hearer)
{
    const struct cox_volunteer *volunteer = hearer->volunteer;
    if (!hearer->conn || cox_conn_unsent(hearer->conn) > MAX_UNSENT)
        return;
    json_t *standing = json_object();
    cox_json_set_bool(standing, "connected", volunteer->connected);
    cox_json_set_bool(standing, "leaving", volunteer->agent->clearing);
    cox_json_set_str(standing, "trouble", volunteer->trouble);
    cox_json_set_int(standing, "pid", getpid());
    cox_json_set_int(standing, "tasks", (int64_t)volunteer->agent->runs.count);
    cox_conn_send_json(hearer->conn, COX_MSG_STANDING, 0, standing);
}

static void set_standing(struct cox_volunteer *volunteer, bool connected, const char *trouble)
{
    if (connected == volunteer->connected && (!trouble || cox_streq(trouble, volunteer->trouble)))
        return;
    cox_log("%s%s", connected ? "connected to the server" : "no server: ", trouble ? trouble : "");
    volunteer->connected = connected;
    cox_str_replace(&volunteer->trouble, trouble);
    for (size_t i = 0; i < MAX_AUDIENCE; i++)
        tell(&volunteer->audience[i]);
}

static void drop_tunnel(struct cox_volunteer *volunteer)
{
    cox_tls_destroy(volunteer->tls);
    volunteer->tls = NULL;
}

/* The link then finds its end closed, and redials. */
static void on_tunnel_closed(void *arg, const struct cox_error *why)
{
    struct cox_volunteer *volunteer = arg;
    drop_tunnel(volunteer);
    set_standing(volunteer, false, why->message);
}

static void try_later(struct cox_volunteer *volunteer, const char *trouble)
{
    set_standing(volunteer, false, trouble);
    /* Hosts that lost the server together should not all come back together. */
    int64_t half_ms = volunteer->pause_ms / 2;
    cox_timer_set(volunteer->agent->redial, half_ms + cox_wall_us() % half_ms);
    volunteer->pause_ms = COX_MIN(volunteer->pause_ms * 2, LONGEST_PAUSE_MS);
}

static void on_dialled(void *arg, struct cox_tls *tls, const struct cox_error *err)
{
    struct cox_volunteer *volunteer = arg;
    volunteer->dial = NULL;
    int pair[2];
    struct cox_error failure;
    if (!tls || cox_socket_pair(pair, &failure) < 0) {
        cox_tls_destroy(tls);
        try_later(volunteer, (err ? err : &failure)->message);
        return;
    }
    volunteer->tls = tls;
    cox_tls_carry(tls, pair[0], on_tunnel_closed, volunteer);
    cox_uplink_attach(volunteer->agent, pair[1], pair[1]);
    cox_peers_shrink_soon(volunteer->agent);
}

/* The file as it is now, unless the host has since left, or joined as another. */
static json_t *reload(const struct cox_volunteer *volunteer, struct cox_error *err)
{
    json_t *stored = cox_membership_load(volunteer->path, err);
    if (!stored ||
        cox_streq(cox_json_word(stored, "key"), cox_json_word(volunteer->agent->settings, "key")))
        return stored;
    json_decref(stored);
    cox_fail(err, ENOENT, "'%s' is another host's now", volunteer->path);
    return NULL;
}

void cox_volunteer_dial(struct cox_volunteer *volunteer)
{
    struct cox_agent *agent = volunteer->agent;
    if (volunteer->dial || agent->clearing)
        return;
    struct cox_error err;
    if (!volunteer->membership && !(volunteer->membership = reload(volunteer, &err))) {
        try_later(volunteer, err.message); /* its disk may be away for a while */
        if (err.code == ENOENT && !agent->runs.count)
            cox_agent_clear(agent, "");
        return;
    }
    drop_tunnel(volunteer);
    volunteer->dial =
        cox_membership_dial(agent->base, volunteer->membership, COX_TO_LINK,
                            cox_json_word(volunteer->membership, "key"), on_dialled, volunteer);
}

void cox_volunteer_welcomed(struct cox_volunteer *volunteer)
{
    if (!volunteer || !volunteer->tls)
        return;
    volunteer->pause_ms = FIRST_PAUSE_MS;
    set_standing(volunteer, true, NULL);
}

void cox_volunteer_on_addresses(struct cox_volunteer *volunteer, const struct cox_frame *frame)
{
    json_t *news = cox_frame_json(frame);
    if (cox_membership_learn(volunteer->membership, news)) {
        struct cox_error err;
        json_t *stored = reload(volunteer, &err);
        if (!stored || (cox_membership_learn(stored, news) &&
                        cox_membership_save(volunteer->path, stored, &err) < 0))
            cox_log("cannot keep the server's new addresses: %s", err.message);
        json_decref(stored);
    }
    json_decref(news);
}

void cox_volunteer_removed(struct cox_volunteer *volunteer)
{
    struct cox_error ignored;
    json_t *stored = reload(volunteer, &ignored);
    if (stored)
        unlink(volunteer->path);
    json_decref(stored);
}

/* The link goes first. The tasks are to be lost and tried elsewhere, not reported as cancelled. */
static void leave(struct cox_volunteer *volunteer)
{
    cox_dial_cancel(volunteer->dial);
    volunteer->dial = NULL;
    drop_tunnel(volunteer);
    volunteer->connected = false;
    cox_agent_clear(volunteer->agent, "its host's owner took the host back");
}

static void ignore_frame(void *arg, const struct cox_frame *frame)
{
    (void)arg;
    (void)frame;
}

static void hear(struct cox_volunteer *volunteer, int fd)
{
    static const struct cox_conn_ops ops = {.frame = ignore_frame, .closed = dismiss};
    struct hearer *hearer = volunteer->audience;
    while (hearer->conn && hearer < volunteer->audience + MAX_AUDIENCE - 1)
        hearer++;
    dismiss(hearer);
    *hearer = (struct hearer){volunteer, cox_conn_create(volunteer->agent->base, fd, &ops, hearer)};
    tell(hearer);
}

void cox_volunteer_attend(struct cox_volunteer *volunteer, int fd, uint32_t type,
                          const json_t *request)
{
    struct cox_agent *agent = volunteer->agent;
    const char *revision = cox_json_word(request, "revision");
    if (type == COX_MSG_LEAVE) {
        leave(volunteer);
    } else if (revision && !agent->clearing &&
               !cox_streq(revision, cox_json_word(agent->settings, "revision"))) {
        cox_agent_make_way(agent);
        close(fd);
        return;
    } else if (revision && !agent->uplink) {
        cox_str_replace(&volunteer->trouble, NULL);
        cox_timer_set(agent->redial, 0);
    }
    hear(volunteer, fd);
}

struct cox_volunteer *cox_volunteer_create(struct cox_agent *agent)
{
    char *path = cox_json_dup(agent->settings, "membership");
    if (!path)
        return NULL;
    struct cox_volunteer *volunteer = cox_alloc(1, sizeof(*volunteer));
    *volunteer = (struct cox_volunteer){.agent = agent, .path = path, .pause_ms = FIRST_PAUSE_MS};
    return volunteer;
}

void cox_volunteer_destroy(struct cox_volunteer *volunteer)
{
    if (!volunteer)
        return;
    for (size_t i = 0; i < MAX_AUDIENCE; i++)
        dismiss(&volunteer->audience[i]);
    cox_dial_cancel(volunteer->dial);
    cox_tls_destroy(volunteer->tls);
    json_decref(volunteer->membership);
    free(volunteer->trouble);
    free(volunteer->path);
    free(volunteer);
}
