/* How a proposal's command meets the columns of its sweep file. */
#include "model/proposal.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/placeholder.h"
#include "model/script.h"
#include "model/suggest.h"
#include "model/sweep.h"
#include "model/task.h"
#include "model/warning.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAMES_EXAMINED = 100, MAX_NAME_BYTES = 100, COLUMNS_LISTED = 12 };

static const char variable_prefix[] = "COX_VALUE_";

/* Copies of all the texts in which {column} is replaced. */
static struct cox_strv templates_of(const struct cox_spec *spec)
{
    struct cox_strv templates = {0};
    for (size_t i = 0; i < spec->program_count; i++)
        cox_strv_add_all(&templates, spec->programs[i].argv.items);
    cox_strv_add_all(&templates, spec->in_files.items);
    cox_strv_add_all(&templates, spec->out_globs.items);
    size_t own = cox_starts_with(spec->workdir, spec->submit_dir) ? strlen(spec->submit_dir) : 0;
    const char *files[] = {spec->input, spec->output, spec->error, spec->workdir + own};
    for (size_t i = 0; i < COX_COUNT(files); i++) {
        if (files[i])
            cox_strv_add(&templates, files[i]);
    }
    return templates;
}

static bool contains(const struct cox_strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (cox_streq(list->items[i], text))
            return true;
    }
    return false;
}

/* Takes `variable`. */
static void want(struct cox_strv *wanted, char *variable)
{
    if (wanted->count == MAX_NAMES_EXAMINED || contains(wanted, variable))
        free(variable);
    else
        cox_strv_take(wanted, variable);
}

static void want_variables(struct cox_strv *wanted, const char *text)
{
    for (const char *at = text; (at = strstr(at, variable_prefix));) {
        const char *start = at;
        while (isalnum((unsigned char)*at) || *at == '_')
            at++;
        want(wanted, cox_memdup(start, (size_t)(at - start)));
    }
}

/* The next {NAME} of `text` from `*at` on, as a new string without its braces; or NULL. */
static char *next_name(const char *text, const char **at)
{
    for (; (*at = strchr(*at, '{')); ++*at) {
        size_t length = cox_braces_at(text, *at);
        if (length >= 2 && length <= MAX_NAME_BYTES) {
            *at += length;
            return cox_memdup(*at - length + 1, length - 2);
        }
    }
    return NULL;
}

static void want_placeholders(struct cox_strv *wanted, const char *text)
{
    const char *at = text;
    for (char *name; (name = next_name(text, &at)); free(name)) {
        if (*name)
            want(wanted, cox_value_variable(name));
    }
}

/* As opposed to the code of awk, a count in a regular expression, the shell's {a,b}, or JSON. */
static bool looks_like_a_column(const char *name)
{
    if (cox_streq(name, "print") || cox_streq(name, "next") || cox_streq(name, "exit") ||
        strstr(name, "..") || isdigit((unsigned char)*name))
        return false;
    while (isalnum((unsigned char)*name) || (unsigned char)*name >= 0x80 ||
           (*name && strchr("_-.", *name)))
        name++;
    return !*name;
}

static bool is_code(const char *text, const char *name)
{
    return strlen(text) != strlen(name) + 2 && strpbrk(text, " \t\n(");
}

/* The command writes `name`. If just one column differs from that in its capitals alone, and the
 * command does not use that spelling too, it is the one meant. */
static void adopt_spelling(struct cox_proposal *proposal, const struct cox_strv *wanted,
                           const char *name)
{
    struct cox_strv *columns = &proposal->spec->columns;
    char **meant = NULL;
    size_t count = 0;
    for (size_t i = 0; i < columns->count; i++) {
        if (strcasecmp(columns->items[i], name) == 0) {
            meant = &columns->items[i];
            count++;
        }
    }
    if (count != 1)
        return;
    char *variable = cox_value_variable(*meant);
    if (!contains(wanted, variable)) {
        cox_warn(&proposal->submission->warnings, "the column '%s' of '%s' is taken for '%s'",
                 *meant, proposal->settings.sweep_file, name);
        cox_str_replace(meant, name);
    }
    free(variable);
}

static void adopt_spellings(struct cox_proposal *proposal, const struct cox_strv *templates,
                            const struct cox_strv *wanted, size_t variable_count)
{
    for (size_t i = 0; i < variable_count; i++)
        adopt_spelling(proposal, wanted, wanted->items[i] + strlen(variable_prefix));
    size_t examined = 0;
    for (size_t i = 0; i < templates->count; i++) {
        const char *text = templates->items[i];
        const char *at = text;
        for (char *name; examined++ < MAX_NAMES_EXAMINED && (name = next_name(text, &at));
             free(name)) {
            if (!is_code(text, name))
                adopt_spelling(proposal, wanted, name);
        }
    }
}

/* A variable that no column sets would quietly be empty. */
static void check_variables(struct cox_proposal *proposal, char *const variables[], size_t count)
{
    struct cox_strv set = {0};
    for (size_t i = 0; i < proposal->spec->columns.count; i++)
        cox_strv_take(&set, cox_value_variable(proposal->spec->columns.items[i]));
    for (size_t i = 0; i < count; i++) {
        if (!contains(&set, variables[i]) && !cox_streq(variables[i], variable_prefix))
            cox_warn(&proposal->submission->warnings, "no column of '%s' sets %s",
                     proposal->settings.sweep_file, variables[i]);
    }
    cox_strv_free(&set);
}

static int unknown_column(const struct cox_proposal *proposal, const char *name,
                          const char *nearest, struct cox_error *err)
{
    const struct cox_strv *columns = &proposal->spec->columns;
    if (proposal->settings.each_line) {
        cox_fail(err, EINVAL, "--each-line has no {%s}", name);
        return cox_error_hint(err, "the line is {} or {line}; a file with columns needs --sweep");
    }
    cox_fail(err, EINVAL, "'%s' has no column {%s}", proposal->settings.sweep_file, name);
    if (nearest)
        return cox_error_hint(err, "did you mean {%s}?", nearest);
    struct cox_buf list = {0};
    for (size_t i = 0; i < COX_MIN(columns->count, COLUMNS_LISTED); i++)
        cox_buf_addf(&list, " {%.40s}", columns->items[i]);
    cox_error_hint(err, "its header names%s%s", cox_buf_str(&list),
                   columns->count > COLUMNS_LISTED ? " and more" : "");
    cox_buf_free(&list);
    return -1;
}

/* A word of its own is meant for us; inside a line of code, braces may well be the code's. */
static int check_name(struct cox_proposal *proposal, const char *text, const char *name,
                      bool any_used, struct cox_error *err)
{
    const struct cox_strv *columns = &proposal->spec->columns;
    struct cox_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < columns->count; i++) {
        if (cox_streq(columns->items[i], name))
            return 0;
        cox_suggestion_offer(&suggestion, columns->items[i]);
    }
    bool whole = strlen(text) == strlen(name) + 2;
    bool in_code = is_code(text, name);
    bool slip = suggestion.nearest && suggestion.distance == 0;
    if (!slip && (!looks_like_a_column(name) || (!*name && (any_used || !whole))))
        return 0;
    if (!*name && cox_has_placeholder("{}", columns))
        return 0;
    unknown_column(proposal, name, suggestion.nearest, err);
    if (!in_code && (whole || suggestion.nearest || !any_used))
        return -1;
    if (!in_code || suggestion.nearest || !any_used)
        cox_warn(&proposal->submission->warnings, "%s, so that stays as it is; %s", err->message,
                 err->hint);
    return 0;
}

static bool any_has_placeholder(const struct cox_strv *texts, const struct cox_strv *columns)
{
    for (size_t i = 0; i < texts->count; i++) {
        if (cox_has_placeholder(texts->items[i], columns))
            return true;
    }
    return false;
}

static int check_names(struct cox_proposal *proposal, const struct cox_strv *templates,
                       bool uses_variables, struct cox_error *err)
{
    bool any_used = uses_variables || any_has_placeholder(templates, &proposal->spec->columns);
    size_t examined = 0;
    for (size_t i = 0; i < templates->count; i++) {
        const char *text = templates->items[i];
        const char *at = text;
        for (char *name; examined < MAX_NAMES_EXAMINED && (name = next_name(text, &at));
             examined++) {
            int result = check_name(proposal, text, name, any_used, err);
            free(name);
            if (result < 0)
                return -1;
        }
    }
    if (!any_used && !proposal->settings.each_line) {
        char *variable = cox_value_variable(proposal->spec->columns.items[0]);
        cox_warn(&proposal->submission->warnings,
                 "the command uses no {column} of '%s', so the values reach it only as variables "
                 "such as %s",
                 proposal->settings.sweep_file, variable);
        free(variable);
    }
    return 0;
}

/* With --array, keep only the rows that it numbers. */
static int select_rows(struct cox_proposal *proposal, uint32_t row_count, struct cox_error *err)
{
    struct cox_array *array = &proposal->spec->array;
    if (!array->count) {
        char *all = cox_strdupf("1-%u", row_count);
        int result = cox_array_parse(all, array, err);
        free(all);
        return result;
    }
    if (cox_array_number(array, 0) == 0 || cox_array_highest(array) > row_count)
        return cox_fail(err, EINVAL, "--array asks for row %u, but those of '%s' are 1 to %u",
                        cox_array_number(array, 0) ? cox_array_highest(array) : 0,
                        proposal->settings.sweep_file, row_count);
    struct cox_buf *rows = &proposal->submission->rows;
    size_t kept = 0;
    size_t end = 0;
    for (uint32_t number = 1, position = 0; number <= row_count; number++) {
        size_t start = end;
        for (size_t i = 0; i < proposal->spec->columns.count; i++)
            end += strlen(rows->data + end) + 1;
        if (cox_array_position(array, number, &position)) {
            memmove(rows->data + kept, rows->data + start, end - start);
            kept += end - start;
        }
    }
    cox_buf_truncate(rows, kept);
    return 0;
}

/* A line that nothing else takes becomes the last argument, as under xargs. */
static void append_line(struct cox_proposal *proposal)
{
    struct cox_spec *spec = proposal->spec;
    bool used = cox_has_placeholder(spec->input, &spec->columns) ||
                (!cox_streq(spec->workdir, spec->submit_dir) &&
                 cox_has_placeholder(spec->workdir, &spec->columns));
    for (size_t i = 0; i < spec->program_count; i++)
        used |= any_has_placeholder(&spec->programs[i].argv, &spec->columns);
    struct cox_strv *argv = &spec->programs[spec->program_count - 1].argv;
    if (used || (proposal->settings.wrap && strstr(proposal->settings.wrap, variable_prefix)))
        return;
    if (proposal->settings.wrap) {
        cox_strv_remove(argv, argv->count - 1);
        cox_strv_take(argv, cox_strdupf("%s {}", proposal->settings.wrap));
    } else {
        cox_strv_add(argv, "{}");
    }
}

/* In sh -c '... {column} ...', a value becomes part of the code. */
static void check_values_in_code(struct cox_proposal *proposal)
{
    const struct cox_strv *argv = &proposal->spec->programs->argv;
    const struct cox_buf *rows = &proposal->submission->rows;
    if (proposal->settings.wrap || argv->count < 3 || !cox_is_shell(argv->items[0]) ||
        *argv->items[1] != '-' || !cox_ends_with(argv->items[1], "c") ||
        !cox_has_placeholder(argv->items[2], &proposal->spec->columns) ||
        strlen(argv->items[2]) == cox_braces_at(argv->items[2], argv->items[2]))
        return;
    for (const char *value = rows->data; value < rows->data + rows->size;
         value += strlen(value) + 1) {
        if (strpbrk(value, "$`;&|<>()\\'\"\n")) {
            cox_warn(&proposal->submission->warnings,
                     "the shell may read a value such as '%.60s' as "
                     "code; in --wrap, values stay text",
                     value);
            return;
        }
    }
}

static int read_sweep(struct cox_proposal *proposal, const struct cox_strv *templates,
                      struct cox_buf *text, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    struct cox_strv wanted = {0};
    want_variables(&wanted, cox_buf_str(&spec->script));
    for (size_t i = 0; i < templates->count; i++)
        want_variables(&wanted, templates->items[i]);
    size_t variable_count = wanted.count; /* these come first */
    for (size_t i = 0; i < templates->count; i++)
        want_placeholders(&wanted, templates->items[i]);

    struct cox_sweep sweep = {.file = proposal->settings.sweep_file,
                              .wanted = &wanted,
                              .warnings = &proposal->submission->warnings};
    int result = proposal->settings.each_line ? cox_sweep_read_lines(&sweep, text, err)
                                              : cox_sweep_read_table(&sweep, text, err);
    spec->kind = COX_SWEEP;
    spec->columns = sweep.columns;
    proposal->submission->rows = sweep.rows;
    if (result == 0 && !proposal->settings.each_line)
        adopt_spellings(proposal, templates, &wanted, variable_count);
    check_variables(proposal, wanted.items, variable_count);
    cox_strv_free(&wanted);
    if (result < 0 || check_names(proposal, templates, variable_count > 0, err) < 0)
        return -1;
    return select_rows(proposal, sweep.row_count, err);
}

int cox_proposal_add_sweep(struct cox_proposal *proposal, struct cox_buf *text,
                           struct cox_error *err)
{
    struct cox_strv templates = templates_of(proposal->spec);
    int result = read_sweep(proposal, &templates, text, err);
    cox_strv_free(&templates);
    if (result < 0)
        return -1;
    check_values_in_code(proposal);
    if (cox_has_placeholder(proposal->settings.export, &proposal->spec->columns))
        cox_warn(&proposal->submission->warnings,
                 "a {column} in --export stays as it is; write `env NAME={column} PROGRAM`");
    if (proposal->settings.each_line)
        append_line(proposal);
    return 0;
}

/* Where in a line of shell we are. Quoting starts afresh inside $(...) and `...`. */
struct quoting {
    char quote;           /* the open one, or 0 */
    struct cox_buf outer; /* for each open level, the quote around it and what closes it */
};

/* Pass over what starts at `at`, and return its length. */
static size_t follow_quoting(struct quoting *state, const char *at)
{
    struct cox_buf *outer = &state->outer;
    bool acts = state->quote != '\'';
    size_t length = acts && cox_starts_with(at, "$(") ? 2 : 1;
    if (acts && *at == '\\')
        return at[1] && at[1] != '{' ? 2 : 1;
    if (!state->quote && outer->size && *at == outer->data[outer->size - 1]) {
        state->quote = outer->data[outer->size - 2];
        cox_buf_truncate(outer, outer->size - 2);
    } else if (length == 2 || (acts && *at == '`') || (!state->quote && *at == '(')) {
        cox_buf_add_char(outer, state->quote);
        cox_buf_add_char(outer, *at == '`' ? '`' : ')');
        state->quote = 0;
    } else if (*at == state->quote) {
        state->quote = 0;
    } else if (!state->quote && (*at == '"' || *at == '\'')) {
        state->quote = *at;
    }
    return length;
}

/* Plain quotes would show in a here-document; inside ${1+...} they act there too. */
static void add_parameter(struct cox_buf *out, size_t number, char quote)
{
    if (quote == '"')
        cox_buf_addf(out, "${%zu}", number);
    else if (quote)
        cox_buf_addf(out, "'\"${%zu}\"'", number);
    else if (strstr(cox_buf_str(out), "<<"))
        cox_buf_addf(out, "${%zu+\"${%zu}\"}", number, number);
    else
        cox_buf_addf(out, "\"${%zu}\"", number);
}

/* Each {column} becomes a positional parameter, quoted to suit its place, and the column follows
 * as an argument: sh -c 'echo "${1}"' wrap {name}. */
void cox_proposal_protect_wrap(struct cox_proposal *proposal)
{
    const struct cox_strv *columns = &proposal->spec->columns;
    struct cox_strv *argv = &proposal->spec->programs->argv;
    char *code = argv->items[2];
    if (!cox_has_placeholder(code, columns))
        return;
    cox_strv_add(argv, "wrap");
    struct cox_buf out = {0};
    struct quoting quoting = {0};
    for (const char *at = code; *at;) {
        size_t column = 0;
        size_t length = cox_placeholder_at(code, at, columns, &column);
        if (length) {
            add_parameter(&out, argv->count - 3, quoting.quote);
            cox_strv_take(argv, cox_memdup(at, length));
        } else {
            length = follow_quoting(&quoting, at);
            cox_buf_add(&out, at, length);
        }
        at += length;
    }
    cox_buf_free(&quoting.outer);
    free(code);
    argv->items[2] = cox_buf_take(&out);
}
