/* wares.h - the parameters, actions and handlers that ranks have declared, and whether they agree.
 */
#ifndef COX_STEER_WARES_H
#define COX_STEER_WARES_H

#include "base/json.h"
#include "keeper/steer/cast.h"
#include "keeper/steer/message.h"
#include "link/wire.h"

struct cox_ware {
    char *name;
    enum cox_declared kind;
    json_t *view;              /* as the offer shows it; NULL if it is malformed */
    struct cox_buf definition; /* as it was first declared, less the value */
    uint32_t first_rank, valued_rank;
    uint8_t *marks; /* for each rank, how it has declared it */
    bool late;      /* some rank did so after its first step */
};

struct cox_wares {
    struct cox_ware *items;
    size_t count;
};

void cox_wares_clear(struct cox_wares *wares);

/* Take a rank's DECLARE, DESCRIBE or READ_ONLY. */
int cox_wares_declare(struct cox_wares *wares, const struct cox_cast *cast, uint32_t rank,
                      struct cox_reader *reader, struct cox_error *err);
void cox_wares_describe(struct cox_wares *wares, struct cox_reader *reader);
void cox_wares_mark_read_only(struct cox_wares *wares, const struct cox_reader *name);

/* The view of what a steer names, if every rank that it goes to has declared that alike. `kind` is
 * COX_DECLARED_DOUBLE for any parameter, and `chosen` is a list of ranks or NULL. */
const json_t *cox_wares_find(const struct cox_wares *wares, const struct cox_cast *cast,
                             enum cox_declared kind, const char *name, const char *chosen,
                             struct cox_error *err);
/* Show the values of an entry that has been applied. */
void cox_wares_take_values(struct cox_wares *wares, const json_t *entry);

void cox_wares_add_to_offer(const struct cox_wares *wares, json_t *offer);
/* Append a sentence for each disagreement. What is declared late counts only once `all_have_left`.
 */
void cox_wares_compare(const struct cox_wares *wares, const struct cox_cast *cast,
                       bool all_have_left, struct cox_strv *problems);

#endif
