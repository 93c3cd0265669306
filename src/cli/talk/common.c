#include "cli/talk/common.h"

#include "base/fs.h"
#include "base/text.h"
#include "cli/print.h"
#include "model/state.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

const char cox_talk_group[] = "Talking between tasks";

int cox_talk_read_value(const char *word, size_t limit_bytes, struct cox_buf *value,
                        struct cox_error *err)
{
    if (word) {
        cox_buf_add_str(value, word);
        return 0;
    }
    ssize_t count =
        cox_read_all(STDIN_FILENO, cox_buf_reserve(value, limit_bytes + 1), limit_bytes + 1);
    if (count < 0)
        return cox_fail_errno(err, "cannot read standard input");
    cox_buf_commit(value, (size_t)count);
    return 0;
}

static void escape_lines(const struct cox_buf *value, struct cox_buf *out)
{
    struct cox_buf piece = {0};
    for (size_t at = 0; at < value->size; at++) {
        size_t length = strcspn(value->data + at, "\n");
        cox_buf_truncate(&piece, 0);
        cox_buf_add(&piece, value->data + at, length);
        cox_text_escape(out, cox_buf_str(&piece));
        at += length;
        if (at < value->size)
            cox_buf_add_str(out, value->data[at] ? "\n" : "\\x00");
    }
    if (out->size && out->data[out->size - 1] != '\n')
        cox_buf_add_char(out, '\n');
    cox_buf_free(&piece);
}

int cox_talk_write_value(const struct cox_buf *value, struct cox_error *err)
{
    struct cox_buf shown = {0};
    if (isatty(STDOUT_FILENO)) {
        escape_lines(value, &shown);
        value = &shown;
    }
    int result = cox_write_all(STDOUT_FILENO, value->data, value->size);
    if (result < 0)
        cox_fail_errno(err, "cannot write to standard output");
    cox_buf_free(&shown);
    return result;
}

int cox_talk_timeout(const struct cox_args *args, int64_t *timeout_ms)
{
    const char *text = cox_args_value(args, "timeout");
    struct cox_error err;
    *timeout_ms = -1;
    if (text && cox_timeout_parse(text, timeout_ms, &err) < 0) {
        cox_error_prefix(&err, "--timeout");
        return cox_usage_failure(args, &err);
    }
    if (text && !*timeout_ms && !strchr(text, '0')) /* such as "unlimited" */
        *timeout_ms = -1;
    return 0;
}

int cox_talk_failure(const struct cox_error *err)
{
    if (err->code != ETIMEDOUT)
        return -1;
    cox_print_error(err);
    return COX_EXIT_TIMEOUT;
}
