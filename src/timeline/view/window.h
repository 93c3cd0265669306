/* window.h - a stretch of a timeline as the marks that a screen can show, in the binary form of
 * docs/protocol/timelines.md. Its size depends on the pixels and the lines, never on the events. */
#ifndef COX_WINDOW_H
#define COX_WINDOW_H

#include "timeline/timeline.h"
#include "timeline/view/lines.h"

enum {
    COX_MOST_PIXELS = 8192,
    COX_MOST_WINDOW_DEPTHS = 64,
    COX_MOST_WINDOW_LINKS = 20000,
    COX_WINDOW_VERSION = 1,
    COX_WINDOW_FINISHED = 1
};

struct cox_window_head {
    char magic[4];
    uint32_t version, revision, flags;
    uint32_t pixels, lane_count, link_count, links_word;
    double from, to, start, end;
};

struct cox_window_lane {
    uint32_t container, type, kind, depth, mark_count, marks_word;
};

struct cox_window_link {
    float x0, x1;
    uint32_t from, to, type, value, count;
};

struct cox_window_terms {
    double from, to; /* finite, and `from` is the less */
    uint32_t pixels, depths, most_links;
};

/* Fill `out`, which is empty, but for the head's `revision` and `flags`. Too many lines are E2BIG.
 */
int cox_window_draw(struct cox_timeline *timeline, const struct cox_lines *lines,
                    struct cox_window_terms terms, struct cox_buf *out, struct cox_error *err);

#endif
