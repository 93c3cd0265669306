#include "keeper/steer/wares.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/journal.h"
#include "model/knob.h"
#include "model/ranges.h"
#include "model/suggest.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WARES = 2 * COX_MAX_DECLARATIONS, MOST_EXCEPTIONS = 16 };
enum mark { UNDECLARED, ALIKE, UNLIKE };

struct declaration {
    enum cox_declared kind;
    char name[COX_MAX_NAME_BYTES + 1];
    char text[COX_MAX_DECLARED_TEXT_BYTES + 1];
    int64_t min, max;
};

static bool is_param(enum cox_declared kind)
{
    return kind < COX_DECLARED_ACTION;
}

static struct cox_ware *find(const struct cox_wares *wares, const char *name, bool handler)
{
    for (struct cox_ware *ware = wares->items; ware && ware < wares->items + wares->count; ware++) {
        if ((ware->kind == COX_DECLARED_HANDLER) == handler && cox_streq(ware->name, name))
            return ware;
    }
    return NULL;
}

void cox_wares_clear(struct cox_wares *wares)
{
    for (size_t i = 0; i < wares->count; i++) {
        free(wares->items[i].name);
        json_decref(wares->items[i].view);
        cox_buf_free(&wares->items[i].definition);
        free(wares->items[i].marks);
    }
    free(wares->items);
    *wares = (struct cox_wares){0};
}

static double as_real(int64_t bits)
{
    double real = 0;
    memcpy(&real, &bits, sizeof(real));
    return real;
}

static void set_range(json_t *view, const struct declaration *declared)
{
    if (declared->kind == COX_DECLARED_INT) {
        if (declared->min != INT64_MIN)
            cox_json_set_int(view, "min", declared->min);
        if (declared->max != INT64_MAX)
            cox_json_set_int(view, "max", declared->max);
    } else if (declared->kind == COX_DECLARED_DOUBLE) {
        if (isfinite(as_real(declared->min)))
            cox_json_set_real(view, "min", as_real(declared->min));
        if (isfinite(as_real(declared->max)))
            cox_json_set_real(view, "max", as_real(declared->max));
    }
}

static int fill_view(json_t *view, const struct declaration *declared, struct cox_error *err)
{
    static const char *const types[] = {NULL, "double", "int", "bool", "choice", "text"};
    static const char *const merges[] = {"concat",     "sum_int",    "min_int",
                                         "max_int",    "sum_double", "min_double",
                                         "max_double", "and",        "or"};
    cox_json_set_str(view, "name", declared->name);
    if (declared->kind == COX_DECLARED_HANDLER) {
        if (declared->max < 0 || (size_t)declared->max >= COX_COUNT(merges))
            return cox_fail(err, EINVAL, "there is no such way to merge");
        cox_json_set_str(view, "merge", merges[declared->max]);
        return 0;
    }
    cox_json_set_str(view, "help", "");
    if (declared->kind == COX_DECLARED_ACTION) {
        bool all_ranks = false;
        if (cox_control_named(declared->name))
            return cox_fail(err, EINVAL,
                            "`cox steer` has an action of that name for every program");
        json_t *args = cox_signature_parse(declared->text, &all_ranks, err);
        cox_json_set_bool(view, "all_ranks", all_ranks);
        return json_object_set_new(view, "args", args);
    }
    cox_json_set_str(view, "type", types[declared->kind]);
    set_range(view, declared);
    if (declared->kind == COX_DECLARED_TEXT)
        cox_json_set_int(view, "max_bytes",
                         COX_MIN(COX_MAX(declared->max, 1), COX_MAX_DECLARED_TEXT_BYTES) - 1);
    if (declared->kind == COX_DECLARED_CHOICE)
        return json_object_set_new(view, "choices", cox_choices_parse(declared->text, err));
    return 0;
}

static json_t *read_value(const struct cox_ware *ware, struct cox_reader *reader)
{
    char text[COX_MAX_DECLARED_TEXT_BYTES + 1];
    if (ware->kind == COX_DECLARED_TEXT) {
        cox_get_text(reader, text, sizeof(text));
        return cox_json_str(text);
    }
    int64_t bits = cox_get_i64(reader);
    json_t *value = NULL;
    if (ware->kind == COX_DECLARED_DOUBLE)
        value = json_real(as_real(bits));
    else if (ware->kind == COX_DECLARED_CHOICE)
        value = json_incref(json_array_get(json_object_get(ware->view, "choices"), (size_t)bits));
    else
        value = ware->kind == COX_DECLARED_BOOL ? json_boolean(bits) : json_integer(bits);
    return value ? value : json_null();
}

static bool is_well_named(const struct declaration *declared)
{
    const char *end = declared->name;
    while (*end >= ' ' && *end <= '~')
        end++;
    if (declared->kind == COX_DECLARED_HANDLER)
        return !*end && end > declared->name;
    return declared->kind >= COX_DECLARED_DOUBLE && declared->kind <= COX_DECLARED_ACTION &&
           cox_is_knob_name(declared->name);
}

static struct cox_ware *add_ware(struct cox_wares *wares, const struct declaration *declared,
                                 uint32_t rank, uint32_t ranks)
{
    wares->items = cox_realloc(wares->items, wares->count + 1, sizeof(*wares->items));
    struct cox_ware *ware = &wares->items[wares->count++];
    *ware = (struct cox_ware){.name = cox_strdup(declared->name),
                              .kind = declared->kind,
                              .view = json_object(),
                              .first_rank = rank,
                              .valued_rank = UINT32_MAX,
                              .marks = cox_alloc(ranks, 1)};
    return ware;
}

int cox_wares_declare(struct cox_wares *wares, const struct cox_cast *cast, uint32_t rank,
                      struct cox_reader *reader, struct cox_error *err)
{
    struct declaration declared;
    const char *start = reader->data;
    declared.kind = cox_get_u32(reader);
    cox_get_text(reader, declared.name, sizeof(declared.name));
    cox_get_text(reader, declared.text, sizeof(declared.text));
    declared.min = cox_get_i64(reader);
    declared.max = cox_get_i64(reader);
    size_t size = (size_t)(reader->data - start);
    if (reader->failed || size > 2 * sizeof(declared) || !is_well_named(&declared))
        return cox_fail(err, EPROTO, "a registration cannot be read");

    struct cox_ware *ware = find(wares, declared.name, declared.kind == COX_DECLARED_HANDLER);
    if (!ware && wares->count == MOST_WARES)
        return cox_fail(err, E2BIG, "the ranks register over %d names", MOST_WARES);
    if (!ware) {
        ware = add_ware(wares, &declared, rank, cast->ranks);
        cox_buf_add(&ware->definition, start, size);
        if (fill_view(ware->view, &declared, err) < 0) {
            json_decref(ware->view);
            ware->view = NULL;
            return cox_error_prefix(err, "'%s' is not offered", declared.name);
        }
    }
    bool alike = size == ware->definition.size && memcmp(start, ware->definition.data, size) == 0;
    ware->marks[rank] = alike ? ALIKE : UNLIKE;
    ware->late |= cast->players[rank].ready;
    if (alike && ware->view && is_param(ware->kind) && rank < ware->valued_rank) {
        ware->valued_rank = rank;
        json_object_set_new(ware->view, "value", read_value(ware, reader));
    }
    return 0;
}

void cox_wares_describe(struct cox_wares *wares, struct cox_reader *reader)
{
    char name[COX_MAX_NAME_BYTES + 1];
    char help[COX_MAX_DECLARED_TEXT_BYTES + 1];
    cox_get_text(reader, name, sizeof(name));
    cox_get_text(reader, help, sizeof(help));
    const struct cox_ware *ware = find(wares, name, false);
    if (ware && ware->view)
        cox_json_set_str(ware->view, "help", help);
}

void cox_wares_mark_read_only(struct cox_wares *wares, const struct cox_reader *name)
{
    for (size_t i = 0; i < wares->count; i++) {
        const struct cox_ware *ware = &wares->items[i];
        if (ware->view && !is_param(ware->kind) && strlen(ware->name) == name->size &&
            memcmp(ware->name, name->data, name->size) == 0)
            cox_json_set_bool(ware->view, "read_only", true);
    }
}

/* A sentence about the ranks among `wanted` that have not declared it alike, or NULL. Clears
 * `wanted`. */
static char *disagreement(const struct cox_ware *ware, uint32_t ranks, uint8_t *wanted)
{
    bool any_unlike = false;
    for (uint32_t rank = 0; rank < ranks; rank++)
        any_unlike |= wanted[rank] && ware->marks[rank] == UNLIKE;
    for (uint32_t rank = 0; rank < ranks; rank++)
        wanted[rank] = wanted[rank] && ware->marks[rank] == (any_unlike ? UNLIKE : UNDECLARED);
    struct cox_buf text = {0};
    uint32_t count = cox_ranks_phrase(wanted, ranks, &text);
    if (any_unlike)
        cox_buf_addf(&text, " register%s '%s' with another type or range than rank %u",
                     count == 1 ? "s" : "", ware->name, ware->first_rank);
    else
        cox_buf_addf(&text, " %s not registered '%s', as rank %u has", count == 1 ? "has" : "have",
                     ware->name, ware->first_rank);
    if (count)
        return cox_buf_take(&text);
    cox_buf_free(&text);
    return NULL;
}

static void refuse_name(const struct cox_wares *wares, enum cox_declared kind, const char *name,
                        struct cox_error *err)
{
    const char *noun = is_param(kind)                ? "parameter"
                       : kind == COX_DECLARED_ACTION ? "action"
                                                     : "handler";
    struct cox_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < wares->count; i++) {
        const struct cox_ware *ware = &wares->items[i];
        if (ware->view && (is_param(kind) ? is_param(ware->kind) : ware->kind == kind))
            cox_suggestion_offer(&suggestion, ware->name);
    }
    const struct cox_ware *namesake =
        kind == COX_DECLARED_HANDLER ? NULL : find(wares, name, false);
    cox_fail(err, EINVAL, "the program has no %s '%.80s'", noun, name);
    if (namesake && namesake->view && is_param(namesake->kind))
        cox_error_hint(err, "that is a parameter: write %s=VALUE", name);
    else if (namesake && namesake->view)
        cox_error_hint(err, "that is an action: write its name alone, and then its arguments");
    else if (suggestion.nearest)
        cox_error_hint(err, "did you mean '%s'?", suggestion.nearest);
    else
        cox_error_hint(err, "`cox steer JOB` lists what it offers");
}

const json_t *cox_wares_find(const struct cox_wares *wares, const struct cox_cast *cast,
                             enum cox_declared kind, const char *name, const char *chosen,
                             struct cox_error *err)
{
    const struct cox_ware *ware = find(wares, name, kind == COX_DECLARED_HANDLER);
    if (!ware || !ware->view || is_param(ware->kind) != is_param(kind)) {
        refuse_name(wares, kind, name, err);
        return NULL;
    }
    uint8_t *wanted = cox_cast_choose(cast, chosen);
    char *trouble = disagreement(ware, cast->ranks, wanted);
    if (trouble)
        cox_fail(err, EBUSY, "%s", trouble);
    const json_t *view = trouble ? NULL : ware->view;
    free(trouble);
    free(wanted);
    return view;
}

static bool comes_before(const json_t *left, const json_t *right)
{
    int64_t gap = cox_json_int(right, "step", 0) - cox_json_int(left, "step", 0);
    return gap ? gap > 0 : cox_json_int(left, "number", 0) < cox_json_int(right, "number", 0);
}

/* A change for ranks that are ahead may have been applied before an earlier one for more ranks. */
static void take_value(json_t *view, const json_t *entry, json_t *value)
{
    json_t *ranks = json_object_get(entry, "ranks");
    if (!json_object_get(view, "exceptions"))
        json_object_set_new(view, "exceptions", json_array());
    json_t *exceptions = json_object_get(view, "exceptions");
    size_t place = 0;
    while (place < json_array_size(exceptions) &&
           comes_before(json_array_get(exceptions, place), entry)) {
        if (!ranks ||
            json_equal(json_object_get(json_array_get(exceptions, place), "ranks"), ranks))
            json_array_remove(exceptions, place);
        else
            place++;
    }
    if (ranks)
        json_array_insert_new(exceptions, place,
                              json_pack("{sOsOsO*sO*}", "ranks", ranks, "value", value, "step",
                                        json_object_get(entry, "step"), "number",
                                        json_object_get(entry, "number")));
    else
        json_object_set(view, "value", value);
    if (json_array_size(exceptions) > MOST_EXCEPTIONS)
        json_array_remove(exceptions, 0);
    if (!json_array_size(exceptions))
        json_object_del(view, "exceptions");
}

void cox_wares_take_values(struct cox_wares *wares, const json_t *entry)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(entry, "set"), name, value) {
        struct cox_ware *ware = find(wares, name, false);
        if (ware && ware->view)
            take_value(ware->view, entry, value);
    }
}

void cox_wares_add_to_offer(const struct cox_wares *wares, json_t *offer)
{
    static const char *const keys[] = {"params", "actions", "handlers"};
    for (size_t i = 0; i < COX_COUNT(keys); i++)
        json_object_set_new(offer, keys[i], json_array());
    for (size_t i = 0; i < wares->count; i++) {
        const struct cox_ware *ware = &wares->items[i];
        size_t key = is_param(ware->kind) ? 0 : ware->kind == COX_DECLARED_ACTION ? 1 : 2;
        if (ware->view)
            json_array_append(json_object_get(offer, keys[key]), ware->view);
    }
}

/* An action may be meant for some ranks only. */
void cox_wares_compare(const struct cox_wares *wares, const struct cox_cast *cast,
                       bool all_have_left, struct cox_strv *problems)
{
    uint8_t *wanted = cox_alloc(cast->ranks, 1);
    for (size_t i = 0; i < wares->count; i++) {
        const struct cox_ware *ware = &wares->items[i];
        bool needs_all = is_param(ware->kind) && (all_have_left || !ware->late);
        for (uint32_t rank = 0; rank < cast->ranks; rank++)
            wanted[rank] = ware->marks[rank] || (needs_all && cast->players[rank].ready);
        char *trouble = ware->view ? disagreement(ware, cast->ranks, wanted) : NULL;
        if (trouble)
            cox_strv_take(problems, trouble);
    }
    free(wanted);
}
