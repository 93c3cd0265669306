/* inih would cut a quoted ; out of a command, and says nothing of a section that has no keys. */
#include "model/app_file.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/words.h"
#include "model/encoding.h"
#include "model/knob.h"
#include "model/suggest.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_KEYS = 256, MAX_SECTIONS = 256 };

static const char blanks[] = " \t";

static char *trimmed(const char *text, size_t size)
{
    for (; size && strchr(blanks, *text); size--)
        text++;
    while (size && strchr(blanks, text[size - 1]))
        size--;
    return cox_memdup(text, size);
}

/* A # or ; after a blank begins one, unless it is between quotes. An apostrophe is no quote. */
static void cut_comment(char *line)
{
    for (char *at = line; *at; at++) {
        bool after_blank = at == line || strchr(blanks, at[-1]);
        if (after_blank && strchr("#;", *at)) {
            *at = '\0';
            return;
        }
        bool opens = strchr("\"'", *at) && (after_blank || !isalnum((unsigned char)at[-1]));
        char *end = at + 1;
        while (opens && *end && *end != *at)
            end += *at == '"' && *end == '\\' && end[1] ? 2 : 1;
        if (opens && *end)
            at = end;
    }
}

/* Text pasted from a web page has no-break spaces. */
static void unbreak_spaces(char *line)
{
    char *to = line;
    for (const char *from = line; *from; from++) {
        bool unbreakable = cox_starts_with(from, "\xc2\xa0");
        from += unbreakable;
        *to++ = (char)(unbreakable ? ' ' : *from);
    }
    *to = '\0';
}

static int add_section(struct cox_app_file *file, const char *line, struct cox_error *err)
{
    if (!cox_ends_with(line, "]"))
        return cox_fail(err, EINVAL, "a section's heading ends with ]");
    if (file->section_count == MAX_SECTIONS)
        return cox_fail(err, E2BIG, "there are over %d sections", MAX_SECTIONS);
    char *heading = trimmed(line + 1, strlen(line) - 2);
    size_t kind_size = strcspn(heading, blanks);
    file->sections = cox_realloc(file->sections, file->section_count + 1, sizeof(*file->sections));
    struct cox_app_section *section = &file->sections[file->section_count++];
    *section =
        (struct cox_app_section){.kind = cox_memdup(heading, kind_size),
                                 .name = trimmed(heading + kind_size, strlen(heading + kind_size)),
                                 .line = file->line,
                                 .blamed = &file->line};
    free(heading);
    for (char *at = section->kind; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    for (const struct cox_app_section *other = file->sections; other < section; other++) {
        if (cox_streq(other->kind, section->kind) && cox_streq(other->name, section->name))
            return cox_fail(err, EINVAL, "%.80s is on line %d already", line, other->line);
    }
    return 0;
}

static char *unquoted(const char *value)
{
    size_t size = strlen(value);
    bool quoted =
        size >= 2 && strchr("\"'", *value) && strchr(value + 1, *value) == value + size - 1;
    return quoted ? cox_memdup(value + 1, size - 2) : cox_strdup(value);
}

static int add_key(struct cox_app_file *file, const char *line, struct cox_error *err)
{
    size_t name_size = strcspn(line, "=:");
    if (!name_size || !line[name_size]) {
        cox_fail(err, EINVAL, "expected [SECTION] or KEY = VALUE");
        return cox_error_hint(err, "to go on in the next line, end a line with \\");
    }
    if (!file->section_count)
        return cox_fail(err, EINVAL, "an entry begins with the line [app]");
    struct cox_app_section *section = &file->sections[file->section_count - 1];
    if (section->key_count == MAX_KEYS)
        return cox_fail(err, E2BIG, "the section has over %d keys", MAX_KEYS);
    section->keys = cox_realloc(section->keys, section->key_count + 1, sizeof(*section->keys));
    struct cox_app_key *key = &section->keys[section->key_count++];
    const char *value = line + name_size + 1;
    *key = (struct cox_app_key){.name = trimmed(line, name_size),
                                .value = trimmed(value, strlen(value)),
                                .line = file->line};
    key->text = unquoted(key->value);
    bool exact = cox_streq(section->kind, "environment"); /* http_proxy is not HTTP_PROXY */
    for (const struct cox_app_key *other = section->keys; other < key; other++) {
        if ((exact ? strcmp : strcasecmp)(other->name, key->name) == 0)
            return cox_fail(err, EINVAL, "'%.80s' is on line %d already", key->name, other->line);
    }
    return 0;
}

static bool is_utf8(const char *text)
{
    uint32_t character = 0;
    for (size_t left = strlen(text), size; left; left -= size, text += size) {
        if (!(size = cox_utf8_decode(text, left, &character)))
            return false;
    }
    return true;
}

static int add_line(struct cox_app_file *file, const char *line, struct cox_error *err)
{
    if (!is_utf8(line))
        return cox_fail(err, EINVAL, "this is not UTF-8 text; save the file as such");
    if (!*line)
        return 0;
    return *line == '[' ? add_section(file, line, err) : add_key(file, line, err);
}

static int add_lines(struct cox_app_file *file, char *rest, struct cox_error *err)
{
    struct cox_buf whole = {0};
    int result = 0;
    for (int number = 1; rest && result == 0; number++) {
        char *line = strsep(&rest, "\n");
        unbreak_spaces(line);
        cut_comment(line);
        char *piece = trimmed(line, strlen(line));
        bool goes_on = rest && cox_ends_with(piece, "\\");
        if (!whole.size)
            file->line = number;
        cox_buf_add(&whole, piece, strlen(piece) - goes_on);
        free(piece);
        if (goes_on)
            continue;
        result = add_line(file, cox_buf_str(&whole), err);
        cox_buf_truncate(&whole, 0);
    }
    cox_buf_free(&whole);
    return result;
}

int cox_app_file_read(struct cox_app_file *file, const char *text, size_t size,
                      struct cox_error *err)
{
    struct cox_buf copy = {0};
    cox_buf_add(&copy, text, size);
    file->line = 1;
    const char *document = cox_encoding_document(&copy);
    int result = document ? cox_fail(err, EINVAL, "this is %s, not plain text", document)
                          : cox_encoding_to_utf8(&copy, err);
    if (result >= 0 && strlen(cox_buf_str(&copy)) != copy.size)
        result = cox_fail(err, EINVAL, "this is not UTF-8 text; save the file as such");
    if (result >= 0 && copy.size) {
        cox_encoding_unix_lines(&copy, true);
        result = add_lines(file, copy.data, err);
    }
    cox_buf_free(&copy);
    return result < 0 ? -1 : 0;
}

void cox_app_file_free(struct cox_app_file *file)
{
    for (size_t i = 0; i < file->section_count; i++) {
        struct cox_app_section *section = &file->sections[i];
        for (size_t k = 0; k < section->key_count; k++) {
            free(section->keys[k].name);
            free(section->keys[k].value);
            free(section->keys[k].text);
        }
        free(section->keys);
        free(section->kind);
        free(section->name);
        cox_strv_free(&section->asked);
    }
    free(file->sections);
}

static const struct cox_app_key *find(struct cox_app_section *section, const char *name)
{
    if (!section)
        return NULL;
    cox_strv_add(&section->asked, name);
    *section->blamed = section->line;
    for (size_t i = 0; i < section->key_count; i++) {
        struct cox_app_key *key = &section->keys[i];
        if (strcasecmp(key->name, name) == 0) {
            key->known = true;
            *section->blamed = key->line;
            return key;
        }
    }
    return NULL;
}

int cox_app_line(const struct cox_app_section *section, const char *key)
{
    for (size_t i = 0; i < section->key_count; i++) {
        if (strcasecmp(section->keys[i].name, key) == 0)
            return section->keys[i].line;
    }
    return section->line;
}

const char *cox_app_text(struct cox_app_section *section, const char *key)
{
    const struct cox_app_key *found = find(section, key);
    return found ? found->text : NULL;
}

int cox_app_flag(struct cox_app_section *section, const char *key, bool *flag,
                 struct cox_error *err)
{
    const char *text = cox_app_text(section, key);
    if (!text)
        return 0;
    json_t *knob = json_pack("{s:s, s:s}", "name", key, "type", "bool");
    json_t *given = cox_json_str(text);
    json_t *value = cox_knob_take(knob, given, err);
    *flag = json_is_true(value);
    json_decref(given);
    json_decref(knob);
    return value ? 0 : -1;
}

int cox_app_words(struct cox_app_section *section, const char *key, struct cox_strv *words,
                  struct cox_error *err)
{
    const struct cox_app_key *found = find(section, key);
    if (!found)
        return 0;
    /* Quotes around all of it are a habit from other files, unless it can be one word. */
    bool is_line = strchr(found->text, '{') || strstr(found->text, " -");
    return cox_words_split(is_line ? found->text : found->value, words, err);
}

/* The end of the item at `at`, which may have commas between quotes. */
static const char *item_end(const char *at)
{
    at += strspn(at, blanks);
    const char *closing = *at && strchr("\"'", *at) ? strchr(at + 1, *at) : NULL;
    return strchrnul(closing ? closing : at, ',');
}

int cox_app_list(struct cox_app_section *section, const char *key, struct cox_strv *items,
                 struct cox_error *err)
{
    const struct cox_app_key *found = find(section, key);
    if (!found)
        return 0;
    if (!*item_end(found->text))
        return cox_words_split(found->value, items, err);
    for (const char *at = found->text; *at;) {
        const char *end = item_end(at);
        char *item = trimmed(at, (size_t)(end - at));
        if (*item)
            cox_strv_take(items, unquoted(item));
        free(item);
        at = end + (*end == ',');
    }
    return 0;
}

int cox_app_section_end(struct cox_app_section *section, struct cox_error *err)
{
    for (size_t i = 0; section && i < section->key_count; i++) {
        const struct cox_app_key *key = &section->keys[i];
        if (key->known)
            continue;
        struct cox_suggestion suggestion = {.typed = key->name};
        for (size_t k = 0; k < section->asked.count; k++)
            cox_suggestion_offer(&suggestion, section->asked.items[k]);
        *section->blamed = key->line;
        cox_fail(err, EINVAL, "'%.80s' is not a key of this [%s] section", key->name,
                 section->kind);
        if (suggestion.nearest)
            return cox_error_hint(err, "did you mean '%s'?", suggestion.nearest);
        return cox_error_hint(err, "catalogue.md in the manual lists the keys");
    }
    return 0;
}
