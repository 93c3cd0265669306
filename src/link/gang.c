#include "link/gang.h"

#include "base/mem.h"
#include "model/spec.h"

#include <stdio.h>
#include <stdlib.h>

json_t *cox_gang_to_json(const struct cox_gang *gang)
{
    json_t *parts = json_array();
    for (const struct cox_gang_part *part = gang->parts; part < gang->parts + gang->count; part++) {
        json_t *json = json_object();
        cox_json_set_str(json, "host", part->host);
        cox_json_set_int(json, "run", part->run);
        cox_json_set_int(json, "ranks", part->ranks);
        cox_json_set_int(json, "cpus", part->cpus);
        json_array_append_new(parts, json);
    }
    return json_pack("{s:s, s:I, s:o}", "key", gang->key, "own", (json_int_t)gang->own, "parts",
                     parts);
}

static bool read_part(const json_t *json, uint32_t first_rank, struct cox_gang_part *part)
{
    int64_t ranks = cox_json_int(json, "ranks", 0);
    int64_t cpus = cox_json_int(json, "cpus", 0);
    *part = (struct cox_gang_part){.host = cox_json_dup(json, "host"),
                                   .run = cox_json_int(json, "run", 0),
                                   .first_rank = first_rank,
                                   .ranks = (uint32_t)ranks,
                                   .cpus = (uint32_t)cpus};
    return part->host && part->run > 0 && ranks > 0 && ranks <= COX_MAX_RANKS - first_rank &&
           cpus > 0 && cpus <= UINT32_MAX;
}

bool cox_gang_from_json(const json_t *json, struct cox_gang *gang)
{
    *gang = (struct cox_gang){0};
    if (!json)
        return true;
    const json_t *parts = json_object_get(json, "parts");
    const char *key = cox_json_word(json, "key");
    int64_t own = cox_json_int(json, "own", -1);
    if (!key || own < 0 || (size_t)own >= json_array_size(parts))
        return false;
    snprintf(gang->key, sizeof(gang->key), "%s", key);
    gang->own = (size_t)own;
    gang->count = json_array_size(parts);
    gang->parts = cox_alloc(gang->count, sizeof(*gang->parts));
    uint32_t next_rank = 0;
    for (size_t i = 0; i < gang->count; i++) {
        if (!read_part(json_array_get(parts, i), next_rank, &gang->parts[i])) {
            cox_gang_free(gang);
            return false;
        }
        next_rank += gang->parts[i].ranks;
    }
    return true;
}

void cox_gang_free(struct cox_gang *gang)
{
    for (size_t i = 0; i < gang->count; i++)
        free(gang->parts[i].host);
    free(gang->parts);
    *gang = (struct cox_gang){0};
}
