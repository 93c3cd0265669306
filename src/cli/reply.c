#include "cli/reply.h"

#include "base/mem.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

static int on_field(llhttp_t *parser, const char *data, size_t size)
{
    struct cox_reply *reply = parser->data;
    cox_buf_add(&reply->field, data, size);
    return 0;
}

static int on_field_end(llhttp_t *parser)
{
    struct cox_reply *reply = parser->data;
    cox_strv_take(&reply->headers, cox_buf_take(&reply->field));
    return 0;
}

static int on_head_end(llhttp_t *parser)
{
    struct cox_reply *reply = parser->data;
    reply->status = parser->status_code;
    return 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct cox_reply *reply = parser->data;
    cox_buf_add(&reply->body, data, size);
    return 0;
}

static int on_end(llhttp_t *parser)
{
    struct cox_reply *reply = parser->data;
    reply->complete = true;
    reply->reusable = llhttp_should_keep_alive(parser);
    return 0;
}

void cox_reply_reset(struct cox_reply *reply)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_field,
        .on_header_field_complete = on_field_end,
        .on_header_value = on_field,
        .on_header_value_complete = on_field_end,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    cox_reply_free(reply);
    llhttp_init(&reply->parser, HTTP_RESPONSE, &settings);
    reply->parser.data = reply;
}

void cox_reply_free(struct cox_reply *reply)
{
    cox_strv_free(&reply->headers);
    cox_buf_free(&reply->body);
    cox_buf_free(&reply->field);
    *reply = (struct cox_reply){0};
}

int cox_reply_feed(struct cox_reply *reply, const char *data, size_t size, struct cox_error *err)
{
    if (!size) {
        llhttp_finish(&reply->parser);
        reply->reusable = false;
        return reply->complete ? 0 : cox_fail(err, ECONNRESET, "lost the connection to the server");
    }
    cox_buf_consume(&reply->body, reply->taken);
    reply->taken = 0;
    if (llhttp_execute(&reply->parser, data, size) != HPE_OK)
        return cox_fail(err, EPROTO, "cannot understand the server's reply: %s",
                        llhttp_get_error_reason(&reply->parser));
    return 0;
}

const char *cox_reply_header(const struct cox_reply *reply, const char *name)
{
    for (size_t i = 0; i + 1 < reply->headers.count; i += 2) {
        if (strcasecmp(reply->headers.items[i], name) == 0)
            return reply->headers.items[i + 1];
    }
    return NULL;
}

size_t cox_reply_unread(const struct cox_reply *reply)
{
    return reply->body.size - reply->taken;
}

size_t cox_reply_take(struct cox_reply *reply, void *data, size_t size)
{
    size_t count = COX_MIN(size, cox_reply_unread(reply));
    memcpy(data, cox_buf_str(&reply->body) + reply->taken, count);
    reply->taken += count;
    return count;
}
