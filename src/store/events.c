#include "store/events.h"

#include "base/clock.h"
#include "model/job_id.h"
#include "store/sql.h"

#define SELECT_EVENTS "SELECT seq, time, kind, job, task, state, host, text FROM events"
#define OF_JOB "job = ?3 AND (?4 < 0 OR task = ?4)"

void cox_store_add_event(struct cox_store *store, const struct cox_event *event)
{
    if (cox_id_allocation(event->job))
        return; /* it is no task; the log has its holder's asking and giving back */
    int64_t task = cox_id_is_hidden(event->job) ? cox_id_number(event->job) : event->task;
    cox_sql_write(store, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", "iitinnts",
                  cox_store_next_id(store, COX_NEXT_EVENT),
                  event->time_us ? event->time_us : cox_wall_us(), event->kind,
                  cox_id_context(event->job), task, event->state, event->host, event->text);
}

static const char *text_or_null(struct cox_row *row)
{
    const char *text = cox_row_text(row);
    return *text ? text : NULL;
}

static size_t visit_rows(struct cox_row row,
                         void (*visit)(void *arg, const struct cox_event *event), void *arg)
{
    size_t count = 0;
    for (; cox_row_next(&row); count++) {
        struct cox_event event;
        event.seq = cox_row_int(&row);
        event.time_us = cox_row_int(&row);
        event.kind = cox_row_text(&row);
        event.job = cox_row_int(&row);
        event.task = cox_row_optional(&row);
        event.state = cox_row_optional(&row);
        event.host = text_or_null(&row);
        event.text = text_or_null(&row);
        visit(arg, &event);
    }
    return count;
}

size_t cox_store_scan_events(struct cox_store *store, struct cox_event_filter filter, int64_t after,
                             size_t limit, void (*visit)(void *arg, const struct cox_event *event),
                             void *arg)
{
    struct cox_row row =
        filter.job
            ? cox_sql_query(store,
                            SELECT_EVENTS " WHERE seq > ?1 AND " OF_JOB " ORDER BY seq LIMIT ?2",
                            "iiii", after, (int64_t)limit, filter.job, filter.task)
            : cox_sql_query(store, SELECT_EVENTS " WHERE seq > ? ORDER BY seq LIMIT ?", "ii", after,
                            (int64_t)limit);
    return visit_rows(row, visit, arg);
}

void cox_store_scan_running(struct cox_store *store, int64_t job, int64_t last,
                            void (*visit)(void *arg, const struct cox_event *event), void *arg)
{
    visit_rows(cox_sql_query(store,
                             "SELECT max(seq), time, kind, job, task, state, host, text FROM events"
                             " WHERE job = ? AND kind = 'task' AND seq <= ? GROUP BY task"
                             " HAVING state = ?",
                             "iii", job, last, (int64_t)COX_RUNNING),
               visit, arg);
}

int64_t cox_store_seq_before_last(struct cox_store *store, struct cox_event_filter filter,
                                  int64_t count)
{
    if (!filter.job)
        return cox_sql_number(cox_sql_query(
            store, "SELECT seq FROM events ORDER BY seq DESC LIMIT 1 OFFSET ?", "i", count));
    return cox_sql_number(cox_sql_query(
        store, "SELECT seq FROM events WHERE " OF_JOB " ORDER BY seq DESC LIMIT ?1 OFFSET ?2",
        "iiii", (int64_t)1, count, filter.job, filter.task));
}

int64_t cox_store_seq_before_last_of(struct cox_store *store, int64_t owner, const char *among,
                                     int64_t count)
{
    return cox_sql_number(
        cox_sql_query(store,
                      "SELECT seq FROM events INDEXED BY events_by_job WHERE job IN (SELECT id FROM"
                      " jobs WHERE owner > 0 AND owner = ? UNION SELECT value FROM json_each(?))"
                      " ORDER BY seq DESC LIMIT 1 OFFSET ?",
                      "iti", owner, among, count));
}
