#include "agent/service/columns.h"

#include "agent/service/heading.h"
#include "agent/service/lines.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TABLES = 32, MAX_LINES_ABOVE = 8, MAX_NAMES_SHOWN = 20, MAX_STRAY_ROWS = 2 };

struct table {
    struct cox_column_table result;
    char *form; /* what its lines have in common; see describe_form */
    char separator;
    bool has_header;
    int64_t lines;
    bool numeric[1 + COX_MAX_CURVES]; /* whether each value of a point has ever been a number */
};

struct cox_columns {
    char *x;
    struct cox_strv y;
    struct cox_strv wanted; /* both */
    struct cox_lines lines;
    struct cox_strv above;            /* the latest lines of text since the last row */
    struct table *tables[MAX_TABLES]; /* the one last added to comes first */
    size_t table_count;
    int64_t last_serial;
    struct cox_buf form;
    struct cox_fields row;
};

static void destroy_table(struct table *table)
{
    cox_strv_free(&table->result.names);
    cox_points_free(&table->result.series);
    free(table->form);
    free(table);
}

/* "Iteration 5 residual 1e-3" names its own columns. */
static bool is_labelled(const struct cox_fields *row)
{
    for (size_t i = 0; i < row->count && row->separator != '='; i++) {
        if (row->items[i].kind == COX_FIELD_NUMBER && !row->items[i].label.size)
            return false;
    }
    return true;
}

/* For pairs, the words before the first number; between blanks, where the words are, and which if
 * they are labels; with a real separator, the count of cells. */
static void describe_form(const struct cox_fields *row, const char *line, struct cox_buf *form)
{
    cox_buf_truncate(form, 0);
    cox_buf_add_char(form, row->separator);
    if (row->separator == '=') {
        for (const char *at = line; at < row->items[0].span.text; at++) {
            if (!strchr("0123456789 \t", *at))
                cox_buf_add_char(form, *at);
        }
        return;
    }
    bool labelled = is_labelled(row);
    for (size_t i = 0; i < row->count; i++) {
        const struct cox_field *field = &row->items[i];
        cox_buf_add_char(form, row->separator == ' ' && field->kind == COX_FIELD_TEXT ? 'a' : '1');
        if (labelled && field->kind == COX_FIELD_NUMBER)
            cox_buf_add(form, field->label.text, field->label.size);
    }
}

static bool fits(const struct table *table, const struct cox_columns *columns)
{
    const struct cox_fields *row = &columns->row;
    bool may_stop_short = table->has_header && row->separator != ' ';
    return cox_streq(table->form, columns->form.data) ||
           (may_stop_short && table->separator == row->separator &&
            row->count <= table->result.names.count && row->count > 1);
}

static size_t count_equal_names(const struct cox_strv *a, const struct cox_strv *b)
{
    size_t equal = 0;
    for (size_t i = 0; i < a->count && i < b->count; i++)
        equal += cox_streq(a->items[i], b->items[i]);
    return equal;
}

/* Whether `header`, met in the midst of a table, begins another, or is a remark that happens to
 * have as many words as the table has columns. */
static bool begins_another(const struct table *table, const struct cox_columns *columns,
                           const char *header, const struct cox_strv *names)
{
    const struct cox_strv *own = &table->result.names;
    for (size_t i = 0; i < columns->wanted.count; i++) {
        const char *wanted = columns->wanted.items[i];
        if (cox_heading_lookup(own, wanted) < 0 && cox_heading_lookup(names, wanted) >= 0)
            return true;
    }
    if (table->has_header && count_equal_names(own, names))
        return true;
    bool is_marked = table->separator != ' ' ? strchr(header, table->separator) != NULL
                                             : cox_heading_is_comment(header);
    return is_marked && !table->has_header && table->lines <= MAX_STRAY_ROWS;
}

static ssize_t find_table(const struct cox_columns *columns, const char *header,
                          const struct cox_strv *names)
{
    ssize_t latest = -1;
    for (size_t i = 0; i < columns->table_count; i++) {
        const struct cox_strv *own = &columns->tables[i]->result.names;
        if (!fits(columns->tables[i], columns))
            continue;
        if (!header || (own->count == names->count && count_equal_names(own, names) == own->count))
            return (ssize_t)i;
        latest = latest < 0 ? (ssize_t)i : latest;
    }
    return latest >= 0 && begins_another(columns->tables[latest], columns, header, names) ? -1
                                                                                          : latest;
}

static bool has_y(const struct cox_column_table *table, ssize_t column)
{
    for (size_t i = 1; i < table->series.width; i++) {
        if (table->sources[i] == column)
            return true;
    }
    return false;
}

static ssize_t source_of(const struct cox_column_table *table, const char *wanted)
{
    ssize_t column = cox_heading_lookup(&table->names, wanted);
    if (column >= 0)
        return column;
    return cox_streq(wanted, "0") || cox_streq(wanted, "row") ? COX_ROW_NUMBER : COX_NO_COLUMN;
}

/* Again whenever a table of pairs gains a name. */
static void look_up_wanted(struct cox_column_table *table, const struct cox_columns *columns)
{
    if (columns->x)
        table->sources[0] = source_of(table, columns->x);
    for (size_t i = 0; i < columns->y.count; i++)
        table->sources[1 + i] = source_of(table, columns->y.items[i]);
}

static void choose_columns(struct cox_column_table *table, const struct cox_columns *columns)
{
    const struct cox_fields *row = &columns->row;
    ssize_t first = 0;
    while (row->items[first].kind != COX_FIELD_NUMBER)
        first++;
    table->series.width = 1 + columns->y.count;
    table->sources[0] = row->items[0].kind == COX_FIELD_GAP ? 0 : first;
    look_up_wanted(table, columns);
    for (size_t i = 0; i < table->names.count && !columns->y.count; i++) {
        bool is_text = i < row->count && row->items[i].kind == COX_FIELD_TEXT;
        if (!is_text && (ssize_t)i != table->sources[0] && table->series.width <= COX_MAX_CURVES)
            table->sources[table->series.width++] = (ssize_t)i;
    }
    if (table->series.width == 1)
        table->sources[table->series.width++] = first;
    /* After a column of dates or names, the first number is a measurement like the others. */
    bool after_text = !is_labelled(row) && row->items[0].kind == COX_FIELD_TEXT;
    if (!columns->x && after_text && !columns->y.count && !has_y(table, first)) {
        size_t moved = COX_MIN(table->series.width, (size_t)COX_MAX_CURVES);
        memmove(table->sources + 1, table->sources, moved * sizeof(*table->sources));
        table->series.width = moved + 1;
    }
    if (!columns->x && (after_text || has_y(table, table->sources[0])))
        table->sources[0] = COX_ROW_NUMBER;
}

static void name_columns(struct cox_strv *names, const struct cox_fields *row)
{
    for (size_t i = names->count; i < row->count; i++) {
        struct cox_span label = row->items[i].label;
        bool is_named = label.size && row->items[i].kind != COX_FIELD_TEXT;
        cox_strv_take(names, cox_memdup(is_named ? label.text : "", is_named ? label.size : 0));
    }
    for (size_t i = 0; i < names->count; i++) {
        if (!*names->items[i]) {
            free(names->items[i]);
            names->items[i] = cox_strdupf("%zu", i + 1);
        }
    }
}

/* Takes `names`. When there are too many tables the shortest goes, and of those the stalest. */
static size_t add_table(struct cox_columns *columns, struct cox_strv *names)
{
    struct table *table = cox_alloc(1, sizeof(*table));
    *table = (struct table){.result = {.serial = ++columns->last_serial, .names = *names},
                            .form = cox_strdup(columns->form.data),
                            .separator = columns->row.separator,
                            .has_header = names->count > 0};
    *names = (struct cox_strv){0};
    name_columns(&table->result.names, &columns->row);
    choose_columns(&table->result, columns);

    size_t slot = columns->table_count;
    if (slot < MAX_TABLES) {
        columns->table_count++;
    } else {
        slot = MAX_TABLES / 2; /* the newer half get their chance to grow */
        for (size_t i = slot; i < MAX_TABLES; i++)
            slot = columns->tables[i]->lines <= columns->tables[slot]->lines ? i : slot;
        destroy_table(columns->tables[slot]);
    }
    columns->tables[slot] = table;
    return slot;
}

static struct table *table_for_row(struct cox_columns *columns, const char *line)
{
    struct cox_strv names = {0};
    const char *header = NULL;
    describe_form(&columns->row, line, &columns->form);
    if (!is_labelled(&columns->row))
        header = cox_heading_find(&columns->above, &columns->row, &columns->wanted, &names);
    ssize_t found = find_table(columns, header, &names);
    size_t index = found < 0 ? add_table(columns, &names) : (size_t)found;
    cox_strv_free(&names);

    struct table *table = columns->tables[index];
    for (; index > 0; index--)
        columns->tables[index] = columns->tables[index - 1];
    return columns->tables[0] = table;
}

static bool is_label(struct cox_span label, const char *name)
{
    return label.size && strncmp(name, label.text, label.size) == 0 && !name[label.size];
}

static void learn_names(struct cox_column_table *table, const struct cox_columns *columns)
{
    struct cox_strv *names = &table->names;
    for (size_t i = 0; i < columns->row.count && names->count < COX_MAX_FIELDS; i++) {
        struct cox_span label = columns->row.items[i].label;
        size_t known = 0;
        while (known < names->count && !is_label(label, names->items[(i + known) % names->count]))
            known++;
        if (label.size && known == names->count) {
            cox_strv_take(names, cox_memdup(label.text, label.size));
            look_up_wanted(table, columns);
        }
    }
}

/* Pairs may come in any order, and some only now and then. */
static const struct cox_field *field_of(const struct cox_column_table *table,
                                        const struct cox_fields *row, ssize_t column)
{
    if (column < 0)
        return NULL;
    const char *name = table->names.items[column];
    const struct cox_field *placed = (size_t)column < row->count ? &row->items[column] : NULL;
    if (row->separator != '=' || (placed && is_label(placed->label, name)))
        return placed;
    for (size_t i = 0; i < row->count; i++) {
        if (is_label(row->items[i].label, name))
            return &row->items[i];
    }
    int64_t number = 0;
    return placed && !placed->label.size && cox_parse_int(name, 1, INT32_MAX, &number) ? placed
                                                                                       : NULL;
}

static void add_point(struct table *table, const struct cox_fields *row)
{
    struct cox_column_table *result = &table->result;
    double point[1 + COX_MAX_CURVES] = {0};
    bool mentions_y = false;
    table->lines++;
    for (size_t i = 0; i < result->series.width; i++) {
        const struct cox_field *field = field_of(result, row, result->sources[i]);
        bool is_row = result->sources[i] == COX_ROW_NUMBER;
        point[i] = field ? field->value : NAN;
        if (is_row)
            point[i] = (double)result->series.row_count + 1;
        table->numeric[i] |= is_row || (field && field->kind == COX_FIELD_NUMBER);
        mentions_y |= i > 0 && (is_row || field || row->separator != '=');
    }
    if (mentions_y && !isnan(point[0]))
        cox_points_add(&result->series, point);
}

/* A column whose first cells were errors or remarks joins the plot with its first number. */
static void add_late_curves(struct cox_column_table *table, struct cox_columns *columns)
{
    const struct cox_fields *row = &columns->row;
    for (size_t i = 0; i < row->count && table->series.width <= COX_MAX_CURVES; i++) {
        ssize_t column = (ssize_t)i;
        if (row->items[i].kind != COX_FIELD_NUMBER || column == table->sources[0] ||
            has_y(table, column))
            continue;
        table->sources[table->series.width] = column;
        cox_points_widen(&table->series);
        table->serial = ++columns->last_serial;
    }
}

static void take_row(struct cox_columns *columns, const char *line)
{
    struct table *table = table_for_row(columns, line);
    if (table->separator == '=')
        learn_names(&table->result, columns);
    else if (!columns->y.count)
        add_late_curves(&table->result, columns);
    add_point(table, &columns->row);
    /* A remark with a number in it does not part a header from its table. */
    if (!is_labelled(&columns->row) && (!columns->row.texts || table->lines > 1))
        cox_strv_free(&columns->above);
}

static void take_line(void *arg, const char *line)
{
    struct cox_columns *columns = arg;
    if (!line[strspn(line, " \t,;|\"")])
        return;
    if (!cox_heading_is_comment(line)) {
        char likely = '\0';
        if (columns->table_count)
            likely = columns->tables[0]->separator;
        cox_fields_detect(&columns->row, line, likely);
        if (columns->row.numbers) {
            take_row(columns, line);
            return;
        }
    }
    cox_strv_add(&columns->above, line);
    if (columns->above.count > MAX_LINES_ABOVE)
        cox_strv_remove(&columns->above, 0);
}

struct cox_columns *cox_columns_create(const char *x, const struct cox_strv *y)
{
    struct cox_columns *columns = cox_alloc(1, sizeof(*columns));
    columns->x = cox_strdup(x);
    cox_strv_add_all(&columns->y, y->items);
    cox_strv_add_all(&columns->wanted, y->items);
    if (x)
        cox_strv_add(&columns->wanted, x);
    columns->lines = (struct cox_lines){.take = take_line, .arg = columns};
    return columns;
}

void cox_columns_destroy(struct cox_columns *columns)
{
    if (!columns)
        return;
    for (size_t i = 0; i < columns->table_count; i++)
        destroy_table(columns->tables[i]);
    cox_buf_free(&columns->form);
    cox_buf_free(&columns->lines.line);
    cox_strv_free(&columns->above);
    cox_strv_free(&columns->wanted);
    cox_strv_free(&columns->y);
    free(columns->x);
    free(columns);
}

void cox_columns_feed(struct cox_columns *columns, const char *data, size_t size)
{
    cox_lines_feed(&columns->lines, data, size);
}

bool cox_columns_unfinished(const struct cox_columns *columns)
{
    const char *line = cox_buf_str(&columns->lines.line);
    return strpbrk(line, "0123456789") != NULL;
}

/* The first wanted value of a point that the table cannot give, or -1. */
static ssize_t first_lack(const struct table *table, const struct cox_columns *columns)
{
    for (size_t i = columns->x ? 0 : 1; i <= columns->y.count; i++) {
        if (!table->numeric[i])
            return (ssize_t)i;
    }
    return -1;
}

static bool is_better(const struct table *a, const struct table *b,
                      const struct cox_columns *columns)
{
    if ((first_lack(a, columns) < 0) != (first_lack(b, columns) < 0))
        return first_lack(a, columns) < 0;
    if (a->lines != b->lines)
        return a->lines > b->lines;
    return a->has_header != b->has_header ? a->has_header : a->result.serial < b->result.serial;
}

static void explain_lack(const struct table *table, const struct cox_columns *columns, size_t lack,
                         struct cox_error *problem)
{
    const char *wanted = lack ? columns->y.items[lack - 1] : columns->x;
    const struct cox_strv *names = &table->result.names;
    if (table->result.sources[lack] == COX_NO_COLUMN)
        cox_fail(problem, EINVAL, "there is no column '%s'", wanted);
    else
        cox_fail(problem, EINVAL, "column '%s' holds no numbers", wanted);
    struct cox_buf list = {0};
    for (size_t i = 0; i < names->count && i < MAX_NAMES_SHOWN; i++)
        cox_buf_addf(&list, "%s%s", i ? ", " : "", names->items[i]);
    cox_error_hint(problem, "the columns are %s%s", cox_buf_str(&list),
                   names->count > MAX_NAMES_SHOWN ? "..." : "");
    cox_buf_free(&list);
}

const struct cox_column_table *cox_columns_best(const struct cox_columns *columns,
                                                struct cox_error *problem)
{
    const struct table *best = NULL;
    for (size_t i = 0; i < columns->table_count; i++) {
        if (!best || is_better(columns->tables[i], best, columns))
            best = columns->tables[i];
    }
    *problem = (struct cox_error){0};
    if (!best) {
        cox_fail(problem, EINVAL, "there is no whole line with a number");
        return NULL;
    }
    ssize_t lack = first_lack(best, columns);
    if (lack >= 0)
        explain_lack(best, columns, (size_t)lack, problem);
    return &best->result;
}
