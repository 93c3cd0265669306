/* Connections between agents outlive the operation that they were dialled for, so the next command
 * finds its tree standing. */
#include "agent/fanout.h"

#include "agent/fanout/core.h"
#include "agent/peers.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    KEPT_WARM_MS = 2 * 60 * 1000,
    KEPT_AFTER_BULK_MS = 1000, /* its buffers have grown, and dialling costs little beside that */
    BULK_BYTES = 256 << 10
};

struct cox_neighbour {
    struct cox_fanout *fanout;
    struct cox_conn *conn;
    char *child;            /* its name if we dialled it; NULL for a parent */
    int64_t agent_pid;      /* of the child */
    size_t users;           /* of a child's connection */
    struct cox_timer *idle; /* likewise */
    LIST_ENTRY(cox_neighbour) link;
};

static void hang_up(void *arg)
{
    struct cox_neighbour *neighbour = arg;
    cox_stations_lose(neighbour->fanout, neighbour->conn);
    LIST_REMOVE(neighbour, link);
    cox_conn_destroy(neighbour->conn);
    cox_timer_destroy(neighbour->idle);
    free(neighbour->child);
    free(neighbour);
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_neighbour *neighbour = arg;
    if (neighbour->child)
        cox_stations_from_below(neighbour->fanout, neighbour->conn, frame);
    else
        cox_stations_from_above(neighbour->fanout, neighbour->conn, frame);
}

static struct cox_neighbour *add_neighbour(struct cox_fanout *fanout, int fd)
{
    static const struct cox_conn_ops ops = {.frame = on_frame, .closed = hang_up};
    struct cox_neighbour *neighbour = cox_alloc(1, sizeof(*neighbour));
    neighbour->fanout = fanout;
    neighbour->conn = cox_conn_create(fanout->agent->base, fd, &ops, neighbour);
    cox_conn_trust(neighbour->conn);
    LIST_INSERT_HEAD(&fanout->neighbours, neighbour, link);
    return neighbour;
}

static struct cox_neighbour *neighbour_on(struct cox_fanout *fanout, const struct cox_conn *conn)
{
    struct cox_neighbour *neighbour = LIST_FIRST(&fanout->neighbours);
    while (neighbour->conn != conn)
        neighbour = LIST_NEXT(neighbour, link);
    return neighbour;
}

static struct cox_neighbour *dial(struct cox_fanout *fanout, const char *name, int64_t agent_pid)
{
    struct cox_error ignored; /* the server then reaches the child itself */
    int fd = cox_peers_dial(fanout->agent, name, "tree", 0, &ignored);
    if (fd < 0)
        return NULL;
    struct cox_neighbour *neighbour = add_neighbour(fanout, fd);
    neighbour->child = cox_strdup(name);
    neighbour->agent_pid = agent_pid;
    neighbour->idle = cox_timer_create(fanout->agent->base, hang_up, neighbour);
    return neighbour;
}

struct cox_conn *cox_child_reach(struct cox_fanout *fanout, const struct cox_member *child)
{
    char *name = cox_memdup(child->name, child->name_size);
    struct cox_neighbour *neighbour = LIST_FIRST(&fanout->neighbours);
    while (neighbour &&
           !(cox_streq(neighbour->child, name) && neighbour->agent_pid == child->agent_pid))
        neighbour = LIST_NEXT(neighbour, link);
    if (!neighbour)
        neighbour = dial(fanout, name, child->agent_pid);
    free(name);
    if (!neighbour)
        return NULL;
    neighbour->users++;
    cox_timer_stop(neighbour->idle);
    return neighbour->conn;
}

void cox_child_release(struct cox_fanout *fanout, const struct cox_conn *conn,
                       int64_t carried_bytes)
{
    struct cox_neighbour *neighbour = neighbour_on(fanout, conn);
    if (--neighbour->users == 0)
        cox_timer_set(neighbour->idle,
                      carried_bytes < BULK_BYTES ? KEPT_WARM_MS : KEPT_AFTER_BULK_MS);
}

void cox_child_hang_up(struct cox_fanout *fanout, const struct cox_conn *conn)
{
    hang_up(neighbour_on(fanout, conn));
}

void cox_fanout_accept(struct cox_agent *agent, const char *from_host, int fd)
{
    (void)from_host; /* only the user's own hosts get this far, and any of them may be a parent */
    if (agent->fanout)
        add_neighbour(agent->fanout, fd);
    else
        close(fd);
}

void cox_fanout_on_order(struct cox_agent *agent, const struct cox_frame *frame)
{
    if (frame->type == COX_MSG_ECHO)
        cox_uplink_send(agent, COX_MSG_ECHO, frame->id, NULL, 0);
    else if (agent->fanout)
        cox_stations_from_above(agent->fanout, agent->uplink, frame);
}

void cox_fanout_uplink_lost(struct cox_agent *agent)
{
    if (agent->fanout && agent->uplink)
        cox_stations_lose(agent->fanout, agent->uplink);
}

void cox_fanout_reaped(struct cox_agent *agent, pid_t pid, int status)
{
    if (agent->fanout)
        cox_works_reaped(agent->fanout, pid, status);
}

void cox_fanout_start(struct cox_agent *agent)
{
    agent->fanout = cox_alloc(1, sizeof(*agent->fanout));
    agent->fanout->agent = agent;
    cox_launched_end_leftovers(agent);
}

void cox_fanout_stop(struct cox_agent *agent)
{
    struct cox_fanout *fanout = agent->fanout;
    cox_stations_stop(fanout);
    cox_works_stop(fanout);
    struct cox_neighbour *next = LIST_FIRST(&fanout->neighbours);
    for (struct cox_neighbour *neighbour; (neighbour = next);) {
        next = LIST_NEXT(neighbour, link);
        hang_up(neighbour);
    }
    free(fanout);
    agent->fanout = NULL;
}
