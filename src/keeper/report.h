/* report.h - what the keeper tells its agent about a run.
 *
 * Only the latest of each report is kept. So nothing piles up while the agent is slow, stopped or
 * gone, and a new agent can be told everything again. */
#ifndef COX_REPORT_H
#define COX_REPORT_H

#include "link/message.h"

struct event_base;
struct cox_report;

struct cox_report *cox_report_create(struct event_base *base);
void cox_report_destroy(struct cox_report *report); /* accepts NULL */

/* Report to `conn`, which is borrowed and may be NULL, starting with all that is known. */
void cox_report_attach(struct cox_report *report, struct cox_conn *conn);
void cox_report_flush(struct cox_report *report); /* when the connection has drained */

/* Forget everything and turn to `run`, or with 0 to none. Only a result is sent before
 * cox_report_release, so that a brief run costs one message. */
void cox_report_begin(struct cox_report *report, int64_t run);
void cox_report_release(struct cox_report *report);
int64_t cox_report_run(const struct cox_report *report);

void cox_report_started(struct cox_report *report, int64_t started_us);
void cox_report_output(struct cox_report *report, const struct cox_extent extents[2]);
void cox_report_usage(struct cox_report *report, int64_t cpu_us, int64_t mem_bytes,
                      int64_t peak_bytes);
void cox_report_text(struct cox_report *report, const char *field, const char *text); /* or NULL */
void cox_report_json(struct cox_report *report, const char *field, json_t *value);    /* takes */
void cox_report_count(struct cox_report *report, const char *field, int64_t count);
void cox_report_live(struct cox_report *report); /* a program uses libcox; the result says so too */
void cox_report_ended(struct cox_report *report, const struct cox_result *result);

/* What can hold a run up. Of several at once, the first in this list is told. */
enum cox_trouble {
    COX_TROUBLE_OWNER,
    COX_TROUBLE_ENDING,
    COX_TROUBLE_OUTPUT,
    COX_TROUBLE_STEP_OUTPUT,
    COX_TROUBLE_HOSTS,
    COX_TROUBLE_INPUT,
    COX_TROUBLE_PAUSE,
    COX_TROUBLE_COUNT
};

/* `text` is NULL once it is over. */
void cox_report_trouble(struct cox_report *report, enum cox_trouble kind, const char *text);

/* A call to be answered. It lapses with the connection that it came by. */
struct cox_ticket {
    int64_t call;
    uint64_t connection; /* 0 in a ticket that stands for no call */
};

struct cox_ticket cox_report_ticket(const struct cox_report *report, int64_t call);
void cox_report_reply(struct cox_report *report, struct cox_ticket ticket,
                      json_t *reply); /* takes */

#endif
