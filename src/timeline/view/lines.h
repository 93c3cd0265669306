/* lines.h - which containers and types a viewer shows, and on which line each container is drawn.
 *
 * A *row* is a container on a line of its own. A *fold* is a line for a container and all below it,
 * but for those that a row or a nearer fold has. A line is named by its container. */
#ifndef COX_LINES_H
#define COX_LINES_H

#include "timeline/catalog.h"

/* Lists of ids and ranges, such as "1-64,70". NULL `types` is all of them, and with neither `rows`
 * nor `folds` every container is a row. Ids that the catalog lacks are passed over. */
struct cox_line_choice {
    const char *rows, *folds, *types;
};

#define COX_NO_LINE UINT32_MAX

struct cox_lines {
    const struct cox_catalog *catalog;
    uint32_t container_count, type_count; /* when it was made */
    uint32_t *line_of;
    unsigned char *roles, *types; /* NULL for "every container is a row", and for "all" */
};

enum cox_line_role { COX_ROW = 1, COX_FOLD = 2 };

/* Free it after a failure too. */
int cox_lines_make(struct cox_lines *lines, const struct cox_catalog *catalog,
                   struct cox_line_choice choice, struct cox_error *err);
void cox_lines_free(struct cox_lines *lines);

static inline uint32_t cox_line_of(const struct cox_lines *lines, uint32_t container)
{
    if (!lines->roles)
        return container;
    return container < lines->container_count ? lines->line_of[container] : COX_NO_LINE;
}

static inline bool cox_line_is_fold(const struct cox_lines *lines, uint32_t line)
{
    return lines->roles && lines->roles[line] == COX_FOLD;
}

/* The `wants` of a query, whose argument is the lines. It wants the links of every container, since
 * it is their ends that count. */
bool cox_lines_want(void *lines, uint32_t container, uint32_t type);

#endif
