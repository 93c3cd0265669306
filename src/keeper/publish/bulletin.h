/* bulletin.h - all that one launch has published, as the lead knows it.
 *
 * News may be a stranger's: what makes no sense is passed over, and all that it makes grow has a
 * bound. It does no I/O, and its clock is `scene.now_ns`, which its owner sets. */
#ifndef COX_PUBLISH_BULLETIN_H
#define COX_PUBLISH_BULLETIN_H

#include "keeper/publish/activity.h"
#include "keeper/publish/gallery.h"
#include "keeper/publish/mailbag.h"

struct cox_bulletin {
    struct cox_scene scene;
    struct cox_activity *activity;
    struct cox_gallery *gallery;
    struct cox_mailbag *mailbag;
    int64_t lowest_step, step;
    double progress; /* negative if nobody has said */
    char status[COX_BOARD_STATUS_SIZE];
    uint32_t status_rank;
    json_t *problems;
};

/* Of `plan`, the launch, the ranks, the times and the callback are used. */
struct cox_bulletin *cox_bulletin_create(const struct cox_scene *plan);
void cox_bulletin_destroy(struct cox_bulletin *bulletin); /* accepts NULL */

/* `answered` is called for each COX_NEWS_ANSWER, in its turn. */
void cox_bulletin_take(struct cox_bulletin *bulletin, struct cox_reader items,
                       void (*answered)(void *arg, const struct cox_question *question), void *arg);
/* Nothing more will come from the rank. */
void cox_bulletin_lose(struct cox_bulletin *bulletin, uint32_t rank);
/* Work out what had to wait for other ranks. */
void cox_bulletin_settle(struct cox_bulletin *bulletin);

/* Add to `update` what the call `live` asks for, since the serial `after`; or with no request, all.
 */
void cox_bulletin_describe(const struct cox_bulletin *bulletin, const json_t *request,
                           int64_t after, json_t *update);

#endif
