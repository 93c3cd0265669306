#include "store/tenures.h"

#include "base/mem.h"
#include "link/loan.h"
#include "store/sql.h"

#include <stdlib.h>
#include <string.h>

enum { TENURE_VERSION = 1, SHORTEST_WAIT_US = 1000 };

static int64_t length_us(const struct cox_wait *wait)
{
    return wait->until_us - wait->from_us;
}

void cox_waits_add(struct cox_waits *waits, int64_t from_us, int64_t until_us)
{
    if (from_us <= 0 || until_us < from_us || until_us - from_us < SHORTEST_WAIT_US)
        return;
    waits->items = cox_realloc(waits->items, waits->count + 1, sizeof(*waits->items));
    waits->items[waits->count++] = (struct cox_wait){from_us, until_us};
    if (waits->count <= COX_MOST_WAITS)
        return;
    size_t shortest = 0;
    for (size_t i = 1; i < waits->count; i++)
        shortest = length_us(&waits->items[i]) < length_us(&waits->items[shortest]) ? i : shortest;
    memmove(&waits->items[shortest], &waits->items[shortest + 1],
            (--waits->count - shortest) * sizeof(*waits->items));
}

void cox_store_put_tenure(struct cox_store *store, int64_t run, const struct cox_tenure *tenure)
{
    json_t *waits = json_array();
    for (size_t i = 0; i < tenure->waits.count; i++) {
        json_array_append_new(waits, json_integer(tenure->waits.items[i].from_us));
        json_array_append_new(waits, json_integer(tenure->waits.items[i].until_us));
    }
    json_t *json = json_pack("{s:i, s:o, s:b, s:o, s:O*}", "version", TENURE_VERSION, "slots",
                             cox_claim_to_json(&tenure->slots), "on_credit", tenure->on_credit,
                             "waits", waits, "loan", tenure->loan);
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    cox_sql_write(store, "UPDATE runs SET tenure = ? WHERE id = ?", "ti", text.data, run);
    cox_buf_free(&text);
    json_decref(json);
}

bool cox_store_load_tenure(struct cox_store *store, int64_t run, struct cox_tenure *tenure)
{
    struct cox_row row =
        cox_sql_query(store, "SELECT tenure FROM runs WHERE id = ? AND tenure NOT NULL", "i", run);
    if (!cox_row_next(&row))
        return false;
    json_t *json = cox_row_object(&row);
    cox_row_end(&row);
    *tenure = (struct cox_tenure){.slots = cox_claim_from_json(json_object_get(json, "slots")),
                                  .on_credit = cox_json_bool(json, "on_credit"),
                                  .loan = json_incref(json_object_get(json, "loan"))};
    const json_t *waits = json_object_get(json, "waits");
    for (size_t i = 0; i + 1 < json_array_size(waits); i += 2)
        cox_waits_add(&tenure->waits, json_integer_value(json_array_get(waits, i)),
                      json_integer_value(json_array_get(waits, i + 1)));
    json_decref(json);
    return true;
}

int64_t cox_store_next_hidden(struct cox_store *store, int64_t context, int64_t after)
{
    return cox_sql_number(cox_sql_query(
        store, "SELECT min(id) FROM jobs WHERE id > max(?1 << 32, ?2) AND id < ?1 + 1 << 32", "ii",
        context, after));
}

int64_t cox_store_last_hidden(struct cox_store *store, int64_t context)
{
    return cox_sql_number(cox_sql_query(
        store, "SELECT max(id) FROM jobs WHERE id > ?1 << 32 AND id < ?1 + 1 << 32", "i", context));
}
