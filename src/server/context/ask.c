/* One open ask: its turns, its waits and its end. booth.c knows it from its repetitions. */
#include "server/context/booth.h"

#include "base/clock.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void take_step(struct cox_ask *ask)
{
    struct cox_error err;
    if (cox_ask_check_answers(ask, &err) < 0)
        cox_ask_refuse(ask, &err);
    else
        ask->op->step(ask);
}

static void on_readable(void *arg)
{
    struct cox_ask *ask = arg;
    ask->reading = true;
    take_step(ask);
}

void cox_ask_start(struct cox_ask *ask, bool at_once)
{
    ask->waiter = (struct cox_waiter){.run = on_readable, .arg = ask};
    if (at_once)
        take_step(ask);
    else
        cox_ask_wake(ask);
}

bool cox_ask_may_read(struct cox_ask *ask)
{
    if (!ask->reading)
        cox_ask_wake(ask);
    return ask->reading;
}

void cox_ask_wake(struct cox_ask *ask)
{
    cox_store_when_readable(ask->server->store, &ask->waiter);
}

void cox_ask_line_wake(struct cox_ask_line *line)
{
    struct cox_ask *ask = NULL;
    TAILQ_FOREACH (ask, line, line_link)
        cox_ask_wake(ask);
}

static void join_line(struct cox_ask *ask, struct cox_ask_line *line)
{
    if (ask->line == line)
        return;
    if (ask->line)
        TAILQ_REMOVE(ask->line, ask, line_link);
    ask->line = line;
    if (line)
        TAILQ_INSERT_TAIL(line, ask, line_link);
}

void cox_ask_line_disband(struct cox_ask_line *line)
{
    cox_ask_line_wake(line);
    while (!TAILQ_EMPTY(line))
        join_line(TAILQ_FIRST(line), NULL);
}

void cox_ask_watch(struct cox_ask *ask, int64_t job)
{
    cox_watch_stop(ask->server, &ask->watch);
    cox_watch_start(ask->server, &ask->watch, job, &ask->waiter);
}

static void on_deadline(void *arg)
{
    struct cox_ask *ask = arg;
    ask->overdue = true;
    cox_ask_wake(ask);
}

bool cox_ask_block(struct cox_ask *ask, struct cox_ask_line *line)
{
    if (ask->timeout_ms >= 0 && !ask->deadline) {
        int64_t left_ms = ask->asked_ms + ask->timeout_ms - cox_monotonic_ms();
        if (left_ms <= 0)
            return false;
        ask->deadline = cox_timer_create(ask->server->base, on_deadline, ask);
        cox_timer_set(ask->deadline, left_ms + 1); /* never early, though the clock is coarse */
    }
    if (ask->overdue)
        return false;
    join_line(ask, line);
    if (!ask->blocked) {
        ask->blocked = true;
        cox_booth_note_blocked(ask, 1);
    }
    return true;
}

void cox_ask_destroy(struct cox_ask *ask)
{
    join_line(ask, NULL);
    if (ask->release)
        ask->release(ask);
    if (ask->blocked)
        cox_booth_note_blocked(ask, -1);
    cox_watch_stop(ask->server, &ask->watch);
    cox_waiter_cancel(&ask->waiter);
    cox_timer_destroy(ask->deadline);
    json_decref(ask->request);
    cox_buf_free(&ask->content);
    free(ask);
}

static void answer(struct cox_ask *ask, json_t *fields, struct cox_ask_bytes body, bool early)
{
    struct cox_buf content = {0};
    struct cox_error err;
    fields = fields ? fields : json_object();
    cox_ask_content_encode(fields, body, &content);
    json_decref(fields);
    if (cox_ask_check_size(content.size, &err) == 0) {
        cox_booth_answer(ask, &content, ask->op->changes, early);
    } else {
        cox_buf_free(&content);
        cox_ask_refuse(ask, &err);
    }
}

void cox_ask_answer(struct cox_ask *ask, json_t *fields)
{
    answer(ask, fields, (struct cox_ask_bytes){0}, false);
}

void cox_ask_answer_body(struct cox_ask *ask, json_t *fields, const void *body, size_t size)
{
    answer(ask, fields, (struct cox_ask_bytes){body, size}, false);
}

void cox_ask_answer_early(struct cox_ask *ask, json_t *fields, const void *body, size_t size)
{
    answer(ask, fields, (struct cox_ask_bytes){body, size}, true);
}

void cox_ask_refuse(struct cox_ask *ask, const struct cox_error *err)
{
    struct cox_buf content = {0};
    cox_ask_error_encode(err, &content);
    cox_booth_answer(ask, &content, false, false);
}

void cox_ask_fail(struct cox_ask *ask, int code, const char *fmt, ...)
{
    struct cox_error err = {.code = code};
    va_list args;
    va_start(args, fmt);
    vsnprintf(err.message, sizeof(err.message), fmt, args);
    va_end(args);
    cox_ask_refuse(ask, &err);
}

bool cox_ask_int(struct cox_ask *ask, const char *key, int64_t least, int64_t most, int64_t *value)
{
    const json_t *field = json_object_get(ask->request, key);
    if (!field || json_is_null(field))
        return true;
    int64_t number = json_integer_value(field);
    if (!json_is_integer(field) || number < least || number > most) {
        cox_ask_fail(ask, EINVAL, "'%s' must be a whole number from %lld to %lld", key,
                     (long long)least, (long long)most);
        return false;
    }
    *value = number;
    return true;
}
