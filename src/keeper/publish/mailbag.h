/* mailbag.h - tagged messages: joins those that are gathered, and keeps the latest for viewers. */
#ifndef COX_PUBLISH_MAILBAG_H
#define COX_PUBLISH_MAILBAG_H

#include "base/json.h"
#include "keeper/publish/scene.h"

struct cox_mailbag;

struct cox_mailbag *cox_mailbag_create(struct cox_scene *scene); /* which is borrowed */
void cox_mailbag_destroy(struct cox_mailbag *bag);               /* accepts NULL */

/* `tag` is borrowed for good, and `head.subject` is its number, below COX_BOARD_SUBJECTS. */
void cox_mailbag_take(struct cox_mailbag *bag, const char *tag, uint32_t rank,
                      struct cox_board_message head, const char *data);
/* Join the gatherings that are complete. False if any has been too large to keep. */
bool cox_mailbag_settle(struct cox_mailbag *bag);
/* Those since the serial `after` that the call `live` asks for; with no request, all. */
json_t *cox_mailbag_describe(const struct cox_mailbag *bag, const json_t *request, int64_t after);

json_t *cox_live_base64(const void *data, size_t size);

#endif
