#include "cli/live_screen.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_CHART_ROWS = 10, MOST_CURVES = 8, MOST_RANKS_LISTED = 8 };

static const char *const columns[] = {"step", "value"};

bool cox_live_is_named(char *const names[], const char *name)
{
    bool is_named = !*names;
    for (; *names; names++)
        is_named |= cox_streq(*names, name);
    return is_named && name;
}

static json_t *child_of(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static void take_line(json_t *series, const json_t *news)
{
    const char *name = cox_json_word(news, "name");
    char rank[24];
    snprintf(rank, sizeof(rank), "%" PRId64, cox_json_int(news, "rank", -1));
    json_t *line = name ? child_of(child_of(series, name, json_object), rank, json_object) : NULL;
    for (size_t i = 0; line && i < COX_COUNT(columns); i++) {
        json_t *column = child_of(line, columns[i], json_array);
        while (json_array_size(column) > (uint64_t)cox_json_int(news, "from", 0))
            json_array_remove(column, json_array_size(column) - 1);
        json_array_extend(column, json_object_get(news, columns[i]));
    }
}

bool cox_live_screen_take(struct cox_live_screen *screen, json_t *update)
{
    bool is_new = cox_json_int(update, "launch", 0) != cox_json_int(screen->head, "launch", -1);
    if (is_new)
        cox_live_screen_free(screen);
    if (!screen->series)
        screen->series = json_object();
    json_decref(screen->head);
    screen->head = json_incref(update);
    const json_t *lines = json_object_get(update, "series");
    for (size_t i = 0; i < json_array_size(lines); i++)
        take_line(screen->series, json_array_get(lines, i));
    if (json_object_get(update, "load")) {
        json_decref(screen->load);
        screen->load = json_incref(json_object_get(update, "load"));
    }
    return is_new;
}

void cox_live_screen_free(struct cox_live_screen *screen)
{
    json_decref(screen->head);
    json_decref(screen->series);
    json_decref(screen->load);
    *screen = (struct cox_live_screen){0};
}

/* Frees `text`. */
static void add_row(struct cox_buf *text, struct cox_chart_style *style, struct cox_buf *out)
{
    char *shown = cox_text_escaped(cox_buf_str(text));
    cox_terminal_cut(shown, style->columns);
    if (text->size && style->rows) {
        cox_buf_addf(out, "%s\n", shown);
        style->rows--;
    }
    free(shown);
    cox_buf_free(text);
}

static void word_head(const json_t *head, const char *job, struct cox_buf *text)
{
    const char *state = cox_json_word(head, "state");
    int64_t step = cox_json_int(head, "step", 0);
    int64_t lowest_step = cox_json_int(head, "lowest_step", 0);
    char *status = cox_json_dup(head, "status");
    cox_buf_addf(text, "job %s", job);
    if (cox_streq(state, "waiting"))
        cox_buf_add_str(text, " has published nothing yet");
    else if (step - lowest_step > step / 100 + 1)
        cox_buf_addf(text, "   steps %" PRId64 " to %" PRId64, lowest_step, step);
    else
        cox_buf_addf(text, "   step %" PRId64, step);
    if (cox_json_real(head, "progress", -1) >= 0)
        cox_buf_addf(text, "   %.0f%% done", floor(100 * cox_json_real(head, "progress", 0)));
    cox_buf_addf(text, "%s%s%s", cox_streq(state, "ended") ? "   ended" : "", status ? "   " : "",
                 status ? status : "");
    free(status);
}

static void word_ranks(const json_t *numbers, double scale, const char *unit, struct cox_buf *text)
{
    double low = INFINITY;
    double high = -INFINITY;
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        const json_t *item = json_array_get(numbers, i);
        double number = json_is_number(item) ? scale * json_number_value(item) : NAN;
        low = fmin(low, number);
        high = fmax(high, number);
        if (json_array_size(numbers) > MOST_RANKS_LISTED)
            continue;
        if (isnan(number))
            cox_buf_add_str(text, " -");
        else
            cox_buf_addf(text, " %.0f%s", number, unit);
    }
    if (json_array_size(numbers) > MOST_RANKS_LISTED)
        cox_buf_addf(text, " %.0f%s to %.0f%s", low, unit, high, unit);
}

static void word_load(const json_t *load, struct cox_buf *text)
{
    const json_t *now = json_object_get(load, "now");
    if (!now)
        return;
    cox_buf_add_str(text, "ranks' utilisation");
    word_ranks(json_object_get(now, "utilisation"), 100, "%", text);
    if (!cox_json_word(load, "queue_measure"))
        return;
    cox_buf_add_str(text, "   queues");
    word_ranks(json_object_get(now, "queue"), 1, "", text);
}

struct curve {
    const json_t *steps, *values;
    size_t next;
};

/* One point for each step that any curve has. A curve keeps its value until its next. */
static json_t *merge(struct curve *curves, size_t count)
{
    json_t *points = json_array();
    for (;;) {
        double step = INFINITY;
        for (const struct curve *curve = curves; curve < curves + count; curve++) {
            if (curve->next < json_array_size(curve->steps))
                step = fmin(step, json_number_value(json_array_get(curve->steps, curve->next)));
        }
        if (isinf(step))
            return points;
        json_t *point = json_pack("[f]", step);
        for (struct curve *curve = curves; curve < curves + count; curve++) {
            const json_t *next = json_array_get(curve->steps, curve->next);
            curve->next += next && json_number_value(next) == step;
            json_t *value = json_array_get(curve->values, curve->next - 1);
            json_array_append(point, value ? value : json_null());
        }
        json_array_append_new(points, point);
    }
}

static void draw_series(const char *name, json_t *lines, struct cox_chart_style style,
                        struct cox_buf *out)
{
    struct curve curves[MOST_CURVES];
    json_t *names = json_array();
    size_t count = 0;
    for (void *at = json_object_iter(lines); at && count < MOST_CURVES;
         at = json_object_iter_next(lines, at)) {
        const json_t *line = json_object_iter_value(at);
        const char *rank = json_object_iter_key(at);
        curves[count++] =
            (struct curve){json_object_get(line, "step"), json_object_get(line, "value"), 0};
        json_array_append_new(names,
                              *rank == '-' ? json_string(name) : json_sprintf("rank %s", rank));
    }
    style.braille &= style.colour || count < 2; /* or else only marks tell curves apart */
    json_t *points = merge(curves, count);
    char *title = json_object_size(lines) > count
                      ? cox_strdupf("%s, on %zu of %zu ranks", name, count, json_object_size(lines))
                      : cox_strdup(name);
    json_t *plot = json_pack("{s:s, s:o, s:o}", "x", "step", "y", names, "points", points);
    cox_chart_draw(plot, title, style, out);
    json_decref(plot);
    free(title);
}

void cox_live_screen_draw(const struct cox_live_screen *screen, const char *job,
                          char *const names[], struct cox_chart_style style, struct cox_buf *out)
{
    struct cox_buf text = {0};
    word_head(screen->head, job, &text);
    add_row(&text, &style, out);
    word_load(screen->load, &text);
    add_row(&text, &style, out);
    const json_t *problems = json_object_get(screen->head, "problems");
    cox_json_to_buf(json_array_get(problems, 0), &text);
    add_row(&text, &style, out);

    const char *name = NULL;
    json_t *lines = NULL;
    size_t count = 0;
    json_object_foreach (screen->series, name, lines)
        count += cox_live_is_named(names, name);
    size_t charts = COX_MIN(count, (style.rows - (style.rows > 0)) / LEAST_CHART_ROWS);
    struct cox_chart_style each = style;
    each.rows = charts ? (style.rows - (count > charts)) / (unsigned)charts : 0;
    style.rows -= each.rows * (unsigned)charts;
    json_object_foreach (screen->series, name, lines) {
        if (!cox_live_is_named(names, name))
            continue;
        if (charts) {
            draw_series(name, lines, each, out);
            charts--;
            continue;
        }
        const json_t *values =
            json_object_get(json_object_iter_value(json_object_iter(lines)), "value");
        const json_t *last = json_array_get(values, json_array_size(values) - 1);
        cox_buf_addf(&text, "%s %.6g   ", name,
                     json_is_number(last) ? json_number_value(last) : NAN);
    }
    add_row(&text, &style, out);
}
