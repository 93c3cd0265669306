/* pminfo says which of the metrics this host has, and their units, which pmrep's CSV lacks. Then
 * one pmrep runs for as long as the plan stands. */
#include "agent/sample/core.h"

#include "agent/sample/tool.h"
#include "agent/sample/tool_text.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/tools.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_OUTPUT_BYTES = 256 << 10, INFO_TIMEOUT_MS = 30000, RETRY_MS = 60000 };

#define SOURCE "pcp"
#define USUAL_SOCKET "/run/pcp/pmcd.socket"

struct cox_pcp {
    struct cox_sampling *sampling;
    json_t *plan, *units;
    int64_t every_ms, read_ms;
    struct cox_tool *tool;
    struct cox_timer *retry;
    struct cox_strv columns;
    bool direct; /* pmcd's usual socket is there but does not answer, so do without */
};

static void give_up(struct cox_pcp *pcp, const char *program, const char *why)
{
    char *text = cox_strdupf("%s %s", program, why);
    cox_sampling_set_trouble(pcp->sampling, SOURCE, text);
    free(text);
    cox_timer_set(pcp->retry, RETRY_MS);
}

/* The socket of the pmcd to ask, or NULL to have the tool load PCP's agents itself. */
static char *choose_socket(const struct cox_pcp *pcp)
{
    char *source = cox_json_dup(pcp->plan, "source");
    if (source && *source == '/')
        return source;
    bool usual = !source && !pcp->direct && access(USUAL_SOCKET, F_OK) == 0;
    free(source);
    return usual ? cox_strdup(USUAL_SOCKET) : NULL;
}

/* Takes the words, of which the first is the program's name. */
static void start(struct cox_pcp *pcp, struct cox_strv *words, const struct cox_strv *metrics,
                  int64_t timeout_ms, const struct cox_tool_ops *ops)
{
    char *program = words->items[0];
    char *socket = choose_socket(pcp);
    cox_strv_add(words, socket ? "-h" : "-L");
    if (socket)
        cox_strv_take(words, cox_strdupf("unix:%s", socket));
    cox_strv_add_all(words, metrics->items);
    words->items[0] = cox_tool_find(program);
    struct cox_tool_order order = {words->items, NULL, timeout_ms, MOST_OUTPUT_BYTES};
    struct cox_error err = {.message = "is not installed"};
    cox_tool_destroy(pcp->tool);
    pcp->tool =
        words->items[0] ? cox_tool_start(pcp->sampling->agent->base, &order, ops, pcp, &err) : NULL;
    if (!pcp->tool)
        give_up(pcp, program, err.message);
    free(program);
    free(socket);
    cox_strv_free(words);
}

static void take_line(struct cox_pcp *pcp, const char *line)
{
    int64_t now_ms = cox_boot_ms();
    if (!pcp->columns.count) {
        cox_pcp_parse_heading(line, pcp->units, &pcp->columns);
        if (pcp->columns.count / 2 > COX_MOST_NAMED_METRICS)
            cox_sampling_set_trouble(pcp->sampling, SOURCE,
                                     "has more instances than are kept; name fewer metrics");
        return;
    }
    cox_pcp_parse_row(line, &pcp->columns, cox_sampling_sink(pcp->sampling));
    int64_t span_ms = now_ms - pcp->read_ms;
    cox_sampling_finish(pcp->sampling, span_ms < 2 * pcp->every_ms ? span_ms : pcp->every_ms);
    pcp->read_ms = now_ms;
}

static void on_rows(void *arg, struct cox_buf *output)
{
    for (char *end; (end = memchr(output->data, '\n', output->size));) {
        *end = '\0';
        take_line(arg, output->data);
        cox_buf_consume(output, (size_t)(end - output->data) + 1);
    }
}

static void on_rows_ended(void *arg, struct cox_buf *output, const char *failure)
{
    (void)output;
    struct cox_pcp *pcp = arg;
    give_up(pcp, "pmrep", failure ? failure : "has ended");
    if (pcp->columns.count) /* it did work, as until pmcd was restarted */
        cox_timer_set(pcp->retry, COX_USUAL_INTERVAL_MS);
}

/* A name may stand for all the metrics below it. */
static void report_unknown(struct cox_pcp *pcp, const struct cox_strv *known)
{
    const json_t *names = json_object_get(pcp->plan, "metrics");
    struct cox_buf text = {0};
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        size_t at = 0;
        while (name && at < known->count && !cox_metric_is_under(known->items[at], name))
            at++;
        if (name && at == known->count)
            cox_buf_addf(&text, "%s%s", text.size ? ", " : "has no number called ", name);
    }
    cox_sampling_set_trouble(pcp->sampling, SOURCE, text.data);
    cox_buf_free(&text);
}

static void start_rows(struct cox_pcp *pcp)
{
    static const struct cox_tool_ops ops = {on_rows, on_rows_ended};
    struct cox_strv known = {0};
    const char *name = NULL;
    const json_t *unit = NULL;
    json_object_foreach (pcp->units, name, unit)
        cox_strv_add(&known, name);
    report_unknown(pcp, &known);
    if (known.count) {
        struct cox_strv words = {0};
        cox_strv_add_all(&words, (char *[]){"pmrep", "-o", "csv", "-t", NULL});
        cox_strv_take(&words, cox_strdupf("%.3f", (double)pcp->every_ms / 1000));
        cox_strv_free(&pcp->columns);
        start(pcp, &words, &known, 0, &ops);
    } else {
        cox_timer_set(pcp->retry, RETRY_MS);
    }
    cox_strv_free(&known);
}

/* pminfo fails if one name is unknown, and describes the others all the same. */
static void on_described(void *arg, struct cox_buf *output, const char *failure)
{
    struct cox_pcp *pcp = arg;
    json_decref(pcp->units);
    pcp->units = cox_pcp_parse_units(cox_buf_str(output));
    char *socket = choose_socket(pcp);
    if (json_object_size(pcp->units) || !failure) {
        start_rows(pcp);
    } else if (socket && !json_object_get(pcp->plan, "source")) {
        pcp->direct = true;
        cox_timer_set(pcp->retry, 0);
    } else {
        give_up(pcp, "pminfo", failure);
        pcp->direct = false;
    }
    free(socket);
}

static void describe(void *arg)
{
    static const struct cox_tool_ops ops = {.ended = on_described};
    struct cox_pcp *pcp = arg;
    struct cox_strv words = {0};
    struct cox_strv metrics = {0};
    cox_json_to_strv(json_object_get(pcp->plan, "metrics"), &metrics);
    cox_strv_add_all(&words, (char *[]){"pminfo", "-d", NULL});
    start(pcp, &words, &metrics, INFO_TIMEOUT_MS, &ops);
    cox_strv_free(&metrics);
}

void cox_pcp_plan(struct cox_sampling *sampling, const json_t *plan)
{
    struct cox_pcp *pcp = sampling->pcp;
    if (pcp && json_equal(pcp->plan, plan))
        return;
    if (pcp) {
        cox_sampling_set_trouble(sampling, SOURCE, NULL);
        cox_tool_destroy(pcp->tool);
        cox_timer_destroy(pcp->retry);
        cox_strv_free(&pcp->columns);
        json_decref(pcp->units);
        json_decref(pcp->plan);
        free(pcp);
        sampling->pcp = NULL;
    }
    if (!json_array_size(json_object_get(plan, "metrics")))
        return;
    pcp = sampling->pcp = cox_alloc(1, sizeof(*pcp));
    pcp->sampling = sampling;
    pcp->plan = json_deep_copy(plan);
    pcp->every_ms = COX_MAX(cox_json_int(plan, "every_ms", 0), COX_LEAST_INTERVAL_MS);
    pcp->retry = cox_timer_create(sampling->agent->base, describe, pcp);
    cox_timer_set(pcp->retry, 0);
}

void cox_pcp_reaped(struct cox_sampling *sampling, pid_t pid, int status)
{
    if (sampling->pcp)
        cox_tool_reaped(sampling->pcp->tool, pid, status);
}
