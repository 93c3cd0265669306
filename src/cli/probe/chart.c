/* A braille character is two dots wide and four high, so curves are drawn on a grid of dots and
 * read out a character at a time. */
#include "cli/probe/chart.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/probe/axis.h"
#include "cli/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DOTS_WIDE = 2, DOTS_HIGH = 4, MIN_ROWS = 4, MIN_COLUMNS = 10, TEXT_ROWS = 6 };

static const char marks[] = "*+xo#@%&=~^vszwn";
static const char *const colours[] = {"36", "33", "35", "32", "34", "31",
                                      "96", "93", "95", "92", "94", "91"};

struct cell {
    unsigned char dots, curve;
};

struct chart {
    struct cox_chart_style style;
    const json_t *points, *names;
    struct cox_axis x, y;
    int rows, columns, margin;
    int dots_wide, dots_high; /* of one character */
    size_t hidden;            /* values that a logarithmic scale cannot show */
    struct cell *cells;
    struct cox_buf *out;
};

struct dot {
    int x, y; /* from the top left */
};

static double raw_value(const struct chart *chart, size_t point, size_t index)
{
    const json_t *value = json_array_get(json_array_get(chart->points, point), index);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static double y_value(const struct chart *chart, size_t point, size_t curve)
{
    double value = raw_value(chart, point, curve + 1);
    if (!chart->style.log)
        return value;
    return value > 0 ? log10(value) : NAN;
}

/* False if there is nothing to draw. */
static bool lay_out(struct chart *chart)
{
    double x[2] = {INFINITY, -INFINITY};
    double y[2] = {INFINITY, -INFINITY};
    for (size_t i = 0; i < json_array_size(chart->points); i++) {
        x[0] = fmin(x[0], raw_value(chart, i, 0));
        x[1] = fmax(x[1], raw_value(chart, i, 0));
        for (size_t curve = 0; curve < json_array_size(chart->names); curve++) {
            y[0] = fmin(y[0], y_value(chart, i, curve));
            y[1] = fmax(y[1], y_value(chart, i, curve));
            chart->hidden += chart->style.log && raw_value(chart, i, curve + 1) <= 0;
        }
    }
    if (y[0] > y[1])
        return false;
    int room = COX_MAX((int)chart->style.rows - TEXT_ROWS, MIN_ROWS);
    chart->y = cox_axis_fit(y[0], y[1], room / 3 + 1, chart->style.log, true);
    /* Every tick gets a line of its own, and all are equally far apart. */
    int gaps = COX_MAX(chart->y.ticks - 1, 1);
    chart->rows = COX_MAX((room - 1) / gaps, 1) * gaps + 1;
    for (int i = 0; i < chart->y.ticks; i++)
        chart->margin = COX_MAX(chart->margin, (int)strlen(cox_axis_label(&chart->y, i).text) + 1);
    chart->columns = COX_MAX((int)chart->style.columns - chart->margin - 2, MIN_COLUMNS);
    chart->x = cox_axis_fit(x[0], x[1], chart->columns / 10 + 1, false, false);
    return true;
}

static void set_dot(const struct chart *chart, struct dot dot, size_t curve)
{
    static const unsigned char bits[DOTS_HIGH][DOTS_WIDE] = {
        {0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    struct cell *cell =
        &chart->cells[dot.y / chart->dots_high * chart->columns + dot.x / chart->dots_wide];
    cell->dots |= bits[dot.y % chart->dots_high][dot.x % chart->dots_wide];
    cell->curve = (unsigned char)curve;
}

static void draw_line(const struct chart *chart, struct dot from, struct dot to, size_t curve)
{
    int steps = COX_MAX(abs(to.x - from.x), abs(to.y - from.y));
    set_dot(chart, to, curve);
    for (int i = 1; i < steps; i++) {
        double part = (double)i / steps;
        set_dot(chart,
                (struct dot){from.x + (int)lround(part * (to.x - from.x)),
                             from.y + (int)lround(part * (to.y - from.y))},
                curve);
    }
}

static void draw_curve(const struct chart *chart, size_t curve)
{
    int last_y =
        (chart->rows - 1) * chart->dots_high; /* from the middle of a line to that of another */
    struct dot previous = {0};
    bool connected = false;
    for (size_t i = 0; i < json_array_size(chart->points); i++) {
        double y = y_value(chart, i, curve);
        if (!isnan(y)) {
            struct dot dot = {cox_axis_place(&chart->x, raw_value(chart, i, 0),
                                             chart->columns * chart->dots_wide - 1),
                              chart->dots_high / 2 + last_y - cox_axis_place(&chart->y, y, last_y)};
            draw_line(chart, connected ? previous : dot, dot, curve);
            previous = dot;
        }
        connected = !isnan(y);
    }
}

static void add_styled(const struct chart *chart, const char *code, const char *text)
{
    if (chart->style.colour)
        cox_buf_addf(chart->out, "\x1b[%sm%s\x1b[0m", code, text);
    else
        cox_buf_add_str(chart->out, text);
}

static void add_cell(const struct chart *chart, struct cell cell)
{
    char braille[] = {(char)0xe2, (char)(0xa0 | cell.dots >> 6), (char)(0x80 | (cell.dots & 0x3f)),
                      '\0'};
    char mark[] = {marks[cell.curve % strlen(marks)], '\0'};
    if (cell.dots)
        add_styled(chart, colours[cell.curve % COX_COUNT(colours)],
                   chart->style.braille ? braille : mark);
    else
        cox_buf_add_char(chart->out, ' ');
}

static void add_rule(const struct chart *chart, const char *drawn, const char *plain)
{
    add_styled(chart, "2", chart->style.braille ? drawn : plain);
}

static void add_rows(const struct chart *chart)
{
    int rows_per_tick = (chart->rows - 1) / COX_MAX(chart->y.ticks - 1, 1);
    for (int row = 0; row < chart->rows; row++) {
        int height = chart->rows - 1 - row;
        bool has_tick = height % rows_per_tick == 0;
        struct cox_label label = cox_axis_label(&chart->y, height / rows_per_tick);
        cox_buf_addf(chart->out, "%*s ", chart->margin - 1, has_tick ? label.text : "");
        add_rule(chart, has_tick ? "┤" : "│", has_tick ? "+" : "|");
        const struct cell *cells = chart->cells + row * chart->columns;
        int end = chart->columns;
        while (end && !cells[end - 1].dots)
            end--;
        for (int column = 0; column < end; column++)
            add_cell(chart, cells[column]);
        cox_buf_add_char(chart->out, '\n');
    }
}

static int tick_column(const struct chart *chart, int tick)
{
    double value = cox_axis_tick(&chart->x, tick);
    return cox_axis_place(&chart->x, value, chart->columns * chart->dots_wide - 1) /
           chart->dots_wide;
}

static void add_x_axis(const struct chart *chart)
{
    cox_buf_addf(chart->out, "%*s", chart->margin, "");
    add_rule(chart, "└", "+");
    for (int column = 0, tick = 0; column < chart->columns; column++) {
        bool has_tick = tick < chart->x.ticks && tick_column(chart, tick) <= column;
        add_rule(chart, has_tick ? "┬" : "─", has_tick ? "+" : "-");
        tick += has_tick;
    }
    cox_buf_add_char(chart->out, '\n');
    int width = chart->margin + 1 + chart->columns;
    for (int tick = 0, used = 0; tick < chart->x.ticks; tick++) {
        struct cox_label label = cox_axis_label(&chart->x, tick);
        int length = (int)strlen(label.text);
        int start =
            COX_MIN(chart->margin + 1 + tick_column(chart, tick) - length / 2, width - length);
        if (start > used) {
            cox_buf_addf(chart->out, "%*s%s", start - used, "", label.text);
            used = start + length;
        }
    }
    cox_buf_add_char(chart->out, '\n');
}

static char *shown_name(const json_t *name, size_t width)
{
    char *raw = cox_json_to_str(name);
    char *text = cox_text_escaped(raw ? raw : "");
    cox_terminal_cut(text, width);
    free(raw);
    return text;
}

static void add_x_name(const struct chart *chart, const json_t *name)
{
    char *text = shown_name(name, (size_t)chart->columns);
    int indent = chart->margin + 1 + (chart->columns - (int)cox_terminal_width(text)) / 2;
    cox_buf_addf(chart->out, "%*s", indent, "");
    add_styled(chart, "2", text);
    cox_buf_add_char(chart->out, '\n');
    free(text);
}

/* Each curve's mark, name and latest value. */
static void add_legend(const struct chart *chart)
{
    size_t used = 0;
    for (size_t curve = 0; curve < json_array_size(chart->names); curve++) {
        size_t last = json_array_size(chart->points) - 1;
        while (last && isnan(raw_value(chart, last, curve + 1)))
            last--;
        char *name = shown_name(json_array_get(chart->names, curve), (size_t)chart->columns / 2);
        int64_t number = 0;
        char *text =
            cox_strdupf(" %s%s = %.6g", cox_parse_int(name, 1, INT32_MAX, &number) ? "column " : "",
                        name, raw_value(chart, last, curve + 1));
        size_t width = cox_terminal_width(text) + 1;
        if (used && used + 3 + width > chart->style.columns) {
            cox_buf_add_char(chart->out, '\n');
            used = 0;
        }
        int indent = used ? 3 : chart->margin + 1;
        cox_buf_addf(chart->out, "%*s", indent, "");
        add_cell(chart, (struct cell){.dots = 0x36, .curve = (unsigned char)curve});
        cox_buf_add_str(chart->out, text);
        used += (size_t)indent + width;
        free(text);
        free(name);
    }
    cox_buf_add_char(chart->out, '\n');
}

static void add_title(const struct chart *chart, const char *title, int64_t rows)
{
    char *text = cox_text_escaped(title);
    cox_terminal_cut(text, chart->style.columns / 2);
    add_styled(chart, "1", text);
    if (rows >= 0)
        cox_buf_addf(chart->out, "  %lld row%s", (long long)rows, cox_plural((uint64_t)rows));
    if (chart->hidden)
        cox_buf_add_str(chart->out, "; 0 and below left out");
    cox_buf_add_char(chart->out, '\n');
    free(text);
}

void cox_chart_draw(const json_t *plot, const char *title, struct cox_chart_style style,
                    struct cox_buf *out)
{
    struct chart chart = {.style = style,
                          .points = json_object_get(plot, "points"),
                          .names = json_object_get(plot, "y"),
                          .dots_wide = style.braille ? DOTS_WIDE : 1,
                          .dots_high = style.braille ? DOTS_HIGH : 1,
                          .out = out};
    bool has_values = lay_out(&chart);
    add_title(&chart, title, cox_json_int(plot, "rows", -1));
    if (!has_values) {
        char *note = cox_json_dup(plot, "note");
        cox_text_escape(out, note ? note : "there is no value to draw");
        cox_buf_add_char(out, '\n');
        free(note);
        return;
    }
    chart.cells = cox_alloc((size_t)chart.rows * (size_t)chart.columns, sizeof(*chart.cells));
    for (size_t curve = json_array_size(chart.names); curve > 0; curve--)
        draw_curve(&chart, curve - 1);
    add_rows(&chart);
    add_x_axis(&chart);
    add_x_name(&chart, json_object_get(plot, "x"));
    add_legend(&chart);
    free(chart.cells);
}
