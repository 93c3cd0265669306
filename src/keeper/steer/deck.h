/* deck.h - one run's dealings with the processes that use libcox.
 *
 * Each such process of this host has a *seat*. The lead's deck also has the *helm*, which knows the
 * ranks of all hosts and steers them. Everything else is the work of *mates*, of which each deck
 * has one of every kind.
 *
 * A task has one libcox program at a time. A script may run several in turn, which are numbered by
 * their *launch*, from 1; each counts its steps afresh. */
#ifndef COX_STEER_DECK_H
#define COX_STEER_DECK_H

#include "keeper/crew.h"
#include "keeper/outcome.h"
#include "keeper/steer/message.h"
#include "keeper/steer/seat.h"
#include "model/task.h"

struct cox_keeper_run;

/* Mates may read these. */
struct cox_deck {
    struct cox_keeper_run *run;
    struct cox_site *site;
    const struct cox_task *task;
    struct cox_crew *crew;       /* NULL for a task on one host */
    size_t part, part_count;     /* ours, which is 0 at the lead, and how many there are */
    struct cox_helm *helm;       /* NULL at a member */
    LIST_HEAD(, cox_seat) seats; /* with those that the lead has yet to welcome */
    struct cox_deck_core *core;
};

/* Any callback but the first two may be NULL. None may destroy a seat or the deck. */
struct cox_mate {
    uint32_t first_type, end_type;          /* of its messages */
    void *(*create)(struct cox_deck *deck); /* for every task on several hosts, so it is cheap */
    void (*destroy)(void *state);

    /* A process of this host has been welcomed; it is going, and all that it sent has been heard;
     * it has sent a message. */
    void (*seated)(void *state, struct cox_seat *seat);
    void (*leaving)(void *state, struct cox_seat *seat);
    void (*from_seat)(void *state, struct cox_seat *seat, const struct cox_frame *frame);
    void (*from_part)(void *state, size_t part, const struct cox_frame *frame);

    /* At the lead. A rank of any host has joined, opted out or left; cast.h says which. For the
     * last, this follows whatever `leaving` sent. */
    void (*cast_changed)(void *state, uint32_t rank);
    /* At the lead. If `op` is the mate's, reply with cox_report_reply, now or later, and return
     * true. */
    bool (*call)(void *state, const char *op, const json_t *request, struct cox_ticket ticket);
    /* At the lead. Add to the reply to `offer`; cox_helm_touch says that this has changed. */
    void (*describe)(void *state, json_t *offer);

    /* No process is left: at a member before it says so, and at the lead once all have. */
    void (*finish)(void *state, struct cox_outcome *outcome);
};

extern const struct cox_mate cox_publishing_mate, cox_balancing_mate, cox_panel_mate;

void *cox_deck_mate(const struct cox_deck *deck, const struct cox_mate *mate); /* its state */

/* To the same mate of any part, once and in order. One to our own part arrives from the loop. There
 * is no flow control: a mate bounds what it has under way. */
void cox_deck_send(struct cox_deck *deck, size_t part, uint32_t type, const void *data,
                   size_t size);
/* At the lead: to one rank of the present launch, or to all that step. They read it in cox_step. */
void cox_deck_post(struct cox_deck *deck, uint32_t rank, const struct cox_frame *frame);
void cox_deck_post_all(struct cox_deck *deck, const struct cox_frame *frame);

struct cox_seat *cox_deck_seat(const struct cox_deck *deck, uint32_t rank); /* welcomed; or NULL */

/* For the run. */

struct cox_deck *cox_deck_create(struct cox_keeper_run *run);
void cox_deck_destroy(struct cox_deck *deck); /* after cox_deck_finish; accepts NULL */
/* Seat the process that has sent `greeting` and `memory_fd` over `socket_fd`. All are borrowed. */
void cox_deck_admit(struct cox_deck *deck, const json_t *greeting, int memory_fd, int socket_fd);
/* False if the request's `op` is none of ours. */
bool cox_deck_call(struct cox_deck *deck, const json_t *request, struct cox_ticket ticket);
/* The run is ending. A paused program goes on, so that it can act on SIGTERM. Accepts NULL. */
void cox_deck_wind_up(struct cox_deck *deck);
void cox_deck_finish(struct cox_deck *deck, struct cox_outcome *outcome);

#endif
