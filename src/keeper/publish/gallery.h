/* gallery.h - the pictures that viewers want: one for each view, shared by all who have that view.
 *
 * They are drawn in *rounds*. A `request` is that of the call `live`, and may be nonsense. */
#ifndef COX_PUBLISH_GALLERY_H
#define COX_PUBLISH_GALLERY_H

#include "base/json.h"
#include "keeper/publish/scene.h"

struct cox_gallery;

struct cox_gallery *cox_gallery_create(struct cox_scene *scene); /* which is borrowed */
void cox_gallery_destroy(struct cox_gallery *gallery);           /* accepts NULL */

/* Have its views drawn once more. */
void cox_gallery_wish(struct cox_gallery *gallery, const json_t *request);
/* When some view that is not in the present round will be due; INT64_MAX if none is wanted. */
int64_t cox_gallery_due_ns(const struct cox_gallery *gallery);

/* Begin a round, in place of any that is under way and with its views too. Returns their number. */
size_t cox_gallery_begin(struct cox_gallery *gallery, uint32_t round,
                         struct cox_board_view views[COX_BOARD_VIEWS]);
/* The payload of a COX_NEWS_PICTURE. */
void cox_gallery_take(struct cox_gallery *gallery, uint32_t rank, const char *data, size_t size);
bool cox_gallery_has_begun_to_fill(const struct cox_gallery *gallery);
void cox_gallery_end(struct cox_gallery *gallery, uint32_t unheard_ranks);

/* Whether each of its views has been drawn to scale since then. */
bool cox_gallery_is_fresh(const struct cox_gallery *gallery, const json_t *request,
                          int64_t since_ns);
/* Add `fields` and `particles` that are newer than the serial `after`. With no request, the latest
 * of each name. */
void cox_gallery_describe(const struct cox_gallery *gallery, const json_t *request, int64_t after,
                          json_t *update);

#endif
