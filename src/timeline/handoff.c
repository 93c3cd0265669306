/* A slice is a millisecond to copy and tens to take, so each simply gets a new thread. */
#include "timeline/handoff.h"

#include "base/mem.h"
#include "timeline/store/catalog_codec.h"

#include <pthread.h>
#include <stdlib.h>

struct cox_handoff {
    struct cox_slice_sink next;
    struct cox_catalog *catalog;
    struct cox_catalog_mark copied;
    struct cox_slice_draft draft;
    struct cox_slice slice;
    pthread_t thread;
    bool running;
    int result;
    struct cox_error err;
};

struct cox_handoff *cox_handoff_create(struct cox_slice_sink next)
{
    struct cox_handoff *handoff = cox_alloc(1, sizeof(*handoff));
    handoff->next = next;
    return handoff;
}

static void await(struct cox_handoff *handoff)
{
    if (handoff->running)
        pthread_join(handoff->thread, NULL);
    handoff->running = false;
}

void cox_handoff_destroy(struct cox_handoff *handoff)
{
    if (!handoff)
        return;
    await(handoff);
    cox_catalog_destroy(handoff->catalog);
    cox_slice_draft_free(&handoff->draft);
    free(handoff);
}

static void copy_catalog(struct cox_handoff *handoff, const struct cox_catalog *catalog)
{
    if (!handoff->catalog) {
        handoff->catalog = cox_catalog_create();
        handoff->copied = cox_catalog_mark_of(handoff->catalog);
    }
    struct cox_buf news = {0};
    cox_catalog_encode(catalog, handoff->copied, &news);
    if (!cox_catalog_decode(handoff->catalog, cox_cursor_on(&news)))
        abort();
    cox_buf_free(&news);
    handoff->copied = cox_catalog_mark_of(catalog);
    handoff->catalog->start = catalog->start;
    handoff->catalog->end = catalog->end;
    handoff->catalog->origin = catalog->origin;
}

static void copy_series(struct cox_slice_draft *draft, const struct cox_series *series)
{
    cox_slice_draft_begin(draft, series->container, series->type);
    struct cox_entity *copies = cox_slice_draft_reserve(draft, series->count);
    for (size_t i = 0; i < series->count; i++) {
        const char *details = series->entities[i].details;
        copies[i] = series->entities[i];
        if (details)
            copies[i].details = cox_arena_copy(&draft->text, details, cox_details_size(details));
    }
    cox_slice_draft_commit(draft, series->count);
}

static void *pass_on(void *arg)
{
    struct cox_handoff *handoff = arg;
    handoff->result = handoff->next.take(handoff->next.arg, &handoff->slice, &handoff->err);
    return NULL;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_handoff *handoff = arg;
    await(handoff);
    if (handoff->result == 0) {
        copy_catalog(handoff, slice->catalog);
        handoff->slice = *slice;
        handoff->slice.catalog = handoff->catalog;
        if (!slice->last) {
            cox_slice_draft_clear(&handoff->draft);
            for (size_t i = 0; i < slice->series_count; i++)
                copy_series(&handoff->draft, &slice->series[i]);
            cox_slice_draft_finish(&handoff->draft, &handoff->slice);
            handoff->running = pthread_create(&handoff->thread, NULL, pass_on, handoff) == 0;
        }
        if (handoff->running)
            return 0;
        pass_on(handoff);
    }
    if (handoff->result < 0)
        *err = handoff->err;
    return handoff->result;
}

struct cox_slice_sink cox_handoff_sink(struct cox_handoff *handoff)
{
    return (struct cox_slice_sink){take, handoff};
}
