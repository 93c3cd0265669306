/* What the tasks of a context tell one another: messages and attributes. */
#include "libcox/ask.h"
#include "link/ask_message.h"

#include <cox.h>
#include <errno.h>
#include <string.h>

int cox_send(int to, int tag, const void *data, size_t size)
{
    struct cox_lib_ask ask;
    cox_lib_ask_begin(&ask, "send");
    cox_draft_int(&ask.request, "to", to);
    cox_draft_int(&ask.request, "tag", tag);
    return cox_lib_ask_end(&ask, cox_lib_ask_put(&ask, data, size));
}

static void begin_matching(struct cox_lib_ask *ask, const char *op, int from, int tag)
{
    cox_lib_ask_begin(ask, op);
    if (from != COX_ANY)
        cox_draft_int(&ask->request, "from", from);
    if (tag != COX_ANY)
        cox_draft_int(&ask->request, "tag", tag);
}

/* Returns its size, or -1. */
static int64_t await_message(struct cox_lib_ask *ask, double timeout, struct cox_message_info *info)
{
    cox_lib_ask_timeout(ask, timeout);
    if (cox_lib_ask_put(ask, NULL, 0) < 0)
        return -1;
    int64_t size = cox_lib_ask_int(ask, "size");
    if (info)
        *info = (struct cox_message_info){.from = (int)cox_lib_ask_int(ask, "from"),
                                          .tag = (int)cox_lib_ask_int(ask, "tag"),
                                          .size = (size_t)size};
    return size;
}

static int copy_body(const struct cox_lib_ask *ask, void *data, size_t capacity)
{
    if (ask->body_size > capacity)
        return cox_lib_error(EMSGSIZE, "%zu bytes do not fit in a buffer of %zu", ask->body_size,
                             capacity);
    if (ask->body_size)
        memcpy(data, ask->body, ask->body_size);
    return (int)ask->body_size;
}

int cox_recv(int from, int tag, void *data, size_t capacity, double timeout,
             struct cox_message_info *info)
{
    struct cox_lib_ask ask;
    begin_matching(&ask, "recv", from, tag);
    capacity = data ? capacity : 0;
    if (capacity < COX_MAX_ASK_BYTES)
        cox_draft_int(&ask.request, "max_bytes", (int64_t)capacity);
    if (await_message(&ask, timeout, info) < 0)
        return cox_lib_ask_end(&ask, -1);
    return cox_lib_ask_end(&ask, copy_body(&ask, data, capacity));
}

int cox_probe(int from, int tag, double timeout, struct cox_message_info *info)
{
    struct cox_lib_ask ask;
    begin_matching(&ask, "probe", from, tag);
    return cox_lib_ask_end(&ask, await_message(&ask, timeout, info));
}

static void begin_named(struct cox_lib_ask *ask, const char *op, const char *name)
{
    cox_lib_ask_begin(ask, op);
    cox_draft_text(&ask->request, "name", name ? name : "");
}

/* Returns 1 if the answer's `key` is true, and 0 if not. */
static int put_question(struct cox_lib_ask *ask, const char *key, const void *body, size_t size)
{
    if (cox_lib_ask_put(ask, body, size) < 0)
        return -1;
    return cox_span_is(cox_span_field(ask->answer, key), "true");
}

static int read_value(struct cox_lib_ask *ask, const char *name, char *data, size_t capacity)
{
    int exists = put_question(ask, "exists", NULL, 0);
    if (exists <= 0)
        return exists < 0 ? -1 : cox_lib_error(ENOENT, "the attribute '%s' is not set", name);
    if (data && ask->body_size < capacity)
        data[ask->body_size] = '\0';
    return data ? copy_body(ask, data, capacity) : (int)ask->body_size;
}

int cox_attr_set(const char *name, const void *data, size_t size)
{
    struct cox_lib_ask ask;
    begin_named(&ask, "attr_set", name);
    return cox_lib_ask_end(&ask, cox_lib_ask_put(&ask, data, size));
}

int cox_attr_get(const char *name, void *data, size_t capacity)
{
    struct cox_lib_ask ask;
    begin_named(&ask, "attr_get", name);
    return cox_lib_ask_end(&ask, read_value(&ask, name, data, capacity));
}

int cox_attr_wait(const char *name, void *data, size_t capacity, double timeout)
{
    struct cox_lib_ask ask;
    begin_named(&ask, "attr_wait", name);
    cox_lib_ask_timeout(&ask, timeout);
    return cox_lib_ask_end(&ask, read_value(&ask, name, data, capacity));
}

int cox_attr_test(const char *name)
{
    struct cox_lib_ask ask;
    begin_named(&ask, "attr_get", name);
    return cox_lib_ask_end(&ask, put_question(&ask, "exists", NULL, 0));
}

int cox_attr_swap(const char *name, const void *expected, size_t expected_size, const void *data,
                  size_t size)
{
    struct cox_lib_ask ask;
    struct cox_draft both = {0};
    begin_named(&ask, "attr_swap", name);
    if (expected) {
        cox_draft_int(&ask.request, "expected_size", (int64_t)expected_size);
        cox_draft_bytes(&both, expected, expected_size);
    }
    cox_draft_bytes(&both, data, size);
    ask.request.failed |= both.failed;
    int result = put_question(&ask, "swapped", both.data, both.size);
    cox_draft_free(&both);
    return cox_lib_ask_end(&ask, result);
}
