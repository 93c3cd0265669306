/* core.h - a batch pool's state, shared by its own files.
 *
 * kind.c is the kind and its settings; supply.c decides what to ask for and what to give back;
 * errands.c talks to the engine, and news.c acts on what it says; pilot.c and seats.c keep the
 * pilots and their hosts; inside.c is the pool of a batch job that the user has made; and view.c
 * tells how things stand. */
#ifndef COX_BATCH_CORE_H
#define COX_BATCH_CORE_H

#include "link/ticket.h"
#include "link/tls_port.h"
#include "pool/batch/engine.h"
#include "server/pools/batch/pilot.h"
#include "server/pools/batch/site.h"

enum { COX_MOST_FAILED_PILOTS = 3 };

/* Something that is tried again after ever longer pauses. */
struct cox_backoff {
    int64_t at_ms, pause_ms;
    char *trouble; /* why the last try failed, or NULL */
};

struct cox_batch {
    struct cox_pool *pool;
    const struct cox_engine *engine;
    const struct cox_site_ops *site_ops;
    void *site;
    TAILQ_HEAD(cox_pilots, cox_pilot) pilots;
    bool started;

    /* From the settings. */
    struct cox_strv options;
    struct cox_pilot_terms terms;
    int64_t idle_ms, poll_ms;
    int64_t configured_ms; /* an id that was seen before then may be of another cluster */

    /* errands.c */
    struct cox_timer *next_errand;
    struct cox_waiter stored;
    struct cox_chore *chore;       /* the errand under way, or NULL */
    int64_t chore_ms;              /* when the latest began */
    struct cox_error site_trouble; /* its code is 0 while the site can be used */
    json_t *published;             /* the whereabouts that its directory has */
    json_t *draft_facts;           /* during a survey */
    struct cox_batch_size draft_most;
    int survey_rounds;
    bool survey_due, clear_due;
    bool submit_ran;       /* the latest came as far as the engine's command */
    uint64_t unsent_batch; /* that stores the pilot which is to be submitted */
    struct cox_backoff surveys, submits, queries;
    void (*surveyed)(void *arg); /* for a dry run */
    void *surveyed_arg;

    /* supply.c */
    struct cox_timer *review;
    int64_t wanted_since_ms, winding_since_ms, full_since_ms;
    struct cox_batch_size wanted; /* by the last plan */
    bool full, cleared, wound_up;

    /* inside.c */
    bool launch_due, saw_end;

    struct cox_map tunnels; /* seats.c: by host */
};

/* kind.c */
struct cox_engine_setup cox_batch_setup(const struct cox_batch *batch);
void cox_batch_read_settings(struct cox_batch *batch); /* after a change to them */
bool cox_batch_is_inside(const struct cox_batch *batch);
void cox_batch_event(const struct cox_batch *batch, const char *fmt, ...) COX_PRINTF(2, 3);

/* supply.c */
void cox_batch_review(void *arg); /* the batch */
void cox_batch_work_changed(struct cox_pool *pool);
bool cox_batch_wind_up(struct cox_pool *pool);
/* What a pilot could give tasks now, or will when it has started. */
struct cox_pilot_supply cox_pilot_supply_of(const struct cox_pilot *pilot);

/* errands.c */
/* Start the errand that is most due, unless one is under way. `arg` is the batch. */
void cox_batch_advance(void *arg);
void cox_batch_wake(struct cox_batch *batch);
void cox_batch_query_soon(struct cox_batch *batch);
void cox_batch_hurry(struct cox_batch *batch); /* give up a question that is slow to be answered */
void cox_batch_drop_chore(struct cox_batch *batch);
void cox_backoff_note(struct cox_backoff *backoff, const char *trouble, int64_t first_ms,
                      int64_t longest_ms);
void cox_backoff_reset(struct cox_backoff *backoff);

/* ticket.c */
/* All of a submit but its ticket. */
void cox_batch_word_submit(const struct cox_batch *batch, const char *dir, const char *name,
                           struct cox_batch_size size, struct cox_errand *errand);
json_t *cox_pilot_make_ticket(struct cox_pilot *pilot, const struct cox_site_place *place);
/* Add the pilot's ticket and the executable to an errand. */
void cox_pilot_add_ticket(struct cox_pilot *pilot, const struct cox_site_place *place,
                          struct cox_errand *errand);

/* news.c */
void cox_pilot_on_submitted(struct cox_pilot *pilot, const struct cox_answer *answer);
/* `asked_ms` is when the query was made. */
void cox_pilot_on_status(struct cox_pilot *pilot, const struct cox_batch_job *job,
                         int64_t asked_ms);
/* What an ended pilot has left in its directory. `legacies` has a text or null for each node.
 * False while its tasks' files are being fetched from there; it is then to be called again. */
bool cox_pilot_on_remains(struct cox_pilot *pilot, const char *log, const json_t *legacies);

/* pilot.c */
void cox_pilots_load(struct cox_pool *pool);
void cox_pilots_free(struct cox_batch *batch);
void cox_pilot_make_name(char name[COX_PILOT_NAME_SIZE]);
struct cox_pilot *cox_pilot_create(struct cox_batch *batch, struct cox_batch_size size);
struct cox_pilot *cox_pilot_find(const struct cox_batch *batch, const char *name); /* or NULL */
bool cox_pilot_has_note(const struct cox_pilot *pilot, const char *note);
void cox_pilot_set_note(struct cox_pilot *pilot, const char *note, bool value);
struct cox_pilot_title {
    char text[160];
};
struct cox_pilot_title cox_pilot_title(const struct cox_pilot *pilot); /* "Slurm job 12" */
/* Its hosts are removed and it is cancelled. `how` follows its title: "was given back". */
void cox_pilot_give_back(struct cox_pilot *pilot, const char *how);
/* The engine has said so. `how` may be NULL, and `ended_us` 0. */
void cox_pilot_end(struct cox_pilot *pilot, const char *how, int64_t ended_us);
char *cox_pilot_loss_reason(const struct cox_pilot *pilot); /* "its pilot, Slurm job 12, failed" */
/* Lose what its hosts still hold, for how it has ended, and remove them. */
void cox_pilot_drop_hosts(struct cox_pilot *pilot);
bool cox_pilot_is_watched(const struct cox_pilot *pilot); /* whether queries look for it */
void cox_pilots_trim(struct cox_batch *batch);

/* seats.c */
extern const struct cox_tls_port_ops cox_seat_port_ops; /* their argument is the pool */
void cox_seats_load(struct cox_batch *batch);
void cox_seats_close(struct cox_batch *batch);
void cox_seat_host_up(struct cox_host *host);
void cox_seat_host_away(struct cox_host *host);
void cox_seat_host_removed(struct cox_host *host);
int64_t cox_pilot_nodes_present(const struct cox_pilot *pilot);
bool cox_pilot_is_heard(const struct cox_pilot *pilot); /* an agent of it is connected */

/* inside.c */
void cox_inside_advance(struct cox_batch *batch, const struct cox_site_place *place);
void cox_inside_review(struct cox_batch *batch);

#endif
