/* GET /audit. The log is read and sent a stretch at a time, so no search holds up the loop. */
#include "server/api/users.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/api/view.h"
#include "store/audit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { USUAL_LIMIT = 100, IDS_IN_A_STEP = 10000, LINES_IN_A_STEP = 500 };

#define LATEST_SECONDS INT64_C(100000000000)

static const char *const columns[] = {"id",     "time", "user", "role",   "via",    "address",
                                      "action", "job",  "task", "detail", "outcome"};

struct reading {
    struct cox_audit_filter filter;
    int64_t before, left, sent;
    bool csv;
    struct cox_buf text;
};

static void release(void *state)
{
    cox_buf_free(&((struct reading *)state)->text);
}

static json_t *via_of(const struct cox_audit_line *line)
{
    const char *kind = cox_proof_name((enum cox_proof)line->proof);
    return kind && line->credential ? json_sprintf("%s %lld", kind, (long long)line->credential)
                                    : cox_json_str(kind);
}

static json_t *view_line(const struct cox_audit_line *line)
{
    static const char *const outcomes[COX_OUTCOMES] = {"done", "refused", "unknown"};
    bool has_role = line->role >= COX_STRANGER && line->role <= COX_OWNER;
    json_t *view = json_pack("{s:I}", "id", (json_int_t)line->id);
    cox_view_set_seconds(view, "time", line->time_us);
    cox_json_set_str(view, "user", *line->name ? line->name : NULL);
    cox_json_set_str(view, "role", cox_role_name(has_role ? (enum cox_role)line->role : 0));
    json_object_set_new(view, "via", via_of(line));
    cox_json_set_str(view, "address", line->address);
    cox_json_set_str(view, "action", line->kind);
    cox_view_set_count(view, "job", line->job);
    json_object_set_new(view, "task", line->task < 0 ? json_null() : json_integer(line->task));
    cox_json_set_str(view, "detail", line->detail);
    cox_json_set_str(view, "outcome", outcomes[line->outcome]);
    return view;
}

static void add_cell(struct cox_buf *out, const json_t *value)
{
    char *text = cox_json_to_str(value);
    if (text) {
        char *shown = cox_text_escaped(text); /* it may be printed on a terminal */
        cox_text_csv_field(out, shown);
        free(shown);
    } else if (json_is_integer(value)) {
        cox_json_dump(value, out);
    } else if (json_is_real(value)) {
        char date[32];
        struct tm parts = {0};
        gmtime_r(&(time_t){(time_t)json_real_value(value)}, &parts);
        cox_buf_add(out, date, strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%SZ", &parts));
    }
    free(text);
}

/* With `view` NULL, the heading. */
static void add_row(struct cox_buf *out, const json_t *view)
{
    for (size_t i = 0; i < COX_COUNT(columns); i++) {
        if (view)
            add_cell(out, json_object_get(view, columns[i]));
        else
            cox_buf_add_str(out, columns[i]);
        cox_buf_add_char(out, i + 1 < COX_COUNT(columns) ? ',' : '\n');
    }
}

static void add_line(void *arg, const struct cox_audit_line *line)
{
    struct reading *reading = arg;
    json_t *view = view_line(line);
    if (reading->csv) {
        add_row(&reading->text, view);
    } else {
        cox_buf_add_str(&reading->text, reading->sent++ ? "," : "");
        cox_json_dump(view, &reading->text);
    }
    json_decref(view);
}

static void begin(struct cox_exchange *exchange)
{
    struct reading *reading = cox_exchange_keep(exchange, sizeof(*reading), release);
    struct cox_audit_filter *filter = &reading->filter;
    const char *format = cox_param(exchange, "format");
    *reading = (struct reading){
        .filter = {.name = cox_param(exchange, "user"), .kinds = cox_param(exchange, "action")},
        .before = INT64_MAX,
        .left = USUAL_LIMIT,
        .csv = cox_streq(format, "csv")};
    if (format && !reading->csv && !cox_streq(format, "json")) {
        cox_reply_failure(exchange, EINVAL, "`format` must be json or csv, not '%.100s'", format);
        return;
    }
    if (!cox_param_int(exchange, "job", 1, INT64_MAX, &filter->job) ||
        !cox_param_int(exchange, "since", 0, LATEST_SECONDS, &filter->since_us) ||
        !cox_param_int(exchange, "until", 1, LATEST_SECONDS, &filter->until_us) ||
        !cox_param_int(exchange, "before", 1, INT64_MAX, &reading->before) ||
        !cox_param_int(exchange, "limit", 0, INT64_MAX, &reading->left))
        return;
    filter->since_us *= 1000000;
    filter->until_us *= 1000000;
    reading->left = reading->left ? reading->left : INT64_MAX;
    if (reading->csv)
        add_row(&reading->text, NULL);
    else
        cox_buf_add_char(&reading->text, '[');
    cox_exchange_commit(exchange);
}

void cox_get_audit(struct cox_exchange *exchange)
{
    struct reading *reading = exchange->state;
    struct cox_request *request = exchange->request;
    if (!reading) {
        begin(exchange);
        return;
    }
    if (!cox_request_begun(request))
        cox_reply_begin(
            exchange, 200, reading->csv ? "text/csv; charset=utf-8" : "application/json", -1,
            reading->csv ? "Content-Disposition: attachment; filename=audit.csv\r\n" : NULL);
    if (cox_request_congested(request))
        return;
    reading->left -= (int64_t)cox_store_scan_audit(
        exchange->server->store, &reading->filter, &reading->before, IDS_IN_A_STEP,
        (size_t)COX_MIN(reading->left, LINES_IN_A_STEP), add_line, reading);
    bool last = !reading->left || reading->before <= 1;
    if (last && !reading->csv)
        cox_buf_add_str(&reading->text, "]\n");
    if (reading->text.size)
        cox_request_write(request, reading->text.data, reading->text.size);
    cox_buf_truncate(&reading->text, 0);
    if (last)
        cox_request_finish(request);
    else
        cox_exchange_delay(exchange, 0);
}
