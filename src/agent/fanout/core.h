/* core.h - what the files of the agent's part in exec and copy share.
 *
 * ../fanout.c keeps the connections, station.c this host's place in each operation's tree, work.c
 * its own process there, and launch.c starts that process. */
#ifndef COX_AGENT_FANOUT_CORE_H
#define COX_AGENT_FANOUT_CORE_H

#include "agent/core.h"
#include "link/broadcast.h"

enum { COX_REMEMBERED_OPERATIONS = 256 };

struct cox_station;
struct cox_work;

struct cox_fanout {
    struct cox_agent *agent;
    LIST_HEAD(, cox_neighbour) neighbours;
    LIST_HEAD(, cox_station) stations;
    LIST_HEAD(, cox_work) works;

    /* Operations that are over here, lest a late ASSIGN run one again. */
    int64_t past[COX_REMEMBERED_OPERATIONS];
    size_t past_count;
    int64_t newest_forgotten; /* of those that `past` has no more room for */
};

/* fanout.c. The connection to a child, dialled unless one is warm, or NULL. Each use is released.
 */
struct cox_conn *cox_child_reach(struct cox_fanout *fanout, const struct cox_member *child);
void cox_child_release(struct cox_fanout *fanout, const struct cox_conn *conn,
                       int64_t carried_bytes);
void cox_child_hang_up(struct cox_fanout *fanout, const struct cox_conn *conn);

/* station.c */
void cox_stations_from_above(struct cox_fanout *fanout, struct cox_conn *conn,
                             const struct cox_frame *frame);
void cox_stations_from_below(struct cox_fanout *fanout, const struct cox_conn *conn,
                             const struct cox_frame *frame);
void cox_stations_lose(struct cox_fanout *fanout, const struct cox_conn *conn); /* it is closing */
void cox_stations_stop(struct cox_fanout *fanout);

/* work.c. These come from the loop, and may not destroy the work. */
struct cox_work_ops {
    void (*piece)(void *arg, int64_t number, const struct cox_buf *piece);
    void (*input_moved)(void *arg); /* call cox_work_feed */
};
/* A process that cannot be started ends with a piece that says why. */
struct cox_work *cox_work_start(struct cox_fanout *fanout, int64_t operation,
                                const struct cox_assignment *assignment,
                                const struct cox_work_ops *ops, void *arg);
/* No callback follows. If the process still runs, it is ended with all that it has started. */
void cox_work_abandon(struct cox_work *work);
/* Pass on what input it takes. */
void cox_work_feed(struct cox_work *work, const struct cox_broadcast *input);
int64_t cox_work_input_taken(const struct cox_work *work); /* or COX_INPUT_UNWANTED */
bool cox_work_has_read(const struct cox_work *work);
/* The server has the pieces before this one. */
void cox_work_receipt(struct cox_work *work, int64_t next_piece);
void cox_work_repeat(struct cox_work *work); /* offer all others again, at once */
void cox_works_reaped(struct cox_fanout *fanout, pid_t pid, int status);
void cox_works_stop(struct cox_fanout *fanout);

/* launch.c */
struct cox_launched {
    pid_t pid; /* it leads a session */
    uint64_t born_ticks;
    char *mark; /* NAME=VALUE in a command's environment; NULL for a copy */
    char *note; /* the file that tells the next agent of it */
};
/* `fds` become the standard descriptors, with -1 for /dev/null. */
int cox_launch_order(struct cox_agent *agent, int64_t operation, const json_t *order,
                     const int fds[3], struct cox_launched *launched, struct cox_error *err);
/* Signal it and all that it has started, and return how many those are. */
size_t cox_launched_signal(const struct cox_launched *launched, bool reaped, int number);
void cox_launched_free(struct cox_launched *launched);
void cox_launched_end_leftovers(const struct cox_agent *agent);

/* copy.c. The process of a copy, which blocks on the standard descriptors. Returns its exit code.
 */
int cox_copy_main(const json_t *order);

#endif
