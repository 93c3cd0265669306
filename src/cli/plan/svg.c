/* The pictures as one SVG file. Where all have the same scales, the area of each is its xi. */
#include "cli/plan/picture.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 960, LEFT = 80, PLOT_WIDTH = 840, PLOT_HEIGHT = 120, HEAD = 64, PANEL = 184 };
enum { MOST_BLOCKS = 500, LETTER_WIDTH = 7, LINE_HEIGHT = 12, SLICE_WIDTH = 2 };

static const char style[] =
    "<style>\n"
    "svg{font:12px sans-serif;--paper:#fff;--ink:#1c2430;--busy:#2467b3;--idle:#f2d49b}\n"
    "@media(prefers-color-scheme:dark){svg{--paper:#14181f;--ink:#dde3ec;--idle:#6b5526}}\n"
    /* Each colour is given twice, for programs that know no variables. */
    ".paper{fill:#fff;fill:var(--paper)}text{fill:#1c2430;fill:var(--ink)}\n"
    ".idle{fill:#f2d49b;fill:var(--idle)}.busy{fill:#2467b3}\n"
    ".apart{stroke:#fff;stroke:var(--paper)}.axis{fill:none;stroke:#8792a2}\n"
    ".name{fill:#fff;font:11px monospace;pointer-events:none}.title{font-weight:bold}\n"
    "</style>\n";

/* A panel's origin is its lower left corner. */
struct scale {
    int64_t span_ms;
    double top_cpus;
};

static double x_of(struct scale scale, int64_t time_ms)
{
    return (double)time_ms / (double)scale.span_ms * PLOT_WIDTH;
}

static double height_of(struct scale scale, double cpus)
{
    return cpus / scale.top_cpus * PLOT_HEIGHT;
}

/* `text` has been escaped as for a terminal, which leaves only these that XML does not allow. */
static void add_xml(struct cox_buf *out, const char *text)
{
    for (; *text; text++) {
        if (cox_starts_with(text, "\xef\xbf\xbe") || cox_starts_with(text, "\xef\xbf\xbf")) {
            cox_buf_add_char(out, '?');
            text += 2;
        } else if (strchr("&<>", *text)) {
            cox_buf_addf(out, "&#%d;", *text);
        } else {
            cox_buf_add_char(out, *text);
        }
    }
}

/* With no `subtask` it is a hold. */
static void add_block(struct cox_buf *out, struct scale scale, const struct cox_block *block,
                      const struct cox_subtask *subtask)
{
    double x = x_of(scale, block->start_ms);
    double y = -height_of(scale, (double)(block->first_cpu + block->cpus));
    double width = x_of(scale, block->end_ms) - x;
    double height = height_of(scale, (double)block->cpus);
    const char *kind = !subtask ? "idle" : fmin(width, height) > 3 ? "busy apart" : "busy";
    cox_buf_addf(out, "<rect class='%s' x='%.2f' y='%.2f' width='%.2f' height='%.2f'%s", kind, x, y,
                 fmax(width, 0.5), fmax(height, 0.5), subtask ? "><title>" : "/>\n");
    if (!subtask)
        return;
    char *name = cox_text_escaped(subtask->name);
    add_xml(out, name);
    cox_buf_addf(out, ": %lld CPU%s from %s to %s s</title></rect>\n", (long long)block->cpus,
                 cox_plural((uint64_t)block->cpus),
                 cox_figure_label((double)block->start_ms / 1000).text,
                 cox_figure_label((double)block->end_ms / 1000).text);
    size_t room = (size_t)fmax((width - 4) / LETTER_WIDTH, 0);
    if (height >= LINE_HEIGHT && cox_terminal_cut(name, room) <= room && !cox_streq(name, "..")) {
        cox_buf_addf(out, "<text class='name' x='%.2f' y='%.2f'>", x + 3, y + height / 2 + 4);
        add_xml(out, name);
        cox_buf_add_str(out, "</text>\n");
    }
    free(name);
}

static void add_outline(struct cox_buf *out, struct scale scale, const double *means,
                        const char *kind)
{
    cox_buf_addf(out, "<path class='%s' d='M0 0", kind);
    for (size_t i = 0; i < PLOT_WIDTH / SLICE_WIDTH; i++)
        cox_buf_addf(out, "V%.1fh%d", means[i] > 0 ? -fmax(height_of(scale, means[i]), 1) : 0,
                     SLICE_WIDTH);
    cox_buf_add_str(out, "V0z'/>\n");
}

static void add_profile(struct cox_buf *out, struct scale scale,
                        const struct cox_schedule *schedule)
{
    size_t slices = PLOT_WIDTH / SLICE_WIDTH;
    double *held = cox_blocks_profile(schedule->holds, schedule->hold_count, scale.span_ms, slices);
    double *busy = cox_blocks_profile(schedule->runs, schedule->run_count, scale.span_ms, slices);
    add_outline(out, scale, held, "idle");
    add_outline(out, scale, busy, "busy");
    free(held);
    free(busy);
}

static void add_axes(struct cox_buf *out, struct scale scale)
{
    cox_buf_addf(out, "<path class='axis' d='M0 %dV0H%d'/>\n", -PLOT_HEIGHT, PLOT_WIDTH);
    cox_buf_addf(out, "<text x='-6' y='%d' text-anchor='end'>%s</text>\n", 10 - PLOT_HEIGHT,
                 cox_figure_label(scale.top_cpus).text);
    cox_buf_addf(out, "<text x='-6' y='%d' text-anchor='end'>CPUs</text>\n", 24 - PLOT_HEIGHT);
    int64_t step_ms = 1;
    for (int i = 0; scale.span_ms / step_ms > 8; i++) /* 1, 2, 5, 10... */
        step_ms = i % 3 == 1 ? step_ms / 2 * 5 : step_ms * 2;
    for (int64_t i = 0; i <= scale.span_ms / step_ms; i++) {
        double x = x_of(scale, i * step_ms);
        cox_buf_addf(out,
                     "<path class='axis' d='M%.1f 0v4'/>"
                     "<text x='%.1f' y='17' text-anchor='middle'>%s s</text>\n",
                     x, x, cox_figure_label((double)(i * step_ms) / 1000).text);
    }
}

static void add_panel(struct cox_buf *out, const struct cox_plan *plan, enum cox_scenario scenario)
{
    const struct cox_graph *graph = plan->graph;
    const struct cox_estimate *estimate = &plan->estimates[scenario];
    int64_t most_cpus = plan->estimates[COX_RESERVED_PARALLEL].peak_cpus;
    bool shared = most_cpus / COX_MOST_SQUEEZE <= plan->estimates[COX_RESERVED_SERIAL].peak_cpus;
    struct scale scale = {cox_picture_span_ms(plan, scenario),
                          (double)(shared ? most_cpus : estimate->peak_cpus)};
    cox_buf_addf(out, "<g transform='translate(%d %d)'>\n", LEFT,
                 HEAD + (int)scenario * PANEL + 24 + PLOT_HEIGHT);
    cox_buf_addf(out, "<text class='title' y='%d'>%s: %s%s</text>\n", -PLOT_HEIGHT - 10,
                 cox_scenario_name(scenario), cox_scenario_summary(scenario),
                 scenario == plan->best ? " (recommended)" : "");
    cox_buf_addf(
        out, "<text x='%d' y='%d' text-anchor='end'>%s s, %s CPU-seconds, cost %s</text>\n",
        PLOT_WIDTH, -PLOT_HEIGHT - 10, cox_figure_label((double)estimate->time_ms / 1000).text,
        cox_figure_label(estimate->cpu_seconds).text, cox_cost_label(estimate->cost).text);
    struct cox_schedule *schedule = cox_schedule_create(graph, scenario, plan->prices->theta_ms);
    if (graph->count > MOST_BLOCKS) {
        add_profile(out, scale, schedule);
    } else {
        for (size_t i = 0; i < schedule->hold_count && estimate->idle_cpu_seconds > 0; i++)
            add_block(out, scale, &schedule->holds[i], NULL);
        for (size_t i = 0; i < graph->count; i++)
            add_block(out, scale, &schedule->runs[i], &graph->subtasks[i]);
    }
    cox_schedule_destroy(schedule);
    add_axes(out, scale);
    cox_buf_add_str(out, "</g>\n");
}

void cox_plan_draw_svg(const struct cox_plan *plan, struct cox_buf *out)
{
    int height = HEAD + COX_SCENARIO_COUNT * PANEL;
    cox_buf_addf(out,
                 "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
                 "viewBox='0 0 %d %d'>\n%s<rect class='paper' width='100%%' height='100%%'/>\n",
                 WIDTH, height, WIDTH, height, style);
    cox_buf_addf(out, "<g transform='translate(%d 28)'>\n<text>", LEFT);
    cox_prices_describe(plan->prices, out);
    cox_buf_addf(out,
                 "</text>\n<rect class='busy' y='10' width='12' height='12'/>"
                 "<text x='18' y='20'>busy</text>\n"
                 "<rect class='idle' x='70' y='10' width='12' height='12'/>"
                 "<text x='88' y='20'>held but idle%s</text>\n</g>\n",
                 plan->graph->count > MOST_BLOCKS ? " (both as means over short times)" : "");
    for (enum cox_scenario scenario = 0; scenario < COX_SCENARIO_COUNT; scenario++)
        add_panel(out, plan, scenario);
    cox_buf_add_str(out, "</svg>\n");
}
