/* A table is read in two steps. First each of its first lines is tried as the header, with each
 * delimiter, and the likeliest is kept. Then the rows are read strictly by that choice, so that a
 * wrong one ends in an error, never in shifted values. */
#include "model/sweep.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/csv.h"
#include "model/encoding.h"
#include "model/placeholder.h"
#include "model/task.h"
#include "model/warning.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_TITLE_LINES = 100 };

struct candidate {
    struct cox_csv start;
    size_t matches; /* of wanted names */
    bool fits;      /* it has several columns, and the next row as many */
    size_t width;
};

/* A kind of row that is worth one warning for the whole file. */
struct oddity {
    size_t first_line, count;
};

struct table {
    struct cox_sweep *sweep;
    struct cox_csv csv;
    struct cox_record header, row;
    bool named[COX_MAX_COLUMNS];
    size_t width; /* up to the last named column */
    struct oddity repeated_header, decoration, unnamed_value, comment, partial, unsplit;
};

static void warn_if_not_utf8(struct cox_sweep *sweep, const struct cox_buf *text)
{
    for (size_t at = 0; at < text->size;) {
        uint32_t c = 0;
        size_t length = (unsigned char)text->data[at] < 0x80
                            ? 1
                            : cox_utf8_decode(text->data + at, text->size - at, &c);
        if (!length) {
            cox_warn(sweep->warnings,
                     "%s:%zu: this is not UTF-8; the job gets the bytes as they are", sweep->file,
                     cox_line_number(text->data, text->data + at));
            return;
        }
        at += length;
    }
}

static int make_plain(struct cox_sweep *sweep, struct cox_buf *text, struct cox_error *err)
{
    const char *document = cox_encoding_document(text);
    if (document) {
        cox_fail(err, EINVAL, "'%s' is %s", sweep->file, document);
        return cox_error_hint(err, "save it as plain text; from a spreadsheet, as CSV");
    }
    if (cox_encoding_to_utf8(text, err) < 0)
        return cox_error_prefix(err, "cannot read '%s'", sweep->file);
    cox_encoding_unix_lines(text, true);
    const char *start = cox_buf_str(text);
    if (strlen(start) < text->size)
        return cox_fail(err, EINVAL, "%s:%zu: there is a NUL byte, so this is not a text file",
                        sweep->file, cox_line_number(start, start + strlen(start)));
    warn_if_not_utf8(sweep, text);
    cox_buf_reserve(&sweep->rows, text->size + 1);
    return 0;
}

static int count_row(struct cox_sweep *sweep, struct cox_error *err)
{
    if (sweep->row_count++ < COX_MAX_TASKS)
        return 0;
    return cox_fail(err, E2BIG, "the file is over the limit of %d rows", COX_MAX_TASKS);
}

int cox_sweep_read_lines(struct cox_sweep *sweep, struct cox_buf *text, struct cox_error *err)
{
    if (make_plain(sweep, text, err) < 0)
        return -1;
    cox_strv_add(&sweep->columns, COX_LINE_COLUMN);
    size_t line = 1;
    for (const char *at = cox_buf_str(text); *at; at += *at == '\n', line++) {
        size_t length = strcspn(at, "\n");
        if (length > COX_MAX_ROW_BYTES)
            return cox_fail(err, E2BIG, "%s:%zu: the line is over the limit of %d bytes",
                            sweep->file, line, COX_MAX_ROW_BYTES);
        if (strspn(at, " \t") < length) {
            if (count_row(sweep, err) < 0)
                return cox_error_prefix(err, "%s:%zu", sweep->file, line);
            cox_buf_add(&sweep->rows, at, length);
            cox_buf_add_char(&sweep->rows, '\0');
        }
        at += length;
    }
    return sweep->row_count ? 0 : cox_fail(err, EINVAL, "'%s' has no lines", sweep->file);
}

static const char *next_cell(const char *cell)
{
    return cell + strlen(cell) + 1;
}

/* A header's cell without the blanks, breaking or not, that nobody sees around it. */
static char *column_name(const char *cell)
{
    while (*cell == ' ' || cox_starts_with(cell, "\xc2\xa0"))
        cell += *cell == ' ' ? 1 : 2;
    char *name = cox_strdup(cell);
    while (cox_ends_with(name, " ") || cox_ends_with(name, "\xc2\xa0"))
        name[strlen(name) - (cox_ends_with(name, " ") ? 1 : 2)] = '\0';
    return name;
}

/* Case is ignored here; the caller sees to a name that has other capitals than the command's. */
static size_t count_matches(const struct cox_record *record, const struct cox_strv *wanted)
{
    size_t matches = 0;
    const char *cell = record->cells.data;
    for (size_t i = 0; i < COX_MIN(record->filled, COX_MAX_COLUMNS); i++, cell = next_cell(cell)) {
        char *name = column_name(cell);
        char *variable = cox_value_variable(name);
        for (size_t k = 0; k < wanted->count; k++)
            matches += strcasecmp(variable, wanted->items[k]) == 0;
        free(variable);
        free(name);
    }
    return matches;
}

/* Its width is 0 if no header could start there. */
static struct candidate try_header(struct table *table, struct cox_csv start)
{
    struct candidate candidate = {.start = start};
    struct cox_error ignored;
    if (cox_csv_next(&start, &table->header, &ignored) <= 0)
        return candidate;
    candidate.width = table->header.count;
    candidate.matches = count_matches(&table->header, table->sweep->wanted);
    candidate.fits = table->header.count > 1 && cox_csv_next(&start, &table->row, &ignored) > 0 &&
                     table->row.count >= table->header.filled &&
                     table->row.filled <= table->header.filled;
    return candidate;
}

static bool is_likelier(const struct candidate *a, const struct candidate *b, bool same_line)
{
    if (a->matches != b->matches)
        return a->matches > b->matches;
    if (!same_line) /* only the names can show that the header is not the first line */
        return a->matches && a->fits && !b->fits;
    return a->fits != b->fits ? a->fits : a->width > b->width;
}

/* The likeliest reading of the line at `start`, whose delimiter is 0 unless the file names it. */
static struct candidate best_of_line(struct table *table, struct cox_csv start)
{
    const char named[] = {start.delimiter, '\0'};
    struct candidate best = {.start = start};
    for (const char *delimiter = *named ? named : "\t;,| "; *delimiter; delimiter++) {
        start.delimiter = *delimiter;
        struct candidate candidate = try_header(table, start);
        /* Bars and blanks are more often text than delimiters. */
        bool credible = *named || !strchr("| ", *delimiter) || candidate.matches > best.matches;
        if (credible && is_likelier(&candidate, &best, true))
            best = candidate;
    }
    return best;
}

static void skip_line(struct cox_csv *csv)
{
    csv->at += strcspn(csv->at, "\n");
    csv->at += *csv->at == '\n';
    csv->line++;
}

static void skip_empty_lines(struct cox_csv *csv)
{
    for (size_t blank = 0; (blank = strspn(csv->at, " \t,;\"")), csv->at[blank] == '\n';)
        skip_line(csv);
}

/* Excel's own way to name the delimiter: a first line of sep=; */
static void read_separator_line(struct cox_csv *csv)
{
    const char *at = csv->at + (*csv->at == '"');
    if (strncasecmp(at, "sep=", 4) == 0 && at[4] && strchr(",;\t|: ", at[4]) &&
        at[5 + strspn(at + 5, "\" \t,;")] == '\n') {
        csv->delimiter = at[4];
        skip_line(csv);
    }
}

static struct candidate find_header(struct table *table, struct cox_csv at)
{
    struct candidate best = best_of_line(table, at);
    for (size_t i = 0; i < MAX_TITLE_LINES && *at.at && table->sweep->wanted->count; i++) {
        struct cox_csv uncommented = at; /* NumPy writes its header as a comment */
        uncommented.at += *at.at == '#' ? 1 + strspn(at.at + 1, " ") : 0;
        struct candidate candidate = best_of_line(table, uncommented);
        if (is_likelier(&candidate, &best, false))
            best = candidate;
        skip_line(&at);
        skip_empty_lines(&at);
    }
    return best;
}

static bool is_all_numbers(const struct cox_record *record)
{
    const char *cell = record->cells.data;
    for (size_t i = 0; i < record->filled; i++, cell = next_cell(cell)) {
        if (cell[strspn(cell, "0123456789+-.,eE")] || (*cell && !strpbrk(cell, "0123456789")))
            return false;
    }
    return true;
}

/* With no name to go by, the first line is the header only if it looks like one. */
static int check_unconfirmed_header(struct table *table, struct cox_error *err)
{
    if (is_all_numbers(&table->header)) {
        cox_fail(err, EINVAL, "these are numbers, not the names of columns");
        return cox_error_hint(err, "add a first line of names, or use --each-line");
    }
    if (table->sweep->columns.count > 1)
        return 0;
    struct cox_csv next = {.at = table->csv.at};
    bool wider = false;
    for (size_t i = 0; i < MAX_TITLE_LINES && !wider; i++, skip_line(&next)) {
        for (const char *delimiter = "\t;,"; *delimiter; delimiter++) {
            struct cox_csv trial = {.at = next.at, .delimiter = *delimiter};
            wider |= cox_csv_next(&trial, &table->row, err) > 0 && table->row.filled > table->width;
        }
    }
    if (!wider)
        return 0;
    cox_fail(err, EINVAL, "cannot tell whether this line is a title or the only column's name");
    return cox_error_hint(
        err, "no {column} of the command is in the file; use one, or remove the title");
}

static int name_columns(struct table *table, struct cox_error *err)
{
    struct cox_strv *columns = &table->sweep->columns;
    table->width = table->header.filled;
    if (table->width > COX_MAX_COLUMNS)
        return cox_fail(err, E2BIG, "the file is over the limit of %d columns", COX_MAX_COLUMNS);
    const char *cell = table->header.cells.data;
    for (size_t i = 0; i < table->width; i++, cell = next_cell(cell)) {
        char *name = column_name(cell);
        table->named[i] = *name;
        if (!*name) {
            free(name);
            continue;
        }
        cox_strv_take(columns, name);
        for (size_t k = 0; k + 1 < columns->count; k++) {
            if (cox_streq(columns->items[k], name))
                return cox_fail(err, EINVAL, "two columns are named '%.80s'", name);
        }
    }
    return columns->count ? 0 : cox_fail(err, EINVAL, "no column has a name");
}

static int read_header(struct table *table, const struct candidate *chosen, struct cox_error *err)
{
    table->csv = chosen->start;
    if (!table->csv.delimiter)
        table->csv.delimiter = ',';
    if (cox_csv_next(&table->csv, &table->header, err) < 0 || name_columns(table, err) < 0)
        return -1;
    if (table->header.count == 1)
        table->csv.delimiter = '\n';
    return chosen->matches ? 0 : check_unconfirmed_header(table, err);
}

static void note(struct oddity *oddity, size_t line)
{
    if (!oddity->count++)
        oddity->first_line = line;
}

static bool repeats_header(const struct table *table)
{
    if (table->width == 1 || table->row.filled != table->width)
        return false;
    const char *name = table->header.cells.data;
    const char *cell = table->row.cells.data;
    for (size_t i = 0; i < table->width; i++, name = next_cell(name), cell = next_cell(cell)) {
        if (!cox_streq(name, cell))
            return false;
    }
    return true;
}

/* The |---|---| under a header, or the ``` around a table that was copied from Markdown. */
static bool is_decoration(const struct table *table)
{
    const struct cox_record *row = &table->row;
    if (row->filled == 1 && cox_streq(row->cells.data, "```"))
        return true;
    if (row->line != table->header.line + 1)
        return false;
    const char *cell = row->cells.data;
    for (size_t i = 0; i < row->filled; i++, cell = next_cell(cell)) {
        if (*cell && (cell[strspn(cell, "-:")] || !strstr(cell, "---")))
            return false;
    }
    return true;
}

static int ragged(const struct table *table, struct cox_error *err)
{
    bool more = table->row.filled > table->width;
    size_t count = more ? table->row.filled : table->row.count;
    cox_fail(err, EINVAL, "the row has %zu value%s, but the header in line %zu has %zu", count,
             cox_plural(count), table->header.line, table->width);
    if (more)
        return cox_error_hint(err, "a value that holds the delimiter must be in double quotes");
    return cox_error_hint(err,
                          "an empty value still needs its delimiter; notes go above the header");
}

static int add_row(struct table *table, struct cox_error *err)
{
    const struct cox_record *row = &table->row;
    if (is_decoration(table)) {
        note(&table->decoration, row->line);
        return 0;
    }
    if (row->filled > table->width || row->count < table->width)
        return ragged(table, err);
    if (repeats_header(table)) {
        note(&table->repeated_header, row->line);
        return 0;
    }
    const char *cell = row->cells.data;
    if (*cell == '#')
        note(&table->comment, row->line);
    if (table->csv.delimiter == '\n' && strpbrk(cell, ",;\t"))
        note(&table->unsplit, row->line);
    bool unnamed = false;
    bool partial = false;
    for (size_t i = 0; i < table->width; i++) {
        const char *next = next_cell(cell);
        if (table->named[i])
            cox_buf_add(&table->sweep->rows, cell, (size_t)(next - cell));
        unnamed |= *cell && !table->named[i];
        partial |= !*cell && table->named[i];
        cell = next;
    }
    if (unnamed)
        note(&table->unnamed_value, row->line);
    if (partial)
        note(&table->partial, row->line);
    return count_row(table->sweep, err);
}

static void report(const struct table *table, const struct oddity *oddity, const char *text)
{
    const struct cox_sweep *sweep = table->sweep;
    if (oddity->count == 1)
        cox_warn(sweep->warnings, "%s:%zu: %s", sweep->file, oddity->first_line, text);
    else if (oddity->count)
        cox_warn(sweep->warnings, "%s:%zu: %s (and so in %zu more)", sweep->file,
                 oddity->first_line, text, oddity->count - 1);
}

static int read_table(struct table *table, const char *text, struct cox_error *err)
{
    struct cox_sweep *sweep = table->sweep;
    struct cox_csv top = {.at = text, .line = 1};
    skip_empty_lines(&top);
    read_separator_line(&top);
    skip_empty_lines(&top);
    if (!top.at[strspn(top.at, " \t,;\"")])
        return cox_fail(err, EINVAL, "'%s' is empty", sweep->file);
    struct candidate chosen = find_header(table, top);
    if (read_header(table, &chosen, err) < 0)
        return cox_error_prefix(err, "%s:%zu", sweep->file, chosen.start.line);
    if (chosen.start.line > top.line)
        cox_warn(sweep->warnings, "%s:%zu: this is the header; the lines above it are skipped",
                 sweep->file, chosen.start.line);

    for (int result; (result = cox_csv_next(&table->csv, &table->row, err));) {
        if (result < 0 || add_row(table, err) < 0)
            return cox_error_prefix(err, "%s:%zu", sweep->file, table->row.line);
    }
    if (!sweep->row_count)
        return cox_fail(err, EINVAL, "'%s' has a header but no rows", sweep->file);
    report(table, &table->repeated_header, "this line repeats the header, and is skipped");
    report(table, &table->decoration, "this line is Markdown, not a row, and is skipped");
    report(table, &table->unnamed_value, "a value is left out, since its column has no name");
    report(table, &table->comment, "this row starts with '#', but is run like any other");
    report(table, &table->partial, "this row has an empty value, and is run with it");
    report(table, &table->unsplit, "the header has one column, so this whole row is one value");
    return 0;
}

int cox_sweep_read_table(struct cox_sweep *sweep, struct cox_buf *text, struct cox_error *err)
{
    if (make_plain(sweep, text, err) < 0)
        return -1;
    struct table table = {.sweep = sweep};
    int result = read_table(&table, cox_buf_str(text), err);
    cox_buf_free(&table.header.cells);
    cox_buf_free(&table.row.cells);
    return result;
}
