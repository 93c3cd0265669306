/* GET /usage. The loop reads a handful of entries at a time, and a thread adds them up. */
#include "server/api/exchange.h"

#include "base/text.h"
#include "model/usage_csv.h"
#include "server/accounts.h"
#include "server/api/usage_query.h"

#include <errno.h>

struct inquiry {
    struct cox_usage_query query;
    struct cox_usage_report *report;
    struct cox_statement *statement; /* NULL once it has been read */
    struct cox_usage_list entries;
    bool csv;
    struct cox_buf text;
    struct cox_error err;
};

static void release(void *state)
{
    struct inquiry *inquiry = state;
    cox_statement_close(inquiry->statement);
    cox_usage_report_destroy(inquiry->report);
    cox_usage_query_free(&inquiry->query);
    cox_usage_list_free(&inquiry->entries);
    cox_buf_free(&inquiry->text);
}

static void add_up(void *state)
{
    struct inquiry *inquiry = state;
    for (size_t i = 0; i < inquiry->entries.count && !inquiry->err.code; i++)
        cox_usage_report_add(inquiry->report, &inquiry->entries.items[i], &inquiry->err);
    cox_usage_list_free(&inquiry->entries);
    if (inquiry->statement || inquiry->err.code)
        return;
    json_t *view = cox_usage_report_finish(inquiry->report);
    cox_usage_report_destroy(inquiry->report);
    inquiry->report = NULL;
    if (inquiry->csv)
        cox_usage_csv(view, &inquiry->text);
    else
        cox_json_dump(view, &inquiry->text);
    json_decref(view);
}

/* To a member, all other users are one, with no jobs. No user can have this name. */
static void blur_others(struct cox_usage_list *entries, const struct cox_caller *reader)
{
    for (size_t i = 0; i < entries->count && !cox_caller_is_trusted(reader); i++) {
        struct cox_usage *entry = &entries->items[i];
        if (cox_usage_is_tasks(entry) && !cox_streq(entry->user, reader->name)) {
            entry->job = 0;
            entry->name = "";
            entry->user = "(others)";
        }
    }
}

static void begin(struct cox_exchange *exchange)
{
    struct inquiry *inquiry = cox_exchange_keep(exchange, sizeof(*inquiry), release);
    const char *format = cox_param(exchange, "format");
    inquiry->csv = cox_streq(format, "csv");
    if (format && !inquiry->csv && !cox_streq(format, "json")) {
        cox_reply_failure(exchange, EINVAL, "`format` must be json or csv, not '%.100s'", format);
    } else if (cox_usage_query_parse(exchange, &inquiry->query, &inquiry->err) < 0) {
        cox_reply_error(exchange, &inquiry->err);
    } else {
        inquiry->report = cox_usage_report_create(&inquiry->query);
        inquiry->statement = cox_statement_open(exchange->server, inquiry->query.edges_us[0]);
        cox_exchange_commit(exchange);
    }
}

static void get_usage(struct cox_exchange *exchange)
{
    struct inquiry *inquiry = exchange->state;
    if (!inquiry) {
        begin(exchange);
    } else if (inquiry->err.code) {
        cox_reply_error(exchange, &inquiry->err);
    } else if (!inquiry->statement) {
        cox_reply_bytes(
            exchange, 200, inquiry->csv ? "text/csv; charset=utf-8" : "application/json",
            inquiry->text.data, inquiry->text.size,
            inquiry->csv ? "Content-Disposition: attachment; filename=usage.csv\r\n" : NULL);
    } else {
        if (!cox_statement_next(inquiry->statement, &inquiry->entries)) {
            cox_statement_close(inquiry->statement);
            inquiry->statement = NULL;
        }
        blur_others(&inquiry->entries, &exchange->caller);
        cox_exchange_chore(exchange, add_up);
    }
}

const struct cox_route cox_accounting_routes[] = {
    {"GET", "/usage", get_usage, COX_NO_BODY, COX_FOR_MEMBERS},
    {0},
};
