#include "model/usage_csv.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <time.h>

static const char *const figures[] = {"start",
                                      "end",
                                      "tasks",
                                      "granted_core_hours",
                                      "used_core_hours",
                                      "waited_hours",
                                      "mean_wait_seconds",
                                      "longest_wait_seconds",
                                      "available_core_hours",
                                      "pilot_core_hours",
                                      "idle_pilot_core_hours",
                                      "no_record_hours"};

static void add_cell(struct cox_buf *out, const char *column, const json_t *value)
{
    if (json_is_string(value)) {
        char *text = cox_json_to_str(value);
        char *shown = cox_text_escaped(text ? text : ""); /* it may be printed on a terminal */
        cox_text_csv_field(out, shown);
        free(shown);
        free(text);
    } else if (json_is_integer(value)) {
        cox_buf_addf(out, "%lld", (long long)json_integer_value(value));
    } else if (json_is_real(value) && (cox_streq(column, "start") || cox_streq(column, "end"))) {
        char text[32];
        struct tm date;
        gmtime_r(&(time_t){(time_t)json_real_value(value)}, &date);
        cox_buf_add(out, text, strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", &date));
    } else if (json_is_real(value)) {
        cox_buf_addf(out, "%.6f", json_real_value(value));
    }
}

static void add_line(struct cox_buf *out, const char *kind, const struct cox_strv *columns,
                     const json_t *row)
{
    cox_buf_add_str(out, kind);
    for (size_t i = 0; i < columns->count; i++) {
        cox_buf_add_char(out, ',');
        if (row)
            add_cell(out, columns->items[i], json_object_get(row, columns->items[i]));
        else
            cox_buf_add_str(out, columns->items[i]);
    }
    cox_buf_add_char(out, '\n');
}

void cox_usage_csv(const json_t *report, struct cox_buf *out)
{
    struct cox_strv columns = {0};
    size_t i = 0;
    const json_t *item = NULL;
    json_array_foreach (json_object_get(report, "by"), i, item) {
        cox_strv_add(&columns, json_string_value(item));
        if (cox_streq(json_string_value(item), "job"))
            cox_strv_add(&columns, "name");
    }
    for (i = 0; i < COX_COUNT(figures); i++)
        cox_strv_add(&columns, figures[i]);
    add_line(out, "kind", &columns, NULL);
    json_array_foreach (json_object_get(report, "rows"), i, item)
        add_line(out, "usage", &columns, item);
    json_array_foreach (json_object_get(report, "gaps"), i, item) {
        json_t *gap = json_deep_copy(item);
        cox_json_set_real(gap, "no_record_hours",
                          (cox_json_real(gap, "end", 0) - cox_json_real(gap, "start", 0)) / 3600);
        add_line(out, "no record", &columns, gap);
        json_decref(gap);
    }
    cox_strv_free(&columns);
}
