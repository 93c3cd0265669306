/* A record that names a container before its creation, as sorting by time can cause, is held until
 * the container comes. */
#include "timeline/format/paje_records.h"

#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HELD_BYTES = 8 << 20 };

struct held {
    struct cox_paje_row row;
    uint32_t layout; /* the header's array may move */
    const char *missing;
    uint32_t earlier; /* that waits for the same container */
    bool done;
};

struct reader {
    struct cox_import *import;
    const char *name;
    struct cox_paje_header header;
    struct cox_paje_meaning meaning;
    struct held *held; /* from 1 */
    uint32_t held_count;
    struct cox_names awaited; /* the latest of those for each container */
    struct cox_arena held_text;
    const uint64_t *oddities;
    uint64_t oddities_seen[COX_ODD_UNPAIRED];
    uint64_t failed_line;
};

static int fail_for_held(struct reader *reader, struct cox_error *err)
{
    for (uint32_t i = 1; i <= reader->held_count; i++) {
        if (reader->held[i].done)
            continue;
        reader->failed_line = reader->held[i].row.line;
        return cox_fail(err, EINVAL, "the container '%.200s' has not been created",
                        reader->held[i].missing);
    }
    return 0;
}

static int hold(struct reader *reader, const struct cox_paje_row *row, struct cox_error *err)
{
    if (reader->held_text.total_bytes > MOST_HELD_BYTES && fail_for_held(reader, err) < 0)
        return -1;
    const char *missing = reader->meaning.missing;
    size_t count = row->layout->word_count;
    struct cox_paje_word *words = cox_alloc(count, sizeof(*words));
    uint32_t start = row->words[0].offset;
    for (size_t i = 0; i < count; i++)
        words[i] = (struct cox_paje_word){row->words[i].offset - start, row->words[i].size};
    size_t size = words[count - 1].offset + words[count - 1].size;
    char *text = cox_arena_take(&reader->held_text, size + 1 + sizeof(struct held));
    memcpy(text, row->text + start, size);
    struct held held = {{NULL, text, words, row->second, row->line},
                        (uint32_t)(row->layout - reader->header.layouts),
                        cox_arena_copy(&reader->held_text, missing, strlen(missing)),
                        cox_names_get(&reader->awaited, 0, missing, strlen(missing)),
                        false};
    uint32_t index = ++reader->held_count;
    if (!(index & (index - 1)))
        reader->held = cox_realloc(reader->held, (size_t)index * 2, sizeof(held));
    reader->held[index] = held;
    cox_names_put(&reader->awaited, 0, missing, strlen(missing), index);
    return 0;
}

static void forget_held(struct reader *reader)
{
    for (uint32_t i = 1; i <= reader->held_count; i++)
        free((void *)reader->held[i].row.words);
    reader->held_count = 0;
    cox_arena_clear(&reader->held_text);
}

static int apply(struct reader *reader, const struct cox_paje_row *row, struct cox_error *err);

/* This recurses only through the creation of a child, so no deeper than containers nest. */
static int release(struct reader *reader, const struct cox_paje_row *creation,
                   enum cox_paje_field which, struct cox_error *err)
{
    uint16_t place = creation->layout->places[which];
    const char *name = place ? cox_paje_text(creation, place) : "";
    uint32_t first = 0;
    for (uint32_t at = cox_names_remove(&reader->awaited, 0, name, strlen(name)); at;) {
        uint32_t earlier = reader->held[at].earlier;
        reader->held[at].earlier = first; /* and from here on, the later one */
        first = at;
        at = earlier;
    }
    for (uint32_t at = first; at; at = reader->held[at].earlier) {
        struct cox_paje_row row = reader->held[at].row;
        row.layout = &reader->header.layouts[reader->held[at].layout];
        reader->held[at].done = true;
        if (apply(reader, &row, err) < 0)
            return -1;
    }
    return 0;
}

static void note_oddities(struct reader *reader, uint64_t line)
{
    static const char *const meanings[] = {
        "this is earlier than the change before it, and is moved up to that",
        "there is no state to pop", "its container has been destroyed, and is brought back"};
    for (int i = 0; i < COX_ODD_UNPAIRED; i++) {
        if (reader->oddities[i] && !reader->oddities_seen[i])
            cox_import_warn(reader->import, "%s:%llu: %s; any more of this kind go unsaid",
                            reader->name, (unsigned long long)line, meanings[i]);
        reader->oddities_seen[i] = reader->oddities[i];
    }
}

static int apply(struct reader *reader, const struct cox_paje_row *row, struct cox_error *err)
{
    int result = cox_paje_apply(&reader->meaning, row, err);
    if (result < 0)
        reader->failed_line = row->line;
    if (result)
        return result < 0 ? -1 : hold(reader, row, err);
    if (memcmp(reader->oddities, reader->oddities_seen, sizeof(reader->oddities_seen)) != 0)
        note_oddities(reader, row->line);
    if (row->layout->record != COX_PAJE_CREATE || !reader->awaited.count)
        return 0;
    return release(reader, row, COX_PAJE_ALIAS, err) < 0 ? -1
                                                         : release(reader, row, COX_PAJE_NAME, err);
}

static int take_other_line(struct reader *reader, const struct cox_paje_line *line,
                           const struct cox_paje_row *row, struct cox_error *err)
{
    if (line->kind == COX_PAJE_OPEN_QUOTE)
        return cox_fail(err, EINVAL, "a quote is not closed");
    if (line->kind == COX_PAJE_TOO_MANY_WORDS)
        return cox_fail(err, E2BIG, "a record may have %d fields", COX_PAJE_MOST_WORDS - 1);
    if (line->kind == COX_PAJE_RECORD_LINE)
        return cox_fail(err, EINVAL, "the %%EventDef before this record has no %%EndEventDef");
    const char *words[3] = {cox_paje_text(row, 0)};
    if (line->kind == COX_PAJE_COMMENT_LINE) {
        if (cox_starts_with(words[0], COX_PAJE_ORIGIN_COMMENT)) {
            double origin = strtod(words[0] + strlen(COX_PAJE_ORIGIN_COMMENT), NULL);
            reader->meaning.catalog->origin = isfinite(origin) ? origin : NAN;
        }
        return 0;
    }
    for (size_t i = 1; i < COX_MIN(line->word_count, COX_COUNT(words)); i++)
        words[i] = cox_paje_text(row, i);
    return cox_paje_header_take(&reader->header, words, line->word_count, err);
}

static inline int take_line(struct reader *reader, const struct cox_paje_line *line,
                            struct cox_paje_row *row, struct cox_error *err)
{
    if (line->kind != COX_PAJE_RECORD_LINE || reader->header.within)
        return take_other_line(reader, line, row, err);
    struct cox_paje_word id = row->words[0];
    uint32_t layout = cox_names_get(&reader->header.by_id, 0, row->text + id.offset, id.size);
    if (!layout || !reader->header.layouts)
        return cox_fail(err, EINVAL, "no %%EventDef has the id '%.80s'", cox_paje_text(row, 0));
    row->layout = &reader->header.layouts[layout];
    if (line->word_count == row->layout->word_count)
        return apply(reader, row, err);
    cox_fail(err, EINVAL, "this %s has %d fields, and its %%EventDef has %d",
             cox_paje_kinds[row->layout->record].name, line->word_count - 1,
             row->layout->word_count - 1);
    if (line->word_count > row->layout->word_count)
        cox_error_hint(err, "a field with a blank in it needs \"quotes\"");
    return -1;
}

static int take_block(struct reader *reader, const struct cox_paje_block *block,
                      struct cox_error *err)
{
    struct cox_paje_row row = {.text = block->text, .words = block->words};
    for (size_t i = 0; i < block->line_count; i++) {
        const struct cox_paje_line *line = &block->lines[i];
        row.second = line->second;
        row.line = block->lines_before + line->number;
        if (take_line(reader, line, &row, err) < 0) {
            reader->failed_line = reader->failed_line ? reader->failed_line : row.line;
            return -1;
        }
        row.words += line->word_count;
    }
    if (!reader->awaited.count)
        forget_held(reader);
    return 0;
}

/* A last line without its end may be whole, or may have lost part of a word. */
static int take_unfinished(struct reader *reader, const struct cox_paje_block *block,
                           struct cox_error *err)
{
    if (!block->line_count || block->lines->kind == COX_PAJE_COMMENT_LINE ||
        cox_source_was_cut(reader->import->source))
        return 0;
    unsigned long long line = block->lines_before + 1;
    struct cox_paje_word last = block->words[COX_MAX(block->lines->word_count, 1) - 1];
    bool closed = block->lines->word_count && block->text[last.offset + last.size] != '\n';
    uint32_t held = reader->held_count;
    int result = take_block(reader, block, err);
    if (result < 0 && err->code != EINVAL)
        return -1;
    bool dropped = result < 0 || reader->held_count > held;
    if (reader->held_count > held)
        reader->held[reader->held_count].done = true;
    reader->failed_line = 0;
    if (dropped)
        cox_import_warn(reader->import,
                        "%s:%llu: the trace is cut short in this line, which is "
                        "left out",
                        reader->name, line);
    else if (!closed)
        cox_import_warn(reader->import,
                        "%s:%llu: this line has no end, so the trace may be cut "
                        "short",
                        reader->name, line);
    return 0;
}

static int read_blocks(struct reader *reader, struct cox_paje_lines *lines, struct cox_error *err)
{
    struct cox_import *import = reader->import;
    const struct cox_paje_block *block = NULL;
    int64_t unflushed_since_ms = 0;
    int more = 0;
    while ((more = cox_paje_lines_next(lines, &block, err)) > 0) {
        if ((block->unfinished ? take_unfinished : take_block)(reader, block, err) < 0 ||
            cox_import_pace(import, &unflushed_since_ms, err) < 0)
            return -1;
    }
    if (!more && reader->header.within)
        cox_import_warn(import, "%s: the trace is cut short within a %%EventDef", reader->name);
    return more < 0 ? -1 : fail_for_held(reader, err);
}

static int read_paje(struct cox_import *import, struct cox_error *err)
{
    struct reader reader = {
        .import = import,
        .name = cox_source_name(import->source),
        .meaning = {.import = import, .catalog = cox_recorder_catalog(import->recorder)},
        .oddities = cox_recorder_oddities(import->recorder)};
    struct cox_paje_lines *lines = cox_paje_lines_create(import->source);
    int result = read_blocks(&reader, lines, err);
    if (result < 0 && reader.failed_line && (err->code == EINVAL || err->code == E2BIG))
        cox_error_prefix(err, "%s:%llu", reader.name, (unsigned long long)reader.failed_line);
    cox_paje_lines_destroy(lines);
    forget_held(&reader);
    free(reader.held);
    cox_names_free(&reader.awaited);
    cox_arena_free(&reader.held_text);
    cox_paje_meaning_free(&reader.meaning);
    cox_paje_header_free(&reader.header);
    return result;
}

/* Its first line that is no comment is of the header. All comments so far count too. */
static bool sniff(const char *name, const char *head, size_t size)
{
    (void)name;
    const char *end = head + size;
    for (const char *at = head; at; at = memchr(at, '\n', (size_t)(end - at))) {
        at += strspn(at, " \t\r\n");
        if (*at != '#')
            return *at == '%' || (at == end && at > head && *head == '#');
    }
    return true;
}

const struct cox_import_format cox_paje_import = {"paje", "a Pajé trace", sniff, read_paje};
