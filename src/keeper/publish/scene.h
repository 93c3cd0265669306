/* scene.h - what the parts of a bulletin share: the ranks, the names and the time. */
#ifndef COX_PUBLISH_SCENE_H
#define COX_PUBLISH_SCENE_H

#include "keeper/publish/news.h"
#include "keeper/steer/gate.h"
#include "keeper/trace/marks.h"

struct cox_subject {
    char name[COX_BOARD_NAME_SIZE];
    enum cox_subject_kind kind;
    struct cox_reducer *series; /* NULL for the other kinds */
};

struct cox_scene {
    uint32_t launch, ranks;
    struct cox_news_standing *standings; /* by rank */
    uint32_t opted_out;
    bool has_stepped;

    struct cox_subject subjects[COX_BOARD_SUBJECTS];
    size_t subject_count, line_count;
    uint16_t **indexes; /* by rank, or NULL; and by the rank's own index: 1 more than ours, or 0 */

    int64_t serial;                      /* see line.h. Whoever makes a change raises it */
    int64_t origin_ns, began_ns, now_ns; /* time 0; when the launch began; the present */
    void (*mark)(void *arg, const struct cox_mark *mark); /* for the timeline */
    void *arg;
};

/* These give NULL if there is none. Any kind of series finds any other. */
const struct cox_subject *cox_scene_subject(const struct cox_scene *scene, const char *name,
                                            enum cox_subject_kind kind);
const struct cox_subject *cox_scene_subject_of(const struct cox_scene *scene, uint32_t rank,
                                               uint32_t index);

/* Whether ranks that have not called cox_init are still waited for. */
static inline bool cox_scene_is_opening(const struct cox_scene *scene)
{
    return scene->now_ns - scene->began_ns < INT64_C(10000000000);
}

static inline int64_t cox_scene_step(int64_t step)
{
    return step < 0 ? 0 : step > COX_LAST_STEP ? COX_LAST_STEP : step;
}

static inline double cox_scene_seconds(const struct cox_scene *scene, int64_t time_ns)
{
    return (double)(time_ns - scene->origin_ns) / 1e9;
}

static inline void cox_scene_mark(const struct cox_scene *scene, struct cox_mark mark)
{
    mark.launch = scene->launch;
    scene->mark(scene->arg, &mark);
}

#endif
