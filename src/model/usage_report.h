/* usage_report.h - summing the accounts by user, job, host, pool, queue and period. */
#ifndef COX_USAGE_REPORT_H
#define COX_USAGE_REPORT_H

#include "base/json.h"
#include "model/usage.h"

enum { COX_MAX_USAGE_ROWS = 100000, COX_MAX_USAGE_PERIODS = 10000, COX_MAX_USAGE_GAPS = 1000 };

/* In the order of a report's columns. */
enum cox_usage_by {
    COX_BY_PERIOD,
    COX_BY_USER,
    COX_BY_JOB,
    COX_BY_QUEUE,
    COX_BY_POOL,
    COX_BY_HOST,
    COX_BY_COUNT
};

extern const char *const cox_usage_by_names[COX_BY_COUNT];

struct cox_usage_query {
    bool by[COX_BY_COUNT];
    /* Period N is from edge N to the next. There is at least one, and they are all that counts. */
    int64_t *edges_us;
    size_t period_count;
    struct cox_strv labels; /* one for each period, if it is by period */

    int64_t job;               /* or 0 */
    char *user, *queue, *pool; /* or NULL */
    struct cox_strv hosts;     /* none for any */
};

void cox_usage_query_free(struct cox_usage_query *query);

struct cox_usage_report;

/* `query` must outlive the report. */
struct cox_usage_report *cox_usage_report_create(const struct cox_usage_query *query);
void cox_usage_report_destroy(struct cox_usage_report *report); /* accepts NULL */
/* The entry has an end. E2BIG past COX_MAX_USAGE_ROWS. */
int cox_usage_report_add(struct cox_usage_report *report, const struct cox_usage *entry,
                         struct cox_error *err);
/* Once all have been added. The form is that of GET /usage. */
json_t *cox_usage_report_finish(struct cox_usage_report *report);

#endif
