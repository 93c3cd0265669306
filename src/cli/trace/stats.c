/* `cox trace stats`: the JSON of timeline/stats.h as sentences and tables, or as CSV. */
#include "cli/trace/commands.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/table.h"
#include "cli/trace/feed.h"
#include "timeline/decimal.h"
#include "timeline/stats.h"

#include <stdlib.h>
#include <string.h>

enum { USUAL_ROWS = 12, MOST_COLUMNS = 12 };

enum style { NAME, VALUE, COUNT, TIME, NUMBER, PERCENT, SIZE, EXTREME };

struct column {
    const char *title, *key;
    enum style style;
};

static const struct section {
    const char *key, *kind;
    struct column columns[MOST_COLUMNS];
} sections[] = {{"states",
                 "state",
                 {{"CONTAINER", "container", NAME},
                  {"STATE", "value", VALUE},
                  {"SHARE", "share", PERCENT},
                  {"EXCLUSIVE", "exclusive", TIME},
                  {"INCLUSIVE", "inclusive", TIME},
                  {"COUNT", "count", COUNT},
                  {"MIN", "min", TIME},
                  {"MEAN", "mean", TIME},
                  {"MAX", "max", TIME},
                  {"IMBALANCE", "imbalance", PERCENT},
                  {"MOST IN", "most", EXTREME}}},
                {"links",
                 "link",
                 {{"FROM", "container", NAME},
                  {"LINK", "type", NAME},
                  {"VALUE", "value", VALUE},
                  {"COUNT", "count", COUNT},
                  {"MIN", "min", TIME},
                  {"MEAN", "mean", TIME},
                  {"MAX", "max", TIME},
                  {"SIZE", "size", SIZE}}},
                {"variables",
                 "variable",
                 {{"CONTAINER", "container", NAME},
                  {"VARIABLE", "type", NAME},
                  {"OF", "container_type", NAME},
                  {"MIN", "min", NUMBER},
                  {"MEAN", "mean", NUMBER},
                  {"MAX", "max", NUMBER},
                  {"UNIT", "unit", NAME},
                  {"INTEGRAL", "integral", NUMBER}}},
                {"events",
                 "event",
                 {{"CONTAINER", "container", NAME},
                  {"EVENT", "type", NAME},
                  {"VALUE", "value", VALUE},
                  {"COUNT", "count", COUNT}}}};

struct page {
    bool in_seconds;  /* only a timeline that knows its date is sure to be */
    size_t most_rows; /* for each type and container */
};

static struct cox_label time_label(const struct page *page, double time)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"d", 86400}, {"h", 3600},  {"min", 60}, {"s", 1},
                 {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}};
    struct cox_label label;
    size_t unit = 0;
    while (unit + 1 < COX_COUNT(units) && fabs(time) < units[unit].seconds * (unit < 3 ? 2 : 1))
        unit++;
    if (page->in_seconds && time != 0)
        snprintf(label.text, sizeof(label.text), "%.4g %s", time / units[unit].seconds,
                 units[unit].name);
    else
        snprintf(label.text, sizeof(label.text), fabs(time) < 1e4 ? "%.4g" : "%.0f", time);
    return label;
}

static void add_field(const struct page *page, const json_t *row, const struct column *column,
                      struct cox_buf *out)
{
    const json_t *field = json_object_get(row, column->key);
    double number = json_number_value(field);
    bool is_alone = cox_json_int(row, "containers", 0) == 1;
    if (column->style == VALUE && !json_string_length(field))
        cox_buf_add_str(out, json_is_null(field) ? "(in no state)" : "(unnamed)");
    else if (json_is_string(field))
        cox_json_to_buf(field, out);
    else if (column->style == EXTREME && cox_json_real(row, "imbalance", 0) >= 0.0005)
        cox_json_to_buf(json_object_get(field, "container"), out);
    else if (!json_is_number(field) || (is_alone && cox_streq(column->key, "imbalance")))
        return;
    else if (column->style == TIME)
        cox_buf_add_str(out, time_label(page, number).text);
    else if (column->style == PERCENT)
        cox_buf_addf(out, "%.1f%%", number * 100);
    else if (column->style == SIZE && number >= 0 && number < 1e18)
        cox_buf_add_str(out, cox_size_label((int64_t)number).text);
    else if (column->style != COUNT)
        cox_buf_addf(out, "%.6g", number);
    else if (number > 0)
        cox_buf_addf(out, "%.0f", number);
}

static void print_line(enum cox_colour colour, struct cox_buf *line)
{
    cox_print_text(stdout, colour, cox_buf_str(line));
    putchar('\n');
    cox_buf_free(line);
}

static bool agree(const json_t *rows, size_t a, size_t b, const char *key)
{
    return cox_json_int(json_array_get(rows, a), key, 0) ==
           cox_json_int(json_array_get(rows, b), key, 0);
}

static void print_table(const struct page *page, const struct section *section, const json_t *rows,
                        size_t first, size_t end)
{
    struct cox_column columns[MOST_COLUMNS];
    size_t count = 0;
    for (const struct column *column = section->columns; column->title; column++)
        columns[count++] =
            (struct cox_column){column->title, column->style > VALUE && column->style != EXTREME,
                                column->style == VALUE, true};
    struct cox_table *table = cox_table_create(columns, count);
    struct cox_buf text = {0};
    size_t left_out = 0;
    for (size_t i = first, rank = 0; i < end; i++, rank++) {
        if (i > first &&
            !(agree(rows, i, i - 1, "type_id") && agree(rows, i, i - 1, "container_id")))
            rank = 0;
        left_out += rank >= page->most_rows;
        for (size_t column = 0; rank < page->most_rows && column < count; column++) {
            cox_buf_truncate(&text, 0);
            add_field(page, json_array_get(rows, i), &section->columns[column], &text);
            cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&text));
        }
    }
    cox_table_finish(table);
    cox_buf_free(&text);
    if (left_out)
        printf("and %zu lesser row%s, which --all shows\n", left_out, cox_plural(left_out));
}

static void add_extreme(const struct page *page, const json_t *row, const char *key,
                        struct cox_buf *line)
{
    const json_t *extreme = json_object_get(row, key);
    cox_buf_addf(line, "%s in ", time_label(page, cox_json_real(extreme, "time", 0)).text);
    cox_json_to_buf(json_object_get(extreme, "container"), line);
}

/* Name the state in which one container is furthest above the mean, if that matters at all. */
static void print_unevenness(const struct page *page, const json_t *rows, size_t first, size_t end)
{
    const json_t *worst = NULL;
    double worst_share = 0.02;
    for (size_t i = first; i < end; i++) {
        const json_t *row = json_array_get(rows, i);
        double share = cox_json_real(row, "share", 0) * cox_json_real(row, "imbalance", 0);
        worst = share > worst_share ? row : worst;
        worst_share = COX_MAX(share, worst_share);
    }
    if (!worst)
        return;
    struct cox_buf line = {0};
    cox_buf_add_str(&line, "Most uneven: ");
    add_field(page, worst, &(struct column){NULL, "value", VALUE}, &line);
    cox_buf_add_str(&line, ", from ");
    add_extreme(page, worst, "least", &line);
    cox_buf_add_str(&line, " to ");
    add_extreme(page, worst, "most", &line);
    double mean = cox_json_real(worst, "exclusive", 0) / cox_json_real(worst, "containers", 1);
    cox_buf_addf(&line, "; the mean is %s.", time_label(page, mean).text);
    print_line(COX_YELLOW, &line);
}

static void print_states(const struct page *page, const json_t *rows)
{
    for (size_t first = 0, end = 0; first < json_array_size(rows); first = end) {
        while (end < json_array_size(rows) && agree(rows, first, end, "type_id"))
            end++;
        const json_t *row = json_array_get(rows, first);
        bool is_total = !json_object_get(row, "container");
        struct cox_buf line = {0};
        cox_json_to_buf(json_object_get(row, "type"), &line);
        cox_buf_add_str(&line, " of ");
        cox_json_to_buf(json_object_get(row, "container_type"), &line);
        uint64_t count = (uint64_t)cox_json_int(row, "containers", 0);
        if (is_total)
            cox_buf_addf(&line, ", %llu container%s", (unsigned long long)count, cox_plural(count));
        putchar('\n');
        print_line(COX_BOLD, &line);
        print_table(page, &sections[0], rows, first, end);
        if (is_total)
            print_unevenness(page, rows, first, end);
    }
}

static void print_report(const json_t *stats, bool all)
{
    double origin = cox_json_real(stats, "origin", NAN);
    double from = cox_json_real(stats, "from", 0);
    double to = cox_json_real(stats, "to", 0);
    struct page page = {!isnan(origin), all ? SIZE_MAX : USUAL_ROWS};
    if (page.in_seconds)
        printf("%s, from %s", time_label(&page, to - from).text,
               cox_time_label(origin + from).text);
    else
        printf("From %.10g to %.10g, in the trace's own unit of time", from, to);
    puts(cox_json_bool(stats, "exact") ? "." : ". Part of it was kept only as a summary.");
    size_t total = 0;
    for (size_t i = 0; i < COX_COUNT(sections); i++) {
        const json_t *rows = json_object_get(stats, sections[i].key);
        total += json_array_size(rows);
        if (i == 0) {
            print_states(&page, rows);
        } else if (json_array_size(rows)) {
            putchar('\n');
            print_table(&page, &sections[i], rows, 0, json_array_size(rows));
        }
    }
    if (!total)
        puts("There are no states, variables, events or links.");
}

static void add_csv_field(const json_t *field, struct cox_buf *line)
{
    char *text =
        cox_json_to_str(json_is_object(field) ? json_object_get(field, "container") : field);
    cox_buf_add_char(line, ',');
    if (text) {
        cox_text_csv_field(line, text);
    } else if (json_is_number(field)) {
        char *start = cox_buf_reserve(line, COX_DECIMAL_BYTES);
        cox_buf_commit(line, (size_t)(cox_decimal_exact(start, json_number_value(field)) - start));
    }
    free(text);
}

static void print_csv(const json_t *stats)
{
    static const char *const keys[] = {"container", "container_type",
                                       "type",      "value",
                                       "count",     "containers",
                                       "inclusive", "exclusive",
                                       "share",     "inclusive_share",
                                       "time",      "min",
                                       "mean",      "max",
                                       "unit",      "integral",
                                       "size",      "imbalance",
                                       "least",     "most"};
    printf("kind");
    for (size_t key = 0; key < COX_COUNT(keys); key++)
        printf(",%s", keys[key]);
    putchar('\n');
    for (size_t i = 0; i < COX_COUNT(sections); i++) {
        const json_t *rows = json_object_get(stats, sections[i].key);
        for (size_t row = 0; row < json_array_size(rows); row++) {
            struct cox_buf line = {0};
            cox_buf_add_str(&line, sections[i].kind);
            for (size_t key = 0; key < COX_COUNT(keys); key++)
                add_csv_field(json_object_get(json_array_get(rows, row), keys[key]), &line);
            puts(line.data);
            cox_buf_free(&line);
        }
    }
}

int cox_command_trace_stats(struct cox_client *client, const struct cox_args *args,
                            struct cox_error *err)
{
    (void)client;
    if (cox_args_flag(args, "json") && cox_args_flag(args, "csv"))
        return cox_usage_error(args, "give --json or --csv, not both");
    struct cox_trace_request request;
    int code = cox_trace_request_parse(args, &request);
    if (code)
        return code;
    struct cox_stats *stats = cox_stats_create(cox_args_value(args, "by"));
    code = cox_trace_feed(&request, cox_stats_sink(stats), err);
    if (code == 0 && cox_args_flag(args, "json"))
        cox_print_json(cox_stats_result(stats));
    else if (code == 0 && cox_args_flag(args, "csv"))
        print_csv(cox_stats_result(stats));
    else if (code == 0)
        print_report(cox_stats_result(stats), cox_args_flag(args, "all"));
    cox_stats_destroy(stats);
    cox_trace_request_free(&request);
    return code;
}
