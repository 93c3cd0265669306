#include "model/dependency.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const kind_names[] = {[COX_AFTER_START] = "after",
                                         [COX_AFTER_ANY] = "afterany",
                                         [COX_AFTER_OK] = "afterok",
                                         [COX_AFTER_NOT_OK] = "afternotok"};

static int malformed(struct cox_error *err, const char *text)
{
    cox_fail(err, EINVAL, "'%.80s' is not a dependency", text);
    return cox_error_hint(err, "write after, afterany, afterok or afternotok and then the jobs, as "
                               "in afterok:7:8; or singleton");
}

static int add_job(struct cox_dependencies *list, enum cox_after kind, const char *reference,
                   struct cox_error *err)
{
    if (list->count == COX_MAX_DEPENDENCIES)
        return cox_fail(err, E2BIG, "a job can depend on at most %d others", COX_MAX_DEPENDENCIES);
    int64_t job = 0;
    cox_parse_int(reference, 1, INT64_MAX, &job);
    list->items = cox_realloc(list->items, list->count + 1, sizeof(*list->items));
    list->items[list->count++] = (struct cox_dependency){kind, cox_strdup(reference), job};
    return 0;
}

/* One of "singleton", "KIND:JOB:JOB..." and "JOB", which is Slurm's short form of afterany. */
static int read_condition(char *rest, const char *text, struct cox_dependencies *list,
                          struct cox_error *err)
{
    const char *word = strsep(&rest, ":");
    if (!rest && cox_streq(word, "singleton")) {
        list->singleton = true;
        return 0;
    }
    size_t kind = 0;
    while (kind < COX_COUNT(kind_names) && !cox_streq(word, kind_names[kind]))
        kind++;
    bool named = kind < COX_COUNT(kind_names);
    if (!named && !rest && *word)
        return add_job(list, COX_AFTER_ANY, word, err);
    if (!named || !rest)
        return malformed(err, text);
    while (rest) {
        word = strsep(&rest, ":");
        if (!*word)
            return cox_fail(err, EINVAL, "'%.80s' lacks a job after a colon", text);
        if (add_job(list, (enum cox_after)kind, word, err) < 0)
            return -1;
    }
    return 0;
}

int cox_dependencies_parse(const char *text, struct cox_dependencies *list, struct cox_error *err)
{
    *list = (struct cox_dependencies){0};
    if (strchr(text, '?') && strchr(text, ','))
        return cox_fail(err, EINVAL, "'%.80s' mixes ',' (all of these) with '?' (any of these)",
                        text);
    list->any = strchr(text, '?');
    char *copy = cox_strdup(text);
    int result = 0;
    for (char *rest = *copy ? copy : NULL; rest && result == 0;)
        result = read_condition(strsep(&rest, ",?"), text, list, err);
    free(copy);
    if (result < 0)
        cox_dependencies_free(list);
    return result;
}

void cox_dependencies_format(const struct cox_dependencies *list, struct cox_buf *out)
{
    const char *joint = list->any ? "?" : ",";
    for (size_t i = 0; i < list->count; i++) {
        const struct cox_dependency *item = &list->items[i];
        if (i == 0 || list->any || item->kind != item[-1].kind)
            cox_buf_addf(out, "%s%s", i ? joint : "", kind_names[item->kind]);
        if (item->job)
            cox_buf_addf(out, ":%" PRId64, item->job);
        else
            cox_buf_addf(out, ":%s", item->reference);
    }
    if (list->singleton)
        cox_buf_addf(out, "%ssingleton", list->count ? joint : "");
}

void cox_dependencies_free(struct cox_dependencies *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].reference);
    free(list->items);
    *list = (struct cox_dependencies){0};
}
