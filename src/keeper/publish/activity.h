/* activity.h - each rank's utilisation and queue, now and as history. */
#ifndef COX_PUBLISH_ACTIVITY_H
#define COX_PUBLISH_ACTIVITY_H

#include "base/json.h"
#include "keeper/publish/scene.h"

struct cox_activity;

struct cox_activity *cox_activity_create(struct cox_scene *scene); /* which is borrowed */
void cox_activity_destroy(struct cox_activity *activity);          /* accepts NULL */

/* Count what was sent before the ranks are sampled, and a queue is never shown longer than it was.
 */
void cox_activity_sent(struct cox_activity *activity, uint32_t rank, uint32_t count);
void cox_activity_sample(struct cox_activity *activity, uint32_t rank,
                         const struct cox_news_sample *sample);
/* Make a point of the samples since the last, if there are any. */
void cox_activity_close(struct cox_activity *activity);

/* An update's `load` but for its `hosts`, or NULL if nothing has changed since the serial `after`.
 */
json_t *cox_activity_describe(const struct cox_activity *activity, int64_t after);

#endif
