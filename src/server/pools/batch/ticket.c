/* What is put in a pilot's directory, and what submits it. */
#include "server/pools/batch/core.h"

#include "base/build.h"
#include "base/fs.h"
#include "base/mem.h"

#include <stdlib.h>

static char *executable_in(const char *dir)
{
    return cox_strdupf("%s/exe-%s", dir, cox_build_hash());
}

void cox_batch_word_submit(const struct cox_batch *batch, const char *dir, const char *name,
                           struct cox_batch_size size, struct cox_errand *errand)
{
    const struct cox_batch_size *fixed = &batch->terms.fixed;
    char *executable = executable_in(dir);
    errand->dir = cox_path_join(dir, name);
    struct cox_pilot_request request = {.name = name,
                                        .dir = errand->dir,
                                        .executable = executable,
                                        .size = {fixed->nodes ? 0 : size.nodes,
                                                 {fixed->each.cpus ? 0 : size.each.cpus,
                                                  fixed->each.mem_bytes ? 0 : size.each.mem_bytes,
                                                  fixed->each.gpus ? 0 : size.each.gpus},
                                                 fixed->time_ms ? 0 : size.time_ms}};
    struct cox_engine_setup setup = cox_batch_setup(batch);
    batch->engine->submit(&setup, &request, errand);
    free(executable);
}

static void set_path(json_t *ticket, const char *key, const char *dir, const char *name)
{
    char *path = cox_path_join(dir, name);
    cox_json_set_str(ticket, key, path);
    free(path);
}

json_t *cox_pilot_make_ticket(struct cox_pilot *pilot, const struct cox_site_place *place)
{
    struct cox_batch *batch = pilot->pool->state;
    const json_t *settings = pilot->pool->settings;
    json_t *ticket =
        json_pack("{s:i, s:s, s:s, s:s}", "version", COX_TICKET_VERSION, "engine",
                  batch->engine->name, "name", pilot->record.name, "key", pilot->record.key);
    json_object_set(ticket, "facts", json_object_get(settings, "facts"));
    json_object_set(ticket, "scratch", json_object_get(settings, "scratch"));
    json_object_set_new(ticket, "whereabouts", json_deep_copy(place->whereabouts));
    json_object_set(ticket, "most_mem_bytes",
                    json_object_get(json_object_get(settings, "most"), "mem_bytes"));
    cox_json_set_int(ticket, "idle_ms", batch->idle_ms);
    cox_json_set_int(ticket, "time_ms", pilot->record.time_ms);
    if (batch->engine->shares_files) {
        set_path(ticket, "whereabouts_path", place->dir, "whereabouts");
        set_path(ticket, "dir", place->dir, pilot->record.name);
    }
    if (batch->site_ops->sign)
        batch->site_ops->sign(batch->site, pilot, ticket);
    return ticket;
}

void cox_pilot_add_ticket(struct cox_pilot *pilot, const struct cox_site_place *place,
                          struct cox_errand *errand)
{
    json_t *ticket = cox_pilot_make_ticket(pilot, place);
    char *dir = cox_path_join(place->dir, pilot->record.name);
    struct cox_buf text = {0};
    cox_json_dump(ticket, &text);
    cox_errand_add_file(errand, dir, "ticket", text.data)->secret = true;
    errand->install = executable_in(place->dir);
    cox_json_set_str(pilot->record.notes, "build", cox_build_hash());
    cox_buf_free(&text);
    free(dir);
    json_decref(ticket);
}
