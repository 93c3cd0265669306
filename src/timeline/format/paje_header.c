#include "timeline/format/paje_header.h"

#include "base/mem.h"
#include "timeline/format/paje_lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LAYOUTS = 65536 };

static int begin(struct cox_paje_header *header, const char *const words[], size_t count,
                 struct cox_error *err)
{
    if (count != 3)
        return cox_fail(err, EINVAL, "%%EventDef needs a kind of record and an id");
    int record = 0;
    while (record < COX_PAJE_RECORD_COUNT && strcmp(words[1], cox_paje_kinds[record].name) != 0)
        record++;
    if (record == COX_PAJE_RECORD_COUNT)
        return cox_fail(err, EINVAL, "'%.80s' is not a kind of Pajé record", words[1]);
    if (header->count == MOST_LAYOUTS)
        return cox_fail(err, E2BIG, "there are over %d of %%EventDef, which is the limit",
                        MOST_LAYOUTS);
    uint32_t index = ++header->count;
    if (!(index & (index - 1)))
        header->layouts = cox_realloc(header->layouts, (size_t)index * 2, sizeof(*header->layouts));
    header->layouts[index] =
        (struct cox_paje_layout){(enum cox_paje_record)record, 1, 0, {0}, NULL};
    cox_names_put(&header->by_id, 0, words[2], strlen(words[2]), index);
    header->within = true;
    return 0;
}

static int add_field(struct cox_paje_layout *layout, const char *const words[], size_t count,
                     struct cox_error *err)
{
    if (count != 2)
        return cox_fail(err, EINVAL, "a field needs a name and a type, as in '%% Time date'");
    if (layout->word_count == COX_PAJE_MOST_WORDS || strlen(words[0]) > UINT8_MAX)
        return cox_fail(err, E2BIG, "a record may have %d fields, with names of %d bytes",
                        COX_PAJE_MOST_WORDS - 1, UINT8_MAX);
    uint16_t place = layout->word_count++;
    int field = cox_paje_field_named(layout->record, words[0]);
    if (field >= 0 && !layout->places[field]) {
        layout->places[field] = place;
        return 0;
    }
    layout->extras = cox_realloc(layout->extras, layout->extra_count + 1U, sizeof(*layout->extras));
    layout->extras[layout->extra_count++] =
        (struct cox_paje_extra){place, cox_paje_type_tag(words[1]), cox_strdup(words[0])};
    return 0;
}

static int finish(struct cox_paje_header *header, struct cox_error *err)
{
    const struct cox_paje_layout *layout = &header->layouts[header->count];
    const struct cox_paje_kind *kind = &cox_paje_kinds[layout->record];
    for (int field = 0; field < COX_PAJE_FIELD_COUNT; field++) {
        if (kind->needed >> field & 1 && !layout->places[field])
            return cox_fail(err, EINVAL, "this definition of %s lacks the field %s", kind->name,
                            cox_paje_field_names[field]);
    }
    header->within = false;
    return 0;
}

int cox_paje_header_take(struct cox_paje_header *header, const char *const words[], size_t count,
                         struct cox_error *err)
{
    bool begins = strcmp(words[0], "EventDef") == 0;
    if (begins == header->within)
        return cox_fail(err, EINVAL,
                        begins ? "the %%EventDef before this one has no %%EndEventDef"
                               : "this line is outside any %%EventDef");
    if (begins)
        return begin(header, words, count, err);
    if (strcmp(words[0], "EndEventDef") == 0)
        return finish(header, err);
    return add_field(&header->layouts[header->count], words, count, err);
}

void cox_paje_header_free(struct cox_paje_header *header)
{
    for (uint32_t i = 1; i <= header->count; i++) {
        for (size_t extra = 0; extra < header->layouts[i].extra_count; extra++)
            free(header->layouts[i].extras[extra].name);
        free(header->layouts[i].extras);
    }
    free(header->layouts);
    cox_names_free(&header->by_id);
}
