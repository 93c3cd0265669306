#include "server/api/exchange.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/portal/audit.h"
#include "server/portal/sight.h"
#include "server/portal/users.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PROBLEMS_TOLD = 8 };

/* What was found at start-up goes to the first command that asks anything, for its user to see. */
static void add_untold_problems(struct cox_server *server, struct cox_buf *headers)
{
    if (server->problems_told == server->problems.count)
        return;
    cox_buf_add_str(headers, "Cox-Problems: ");
    for (size_t i = server->problems_told; i < server->problems.count && i < MOST_PROBLEMS_TOLD;
         i++) {
        cox_buf_add_str(headers, i > server->problems_told ? "; " : "");
        cox_text_escape(headers, server->problems.items[i]);
    }
    cox_buf_add_str(headers, "\r\n");
    server->problems_told = server->problems.count;
}

void cox_reply_begin(struct cox_exchange *exchange, int status, const char *type, int64_t size,
                     const char *headers)
{
    static const char guards[] = "Cache-Control: no-store\r\n"
                                 "X-Content-Type-Options: nosniff\r\n"
                                 "Referrer-Policy: no-referrer\r\n"
                                 "Cross-Origin-Resource-Policy: same-origin\r\n";
    static const char policy[] =
        "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
        "img-src 'self' blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-src 'self'; frame-ancestors 'none'\r\n";
    /* The API's replies are never pages, whatever is in them and however they are opened. */
    static const char inert[] = "Content-Security-Policy: default-src 'none'; "
                                "frame-ancestors 'none'; sandbox allow-downloads\r\n";
    struct cox_server *server = exchange->server;
    struct cox_buf all = {0};
    cox_audit_request(exchange, status);
    cox_buf_add_str(&all, headers ? headers : "");
    if (cox_request_is_tcp(exchange->request)) {
        if (!cox_starts_with(cox_buf_str(&all), "Content-Security-Policy:"))
            cox_buf_add_str(&all, exchange->route ? inert : policy);
        cox_buf_add_str(&all, guards);
    } else if (cox_caller_is_trusted(&exchange->caller)) {
        add_untold_problems(server, &all);
    }
    cox_request_begin(exchange->request, status, type, size, all.data);
    cox_buf_free(&all);
}

void cox_reply_bytes(struct cox_exchange *exchange, int status, const char *type, const void *data,
                     size_t size, const char *headers)
{
    cox_reply_begin(exchange, status, type, (int64_t)size, headers);
    cox_request_write(exchange->request, data, size);
    cox_request_finish(exchange->request);
}

static struct cox_buf as_line(const struct cox_exchange *exchange, json_t *json)
{
    cox_sight_failure(exchange->server, &exchange->caller, json);
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    json_decref(json);
    cox_buf_add_char(&text, '\n');
    return text;
}

void cox_reply_json_with(struct cox_exchange *exchange, int status, json_t *json,
                         const char *headers)
{
    struct cox_buf text = as_line(exchange, json);
    cox_reply_bytes(exchange, status, "application/json", text.data, text.size, headers);
    cox_buf_free(&text);
}

void cox_reply_json(struct cox_exchange *exchange, json_t *json)
{
    cox_reply_json_with(exchange, 200, json, NULL);
}

void cox_reply_line(struct cox_exchange *exchange, json_t *json)
{
    struct cox_buf text = as_line(exchange, json);
    cox_request_write(exchange->request, text.data, text.size);
    cox_buf_free(&text);
}

void cox_reply_when_stored(struct cox_exchange *exchange, json_t *json)
{
    cox_audit_request(exchange, 200); /* in the same commit */
    exchange->answer = json;
    cox_exchange_commit(exchange);
}

static int status_of(int code)
{
    static const struct {
        int code, status;
    } statuses[] = {
        {EINVAL, 400},     {ENOEXEC, 400},   {EISDIR, 400},    {ENOTDIR, 400},  {ENAMETOOLONG, 400},
        {EACCES, 403},     {EPERM, 403},     {EXDEV, 403},     {ELOOP, 403},    {EROFS, 403},
        {ENOENT, 404},     {ENODATA, 404},   {EMSGSIZE, 413},  {ENOTSUP, 405},  {EEXIST, 409},
        {EBUSY, 409},      {ESRCH, 409},     {ENOTEMPTY, 409}, {EALREADY, 409}, {ESTALE, 409},
        {EADDRINUSE, 409}, {E2BIG, 413},     {EFBIG, 413},     {ERANGE, 416},   {EAGAIN, 503},
        {EHOSTDOWN, 503},  {ESHUTDOWN, 503}, {ETIMEDOUT, 504}, {ENOSPC, 507},   {EDQUOT, 507}};
    for (size_t i = 0; i < COX_COUNT(statuses); i++) {
        if (statuses[i].code == code)
            return statuses[i].status;
    }
    return 500;
}

void cox_reply_error(struct cox_exchange *exchange, const struct cox_error *err)
{
    if (cox_request_begun(exchange->request))
        cox_request_abort(exchange->request);
    else
        cox_reply_json_with(exchange, status_of(err->code), cox_json_from_error(err), NULL);
}

void cox_reply_stranger(struct cox_exchange *exchange)
{
    if (cox_request_begun(exchange->request)) {
        cox_request_abort(exchange->request);
        return;
    }
    struct cox_error err;
    if (cox_users_exist(exchange->server)) {
        cox_fail(&err, EACCES, "this request needs a login, or yours has ended");
        cox_error_hint(&err, "log in on the console, or with `cox login URL`");
    } else {
        cox_fail(&err, EACCES, "this request needs the server's token");
        cox_error_hint(&err, "open the link that `cox web` prints");
    }
    cox_reply_json_with(exchange, 401, cox_json_from_error(&err), "WWW-Authenticate: Bearer\r\n");
}

void cox_reply_failure(struct cox_exchange *exchange, int code, const char *fmt, ...)
{
    struct cox_error err = {.code = code};
    va_list args;
    va_start(args, fmt);
    vsnprintf(err.message, sizeof(err.message), fmt, args);
    va_end(args);
    cox_reply_error(exchange, &err);
}
