/* filter.h - a chain of filters, each written as a SPEC; docs/filters.md has the language.
 *
 * The same chain acts on a stream as it is read, or on demand over a timeline. Either way, what
 * does not fit in memory waits in a nameless file under $TMPDIR. */
#ifndef COX_FILTER_H
#define COX_FILTER_H

#include "base/strv.h"
#include "timeline/timeline.h"
#include "timeline/when.h"

enum { COX_MOST_SPEC_BYTES = 65536, COX_MOST_FILTERS = 64 };

struct cox_filters;

struct cox_filters *cox_filters_create(void);
void cox_filters_destroy(struct cox_filters *filters); /* accepts NULL */

/* Append the filters of one SPEC. After a failure, which is EINVAL, the chain is as it was. */
int cox_filters_add(struct cox_filters *filters, const char *spec, struct cox_error *err);
/* Append `window from FROM to TO`. */
void cox_filters_add_window(struct cox_filters *filters, struct cox_when from, struct cox_when to);
size_t cox_filters_count(const struct cox_filters *filters);
/* Whether what it gives for a window may depend on what lies outside. */
bool cox_filters_look_around(const struct cox_filters *filters);

/* Zeroed, it runs no program and says nothing. */
struct cox_filter_settings {
    /* Fill `argv` for the words that follow `pipe`, or fail. With NULL, `pipe` is EPERM. */
    int (*find_program)(void *arg, const struct cox_strv *words, struct cox_strv *argv,
                        struct cox_error *err);
    /* For a pattern that matches nothing, and the like. May be NULL. */
    void (*warn)(void *arg, const char *message);
    void *arg;
    /* If not 0, a program gets a process group of its own, which is killed after so long. */
    int program_limit_ms;
    /* Take nothing out of the catalog: what is hidden or grouped only has no series, and a group's
     * series keep their members' types. When the chain is opened, each id of the source then means
     * the same in the result. What the source gains later comes after what the filters made. */
    bool keep_ids;
    /* A stream may never end: give sums and groups before it does. */
    bool live;
};

/* On demand. It borrows `filters` and `source`, which must outlive it; refreshing it refreshes the
 * source. Its catalog is complete at once and ids keep their meaning, except that a `pipe` runs
 * over all of its input here and again at each refresh that finds news, after which `catalog` is
 * another one. Steps and states that the filters make are cut at the edges of a query. */
struct cox_timeline *cox_filters_over(const struct cox_filters *filters,
                                      struct cox_timeline *source,
                                      const struct cox_filter_settings *settings,
                                      struct cox_error *err);

/* On a stream. It borrows `filters`. After a `pipe`, `sink` and `warn` are called on another
 * thread, which has ended when the last slice has been taken. */
struct cox_filter_stream;

struct cox_filter_stream *cox_filter_stream_create(const struct cox_filters *filters,
                                                   const struct cox_filter_settings *settings,
                                                   struct cox_slice_sink sink,
                                                   struct cox_error *err);
struct cox_slice_sink cox_filter_stream_sink(struct cox_filter_stream *stream);
void cox_filter_stream_destroy(struct cox_filter_stream *stream); /* accepts NULL */

#endif
