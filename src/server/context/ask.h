/* ask.h - how to write an op: something that a task can ask of its context.
 *
 * An op is a row in a table of its own file, and ops.c lists the tables. Its `step` is called with
 * the store readable, and again each time the ask is woken, until it has answered or failed:
 *
 *     static void step(struct cox_ask *ask)
 *     {
 *         if (is_ready(ask->run))
 *             cox_ask_answer(ask, json_pack("{s:i}", "ready", 1));
 *         else if (!cox_ask_block(ask, &line))
 *             cox_ask_fail(ask, ETIMEDOUT, "nothing was ready in time");
 *     }
 *
 * An ask may also be answered from anywhere else, such as the end of a worker's chore. Answering or
 * failing frees it. So does its withdrawal, or the end of its run: whoever keeps a pointer to an
 * ask sets `release`.
 *
 * Exactly once: an op that `changes` makes its change and answers in the same turn of the loop. The
 * answer is then stored with the change, and is what a repeated ask gets. Until then the ask must
 * have changed nothing that is stored, since a new server starts it afresh. */
#ifndef COX_SERVER_ASK_H
#define COX_SERVER_ASK_H

#include "link/ask.h"
#include "server/run.h"
#include "server/watch.h"

struct cox_ask;
TAILQ_HEAD(cox_ask_line, cox_ask); /* asks that wait for the same thing, oldest first */

struct cox_ask_op {
    const char *name; /* NULL ends a table */
    void (*step)(struct cox_ask *ask);
    bool changes; /* its answers are stored; its failures never are */
    /* Its steps need not wait for a commit to end, and so read only after cox_ask_may_read. */
    bool in_memory;
    /* May be NULL, and may not read. The asker went before this stored answer reached it: take the
     * change back. `run` is as in an ask. */
    void (*undo)(struct cox_run *run, const json_t *answer, struct cox_ask_bytes body);
    /* For an op that uses cox_ask_answer_early; it may not read. The asker was given this answer,
     * but the server died before storing it: make the change again. The answer is now its host's
     * word, and is stored as this leaves it. */
    void (*redo)(struct cox_run *run, json_t *answer, struct cox_ask_bytes body);
};

/* What tells an ask from every other, even when it is repeated to another server. */
struct cox_ask_id {
    int64_t run; /* the part that it came from */
    uint32_t slot;
    int64_t number;
};

struct cox_ask {
    struct cox_server *server;
    struct cox_run *run;   /* the task's: the lead, whichever part has asked */
    struct cox_host *host; /* where the asker is */
    struct cox_ask_id id;
    const struct cox_ask_op *op;
    json_t *request; /* a JSON object. Like the body it is the task's word, and unchecked */
    struct cox_ask_bytes body;
    int64_t timeout_ms; /* the request's, or -1 */

    /* The op's own. `release` is called just before the ask is freed, for whatever cause. */
    void *state;
    void (*release)(struct cox_ask *ask);

    /* The rest is for ask.c and booth.c. */
    struct cox_ask_slot *slot;
    struct cox_buf content;
    int64_t asked_ms;
    struct cox_waiter waiter;
    struct cox_watch watch;
    struct cox_timer *deadline;
    bool reading, blocked, overdue;
    struct cox_ask_line *line;
    TAILQ_ENTRY(cox_ask) line_link;
};

/* Each takes `fields`, an object or NULL. The answer leaves once all that has changed so far is
 * stored, so it may tell of what is only in memory yet. That costs no sync if nothing has. */
void cox_ask_answer(struct cox_ask *ask, json_t *fields);
void cox_ask_answer_body(struct cox_ask *ask, json_t *fields, const void *body, size_t size);
/* The same, but it leaves at once: for what is known to be stored, or an op with `redo`. */
void cox_ask_answer_early(struct cox_ask *ask, json_t *fields, const void *body, size_t size);
void cox_ask_refuse(struct cox_ask *ask, const struct cox_error *err);
void cox_ask_fail(struct cox_ask *ask, int code, const char *fmt, ...) COX_PRINTF(3, 4);

/* Leave the ask open, in `line` unless that is NULL, and count its task as blocked. It keeps its
 * place until it ends, and is woken when its timeout passes. False if that has passed, or is 0. */
bool cox_ask_block(struct cox_ask *ask, struct cox_ask_line *line);
/* Also wake it after each stored change of this job. It watches one job at a time. */
void cox_ask_watch(struct cox_ask *ask, int64_t job);
/* Have the step called again, later in the loop. */
void cox_ask_wake(struct cox_ask *ask);
void cox_ask_line_wake(struct cox_ask_line *line);
/* Wake them and empty the line, as is needed before it is freed. */
void cox_ask_line_disband(struct cox_ask_line *line);
/* Whether there is room for its answer, as is checked before each step. */
int cox_ask_check_answers(const struct cox_ask *ask, struct cox_error *err);
/* For a step that is `in_memory`. If false it returns, and is called again when it may. */
bool cox_ask_may_read(struct cox_ask *ask);

/* The request's field `key`, a whole number from `least` to `most`; `*value` is left as it is if
 * the field is absent or null. Otherwise the ask has failed, and the result is false. */
bool cox_ask_int(struct cox_ask *ask, const char *key, int64_t least, int64_t most, int64_t *value);

/* Call `hook` whenever a task's run->blocked_asks changes. It may not read, or end any ask. */
void cox_asks_on_blocked(struct cox_server *server, void (*hook)(struct cox_run *run));
/* The open ask after `*cursor`, which starts at 0, of this one part of a task; or NULL. */
struct cox_ask *cox_asks_next(const struct cox_run *part, size_t *cursor);
/* Have an ask of `op` that may yet be repeated count as done, with an empty answer. */
void cox_asks_count_as_done(struct cox_server *server, struct cox_ask_id id, const char *op);

/* ops.c */
const struct cox_ask_op *cox_ask_op_named(const char *name); /* or NULL */

#endif
