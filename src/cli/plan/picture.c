/* Pictures in characters. A schedule of few subtasks is drawn as named blocks, on axes that are
 * stretched where they must be so that even the smallest has a cell. */
#include "cli/plan/picture.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_ROWS = 8, PROFILE_ROWS = 6, MOST_ROWS = 16, MOST_BLOCKS = 100 };
enum { BUSY = '=', PARTLY_BUSY = '_', IDLE = '.' };

struct cell {
    char mark;        /* or 0 for none */
    const char *name; /* of a subtask, to be written from here on */
    size_t name_room;
};

struct canvas {
    size_t rows, columns;
    size_t used_columns;
    struct cell *cells;     /* row 0 is the lowest */
    double tops[MOST_ROWS]; /* the CPUs at a row's upper edge, or 0 where that is not said */
    bool is_profile;
};

/* The values at which blocks begin or end, and the cell boundary that each is drawn at. */
struct axis {
    int64_t edges[2 * MOST_BLOCKS + 1];
    size_t places[2 * MOST_BLOCKS + 1];
    size_t count;
};

int64_t cox_picture_span_ms(const struct cox_plan *plan, enum cox_scenario scenario)
{
    int64_t shortest_ms = plan->estimates[COX_RESERVED_PARALLEL].time_ms;
    int64_t longest_ms = plan->estimates[COX_JOB_PER_SUBTASK].time_ms;
    bool shared = longest_ms / COX_MOST_SQUEEZE <= shortest_ms;
    return COX_MAX(shared ? longest_ms : plan->estimates[scenario].time_ms, 1);
}

static size_t edge_index(const struct axis *axis, int64_t value)
{
    size_t index = 0;
    while (index < axis->count && axis->edges[index] < value)
        index++;
    return index;
}

static void add_edge(struct axis *axis, int64_t value)
{
    size_t index = edge_index(axis, value);
    if (index < axis->count && axis->edges[index] == value)
        return;
    memmove(&axis->edges[index + 1], &axis->edges[index], (axis->count - index) * sizeof(value));
    axis->edges[index] = value;
    axis->count++;
}

/* There are at least as many `cells` as gaps between edges. */
static void place_edges(struct axis *axis, int64_t span, size_t cells)
{
    for (size_t i = 1; i < axis->count; i++) {
        size_t ideal = (size_t)llround((double)axis->edges[i] / (double)span * (double)cells);
        size_t latest = cells - (axis->count - 1 - i);
        axis->places[i] = COX_MIN(COX_MAX(ideal, axis->places[i - 1] + 1), latest);
    }
}

static size_t place_of(const struct axis *axis, int64_t value)
{
    return axis->places[edge_index(axis, value)];
}

/* With no `name` it is a hold. */
static void paint(struct canvas *canvas, const struct axis *times, const struct axis *cpus,
                  const struct cox_block *block, const char *name)
{
    size_t left = place_of(times, block->start_ms);
    size_t width = place_of(times, block->end_ms) - left;
    size_t top = place_of(cpus, block->first_cpu + block->cpus);
    for (size_t row = place_of(cpus, block->first_cpu); row < top && width; row++) {
        struct cell *cells = &canvas->cells[row * canvas->columns + left];
        for (size_t i = 0; i < width; i++)
            cells[i].mark = name ? BUSY : IDLE;
        if (!name)
            continue;
        cells[0].mark = '[';
        cells[width - 1].mark = width > 1 ? ']' : '|';
        if (row + 1 == top && width > 2)
            cells[1] = (struct cell){BUSY, name, width - 2};
    }
}

/* False, with nothing drawn, if they would not fit. */
static bool draw_blocks(struct canvas *canvas, const struct cox_graph *graph,
                        const struct cox_schedule *schedule, int64_t span_ms)
{
    if (schedule->run_count > MOST_BLOCKS)
        return false;
    struct axis times = {.count = 1};
    struct axis cpus = {.count = 1};
    for (size_t i = 0; i < schedule->run_count; i++) {
        const struct cox_block *run = &schedule->runs[i];
        add_edge(&times, run->start_ms);
        add_edge(&times, run->end_ms);
        add_edge(&cpus, run->first_cpu + run->cpus);
    }
    if (cpus.count - 1 > MOST_ROWS || times.count - 1 > canvas->columns / 2)
        return false;
    canvas->rows = COX_MAX((size_t)COX_MIN(schedule->peak_cpus, USUAL_ROWS), cpus.count - 1);
    place_edges(&times, span_ms, canvas->columns);
    place_edges(&cpus, schedule->peak_cpus, canvas->rows);
    canvas->used_columns = times.places[times.count - 1];
    for (size_t i = 1; i < cpus.count; i++)
        canvas->tops[cpus.places[i] - 1] = (double)cpus.edges[i];
    for (size_t i = 0; i < schedule->hold_count; i++)
        paint(canvas, &times, &cpus, &schedule->holds[i], NULL);
    for (size_t i = 0; i < schedule->run_count; i++)
        paint(canvas, &times, &cpus, &schedule->runs[i], graph->subtasks[i].name);
    return true;
}

/* Both are in rows. Whatever is in use shows in the lowest, however little it is. */
static char profile_mark(double busy, double held, size_t row)
{
    if (busy - (double)row >= 0.75)
        return BUSY;
    if (busy - (double)row >= 0.25 || (!row && busy > 0))
        return PARTLY_BUSY;
    return held - (double)row >= 0.5 || (!row && held > 0) ? IDLE : 0;
}

static void draw_profile(struct canvas *canvas, const struct cox_schedule *schedule,
                         int64_t span_ms)
{
    size_t columns = canvas->columns;
    double *busy = cox_blocks_profile(schedule->runs, schedule->run_count, span_ms, columns);
    double *held = cox_blocks_profile(schedule->holds, schedule->hold_count, span_ms, columns);
    double top = 1;
    for (size_t i = 0; i < columns; i++)
        top = fmax(top, ceil(held[i] - 1e-3));
    canvas->is_profile = true;
    canvas->rows = PROFILE_ROWS;
    canvas->used_columns =
        (size_t)ceil((double)schedule->time_ms / (double)span_ms * (double)columns);
    canvas->tops[PROFILE_ROWS - 1] = top;
    double scale = PROFILE_ROWS / top;
    for (size_t row = 0; row < PROFILE_ROWS; row++) {
        for (size_t i = 0; i < canvas->used_columns; i++)
            canvas->cells[row * columns + i].mark =
                profile_mark(busy[i] * scale, held[i] * scale, row);
    }
    free(busy);
    free(held);
}

/* Append as much of `text` as fits, and return the columns that it takes. */
static size_t add_fitted(struct cox_buf *out, const char *text, size_t room)
{
    struct cox_buf escaped = {0};
    cox_text_escape(&escaped, text);
    size_t width = cox_terminal_cut(escaped.data, room);
    bool shown = width <= room && !cox_streq(escaped.data, "..");
    if (shown)
        cox_buf_add_str(out, escaped.data);
    cox_buf_free(&escaped);
    return shown ? width : 0;
}

static void add_cells(struct cox_buf *out, const struct cell *cells, size_t count, bool colour)
{
    while (count && !cells[count - 1].mark)
        count--;
    const char *last_ink = NULL;
    for (size_t i = 0; i < count;) {
        const char *ink = cells[i].mark == IDLE ? "\033[33m" : "\033[36m";
        if (colour && ink != last_ink)
            cox_buf_add_str(out, ink);
        last_ink = ink;
        size_t width = cells[i].name ? add_fitted(out, cells[i].name, cells[i].name_room) : 0;
        if (!width)
            cox_buf_add_char(out, (char)(cells[i].mark ? cells[i].mark : ' '));
        i += COX_MAX(width, 1U);
    }
    cox_buf_add_str(out, colour && count ? "\033[0m\n" : "\n");
}

static void add_canvas(struct cox_buf *out, const struct canvas *canvas, int margin,
                       int64_t time_ms, bool colour)
{
    for (size_t row = canvas->rows; row-- > 0;) {
        double top = canvas->tops[row];
        cox_buf_addf(out, "%*s |", margin, top > 0 ? cox_figure_label(top).text : "");
        add_cells(out, &canvas->cells[row * canvas->columns], canvas->used_columns, colour);
    }
    struct cox_label end = cox_figure_label((double)time_ms / 1000);
    cox_buf_addf(out, "%*s +", margin, "0");
    for (size_t i = strlen(end.text) + strlen("> s "); i < canvas->used_columns; i++)
        cox_buf_add_char(out, '-');
    cox_buf_addf(out, "> %s s\n", end.text);
}

static void add_title(struct cox_buf *out, enum cox_scenario scenario, bool is_profile,
                      size_t columns, bool colour)
{
    char *title = cox_strdupf("%s: %s%s", cox_scenario_name(scenario),
                              cox_scenario_summary(scenario), is_profile ? " (mean CPUs)" : "");
    cox_buf_add_str(out, colour ? "\n\033[1m" : "\n");
    add_fitted(out, title, columns);
    cox_buf_add_str(out, colour ? "\033[0m\n" : "\n");
    free(title);
}

void cox_plan_draw_text(const struct cox_plan *plan, size_t columns, bool colour,
                        struct cox_buf *out)
{
    double most_cpus = (double)plan->estimates[COX_RESERVED_PARALLEL].peak_cpus;
    size_t margin = strlen(cox_figure_label(most_cpus).text) + 1;
    cox_buf_addf(out, "CPUs over time: %c busy, %c held but idle\n", BUSY, IDLE);
    for (enum cox_scenario scenario = 0; scenario < COX_SCENARIO_COUNT; scenario++) {
        struct cox_schedule *schedule =
            cox_schedule_create(plan->graph, scenario, plan->prices->theta_ms);
        struct canvas canvas = {.columns = columns - margin - strlen(" |")};
        canvas.cells = cox_alloc(MOST_ROWS * canvas.columns, sizeof(*canvas.cells));
        int64_t span_ms = cox_picture_span_ms(plan, scenario);
        if (!draw_blocks(&canvas, plan->graph, schedule, span_ms))
            draw_profile(&canvas, schedule, span_ms);
        add_title(out, scenario, canvas.is_profile, columns, colour);
        add_canvas(out, &canvas, (int)margin, schedule->time_ms, colour);
        free(canvas.cells);
        cox_schedule_destroy(schedule);
    }
}
