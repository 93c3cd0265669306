#include "server/pool_settings.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/labels.h"
#include "sched/courtesy.h"
#include "sched/shape.h"
#include "sched/slots.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_TERM_MS = 7 * 24 * 60 * 60 * 1000 };

struct setting {
    const char *field; /* in a request */
    const char *key;   /* in the settings and the view */
    /* Its new value, or NULL with `err`. `present` is NULL if it has none. */
    json_t *(*parse)(const char *text, const json_t *present, struct cox_error *err);
    const char *unset; /* the word that takes it away */
};

static json_t *parse_count(const char *name, const char *text, int lowest, int highest,
                           struct cox_error *err)
{
    int64_t count = 0;
    if (cox_parse_int(text, lowest, highest, &count))
        return json_integer(count);
    cox_fail(err, EINVAL, "%s must be a whole number from %d to %d, or auto", name, lowest,
             highest);
    return NULL;
}

static json_t *parse_cpus(const char *text, const json_t *present, struct cox_error *err)
{
    (void)present;
    return parse_count("cpus", text, 1, COX_MAX_HOST_CPUS, err);
}

static json_t *parse_gpus(const char *text, const json_t *present, struct cox_error *err)
{
    (void)present;
    return parse_count("gpus", text, 0, COX_MAX_HOST_GPUS, err);
}

static json_t *parse_size(const char *text, const json_t *present, struct cox_error *err)
{
    (void)present;
    int64_t size_bytes = 0;
    return cox_size_parse(text, &size_bytes, err) == 0 ? json_integer(size_bytes) : NULL;
}

static json_t *parse_labels(const char *text, const json_t *present, struct cox_error *err)
{
    json_t *labels = present ? json_deep_copy(present) : json_object();
    if (cox_labels_change(labels, text, err) == 0)
        return labels;
    json_decref(labels);
    return NULL;
}

static json_t *parse_shape(const char *text, const json_t *present, struct cox_error *err)
{
    (void)present;
    struct cox_shape shape;
    return cox_shape_parse(text, &shape, err) == 0 ? cox_json_str(cox_shape_label(shape).text)
                                                   : NULL;
}

static json_t *parse_term(const char *text, const json_t *present, struct cox_error *err)
{
    (void)present;
    int64_t term_ms = 0;
    if (cox_streq(text, "off") ||
        (cox_duration_parse(text, &term_ms, err) == 0 && term_ms <= LONGEST_TERM_MS))
        return json_integer(term_ms);
    cox_fail(err, EINVAL,
             "quarantine must be a time of up to 7d, such as 10m, or off, not '%.100s'", text);
    return NULL;
}

static json_t *parse_directory(const char *text, const json_t *present, struct cox_error *err)
{
    (void)present;
    if (text[0] == '/' && strlen(text) < 1024)
        return cox_json_str(text);
    cox_fail(err, EINVAL, "scratch must be an absolute path on the hosts, or auto, not '%.200s'",
             text);
    return NULL;
}

static json_t *parse_waiver(const char *text, const json_t *present, struct cox_error *err)
{
    (void)present;
    if (cox_streq(text, "allow"))
        return cox_json_str(text);
    cox_fail(err, EINVAL, "unconfined must be allow or refuse, not '%.100s'", text);
    return NULL;
}

static const struct setting settings[] = {
    {"cpus", "cpus", parse_cpus, "auto"},
    {"mem", "mem_bytes", parse_size, "auto"},
    {"gpus", "gpus", parse_gpus, "auto"},
    {"labels", "labels", parse_labels, ""},
    {"start_tree", "start_tree", parse_shape, "auto"},
    {"gather_tree", "gather_tree", parse_shape, "auto"},
    {"scratch", "scratch", parse_directory, "auto"},
    {"cache", "cache_bytes", parse_size, "auto"},
    {"max_return", "max_return_bytes", parse_size, "auto"},
    {"quarantine", "quarantine_ms", parse_term, "auto"},
    {"unconfined", "unconfined", parse_waiver, "refuse"},
};

static int read_setting(const struct setting *setting, const json_t *given, json_t *stored,
                        struct cox_error *err)
{
    char *text =
        json_is_string(given) ? cox_json_to_str(given) : json_dumps(given, JSON_ENCODE_ANY);
    int result = 0;
    if (!text) {
        result = cox_fail(err, EINVAL, "%s cannot hold a NUL", setting->field);
    } else if (cox_streq(text, setting->unset)) {
        json_object_del(stored, setting->key);
    } else {
        json_t *value = setting->parse(text, json_object_get(stored, setting->key), err);
        result = value ? json_object_set_new(stored, setting->key, value) : -1;
    }
    free(text);
    return result;
}

static bool is_among(const char *field, const char *const *fields)
{
    while (fields && *fields && !cox_streq(*fields, field))
        fields++;
    return fields && *fields;
}

int cox_pool_settings_read(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    static const char *const general[] = {"name",        "kind",      "dry_run",  "cwd",
                                          "env",         "when_idle", "idle_cpu", "idle_after",
                                          "leave_after", NULL};
    const char *field = NULL;
    json_t *given = NULL;
    json_object_foreach ((json_t *)request, field, given) {
        if (json_is_null(given) || is_among(field, general) || is_among(field, pool->kind->fields))
            continue;
        if (cox_streq(field, "hostfile_text") && is_among("hosts", pool->kind->fields))
            continue;
        size_t i = 0;
        while (i < COX_COUNT(settings) && !cox_streq(settings[i].field, field))
            i++;
        if (i == COX_COUNT(settings))
            return cox_fail(err, EINVAL, "pools of the kind %s have no setting '%.100s'",
                            pool->kind->name, field);
        if (read_setting(&settings[i], given, pool->settings, err) < 0)
            return -1;
    }
    return cox_courtesy_configure(pool->settings, request, err);
}

static void view_setting(const struct cox_pool *pool, const char *key, json_t *view)
{
    const json_t *value = json_object_get(pool->settings, key);
    json_object_set_new(view, key, value ? json_deep_copy(value) : json_null());
}

void cox_pool_settings_view(const struct cox_pool *pool, json_t *view)
{
    for (size_t i = 0; i < COX_COUNT(settings); i++)
        view_setting(pool, settings[i].key, view);
    view_setting(pool, "when_idle", view);
}
