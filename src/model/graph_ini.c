/* The file of a graph. It is not read by inih, which cuts a section's name at 49 bytes, tells of
 * no section that is empty or repeated, and takes its line limit from variables of the process.
 *
 * Words are cut out of the text in place. A name may be used before its section, so edges are
 * names until all has been read. */
#include "model/graph.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/encoding.h"
#include "model/suggest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define BETWEEN_NAMES " \t,;\"'[]"

enum { FORMAT_VERSION = 1 };
enum key { RUN, CPUS, TIME, AFTER, KEY_COUNT, NO_KEY = KEY_COUNT };

static const struct {
    const char *name, *example; /* one with an example is required */
} keys[KEY_COUNT] = {{"run", "./solver part1"}, {"cpus", "4"}, {"time", "10s"}, {"after", NULL}};

struct name {
    const char *text;
    uint32_t first_line;
    uint32_t subtask, last_follower; /* each an index plus 1, or 0 */
};

struct reader {
    struct cox_graph *graph;
    size_t subtask_capacity;
    struct cox_map names;
    struct name **edges;
    size_t edge_count, edge_capacity;
    uint32_t line; /* being read, or to blame */

    /* Of the section being read. */
    struct cox_subtask *subtask;
    uint32_t key_lines[KEY_COUNT];
    enum key last_key;
    size_t last_indent;
    struct cox_buf run;
};

/* Text pasted from a web page has no-break spaces. Past any of `stops` they may be meant. */
static void unbreak_spaces(char *text, const char *stops)
{
    for (; !strchr(stops, *text); text++) {
        if (text[0] == '\xc2' && text[1] == '\xa0')
            text[0] = text[1] = ' ';
    }
}

static char *trim(char *text)
{
    while (*text == ' ' || *text == '\t' || (text[0] == '\xc2' && text[1] == '\xa0'))
        text += *text == '\xc2' ? 2 : 1;
    for (char *end = text + strlen(text); end > text && (end[-1] == ' ' || end[-1] == '\t');)
        *--end = '\0';
    return text;
}

static char *without_comment(char *text)
{
    unbreak_spaces(text, "");
    for (char *mark = text; (mark = strpbrk(mark, ";#")); mark++) {
        if (mark == text || mark[-1] == ' ' || mark[-1] == '\t') {
            *mark = '\0';
            break;
        }
    }
    return trim(text);
}

static char *plain_value(char *text)
{
    text = without_comment(text);
    size_t size = strlen(text);
    if (size < 2 || !strchr("\"'", *text) || text[size - 1] != *text)
        return text;
    text[size - 1] = '\0';
    return trim(text + 1);
}

static struct name *intern(struct reader *reader, const char *text, struct cox_error *err)
{
    uint64_t key = cox_text_hash(text);
    struct name *name = NULL;
    while ((name = cox_map_get(&reader->names, (int64_t)key)) && strcmp(name->text, text) != 0)
        key++;
    if (name)
        return name;
    if (reader->names.count == COX_MAX_SUBTASKS) {
        cox_fail(err, E2BIG, "the graph is over the limit of %d subtasks", COX_MAX_SUBTASKS);
        return NULL;
    }
    name = cox_alloc(1, sizeof(*name));
    *name = (struct name){.text = text, .first_line = reader->line};
    cox_map_put(&reader->names, (int64_t)key, name);
    return name;
}

static int end_section(struct reader *reader, struct cox_error *err)
{
    struct cox_subtask *subtask = reader->subtask;
    if (!subtask)
        return 0;
    for (enum key key = 0; key < KEY_COUNT; key++) {
        if (!keys[key].example || (key == RUN ? reader->run.size : reader->key_lines[key]))
            continue;
        reader->line = reader->key_lines[key] ? reader->key_lines[key] : subtask->line;
        cox_fail(err, EINVAL, "the subtask '%s' has no `%s`", subtask->name, keys[key].name);
        return cox_error_hint(err, "each needs `run`, `cpus` and `time`, as in `%s = %s`",
                              keys[key].name, keys[key].example);
    }
    subtask->run = cox_strdup(reader->run.data);
    subtask->after_line = reader->key_lines[AFTER];
    subtask->edge_count = (uint32_t)reader->edge_count - subtask->first_edge;
    cox_buf_truncate(&reader->run, 0);
    memset(reader->key_lines, 0, sizeof(reader->key_lines));
    reader->last_key = NO_KEY;
    return 0;
}

static char *section_name(char *line, struct cox_error *err)
{
    line = without_comment(line);
    char *end = line + strlen(line) - 1;
    if (*end != ']') {
        cox_fail(err, EINVAL, "a subtask begins with [NAME] alone in its line, not '%.80s'", line);
        return NULL;
    }
    *end = '\0';
    char *name = trim(line + 1);
    if (strlen(name) > COX_MAX_SUBTASK_NAME) {
        cox_fail(err, E2BIG, "the name '%.40s...' is over the limit of %d bytes", name,
                 COX_MAX_SUBTASK_NAME);
    } else if (!*name || strpbrk(name, BETWEEN_NAMES "#")) {
        cox_fail(err, EINVAL, "'%s' cannot be the name of a subtask", name);
        cox_error_hint(err, "a name is one word, with no quote, bracket, ',', ';' or '#'");
    } else {
        return name;
    }
    return NULL;
}

static int begin_section(struct reader *reader, char *line, struct cox_error *err)
{
    struct cox_graph *graph = reader->graph;
    const char *text = end_section(reader, err) < 0 ? NULL : section_name(line, err);
    struct name *name = text ? intern(reader, text, err) : NULL;
    if (!name)
        return -1;
    if (name->subtask) {
        cox_fail(err, EEXIST, "there is already a subtask '%s', in line %u", text,
                 graph->subtasks[name->subtask - 1].line);
        return cox_error_hint(err, "give each a name of its own");
    }
    if (graph->count == reader->subtask_capacity) {
        reader->subtask_capacity = 2 * reader->subtask_capacity + 16;
        graph->subtasks =
            cox_realloc(graph->subtasks, reader->subtask_capacity, sizeof(*graph->subtasks));
    }
    reader->subtask = &graph->subtasks[graph->count++];
    *reader->subtask = (struct cox_subtask){
        .name = cox_strdup(text), .line = reader->line, .first_edge = (uint32_t)reader->edge_count};
    name->subtask = (uint32_t)graph->count;
    return 0;
}

static int add_edges(struct reader *reader, char *list, struct cox_error *err)
{
    char *rest = NULL;
    for (char *word = strtok_r(without_comment(list), BETWEEN_NAMES, &rest); word;
         word = strtok_r(NULL, BETWEEN_NAMES, &rest)) {
        struct name *name = intern(reader, word, err);
        if (!name)
            return -1;
        if (name->last_follower == reader->graph->count)
            continue;
        name->last_follower = (uint32_t)reader->graph->count;
        if (reader->edge_count == COX_MAX_GRAPH_EDGES)
            return cox_fail(err, E2BIG, "the `after` lists are over the limit of %d names in all",
                            COX_MAX_GRAPH_EDGES);
        if (reader->edge_count == reader->edge_capacity) {
            reader->edge_capacity = 2 * reader->edge_capacity + 16;
            reader->edges = cox_realloc(reader->edges, reader->edge_capacity, sizeof(void *));
        }
        reader->edges[reader->edge_count++] = name;
    }
    return 0;
}

static int take_value(struct reader *reader, enum key key, char *value, struct cox_error *err)
{
    struct cox_subtask *subtask = reader->subtask;
    if (key == AFTER)
        return add_edges(reader, value, err);
    if (key == RUN) {
        if (reader->run.size)
            cox_buf_add_char(&reader->run, '\n');
        cox_buf_add_str(&reader->run, trim(value));
        if (reader->run.size <= COX_MAX_SUBTASK_COMMAND)
            return 0;
        cox_fail(err, E2BIG, "the `run` of '%s' is not under the limit of 128 KiB", subtask->name);
        return cox_error_hint(err, "put it in a script");
    }
    value = plain_value(value);
    if (key == TIME && cox_graph_time_parse(value, &subtask->time_ms, err) < 0)
        return cox_error_prefix(err, "the `time` of '%s'", subtask->name);
    if (key == CPUS && !cox_parse_int(value, 1, COX_MAX_SUBTASK_CPUS, &subtask->cpus))
        return cox_fail(err, EINVAL,
                        "the `cpus` of '%s' must be a whole number from 1 to %d, not '%.80s'",
                        subtask->name, COX_MAX_SUBTASK_CPUS, value);
    return 0;
}

/* The key that `line` sets, if it is one of a subtask's. */
static enum key key_of(const char *line)
{
    size_t length = strcspn(line, BLANKS "=:");
    char sign = line[length + strspn(line + length, BLANKS)];
    for (enum key key = 0; key < KEY_COUNT && (sign == '=' || sign == ':'); key++) {
        if (strlen(keys[key].name) == length && strncasecmp(line, keys[key].name, length) == 0)
            return key;
    }
    return NO_KEY;
}

static int take_preamble(const char *key, char *value, struct cox_error *err)
{
    int64_t version = 0;
    if (strcasecmp(key, "version") != 0) {
        cox_fail(err, EINVAL, "'%.80s' is in no subtask", key);
        return cox_error_hint(err, "begin each with [NAME]; only `version` may come before that");
    }
    value = plain_value(value);
    if (!cox_parse_int(value, 1, FORMAT_VERSION, &version))
        return cox_fail(err, EINVAL, "this cox reads graphs of version %d, not '%.80s'",
                        FORMAT_VERSION, value);
    return 0;
}

static int refuse_key(const char *typed, struct cox_error *err)
{
    struct cox_suggestion suggestion = {.typed = typed};
    for (enum key key = 0; key < KEY_COUNT; key++)
        cox_suggestion_offer(&suggestion, keys[key].name);
    cox_fail(err, EINVAL, "'%.80s' is not one of run, cpus, time and after", typed);
    if (strcasecmp(typed, "version") == 0)
        return cox_error_hint(err, "`version` goes before the first section");
    return suggestion.nearest ? cox_error_hint(err, "did you mean `%s`?", suggestion.nearest) : -1;
}

/* In a command "[ " and "[[" begin a test, and not a section. */
static bool continues(const struct reader *reader, const char *line, size_t indent)
{
    if ((reader->last_key != RUN && reader->last_key != AFTER) || indent <= reader->last_indent)
        return false;
    return *line != '[' || (reader->last_key == RUN && (line[1] == ' ' || line[1] == '['));
}

static int take_line(struct reader *reader, char *line, struct cox_error *err)
{
    unbreak_spaces(line, "\"'");
    size_t indent = strspn(line, BLANKS);
    line += indent;
    if (!*line || *line == '#' || *line == ';')
        return 0;
    enum key key = key_of(line);
    if (key == NO_KEY && continues(reader, line, indent))
        return take_value(reader, reader->last_key, line, err);
    if (*line == '[')
        return begin_section(reader, line, err);

    char *value = strpbrk(line, "=:");
    if (!value) {
        cox_fail(err, EINVAL, "expected [NAME] or KEY = VALUE, not '%.80s'", line);
        return cox_error_hint(err, "a comment begins with #, and a line that continues `run` or "
                                   "`after` is indented");
    }
    *value++ = '\0';
    if (!reader->subtask)
        return take_preamble(trim(line), value, err);
    if (key == NO_KEY)
        return refuse_key(trim(line), err);
    if (reader->key_lines[key])
        return cox_fail(err, EEXIST, "the subtask '%s' already has `%s`, in line %u",
                        reader->subtask->name, keys[key].name, reader->key_lines[key]);
    reader->key_lines[key] = reader->line;
    reader->last_key = key;
    reader->last_indent = indent;
    return take_value(reader, key, value, err);
}

static int refuse_name(struct reader *reader, const struct name *name, struct cox_error *err)
{
    const struct cox_graph *graph = reader->graph;
    const char *follower = "";
    struct cox_suggestion suggestion = {.typed = name->text};
    for (size_t i = 0; i < graph->count && graph->subtasks[i].line < name->first_line; i++)
        follower = graph->subtasks[i].name;
    for (size_t i = 0; i < graph->count; i++) {
        if (graph->subtasks[i].name != follower)
            cox_suggestion_offer(&suggestion, graph->subtasks[i].name);
    }
    reader->line = name->first_line;
    cox_fail(err, ENOENT, "'%s' is after '%.255s', but there is no such subtask", follower,
             name->text);
    if (suggestion.nearest)
        return cox_error_hint(err, "did you mean '%s'?", suggestion.nearest);
    return cox_error_hint(err, "`after` lists the names of sections, and may be left out");
}

static int resolve_edges(struct reader *reader, struct cox_error *err)
{
    reader->graph->edges = cox_alloc(reader->edge_count, sizeof(*reader->graph->edges));
    for (size_t i = 0; i < reader->edge_count; i++) {
        if (!reader->edges[i]->subtask)
            return refuse_name(reader, reader->edges[i], err);
        reader->graph->edges[i] = reader->edges[i]->subtask - 1;
    }
    return 0;
}

static int read_graph(struct reader *reader, struct cox_buf *text, struct cox_error *err)
{
    const char *document = cox_encoding_document(text);
    if (document)
        return cox_fail(err, EINVAL, "it is %s, and not plain text", document);
    if (cox_encoding_to_utf8(text, err) < 0)
        return -1;
    cox_encoding_unix_lines(text, true);
    const char *all = cox_buf_str(text);
    if (strlen(all) != text->size) {
        reader->line = (uint32_t)cox_line_number(all, all + strlen(all));
        return cox_fail(err, EINVAL, "a NUL byte shows that this is not text");
    }
    for (char *rest = text->data; rest;) {
        reader->line++;
        if (take_line(reader, strsep(&rest, "\n"), err) < 0)
            return -1;
    }
    if (!reader->subtask) {
        reader->line = 0;
        cox_fail(err, EINVAL, "it has no subtask");
        return cox_error_hint(err, "`cox plan --help` shows how one is written");
    }
    if (end_section(reader, err) < 0 || resolve_edges(reader, err) < 0)
        return -1;
    return cox_graph_layer(reader->graph, &reader->line, err);
}

struct cox_graph *cox_graph_parse(const char *path, struct cox_buf *text, struct cox_error *err)
{
    struct reader reader = {.graph = cox_alloc(1, sizeof(struct cox_graph)), .last_key = NO_KEY};
    if (read_graph(&reader, text, err) < 0) {
        if (reader.line)
            cox_error_prefix(err, "%s, line %u", path, reader.line);
        else
            cox_error_prefix(err, "%s", path);
        cox_graph_destroy(reader.graph);
        reader.graph = NULL;
    }
    size_t cursor = 0;
    for (struct name *name; (name = cox_map_next(&reader.names, &cursor));)
        free(name);
    cox_map_free(&reader.names);
    free(reader.edges);
    cox_buf_free(&reader.run);
    return reader.graph;
}
