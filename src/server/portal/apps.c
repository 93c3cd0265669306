#include "server/portal/apps.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "model/suggest.h"
#include "server/pool.h"
#include "server/portal/apps_uploads.h"
#include "server/queues.h"
#include "store/apps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { RECORD_VERSION = 1, MAX_ENTRIES = 500 };

struct cox_catalogue {
    struct cox_entry *entries;
    size_t count;
    struct cox_uploads *uploads;
};

void cox_entry_free(struct cox_entry *entry)
{
    cox_app_destroy(entry->app);
    free(entry->file);
    cox_buf_free(&entry->text);
    *entry = (struct cox_entry){0};
}

const struct cox_entry *cox_apps_at(const struct cox_server *server, size_t index)
{
    return index < server->catalogue->count ? &server->catalogue->entries[index] : NULL;
}

/* Where it is, or would be. */
static size_t place_of(const struct cox_catalogue *catalogue, const char *name, bool *found)
{
    size_t index = 0;
    while (index < catalogue->count && strcmp(catalogue->entries[index].app->name, name) < 0)
        index++;
    *found = index < catalogue->count && cox_streq(catalogue->entries[index].app->name, name);
    return index;
}

const struct cox_entry *cox_apps_find(const struct cox_server *server, const char *name,
                                      struct cox_error *err)
{
    const struct cox_catalogue *catalogue = server->catalogue;
    bool found = false;
    size_t index = place_of(catalogue, name, &found);
    if (found)
        return &catalogue->entries[index];
    struct cox_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < catalogue->count; i++)
        cox_suggestion_offer(&suggestion, catalogue->entries[i].app->name);
    cox_fail(err, ENOENT, "there is no '%.80s' in the catalogue", name);
    if (suggestion.nearest)
        cox_error_hint(err, "did you mean %s?", suggestion.nearest);
    else
        cox_error_hint(err, "`cox app list` shows what there is");
    return NULL;
}

static void insert(struct cox_catalogue *catalogue, struct cox_entry *entry)
{
    bool found = false;
    size_t index = place_of(catalogue, entry->app->name, &found);
    if (found) {
        cox_entry_free(&catalogue->entries[index]);
    } else {
        catalogue->entries = cox_realloc(catalogue->entries, catalogue->count + 1, sizeof(*entry));
        memmove(&catalogue->entries[index + 1], &catalogue->entries[index],
                (catalogue->count++ - index) * sizeof(*entry));
    }
    catalogue->entries[index] = *entry;
    *entry = (struct cox_entry){0};
}

static bool is_same(const struct cox_entry *a, const struct cox_entry *b)
{
    return cox_streq(a->app->dir, b->app->dir) && a->text.size == b->text.size &&
           memcmp(a->text.data, b->text.data, a->text.size) == 0;
}

int cox_apps_put(struct cox_server *server, struct cox_entry *entry, struct cox_error *err)
{
    const struct cox_entry *old = cox_apps_find(server, entry->app->name, err);
    if (!old && server->catalogue->count >= MAX_ENTRIES) {
        cox_fail(err, E2BIG, "the catalogue has its limit of %d entries", MAX_ENTRIES);
        return cox_error_hint(err, "make room with `cox app remove`");
    }
    entry->changed_us = old && is_same(old, entry) ? old->changed_us : cox_wall_us();
    json_t *record = json_pack("{s:i, s:o, s:o, s:o, s:I}", "version", RECORD_VERSION, "file",
                               cox_json_str(entry->file), "dir", cox_json_str(entry->app->dir),
                               "text", cox_json_bytes(entry->text.data, entry->text.size),
                               "changed_us", (json_int_t)entry->changed_us);
    cox_store_put_app(server->store, entry->app->name, record);
    json_decref(record);
    insert(server->catalogue, entry);
    return 0;
}

void cox_apps_remove(struct cox_server *server, const char *name)
{
    struct cox_catalogue *catalogue = server->catalogue;
    bool found = false;
    size_t index = place_of(catalogue, name, &found);
    if (!found)
        return;
    cox_store_remove_app(server->store, name);
    cox_entry_free(&catalogue->entries[index]);
    memmove(&catalogue->entries[index], &catalogue->entries[index + 1],
            (--catalogue->count - index) * sizeof(*catalogue->entries));
}

static void load(struct cox_server *server, const json_t *record)
{
    struct cox_entry entry = {.file = cox_json_dup(record, "file"),
                              .changed_us = cox_json_int(record, "changed_us", 0)};
    char *dir = cox_json_dup(record, "dir");
    struct cox_error err;
    cox_fail(&err, EINVAL, "it is damaged, or from a newer cox");
    if (cox_json_int(record, "version", 0) == RECORD_VERSION && entry.file && dir &&
        cox_json_to_buf(json_object_get(record, "text"), &entry.text))
        entry.app = cox_app_parse(entry.file, dir, entry.text.data, entry.text.size, &err);
    if (entry.app)
        insert(server->catalogue, &entry);
    else
        cox_strv_take(&server->problems,
                      cox_strdupf("an entry of the catalogue is left out: %s", err.message));
    cox_entry_free(&entry);
    free(dir);
}

void cox_apps_start(struct cox_server *server)
{
    server->catalogue = cox_alloc(1, sizeof(*server->catalogue));
    json_t *records = cox_store_load_apps(server->store);
    for (size_t i = 0; i < json_array_size(records); i++)
        load(server, json_array_get(records, i));
    json_decref(records);
    server->catalogue->uploads = cox_uploads_load(server);
}

void cox_apps_stop(struct cox_server *server)
{
    struct cox_catalogue *catalogue = server->catalogue;
    if (!catalogue)
        return;
    for (size_t i = 0; i < catalogue->count; i++)
        cox_entry_free(&catalogue->entries[i]);
    free(catalogue->entries);
    cox_uploads_destroy(catalogue->uploads);
    free(catalogue);
    server->catalogue = NULL;
}

struct cox_uploads *cox_apps_uploads(const struct cox_server *server)
{
    return server->catalogue->uploads;
}

void cox_apps_queues(const struct cox_server *server, const struct cox_app *app,
                     struct cox_strv *queues)
{
    const struct cox_queue_setup *setup = cox_queues_default(server);
    const struct cox_pool *pool = cox_pool_default(server);
    cox_strv_add_all(queues, app->queues.items);
    if (!queues->count)
        cox_strv_add(queues, setup && pool == server->local ? setup->name : pool->name);
}

static int check_entry(const struct cox_job *job, struct cox_error *err)
{
    const struct cox_spec *spec = job->spec;
    if (!spec->app)
        return cox_fail(err, EPERM, "it was not started from the catalogue");
    const struct cox_entry *entry = cox_apps_find(job->server, spec->app, err);
    if (!entry)
        return cox_fail(err, EPERM, "%s is no longer in the catalogue", spec->app);
    if (entry->changed_us > job->record.submitted_us)
        return cox_fail(err, EPERM, "the entry %s has been changed since", spec->app);
    if (spec->in_files.count > entry->app->files.count &&
        !cox_uploads_kept(cox_apps_uploads(job->server), job->record.id))
        return cox_fail(err, EPERM, "its input files have made room for newer ones");
    return 0;
}

int cox_apps_check_retry(const struct cox_job *job, struct cox_error *err)
{
    if (check_entry(job, err) == 0)
        return 0;
    cox_error_prefix(err, "job %s cannot be retried", cox_id_label(job->record.id).text);
    return cox_error_hint(err, "start a new job from the catalogue");
}
