/* stage.h - one filter at work.
 *
 * A stage follows its input's catalog for as long as it lives, and turns slices into slices during
 * one *reading*. A stream is a single reading of everything, so both ways run the same code. In
 * what a stage takes, `settled` can be trusted, and may be -INFINITY. */
#ifndef COX_FILTER_STAGE_H
#define COX_FILTER_STAGE_H

#include "timeline/filter/mirror.h"
#include "timeline/filter/spec.h"

struct cox_stage;

/* `learn` and `take` are needed. */
struct cox_stage_kind {
    size_t size; /* of its struct, which starts with a cox_stage and is zeroed */
    /* Catch up with `mirror.in`, whose containers are known to have lasted until `settled`. */
    int (*learn)(struct cox_stage *stage, double settled, struct cox_error *err);
    /* Whether the catalog has what the filter names. ENOENT is only ever a warning. */
    int (*check)(struct cox_stage *stage, struct cox_error *err);
    /* Turn a copy of the stage's query into the one for `input`. */
    int (*plan)(struct cox_stage *stage, struct cox_timeline *input, struct cox_query *query,
                struct cox_error *err);
    bool (*wants)(struct cox_stage *stage, uint32_t container, uint32_t type); /* of its input */
    int (*take)(struct cox_stage *stage, const struct cox_slice *slice, struct cox_error *err);
    void (*forget)(struct cox_stage *stage); /* a reading, if there was one */
    void (*release)(struct cox_stage *stage);
};

extern const struct cox_stage_kind cox_select_stage, cox_window_stage, cox_group_stage,
    cox_derive_stage, cox_rate_stage;

struct cox_stage {
    const struct cox_stage_kind *kind;
    const struct cox_filter *filter;
    const struct cox_filter_settings *settings;
    struct cox_mirror mirror;
    uint32_t type_count, container_count; /* of the input, before this `learn` */
    bool warned;

    struct cox_query query; /* of this reading, in the ids that it gives */
    struct cox_slice_sink next;
    /* The slice being made has what is in `draft`, and series that lie elsewhere. */
    struct cox_slice_draft draft;
    struct cox_series *lent;
    size_t lent_count, lent_capacity;
    double last_end; /* of the slice given before */
};

/* For those who run stages. `before` may be NULL. */

struct cox_stage *cox_stage_create(const struct cox_filter *filter,
                                   const struct cox_filter_settings *settings,
                                   const struct cox_stage *before);
void cox_stage_destroy(struct cox_stage *stage); /* accepts NULL */
int cox_stage_learn(struct cox_stage *stage, const struct cox_catalog *in, double settled,
                    struct cox_error *err);
/* Unless the catalog is `final`, whatever it lacks is a warning. */
int cox_stage_check(struct cox_stage *stage, bool final, struct cox_error *err);
void cox_stage_begin(struct cox_stage *stage, const struct cox_query *query,
                     struct cox_slice_sink next);

/* For the kinds. */

/* Give the mirror a catalog of its own, if it has none. */
void cox_stage_own_catalog(struct cox_stage *stage);
/* Have the mirror follow, with all the new containers. */
int cox_stage_mirror_all(struct cox_stage *stage, const struct cox_ids *left_out,
                         struct cox_error *err);
/* Add a variable under a type of the input's containers. 0 if its name is taken, or past a limit.
 */
uint32_t cox_stage_add_variable(struct cox_stage *stage, uint32_t parent, const char *unit,
                                struct cox_error *err);
/* Fail if a type that the input has gained has the name of one of `made`, which is by parent. */
int cox_stage_check_name(struct cox_stage *stage, const struct cox_ids *made,
                         struct cox_error *err);
/* Fail unless the input has a type of this name and kind. */
int cox_stage_need_type(struct cox_stage *stage, const char *name, enum cox_type_kind kind,
                        struct cox_error *err);

static inline bool cox_stage_is_wanted(const struct cox_stage *stage, uint32_t container,
                                       uint32_t type)
{
    return !stage->query.wants || stage->query.wants(stage->query.wants_arg, container, type);
}

/* The same for a series of the input that would be passed on. */
bool cox_stage_would_pass(const struct cox_stage *stage, uint32_t container, uint32_t type);

/* Add a series that lasts until the slice is given. */
void cox_stage_lend(struct cox_stage *stage, struct cox_series series);
/* Add a series of the input as it is, if it is wanted. */
void cox_stage_pass(struct cox_stage *stage, const struct cox_series *series);
/* Begin its series in the draft, with room for as many entities. */
struct cox_entity *cox_stage_rewrite(struct cox_stage *stage, const struct cox_series *series);
void cox_stage_renumber(const struct cox_stage *stage, enum cox_type_kind kind,
                        struct cox_entity *entity);
/* Give all that was added, with the times and flags of `slice`. */
int cox_stage_give(struct cox_stage *stage, struct cox_slice slice, struct cox_error *err);
void cox_stage_warn(const struct cox_stage *stage, const char *message);
/* Name the filter in an error that has been filled. */
int cox_filter_blame(const struct cox_filter *filter, struct cox_error *err);

#endif
