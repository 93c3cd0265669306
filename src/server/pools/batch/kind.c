#include "server/pools/batch/core.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "server/pools/batch/view.h"
#include "server/watch.h"
#include "store/events.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    USUAL_MAX_HOSTS = 8,
    USUAL_IDLE_MS = 5 * 60000,
    USUAL_POLL_MS = 30000,
    LONGEST_MS = 7 * 24 * 3600 * 1000,
    MAX_OPTIONS = 256,
    MAX_ENGINES = 8,
    MAX_FIELDS = 32
};

static const char *const own_fields[] = {"max_hosts", "idle",       "poll",
                                         "options",   "allocation", NULL};

static bool is_among(const char *name, const char *const *names)
{
    while (names && *names && !cox_streq(*names, name))
        names++;
    return names && *names;
}

struct cox_engine_setup cox_batch_setup(const struct cox_batch *batch)
{
    return (struct cox_engine_setup){&batch->options,
                                     json_object_get(batch->pool->settings, "facts")};
}

bool cox_batch_is_inside(const struct cox_batch *batch)
{
    return json_object_get(batch->pool->settings, "allocation") != NULL;
}

void cox_batch_event(const struct cox_batch *batch, const char *fmt, ...)
{
    if (batch->pool->imagined)
        return;
    char text[1024];
    int length = snprintf(text, sizeof(text), "pool %s: ", batch->pool->name);
    va_list values;
    va_start(values, fmt);
    vsnprintf(text + length, sizeof(text) - (size_t)length, fmt, values);
    va_end(values);
    struct cox_server *server = batch->pool->server;
    cox_hosts_count_event(server);
    cox_store_add_event(
        server->store,
        &(struct cox_event){.kind = "server", .task = -1, .state = -1, .text = text});
    cox_watches_wake_all(server);
}

/* A pool's own --cpus, --mem and --gpus say how much of a node a pilot may have. */
void cox_batch_read_settings(struct cox_batch *batch)
{
    const json_t *settings = batch->pool->settings;
    const json_t *most = json_object_get(settings, "most");
    cox_strv_free(&batch->options);
    cox_json_to_strv(json_object_get(settings, "options"), &batch->options);
    batch->idle_ms = cox_json_int(settings, "idle_ms", USUAL_IDLE_MS);
    batch->poll_ms = cox_json_int(settings, "poll_ms", USUAL_POLL_MS);
    batch->terms = (struct cox_pilot_terms){
        .most = {batch->engine->spread ? cox_json_int(most, "nodes", 0) : 1,
                 {cox_json_int(settings, "cpus", cox_json_int(most, "cpus", 0)),
                  cox_json_int(settings, "mem_bytes", cox_json_int(most, "mem_bytes", 0)),
                  cox_json_int(settings, "gpus", cox_json_int(most, "gpus", 0))},
                 cox_json_int(most, "time_ms", 0)},
        .narrow = !batch->engine->spread};
    batch->engine->read_options(&batch->options, &batch->terms.fixed, &(struct cox_error){0});
    batch->terms.max_hosts =
        cox_json_int(settings, "max_hosts", COX_MAX(USUAL_MAX_HOSTS, batch->terms.fixed.nodes));
}

/* The site is the one whose field is in `chooser`, a new pool's request or an old one's settings.
 */
static struct cox_batch *state_of(struct cox_pool *pool, const json_t *chooser)
{
    if (pool->state)
        return pool->state;
    struct cox_batch *batch = pool->state = cox_alloc(1, sizeof(*batch));
    const struct cox_site_ops *const *site = cox_sites;
    while ((*site)->field && !json_is_string(json_object_get(chooser, (*site)->field)))
        site++;
    *batch = (struct cox_batch){.pool = pool, .engine = pool->kind->engine, .site_ops = *site};
    TAILQ_INIT(&batch->pilots);
    batch->next_errand = cox_timer_create(pool->server->base, cox_batch_advance, batch);
    batch->review = cox_timer_create(pool->server->base, cox_batch_review, batch);
    batch->stored = (struct cox_waiter){.run = cox_batch_advance, .arg = batch};
    batch->site = batch->site_ops->create(pool);
    cox_batch_read_settings(batch);
    return batch;
}

void *cox_batch_site(const struct cox_pool *pool)
{
    const struct cox_batch *batch = pool->state;
    return batch->site;
}

static int refuse_foreign_fields(const struct cox_batch *batch, const json_t *request,
                                 struct cox_error *err)
{
    const struct cox_site_ops *own = batch->site_ops;
    for (const struct cox_site_ops *const *site = cox_sites; *site; site++) {
        for (const char *const *field = (*site)->fields; *field; field++) {
            const json_t *value = json_object_get(request, *field);
            if (value && !json_is_null(value) && !is_among(*field, own->fields))
                return cox_fail(err, EINVAL, "a pool that was added %s --%s has no setting '%s'",
                                own->field ? "with" : "without",
                                own->field ? own->field : (*site)->field, *field);
        }
    }
    return 0;
}

static int set_max_hosts(json_t *settings, const json_t *given, struct cox_error *err)
{
    int64_t count = json_integer_value(given);
    if (!given || json_is_null(given))
        return 0;
    if (json_is_string(given))
        cox_parse_int(json_string_value(given), 1, COX_MAX_HOSTS, &count);
    if (count < 1 || count > COX_MAX_HOSTS)
        return cox_fail(err, EINVAL, "max-hosts must be a whole number from 1 to %d",
                        COX_MAX_HOSTS);
    cox_json_set_int(settings, "max_hosts", count);
    return 0;
}

static int set_time(json_t *settings, const json_t *request, const char *field, const char *key,
                    int64_t least_ms, struct cox_error *err)
{
    const json_t *given = json_object_get(request, field);
    const char *text = json_string_value(given);
    int64_t time_ms = 0;
    if (!given || json_is_null(given))
        return 0;
    if (!text || cox_duration_parse(text, &time_ms, err) < 0 || time_ms < least_ms ||
        time_ms > LONGEST_MS || (!time_ms && *text != '0'))
        return cox_fail(err, EINVAL,
                        "%s must be a time from %s to 7d, such as 30s or 5m, not '%.100s'", field,
                        least_ms ? cox_duration_label(least_ms).text : "0", text ? text : "");
    cox_json_set_int(settings, key, time_ms);
    return 0;
}

static int set_options(const struct cox_batch *batch, const json_t *request, struct cox_error *err)
{
    json_t *settings = batch->pool->settings;
    json_t *given = json_object_get(request, "options");
    if (given && !json_is_null(given))
        json_object_set(settings, "options", given);
    given = json_object_get(settings, "options");
    struct cox_strv options = {0};
    struct cox_batch_size fixed = {0};
    int result =
        (given && !cox_json_to_strv(given, &options)) || options.count > MAX_OPTIONS
            ? cox_fail(err, EINVAL, "options must be a list of up to %d words", MAX_OPTIONS)
            : batch->engine->read_options(&options, &fixed, err);
    int64_t max_hosts = cox_json_int(settings, "max_hosts", INT64_MAX);
    if (result == 0 && fixed.nodes > max_hosts)
        result =
            cox_fail(err, EINVAL, "the options give each pilot %lld nodes, and --max-hosts is %lld",
                     (long long)fixed.nodes, (long long)max_hosts);
    cox_strv_free(&options);
    return result;
}

/* `pool set` may come from a shell that has not loaded the engine's module. So what it lacks is
 * kept, and it changes the paths only if those do not work. The console sends nothing. */
static void keep_environment(const struct cox_batch *batch, const json_t *request, bool is_new)
{
    static const char *const always[] = {
        "PATH", "HOME", "USER", "LOGNAME", "LD_LIBRARY_PATH", "TZ", "KRB5CCNAME", "COX_RUNTIME_DIR",
        NULL};
    json_t *settings = batch->pool->settings;
    struct cox_strv given = {0};
    struct cox_strv kept = {0};
    cox_json_to_strv(json_object_get(request, "env"), &given);
    cox_json_to_strv(json_object_get(settings, "env"), &kept);
    if (!given.count && is_new)
        cox_strv_add_all(&given, environ);
    for (size_t i = 0; i < given.count; i++) {
        bool wanted = cox_batch_is_inside(batch) || batch->engine->keeps_variable(given.items[i]);
        char *equals = strchr(given.items[i], '=');
        if (!equals)
            continue;
        *equals = '\0';
        const char *before = cox_env_get(&kept, given.items[i]);
        if (before && cox_ends_with(given.items[i], "PATH") && !batch->surveys.trouble)
            continue;
        if (wanted || is_among(given.items[i], always))
            cox_env_set(&kept, given.items[i], equals + 1);
    }
    json_object_set_new(settings, "env", cox_json_strv(&kept));
    cox_strv_free(&given);
    cox_strv_free(&kept);
}

/* The nodes of the user's own job are all that there will be, as with the hosts of any pool. */
static void note_if_inside(struct cox_batch *batch)
{
    static struct cox_pool_kind kinds[MAX_ENGINES];
    if (!cox_batch_is_inside(batch))
        return;
    size_t index = 0;
    while (cox_engines[index] != batch->engine)
        index++;
    kinds[index] = *batch->pool->kind;
    kinds[index].could_hold = NULL;
    kinds[index].explain = NULL;
    kinds[index].expected_us = NULL;
    batch->pool->kind = &kinds[index];
}

static int configure(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    struct cox_batch *batch = state_of(pool, request);
    json_t *settings = pool->settings;
    bool is_new = !json_object_get(settings, "id");
    if (is_new) {
        char id[COX_KEY_SIZE];
        cox_key_generate(id);
        json_object_set_new(settings, "id", json_stringn(id, 8));
        if (json_is_object(json_object_get(request, "allocation")))
            json_object_set(settings, "allocation", json_object_get(request, "allocation"));
    }
    /* The site comes last, since putting the settings back does not undo what it does. */
    if (refuse_foreign_fields(batch, request, err) < 0 ||
        set_max_hosts(settings, json_object_get(request, "max_hosts"), err) < 0 ||
        set_time(settings, request, "idle", "idle_ms", 0, err) < 0 ||
        set_time(settings, request, "poll", "poll_ms", 1000, err) < 0 ||
        set_options(batch, request, err) < 0 ||
        batch->site_ops->configure(batch->site, request, err) < 0)
        return -1;
    if (batch->site_ops->keeps_env)
        keep_environment(batch, request, is_new);
    json_object_del(settings, "failures");
    batch->configured_ms = cox_monotonic_ms();
    cox_batch_read_settings(batch);
    cox_backoff_reset(&batch->surveys);
    cox_backoff_reset(&batch->submits);
    note_if_inside(batch);
    batch->launch_due = cox_batch_is_inside(batch);
    batch->survey_due = !batch->launch_due;
    pool->stage = "getting ready";
    return 0;
}

static void load(struct cox_pool *pool)
{
    struct cox_batch *batch = state_of(pool, pool->settings);
    batch->survey_due = !json_object_get(pool->settings, "facts") && !cox_batch_is_inside(batch);
    note_if_inside(batch);
    cox_pilots_load(pool);
    cox_seats_load(batch);
}

static void start(struct cox_pool *pool)
{
    struct cox_batch *batch = pool->state;
    batch->started = true;
    batch->site_ops->start(batch->site);
    cox_batch_wake(batch);
    cox_batch_work_changed(pool);
}

void cox_batch_site_changed(struct cox_pool *pool)
{
    cox_batch_wake(pool->state);
    cox_batch_work_changed(pool);
    cox_watches_wake_all(pool->server);
}

static void work_changed(struct cox_pool *pool)
{
    struct cox_batch *batch = pool->state;
    if (batch && batch->started && batch->site_ops->work_changed)
        batch->site_ops->work_changed(batch->site);
    cox_batch_work_changed(pool);
}

static void stop(struct cox_pool *pool)
{
    struct cox_batch *batch = pool->state;
    if (!batch)
        return;
    batch->site_ops->destroy(batch->site);
    cox_batch_drop_chore(batch);
    cox_seats_close(batch);
    cox_pilots_free(batch);
    cox_waiter_cancel(&batch->stored);
    cox_timer_destroy(batch->next_errand);
    cox_timer_destroy(batch->review);
    cox_backoff_reset(&batch->surveys);
    cox_backoff_reset(&batch->submits);
    cox_backoff_reset(&batch->queries);
    json_decref(batch->published);
    json_decref(batch->draft_facts);
    cox_strv_free(&batch->options);
    free(batch);
    pool->state = NULL;
}

/* Its own, and those of every site. */
static const char *const *all_fields(void)
{
    static const char *fields[MAX_FIELDS];
    size_t count = 0;
    for (const char *const *field = own_fields; *field; field++)
        fields[count++] = *field;
    for (const struct cox_site_ops *const *site = cox_sites; *site; site++) {
        for (const char *const *field = (*site)->fields; *field && count + 1 < MAX_FIELDS; field++)
            fields[count++] = *field;
    }
    return fields;
}

const struct cox_pool_kind *cox_batch_kind_at(size_t index)
{
    static struct cox_pool_kind kinds[MAX_ENGINES];
    for (size_t i = 0; i <= index; i++) {
        if (i == MAX_ENGINES || !cox_engines[i])
            return NULL;
    }
    if (!kinds[index].name)
        kinds[index] = (struct cox_pool_kind){.name = cox_engines[index]->name,
                                              .trusted = true,
                                              .fields = all_fields(),
                                              .configure = configure,
                                              .start = start,
                                              .host_up = cox_seat_host_up,
                                              .host_away = cox_seat_host_away,
                                              .host_removed = cox_seat_host_removed,
                                              .describe = cox_batch_describe,
                                              .stop = stop,
                                              .engine = cox_engines[index],
                                              .load = load,
                                              .could_hold = cox_batch_could_hold,
                                              .work_changed = work_changed,
                                              .explain = cox_batch_explain,
                                              .expected_us = cox_batch_expected_us,
                                              .wind_up = cox_batch_wind_up};
    return &kinds[index];
}
