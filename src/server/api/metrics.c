/* GET /metrics, in Prometheus's text format 0.0.4. A family's lines must be together, so each has a
 * buffer of its own. Old readings are left out, which Prometheus takes as stale. */
#include "server/api/monitor.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/grant.h"
#include "server/portal/sight.h"

#include <stdio.h>
#include <string.h>

enum family {
    HOST_UP = COX_METRIC_COUNT,
    HOST_DRAINING,
    HOST_CPUS,
    HOST_GRANTED_CPUS,
    HOST_MEMORY,
    HOST_AGE,
    HOST_NAMED,
    TREE_VALUE,
    JOBS,
    TASKS_RUNNING,
    TASKS_WAITING,
    TIMELINE_BYTES,
    MESSAGES,
    VALUES,
    FAMILY_COUNT
};

static const char *const others[FAMILY_COUNT][2] = {
    [HOST_UP] = {"cox_host_up", "Whether the host's agent answers"},
    [HOST_DRAINING] = {"cox_host_draining", "Whether it is drained, quarantined or being removed"},
    [HOST_CPUS] = {"cox_host_cpus", "CPUs that jobs can be granted"},
    [HOST_GRANTED_CPUS] = {"cox_host_granted_cpus", "CPUs granted to jobs"},
    [HOST_MEMORY] = {"cox_host_memory_bytes", "Memory that jobs can be granted"},
    [HOST_AGE] = {"cox_host_reading_age_seconds", "The age of the host's latest reading"},
    [HOST_NAMED] = {"cox_host_reading", "A reading from PCP or a probe"},
    [TREE_VALUE] = {"cox_filter_value", "The result of a filter that hosts work out"},
    [JOBS] = {"cox_jobs", "Unfinished jobs"},
    [TASKS_RUNNING] = {"cox_tasks_running", "Tasks that run"},
    [TASKS_WAITING] = {"cox_tasks_waiting", "Tasks that are held, queued or starting"},
    [TIMELINE_BYTES] = {"cox_hosts_timeline_bytes", "The size of the hosts timeline"},
    [MESSAGES] = {"cox_monitor_messages_total", "Messages with readings that the server received"},
    [VALUES] = {"cox_monitor_values_total", "Readings and sums that the server received"},
};

static const char *name_of(size_t family)
{
    return family < COX_METRIC_COUNT ? cox_metrics[family].exposed : others[family][0];
}

/* A value must be UTF-8, so any other byte becomes U+FFFD. A NULL `text` adds nothing. */
static void add_label(struct cox_buf *labels, const char *name, const char *text)
{
    if (!text)
        return;
    cox_buf_addf(labels, "%s%s=\"", labels->size ? "," : "", name);
    for (size_t left = strlen(text), size = 0; left; left -= size, text += size) {
        uint32_t code = 0;
        size = cox_utf8_decode(text, left, &code);
        if (!size || (code < ' ' && code != '\n'))
            cox_buf_add_str(labels, "\xef\xbf\xbd");
        else if (code == '\n' || code == '"' || code == '\\')
            cox_buf_addf(labels, "\\%c", code == '\n' ? 'n' : *text);
        else
            cox_buf_add(labels, text, size);
        size = COX_MAX(size, (size_t)1);
    }
    cox_buf_add_char(labels, '"');
}

static void add_number_label(struct cox_buf *labels, const char *name, int64_t number)
{
    cox_buf_addf(labels, ",%s=\"%lld\"", name, (long long)number);
}

static void add_line(struct cox_buf *families, size_t family, const struct cox_buf *labels,
                     double value)
{
    if (labels && labels->size)
        cox_buf_addf(&families[family], "%s{%s} %.15g\n", name_of(family), labels->data, value);
    else
        cox_buf_addf(&families[family], "%s %.15g\n", name_of(family), value);
}

/* False for a job that is not there, or not to be seen. Prometheus keeps the label `job` for
 * itself. */
static bool label_reading(struct cox_buf *labels, const struct cox_host *host,
                          const struct cox_reading *reading, const struct cox_caller *reader)
{
    if (reading->metric == COX_NAMED_METRIC) {
        add_label(labels, "name", reading->name);
        add_label(labels, "unit", reading->unit);
    } else if (reading->metric == COX_PROCESSOR_BUSY) {
        add_number_label(labels, "processor", reading->subject);
    } else if (reading->metric >= COX_HOST_METRIC_COUNT) {
        const struct cox_job *job = cox_map_get(&host->server->jobs, reading->subject);
        if (!job || !cox_grant_of_context(host, reading->subject) ||
            !(cox_sight_rights(reader, job) & COX_RIGHT_VIEW))
            return false;
        add_number_label(labels, "job_id", reading->subject);
        add_label(labels, "job_name", job->spec->name);
        add_label(labels, "user", job->spec->user);
    }
    return true;
}

static void add_host(struct cox_buf *families, const struct cox_host *host,
                     const struct cox_caller *reader, int64_t now_ms)
{
    struct cox_buf labels = {0};
    add_label(&labels, "host", host->record.name);
    add_label(&labels, "pool", host->record.pool);
    add_label(&labels, "switch", cox_host_label(host, "switch"));
    add_line(families, HOST_UP, &labels, !host->down);
    add_line(families, HOST_DRAINING, &labels,
             host->draining || host->quarantine || host->removing);
    add_line(families, HOST_CPUS, &labels, (double)host->total.cpus);
    add_line(families, HOST_GRANTED_CPUS, &labels, (double)host->used.cpus);
    add_line(families, HOST_MEMORY, &labels, (double)host->total.mem_bytes);
    size_t common = labels.size;
    size_t cursor = 0;
    int64_t newest_ms = 0;
    for (const struct cox_dial *dial;
         host->dials && (dial = cox_map_next(&host->dials->latest, &cursor));) {
        const struct cox_reading *reading = &dial->reading;
        newest_ms = COX_MAX(newest_ms, dial->time_ms);
        if (cox_view_is_current(host, dial, now_ms) &&
            label_reading(&labels, host, reading, reader))
            add_line(families, reading->metric == COX_NAMED_METRIC ? HOST_NAMED : reading->metric,
                     &labels, reading->value);
        cox_buf_truncate(&labels, common);
    }
    if (newest_ms)
        add_line(families, HOST_AGE, &labels, (double)(now_ms - newest_ms) / 1000);
    cox_buf_free(&labels);
}

static void add_totals(struct cox_buf *families, const struct cox_monitor *monitor)
{
    for (size_t i = 0; i < monitor->total_count; i++) {
        const struct cox_total *total = &monitor->totals[i];
        struct cox_buf labels = {0};
        add_label(&labels, "name", total->dial.reading.name);
        add_label(&labels, "pool", total->pool);
        add_label(&labels, "switch", cox_streq(total->group, COX_NO_SWITCH) ? NULL : total->group);
        add_line(families, TREE_VALUE, &labels, total->dial.reading.value);
        cox_buf_free(&labels);
    }
    add_line(families, TIMELINE_BYTES, NULL, (double)monitor->timeline_bytes);
    add_line(families, MESSAGES, NULL, (double)monitor->messages);
    add_line(families, VALUES, NULL, (double)monitor->values);
}

static void add_jobs(struct cox_buf *families, const struct cox_server *server)
{
    double jobs[COX_STATE_COUNT] = {0};
    double running = 0;
    double waiting = 0;
    size_t cursor = 0;
    for (const struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        jobs[job->record.state] += !job->spec->depth;
        running += (double)job->running;
        waiting += (double)(job->pending + job->assigned - job->running);
    }
    for (enum cox_state state = 0; state < COX_STATE_COUNT; state++) {
        struct cox_buf labels = {0};
        add_label(&labels, "state", cox_state_name(state));
        if (!cox_state_ended(state))
            add_line(families, JOBS, &labels, jobs[state]);
        cox_buf_free(&labels);
    }
    add_line(families, TASKS_RUNNING, NULL, running);
    add_line(families, TASKS_WAITING, NULL, waiting);
}

void cox_get_metrics(struct cox_exchange *exchange)
{
    struct cox_buf families[FAMILY_COUNT] = {0};
    int64_t now_ms = cox_wall_us() / 1000;
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &exchange->server->hosts, link) {
        if (!host->abandoned)
            add_host(families, host, &exchange->caller, now_ms);
    }
    add_totals(families, exchange->server->monitor);
    add_jobs(families, exchange->server);
    struct cox_buf text = {0};
    for (size_t family = 0; family < FAMILY_COUNT; family++) {
        const char *name = name_of(family);
        if (families[family].size)
            cox_buf_addf(&text, "# HELP %s %s.\n# TYPE %s %s\n", name,
                         family < COX_METRIC_COUNT ? cox_metrics[family].about : others[family][1],
                         name, cox_ends_with(name, "_total") ? "counter" : "gauge");
        cox_buf_add(&text, cox_buf_str(&families[family]), families[family].size);
        cox_buf_free(&families[family]);
    }
    cox_reply_bytes(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", text.data, text.size,
                    "");
    cox_buf_free(&text);
}
