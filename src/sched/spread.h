/* spread.h - placing a task on several hosts. No I/O and no clock. */
#ifndef COX_SPREAD_H
#define COX_SPREAD_H

#include "sched/place.h"

/* How many hosts each task of a job is to have. */
struct cox_span {
    uint32_t least, most;
    bool fewest;       /* as few as will do, and not as many as there are */
    uint32_t required; /* how many of them are `required` offers */
};

/* What the spec asks for by itself. `named` is how many hosts -w names. */
struct cox_span cox_span_asked(const struct cox_spec *spec, size_t named);
/* That, settled by the sizes of these hosts. If `most` is then 1, cox_place serves the job. */
struct cox_span cox_span_on(const struct cox_spec *spec, size_t named,
                            struct cox_offer *const *offers, size_t count);

/* How many of a task's ranks fit in `available`, on a host that has `total`. */
uint32_t cox_ranks_that_fit(const struct cox_spec *spec, struct cox_span span,
                            struct cox_resources total, struct cox_resources available);

struct cox_share {
    struct cox_offer *offer;
    uint32_t ranks;
};

/* Given the shares of one task, in the order of the offers. */
typedef void cox_share_taker(void *arg, const struct cox_share *shares, size_t count);

/* As cox_place, but calls `take`, which may be NULL, for each task placed. A task gets hosts of one
 * side, of one group if any group has room, and its ranks as evenly as their room allows. */
int64_t cox_spread(const struct cox_spec *spec, struct cox_span span, int64_t wanted,
                   struct cox_offer *const *offers, size_t count, cox_share_taker *take, void *arg);

/* Find one task's shares as if the hosts were idle, and take nothing from `free`. Of hosts that are
 * equally able the earlier is chosen. Any span will do. */
bool cox_spread_when_idle(const struct cox_spec *spec, struct cox_span span,
                          struct cox_offer *const *offers, size_t count, cox_share_taker *take,
                          void *arg);
/* Whether these hosts could hold one task if they were idle. */
bool cox_could_hold(const struct cox_spec *spec, struct cox_span span,
                    struct cox_offer *const *offers, size_t count);

#endif
