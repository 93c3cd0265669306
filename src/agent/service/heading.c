#include "agent/service/heading.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool cox_heading_is_comment(const char *line)
{
    line += strspn(line, " \t");
    return (*line && strchr("#%!@", *line)) || cox_starts_with(line, "//");
}

static bool names_column(const char *name, const char *wanted, int laxness)
{
    size_t length = strlen(wanted);
    if (laxness < 2)
        return (laxness ? strcasecmp(name, wanted) : strcmp(name, wanted)) == 0;
    return strncasecmp(name, wanted, length) == 0 &&
           strspn(name + length + strspn(name + length, " "), "([");
}

ssize_t cox_heading_lookup(const struct cox_strv *names, const char *wanted)
{
    int64_t number = 0;
    if (cox_parse_int(wanted, 1, (int64_t)names->count, &number))
        return number - 1;
    for (int laxness = 0; laxness < 3; laxness++) {
        for (size_t i = 0; i < names->count; i++) {
            if (names_column(names->items[i], wanted, laxness))
                return (ssize_t)i;
        }
    }
    return -1;
}

static bool is_unit(const char *name)
{
    return *name == '(' || *name == '[';
}

static void collect_names(const struct cox_fields *fields, size_t columns, struct cox_strv *names)
{
    bool join_units = fields->separator == ' ' && fields->count > columns;
    for (size_t i = 0; i < fields->count; i++) {
        char *name = cox_memdup(fields->items[i].span.text, fields->items[i].span.size);
        if (join_units && is_unit(name) && names->count) {
            char *joined = cox_strdupf("%s %s", names->items[names->count - 1], name);
            cox_strv_remove(names, names->count - 1);
            free(name);
            name = joined;
        }
        cox_strv_take(names, name);
    }
    /* "# columns: a b", and PLUMED's "#! FIELDS a b" */
    if (names->count > 1 && names->count == columns + 1 &&
        (cox_ends_with(names->items[0], ":") || cox_streq(names->items[0], "FIELDS")))
        cox_strv_remove(names, 0);
}

/* Not a rule of dashes, a line of units, or a title that a spreadsheet has padded. */
static bool are_names(const struct cox_strv *names)
{
    size_t real = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        real += !is_unit(name) && name[strspn(name, "-=+_*: ")];
    }
    return real * 2 >= names->count;
}

static bool try_split(const char *line, char separator, const struct cox_fields *row,
                      struct cox_strv *names)
{
    struct cox_fields *fields = cox_realloc(NULL, 1, sizeof(*fields));
    cox_fields_split(fields, line, separator);
    collect_names(fields, row->count, names);
    free(fields);
    /* Where cells can be empty, a row may stop short. */
    bool may_be_longer = row->separator != ' ' && separator == row->separator;
    if ((names->count == row->count || (may_be_longer && names->count > row->count)) &&
        are_names(names))
        return true;
    cox_strv_free(names);
    return false;
}

/* In a table aligned by blanks, names of several words stand at least two apart. */
static bool try_aligned(const char *line, const struct cox_fields *row, struct cox_strv *names)
{
    char *copy = cox_strdup(line);
    for (char *gap = copy; (gap = strstr(gap, "  ")); gap += strspn(gap, " "))
        *gap++ = '\t';
    bool found = try_split(copy, '\t', row, names);
    free(copy);
    return found;
}

static bool read_names(const char *line, const struct cox_fields *row, struct cox_strv *names)
{
    if (cox_heading_is_comment(line)) {
        /* In "#,name,value" the mark is itself a name. */
        const char *text = line + strspn(line, " \t#%!@/");
        line = *text == row->separator ? line : text;
    }
    return try_split(line, row->separator, row, names) || try_split(line, ' ', row, names) ||
           (row->count > 1 && (try_split(line, ',', row, names) ||
                               try_aligned(line + strspn(line, " "), row, names)));
}

static size_t count_wanted(const struct cox_strv *names, const struct cox_strv *wanted)
{
    size_t found = 0;
    for (size_t i = 0; i < wanted->count; i++)
        found += cox_heading_lookup(names, wanted->items[i]) >= 0;
    return found;
}

const char *cox_heading_find(const struct cox_strv *lines, const struct cox_fields *row,
                             const struct cox_strv *wanted, struct cox_strv *names)
{
    const char *best = NULL;
    for (size_t i = 0; i < lines->count; i++) {
        struct cox_strv found = {0};
        const char *line = lines->items[i];
        if (!read_names(line, row, &found))
            continue;
        /* The nearest wins, since a title may have as many words as there are columns. A title has
         * no such separators, though, so there the lower line is one of units. */
        bool below_header = best && best == lines->items[i - 1] && row->separator != ' ' &&
                            strchr(best, row->separator) && !cox_heading_is_comment(best) &&
                            names->count == found.count && found.count > 2;
        size_t score = count_wanted(&found, wanted);
        size_t best_score = count_wanted(names, wanted);
        if (score > best_score || (score == best_score && !below_header)) {
            cox_strv_free(names);
            *names = found;
            best = line;
        } else {
            cox_strv_free(&found);
        }
    }
    return best;
}
