#include "server/portal/audit.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/exchange.h"
#include "server/portal/deeds.h"
#include "server/portal/users.h"
#include "store/audit.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEPT_LINES = 10000, TRIM_EVERY = 100, MOST_DETAIL_BYTES = 500 };
/* A user's book has the user's id, and those of links count down. */
enum { STRANGERS_BOOK = -1, REMOVED_BOOK = -2, FIRST_LINKS_BOOK = -3 };

struct cox_audit_log {
    struct cox_map counts; /* of the lines added since the start, by book and kind */
};

static int64_t book_of(const struct cox_exchange *exchange, const struct cox_caller *caller)
{
    if (caller->role == COX_GUEST)
        return FIRST_LINKS_BOOK - COX_MAX(exchange->job_owner, 0);
    if (caller->role == COX_STRANGER)
        return STRANGERS_BOOK;
    return cox_user_get(exchange->server, caller->user) ? caller->user : REMOVED_BOOK;
}

static void trim_now_and_then(struct cox_server *server, const struct cox_audit_line *line)
{
    if (!server->audit)
        server->audit = cox_alloc(1, sizeof(*server->audit));
    int64_t key = (int64_t)(cox_text_hash(line->kind) + (uint64_t)line->book);
    int64_t *count = cox_map_get(&server->audit->counts, key);
    if (!count)
        cox_map_put(&server->audit->counts, key, count = cox_alloc(1, sizeof(*count)));
    if ((*count)++ % TRIM_EVERY == 0)
        cox_store_trim_audit(server->store, line->book, line->kind, KEPT_LINES);
}

/* `line` has the kind, the job and task, the detail and the outcome. */
static void record(struct cox_exchange *exchange, const struct cox_caller *caller,
                   struct cox_audit_line line)
{
    struct cox_server *server = exchange->server;
    char detail[MOST_DETAIL_BYTES + 1];
    snprintf(detail, sizeof(detail), "%s", line.detail);
    line.detail = detail;
    line.time_us = cox_wall_us();
    line.book = book_of(exchange, caller);
    line.name = caller->name;
    line.role = caller->role;
    line.proof = caller->proof;
    line.credential = caller->credential;
    line.address = exchange->request ? cox_request_peer(exchange->request) : "";
    /* Lines would pile up in memory for as long as the disk is full. */
    if (line.outcome == COX_OUTCOME_REFUSED && cox_store_trouble(server->store))
        return;
    bool alone = caller->proof == COX_BY_HOME_TOKEN && !cox_users_exist(server);
    cox_store_add_audit(server->store, &line, alone);
    trim_now_and_then(server, &line);
}

void cox_audit(struct cox_exchange *exchange, const char *kind, int64_t job, const char *fmt, ...)
{
    char detail[MOST_DETAIL_BYTES + 1];
    va_list args;
    va_start(args, fmt);
    vsnprintf(detail, sizeof(detail), fmt, args);
    va_end(args);
    record(exchange, &exchange->caller,
           (struct cox_audit_line){.kind = kind, .job = job, .task = -1, .detail = detail});
}

void cox_audit_as(struct cox_exchange *exchange, const struct cox_caller *caller, const char *kind,
                  bool passed, const char *text)
{
    enum cox_outcome outcome = passed ? COX_OUTCOME_DONE : COX_OUTCOME_REFUSED;
    record(exchange, caller,
           (struct cox_audit_line){.kind = kind, .task = -1, .detail = text, .outcome = outcome});
}

/* COX_OUTCOMES for a request that was only mistaken, or that no handler has seen. */
static enum cox_outcome outcome_of(const struct cox_exchange *exchange, int status)
{
    if (status == 0 || status == 401 || status >= 500)
        return exchange->state ? COX_OUTCOME_UNKNOWN : COX_OUTCOMES;
    return status < 400 ? COX_OUTCOME_DONE : status == 403 ? COX_OUTCOME_REFUSED : COX_OUTCOMES;
}

void cox_audit_request(struct cox_exchange *exchange, int status)
{
    if (exchange->audited || !exchange->route || exchange->caller.role == COX_STRANGER)
        return;
    exchange->audited = true;
    struct cox_buf detail = {0};
    enum cox_outcome outcome = outcome_of(exchange, status);
    const char *kind = outcome == COX_OUTCOMES ? NULL : cox_deed_describe(exchange, &detail);
    if (kind)
        record(exchange, &exchange->caller,
               (struct cox_audit_line){.kind = kind,
                                       .job = exchange->job_id,
                                       .task = exchange->task,
                                       .detail = cox_buf_str(&detail),
                                       .outcome = outcome});
    cox_buf_free(&detail);
}

void cox_audit_close_book(struct cox_server *server, int64_t user, const char *name)
{
    cox_store_move_audit(server->store, user, REMOVED_BOOK, name, KEPT_LINES);
    cox_store_move_audit(server->store, FIRST_LINKS_BOOK - user, REMOVED_BOOK, NULL, KEPT_LINES);
}

void cox_audit_stop(struct cox_server *server)
{
    if (!server->audit)
        return;
    size_t cursor = 0;
    for (int64_t *count; (count = cox_map_next(&server->audit->counts, &cursor));)
        free(count);
    cox_map_free(&server->audit->counts);
    free(server->audit);
    server->audit = NULL;
}
