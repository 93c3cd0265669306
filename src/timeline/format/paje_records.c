/* A thing is referred to by its alias, or by its name if it has none. Where no alias fits, the name
 * of a thing that has one is taken too. */
#include "timeline/format/paje_records.h"

#include "base/mem.h"
#include "timeline/decimal.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { TOO_EARLY = 1, SHOWN = 200, MOST_REFERENCES = 3 * COX_MOST_CONTAINERS };
/* The scopes of references. Each type's values have one of their own, from VALUES on. */
enum { TYPES, CONTAINERS = 2, VALUES = 4, BY_NAME = 1 };

#define LATEST_TIME 1e100

static inline const char *field(const struct cox_paje_row *row, enum cox_paje_field which)
{
    uint16_t place = row->layout->places[which];
    return place ? cox_paje_text(row, place) : NULL;
}

/* Its id plus 1, or 0. */
static inline uint32_t look_up(const struct cox_paje_meaning *meaning, uint64_t scope,
                               const struct cox_paje_row *row, enum cox_paje_field which)
{
    struct cox_paje_word word = row->words[row->layout->places[which]];
    const char *text = row->text + word.offset;
    uint32_t found = cox_names_get(&meaning->references, scope, text, word.size);
    if (found)
        return found;
    if (scope < VALUES && word.size == 1 && *text == '0')
        return 1;
    return cox_names_get(&meaning->references, scope + BY_NAME, text, word.size);
}

static const char *reference_of(const struct cox_paje_row *row)
{
    const char *alias = field(row, COX_PAJE_ALIAS);
    return alias && *alias ? alias : field(row, COX_PAJE_NAME);
}

static void refer(struct cox_paje_meaning *meaning, uint64_t scope, const struct cox_paje_row *row,
                  uint32_t id)
{
    const char *reference = reference_of(row);
    const char *name = field(row, COX_PAJE_NAME);
    cox_names_put(&meaning->references, scope, reference, strlen(reference), id + 1);
    if (scope < VALUES && strcmp(reference, name) != 0)
        cox_names_put(&meaning->references, scope + BY_NAME, name, strlen(name), id + 1);
}

static const char *gather_details(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                                  const char *passed_over)
{
    const struct cox_paje_layout *layout = row->layout;
    bool at_end = layout->record == COX_PAJE_POP || layout->record == COX_PAJE_END_LINK ||
                  layout->record == COX_PAJE_DESTROY;
    cox_buf_truncate(&meaning->details, 0);
    for (size_t i = 0; i < layout->extra_count; i++) {
        const struct cox_paje_extra *extra = &layout->extras[i];
        if (!passed_over || strcmp(extra->name, passed_over) != 0)
            cox_details_add(&meaning->details,
                            (struct cox_detail){extra->tag, at_end, extra->name,
                                                cox_paje_text(row, extra->place)});
    }
    return meaning->details.data;
}

static inline const char *details_of(struct cox_paje_meaning *meaning,
                                     const struct cox_paje_row *row)
{
    return row->layout->extra_count ? gather_details(meaning, row, NULL) : NULL;
}

static int wrong_type(const struct cox_paje_row *row, enum cox_paje_field which, bool known,
                      const char *wanted, struct cox_error *err)
{
    if (!known)
        return cox_fail(err, EINVAL, "the type '%.*s' has not been defined", SHOWN,
                        field(row, which));
    return cox_fail(err, EINVAL, "%s needs a type of %s, which '%.*s' is not",
                    cox_paje_kinds[row->layout->record].name, wanted, SHOWN, field(row, which));
}

static inline int find_type(const struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                            enum cox_paje_field which, enum cox_type_kind kind, uint32_t *type,
                            struct cox_error *err)
{
    uint32_t found = look_up(meaning, TYPES, row, which);
    *type = found - 1;
    if (found && meaning->catalog->types[*type].kind == kind)
        return 0;
    return wrong_type(row, which, found, cox_type_kind_name(kind), err);
}

static inline int find_container(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                                 enum cox_paje_field which, uint32_t *container)
{
    uint32_t found = look_up(meaning, CONTAINERS, row, which);
    *container = found - 1;
    if (found)
        return 0;
    meaning->missing = field(row, which);
    return TOO_EARLY;
}

static inline int find_time(const struct cox_paje_row *row, double *time, struct cox_error *err)
{
    uint16_t place = row->layout->places[COX_PAJE_TIME];
    *time = row->second;
    if (place != 1 &&
        !cox_decimal_parse(row->text + row->words[place].offset, row->words[place].size, time))
        *time = NAN;
    if (fabs(*time) < LATEST_TIME)
        return 0;
    return cox_fail(err, EINVAL, "'%.*s' is not a time", SHOWN, field(row, COX_PAJE_TIME));
}

static int define_type(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                       struct cox_error *err)
{
    struct cox_type type = {.name = field(row, COX_PAJE_NAME),
                            .kind = (enum cox_type_kind)row->layout->record,
                            .color = field(row, COX_PAJE_COLOR)};
    if (find_type(meaning, row, COX_PAJE_TYPE, COX_CONTAINER_TYPE, &type.parent, err) < 0 ||
        (type.kind == COX_LINK_TYPE &&
         (find_type(meaning, row, COX_PAJE_FROM_TYPE, COX_CONTAINER_TYPE, &type.from_type, err) ||
          find_type(meaning, row, COX_PAJE_TO_TYPE, COX_CONTAINER_TYPE, &type.to_type, err))))
        return -1;
    const char *reference = reference_of(row);
    uint32_t known = cox_names_get(&meaning->references, TYPES, reference, strlen(reference));
    const struct cox_type *old = known ? &meaning->catalog->types[known - 1] : NULL;
    if (old && old->kind == type.kind && old->parent == type.parent &&
        !strcmp(old->name, type.name))
        return 0; /* as where traces have been joined by cat */
    for (size_t i = 0; i < row->layout->extra_count; i++) {
        if (strcmp(row->layout->extras[i].name, COX_PAJE_UNIT_FIELD) == 0)
            type.unit = cox_paje_text(row, row->layout->extras[i].place);
    }
    type.details = gather_details(meaning, row, COX_PAJE_UNIT_FIELD);
    uint32_t id = cox_catalog_add_type(meaning->catalog, type, err);
    if (id)
        refer(meaning, TYPES, row, id);
    return id ? 0 : -1;
}

static int define_value(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                        struct cox_error *err)
{
    struct cox_catalog *catalog = meaning->catalog;
    uint32_t type = look_up(meaning, TYPES, row, COX_PAJE_TYPE);
    if (!type--)
        return wrong_type(row, COX_PAJE_TYPE, false, NULL, err);
    struct cox_value value = {field(row, COX_PAJE_NAME), type, field(row, COX_PAJE_COLOR),
                              details_of(meaning, row)};
    uint32_t id = cox_catalog_find_value(catalog, type, value.name);
    if (id && value.color && !catalog->values[id].color)
        cox_catalog_color_value(catalog, id, value.color);
    if (!id && !(id = cox_catalog_add_value(catalog, value, err)))
        return -1;
    if (meaning->references.count > MOST_REFERENCES)
        return cox_fail(err, E2BIG, "there are over %d aliases, which is the limit",
                        MOST_REFERENCES);
    refer(meaning, VALUES + (uint64_t)type * 2, row, id);
    return 0;
}

static int create_container(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                            struct cox_error *err)
{
    struct cox_container container = {.name = field(row, COX_PAJE_NAME)};
    if (find_time(row, &container.start, err) < 0 ||
        find_type(meaning, row, COX_PAJE_TYPE, COX_CONTAINER_TYPE, &container.type, err) < 0)
        return -1;
    if (find_container(meaning, row, COX_PAJE_CONTAINER, &container.parent))
        return TOO_EARLY;
    const char *reference = reference_of(row);
    uint32_t known = cox_names_get(&meaning->references, CONTAINERS, reference, strlen(reference));
    if (known && isinf(meaning->catalog->containers[known - 1].end) && !meaning->said_reused) {
        meaning->said_reused = true;
        cox_import_warn(meaning->import,
                        "%s:%llu: there is a container '%.*s' already; from here on it means the "
                        "new one",
                        cox_source_name(meaning->import->source), (unsigned long long)row->line,
                        SHOWN, reference);
    }
    container.details = details_of(meaning, row);
    uint32_t id = cox_catalog_add_container(meaning->catalog, container, err);
    if (id)
        refer(meaning, CONTAINERS, row, id);
    return id ? 0 : -1;
}

static int destroy_container(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                             struct cox_error *err)
{
    double time = 0;
    uint32_t container = 0;
    if (find_time(row, &time, err) < 0)
        return -1;
    if (find_container(meaning, row, COX_PAJE_NAME, &container))
        return TOO_EARLY;
    return cox_record_destroy(meaning->import->recorder, time, container, details_of(meaning, row),
                              err);
}

static inline struct cox_value_ref value_of(const struct cox_paje_meaning *meaning,
                                            const struct cox_paje_row *row, uint32_t type)
{
    struct cox_paje_word word = row->words[row->layout->places[COX_PAJE_THE_VALUE]];
    uint32_t found = cox_names_get(&meaning->references, VALUES + (uint64_t)type * 2,
                                   row->text + word.offset, word.size);
    return (struct cox_value_ref){found ? found - 1 : 0,
                                  found ? NULL : field(row, COX_PAJE_THE_VALUE)};
}

/* Not a number, which is how we export a gap, ends the variable. */
static inline int change_variable(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                                  struct cox_moment at, struct cox_error *err)
{
    struct cox_recorder *recorder = meaning->import->recorder;
    struct cox_paje_word word = row->words[row->layout->places[COX_PAJE_THE_VALUE]];
    double number = 0;
    if (!cox_decimal_parse(row->text + word.offset, word.size, &number))
        return cox_fail(err, EINVAL, "'%.*s' is not a number", SHOWN,
                        field(row, COX_PAJE_THE_VALUE));
    if (isnan(number))
        return cox_record_reset(recorder, at, err);
    if (row->layout->record == COX_PAJE_SET)
        return cox_record_set(recorder, at, number, details_of(meaning, row), err);
    return cox_record_add(recorder, at, row->layout->record == COX_PAJE_ADD ? number : -number,
                          details_of(meaning, row), err);
}

static inline int add_link_half(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                                struct cox_moment at, struct cox_error *err)
{
    struct cox_link_half half = {.is_end = row->layout->record == COX_PAJE_END_LINK};
    if (find_container(meaning, row, half.is_end ? COX_PAJE_TO : COX_PAJE_FROM, &half.container))
        return TOO_EARLY;
    if (!half.is_end)
        half.value = value_of(meaning, row, at.type);
    half.key = field(row, COX_PAJE_KEY);
    half.details = details_of(meaning, row);
    return cox_record_link_half(meaning->import->recorder, at, &half, err);
}

static inline int change(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                         struct cox_error *err)
{
    static const enum cox_type_kind kinds[] = {
        [COX_PAJE_SET_STATE] = COX_STATE_TYPE, [COX_PAJE_PUSH] = COX_STATE_TYPE,
        [COX_PAJE_POP] = COX_STATE_TYPE,       [COX_PAJE_RESET] = COX_STATE_TYPE,
        [COX_PAJE_SET] = COX_VARIABLE_TYPE,    [COX_PAJE_ADD] = COX_VARIABLE_TYPE,
        [COX_PAJE_SUB] = COX_VARIABLE_TYPE,    [COX_PAJE_EVENT] = COX_EVENT_TYPE,
        [COX_PAJE_START_LINK] = COX_LINK_TYPE, [COX_PAJE_END_LINK] = COX_LINK_TYPE};
    struct cox_recorder *recorder = meaning->import->recorder;
    enum cox_paje_record record = row->layout->record;
    struct cox_moment at;
    if (find_time(row, &at.time, err) < 0 ||
        find_type(meaning, row, COX_PAJE_TYPE, kinds[record], &at.type, err) < 0)
        return -1;
    if (find_container(meaning, row, COX_PAJE_CONTAINER, &at.container))
        return TOO_EARLY;
    switch (record) {
    case COX_PAJE_PUSH:
        return cox_record_push(recorder, at, value_of(meaning, row, at.type),
                               details_of(meaning, row), err);
    case COX_PAJE_POP:
        return cox_record_pop(recorder, at, details_of(meaning, row), err);
    case COX_PAJE_SET_STATE:
        return cox_record_state(recorder, at, value_of(meaning, row, at.type),
                                details_of(meaning, row), err);
    case COX_PAJE_RESET:
        return cox_record_reset(recorder, at, err);
    case COX_PAJE_EVENT:
        return cox_record_event(recorder, at, value_of(meaning, row, at.type),
                                details_of(meaning, row), err);
    case COX_PAJE_START_LINK:
    case COX_PAJE_END_LINK:
        return add_link_half(meaning, row, at, err);
    default:
        return change_variable(meaning, row, at, err);
    }
}

int cox_paje_apply(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                   struct cox_error *err)
{
    enum cox_paje_record record = row->layout->record;
    if (record > COX_PAJE_DESTROY && record < COX_PAJE_TRACE_FILE)
        return change(meaning, row, err);
    if (record <= COX_PAJE_LINK_TYPE)
        return define_type(meaning, row, err);
    if (record == COX_PAJE_VALUE)
        return define_value(meaning, row, err);
    if (record == COX_PAJE_CREATE)
        return create_container(meaning, row, err);
    if (record == COX_PAJE_DESTROY)
        return destroy_container(meaning, row, err);
    if (!meaning->said_included)
        cox_import_warn(meaning->import, "%s:%llu: the file that PajeTraceFile names is not read",
                        cox_source_name(meaning->import->source), (unsigned long long)row->line);
    meaning->said_included = true;
    return 0;
}

void cox_paje_meaning_free(struct cox_paje_meaning *meaning)
{
    cox_names_free(&meaning->references);
    cox_buf_free(&meaning->details);
}
