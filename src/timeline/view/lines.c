#include "timeline/view/lines.h"

#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool read_id(const char **at, uint64_t *id)
{
    size_t digits = strspn(*at, "0123456789");
    *id = strtoull(*at, NULL, 10);
    *at += digits;
    return digits > 0 && digits <= 10;
}

static int mark(const char *name, const char *list, unsigned char *marks, uint32_t count, int with,
                struct cox_error *err)
{
    for (const char *at = list; at && *at; at += *at == ',') {
        uint64_t first = 0;
        bool valid = read_id(&at, &first);
        uint64_t last = first;
        if (valid && *at == '-') {
            at++;
            valid = read_id(&at, &last);
        }
        if (!valid || last < first || (*at && *at != ','))
            return cox_fail(err, EINVAL, "'%s' takes ids and ranges, such as 1-64,70, not '%.80s'",
                            name, list);
        if (first < count)
            memset(marks + first, with, COX_MIN(last + 1, (uint64_t)count) - first);
    }
    return 0;
}

int cox_lines_make(struct cox_lines *lines, const struct cox_catalog *catalog,
                   struct cox_line_choice choice, struct cox_error *err)
{
    uint32_t count = catalog->container_count;
    *lines = (struct cox_lines){
        .catalog = catalog, .container_count = count, .type_count = catalog->type_count};
    if (choice.types) {
        lines->types = cox_alloc(catalog->type_count, 1);
        if (mark("types", choice.types, lines->types, catalog->type_count, true, err) < 0)
            return -1;
    }
    if (!choice.rows && !choice.folds)
        return 0;
    lines->roles = cox_alloc(count, 1);
    if (mark("rows", choice.rows, lines->roles, count, COX_ROW, err) < 0 ||
        mark("folds", choice.folds, lines->roles, count, COX_FOLD, err) < 0)
        return -1;
    uint32_t *line_of = lines->line_of = cox_alloc(count, sizeof(*line_of));
    for (uint32_t id = 0; id < count; id++) {
        uint32_t inherited = id ? line_of[catalog->containers[id].parent] : COX_NO_LINE;
        line_of[id] = lines->roles[id] == COX_FOLD ? id : inherited;
    }
    for (uint32_t id = 0; id < count; id++) {
        if (lines->roles[id] == COX_ROW)
            line_of[id] = id;
    }
    return 0;
}

void cox_lines_free(struct cox_lines *lines)
{
    free(lines->line_of);
    free(lines->roles);
    free(lines->types);
    *lines = (struct cox_lines){0};
}

bool cox_lines_want(void *arg, uint32_t container, uint32_t type)
{
    const struct cox_lines *lines = arg;
    if (lines->types && (type >= lines->type_count || !lines->types[type]))
        return false;
    return lines->catalog->types[type].kind == COX_LINK_TYPE ||
           cox_line_of(lines, container) != COX_NO_LINE;
}
