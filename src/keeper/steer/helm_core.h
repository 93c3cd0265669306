/* helm_core.h - what the helm's files share. */
#ifndef COX_STEER_HELM_CORE_H
#define COX_STEER_HELM_CORE_H

#include "base/map.h"
#include "base/timer.h"
#include "keeper/steer/deck_core.h"
#include "keeper/steer/helm.h"
#include "keeper/steer/wares.h"

/* A call that waits for its answer. */
struct cox_asker {
    struct cox_helm *helm;
    struct cox_change *change; /* NULL if it waits for the offer to change */
    struct cox_ticket ticket;
    int64_t wait_ms;
    struct cox_timer *deadline;
    LIST_ENTRY(cox_asker) link;
};

LIST_HEAD(cox_askers, cox_asker);

/* A steer, from its request until it is forgotten. */
struct cox_change {
    int64_t number; /* 0 until it is in the journal */
    int64_t key;    /* the hash of its `request_id`, or 0 */
    json_t *entry;  /* the request, until it has been checked */
    uint8_t *marks; /* an enum mark of answers.c for each rank; NULL until one is needed */
    uint32_t awaited, owing;
    json_t *replies;
    size_t reply_bytes;
    struct cox_askers askers;
    TAILQ_ENTRY(cox_change) link;
};

TAILQ_HEAD(cox_changes, cox_change);

/* What a part has said of its ranks. */
struct cox_reading {
    int64_t round, lowest, highest;
};

struct cox_helm {
    struct cox_deck *deck;
    struct cox_cast cast;
    struct cox_wares wares;
    TAILQ_HEAD(, cox_latecomer) latecomers;
    struct cox_timer *latecomers_timer;
    bool has_absentees;           /* ranks that never joined were waited for once, in vain */
    struct cox_reading *readings; /* by part */
    int64_t last_step;            /* the highest of the ranks that have left */
    int64_t until;                /* where the program pauses, or 0 */
    uint32_t parked;              /* ranks that are there */
    bool told_paused, over;

    /* Each change is in one of these. The first that waits has the round. */
    struct cox_changes waiting, pending, settled;
    size_t waiting_count, pending_count, settled_count, settled_bytes;
    struct cox_map by_number, by_key;
    int64_t last_number;
    int64_t round, last_round; /* the one under way, or 0 */
    size_t unanswered;
    struct cox_timer *round_timer;

    int journal_fd;
    int64_t journal_bytes, told_journal_bytes, journal_lines;

    struct cox_askers followers;
    struct cox_timer *news_timer;
    int64_t revision;
    struct cox_strv problems;
    json_t *notices;
    int64_t last_notice;
};

/* helm.c */
void cox_helm_problem(struct cox_helm *helm, const char *fmt, ...) COX_PRINTF(2, 3);
/* Have the server put `text` among the job's events. */
void cox_helm_notice(struct cox_helm *helm, const char *text);
bool cox_helm_is_paused(const struct cox_helm *helm);
void cox_helm_note_pause(struct cox_helm *helm); /* after a change to who has paused */
struct cox_asker *cox_asker_add(struct cox_helm *helm, struct cox_askers *list,
                                struct cox_ticket ticket, void (*late)(void *asker));
void cox_asker_answer(struct cox_asker *asker, json_t *reply); /* takes it, and frees the asker */

/* cast.c */
void cox_cast_join(struct cox_helm *helm, size_t part, uint32_t seat, uint32_t rank,
                   struct cox_reader *reader);
void cox_cast_leave(struct cox_helm *helm, size_t part, uint32_t seat, uint32_t rank, int64_t step);
void cox_cast_opt_out(struct cox_helm *helm, uint32_t rank);
void cox_cast_ready(struct cox_helm *helm, uint32_t rank);
void cox_cast_on_timer(void *arg); /* the helm */
void cox_cast_end_launch(struct cox_helm *helm);
void cox_cast_free(struct cox_helm *helm);
/* The rank that has that seat and has not left, or NULL. */
struct cox_player *cox_cast_player(struct cox_helm *helm, size_t part, uint32_t seat,
                                   uint32_t rank);

/* wish.c: the entry for a request, without its number and step, or NULL. */
json_t *cox_wish_check(struct cox_helm *helm, const json_t *request, struct cox_error *err);

/* round.c. The first takes `request`; `ticket` may stand for no call. */
void cox_round_request(struct cox_helm *helm, json_t *request, struct cox_ticket ticket);
void cox_round_hear(struct cox_helm *helm, size_t part, struct cox_reader *reader);
void cox_round_on_timer(void *arg); /* the helm */
void cox_round_refuse_all(struct cox_helm *helm, const struct cox_error *err);

/* answers.c: changes that are in the journal. */
int cox_journal_write(struct cox_helm *helm, const json_t *fields, struct cox_error *err);
void cox_change_follow(struct cox_helm *helm, struct cox_change *change);
void cox_change_ask(struct cox_helm *helm, struct cox_change *change, struct cox_ticket ticket,
                    int64_t wait_ms);
void cox_change_destroy(struct cox_change *change);
void cox_changes_begin_replay(struct cox_helm *helm);
void cox_changes_hear(struct cox_helm *helm, uint32_t rank, uint32_t type, int64_t id,
                      struct cox_reader *reader);
void cox_changes_drop_rank(struct cox_helm *helm, uint32_t rank); /* it has left or opted out */
void cox_changes_settle_all(struct cox_helm *helm);

#endif
