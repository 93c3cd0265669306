#include "cli/table.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GAP = 2, NARROWEST_CUT = 12, MAX_CELL_BYTES = 8192 };

struct cell {
    char *text; /* escaped */
    size_t width;
    enum cox_colour colour;
};

struct cox_table {
    const struct cox_column *columns;
    size_t column_count;
    size_t *widths; /* 0 for a column that is left out */
    struct cell *cells;
    size_t cell_count, cell_capacity;
    bool started;
};

struct cox_table *cox_table_create(const struct cox_column *columns, size_t count)
{
    struct cox_table *table = cox_alloc(1, sizeof(*table));
    table->columns = columns;
    table->column_count = count;
    table->widths = cox_alloc(count, sizeof(*table->widths));
    return table;
}

void cox_table_add(struct cox_table *table, enum cox_colour colour, const char *fmt, ...)
{
    char text[MAX_CELL_BYTES];
    va_list args;
    va_start(args, fmt);
    if (vsnprintf(text, sizeof(text), fmt, args) >= (int)sizeof(text))
        memcpy(text + sizeof(text) - sizeof("..."), "...", sizeof("..."));
    va_end(args);
    if (table->cell_count == table->cell_capacity) {
        table->cell_capacity = table->cell_capacity * 2 + 64;
        table->cells = cox_realloc(table->cells, table->cell_capacity, sizeof(*table->cells));
    }
    char *escaped = cox_text_escaped(text);
    table->cells[table->cell_count++] = (struct cell){escaped, cox_terminal_width(escaped), colour};
}

void cox_table_add_field(struct cox_table *table, enum cox_colour colour, const json_t *object,
                         const char *key)
{
    char *text = cox_json_dup(object, key);
    cox_table_add(table, colour, "%s", text ? text : "");
    free(text);
}

static void measure(struct cox_table *table)
{
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t *width = &table->widths[i % table->column_count];
        *width = COX_MAX(*width, table->cells[i].width);
    }
    for (size_t i = 0; i < table->column_count; i++) {
        const struct cox_column *column = &table->columns[i];
        if (column->title && (table->widths[i] || !column->optional))
            table->widths[i] = COX_MAX(table->widths[i], strlen(column->title));
    }
}

/* Take from the widest of the columns that may be cut until the rows fit. */
static void fit(struct cox_table *table, size_t room)
{
    size_t total = 0;
    for (size_t i = 0; i < table->column_count; i++)
        total += table->widths[i] ? table->widths[i] + GAP : 0;
    for (; total > room + GAP; total--) {
        size_t *widest = NULL;
        for (size_t i = 0; i < table->column_count; i++) {
            if (table->columns[i].cut && table->widths[i] > (widest ? *widest : NARROWEST_CUT))
                widest = &table->widths[i];
        }
        if (!widest)
            return;
        --*widest;
    }
}

/* Blanks are owed rather than written, so that no line ends in any. */
static void print_row(const struct cox_table *table, struct cell *cells)
{
    size_t owed = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        struct cell *cell = &cells[i];
        if (!table->widths[i])
            continue;
        if (cell->width > table->widths[i])
            cell->width = cox_terminal_cut(cell->text, table->widths[i]);
        size_t slack = table->widths[i] - cell->width;
        owed += table->columns[i].right ? slack : 0;
        if (*cell->text) {
            printf("%*s", (int)owed, "");
            cox_print_text(stdout, cell->colour, cell->text);
            owed = 0;
        }
        owed += GAP + (table->columns[i].right ? 0 : slack);
    }
    putchar('\n');
}

static void print_heading(const struct cox_table *table)
{
    struct cell *cells = cox_alloc(table->column_count, sizeof(*cells));
    for (size_t i = 0; i < table->column_count; i++) {
        char *title = cox_strdup(table->columns[i].title ? table->columns[i].title : "");
        cells[i] = (struct cell){title, strlen(title), COX_BOLD};
    }
    print_row(table, cells);
    for (size_t i = 0; i < table->column_count; i++)
        free(cells[i].text);
    free(cells);
}

void cox_table_flush(struct cox_table *table)
{
    if (!table->cell_count)
        return;
    measure(table);
    struct cox_terminal_size size;
    if (cox_terminal_size(STDOUT_FILENO, &size))
        fit(table, size.columns);
    if (!table->started && table->columns[0].title)
        print_heading(table);
    table->started = true;
    for (size_t i = 0; i + table->column_count <= table->cell_count; i += table->column_count)
        print_row(table, &table->cells[i]);
    while (table->cell_count)
        free(table->cells[--table->cell_count].text);
}

void cox_table_finish(struct cox_table *table)
{
    cox_table_flush(table);
    free(table->cells);
    free(table->widths);
    free(table);
}
