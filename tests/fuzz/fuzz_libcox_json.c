/* libcox's own JSON against that of the server: each reads what the other writes, and any text can
 * be searched. */
#include "base/json.h"
#include "fuzz.h"
#include "libcox/json.h"

static void search(const char *data, size_t size)
{
    struct cox_span whole = {data, data + size};
    struct cox_span item;
    char text[16];
    cox_span_text(whole, text, sizeof(text));
    cox_span_int(whole, 0);
    for (struct cox_span rest = cox_span_field(whole, "tasks"); cox_span_next(&rest, &item);) {
        assert(item.at >= data && item.at < item.end && item.end <= whole.end);
        cox_span_int(cox_span_field(item, "task"), 0);
        cox_span_text(cox_span_field(item, "reason"), text, sizeof(text));
    }
}

static void write_for_the_server(const char *data, size_t size)
{
    struct cox_draft draft = {0};
    struct cox_buf bytes = {0};
    struct cox_error err;
    cox_draft_raw(&draft, "{");
    cox_draft_int(&draft, "size", -(int64_t)size);
    cox_draft_string(&draft, "text", data, size);
    cox_draft_raw(&draft, "}");
    json_t *read = cox_json_parse(draft.data, draft.size, &err);
    bool is_string = cox_json_to_buf(json_object_get(read, "text"), &bytes);
    assert(is_string && bytes.size == size && (!size || memcmp(bytes.data, data, size) == 0));
    assert(cox_json_int(read, "size", 1) == -(int64_t)size);
    json_decref(read);
    cox_buf_free(&bytes);
    cox_draft_free(&draft);
}

static void read_from_the_server(const char *data, size_t size)
{
    struct cox_buf written = {0};
    json_t *object = json_pack("{s:[{s:o}],s:o,s:I}", "in", "text", cox_json_bytes(data, size / 2),
                               "text", cox_json_bytes(data, size), "size", (json_int_t)size);
    cox_json_dump(object, &written);
    struct cox_span span = {written.data, written.data + written.size};
    char *text = cox_memdup(data, size);
    memset(text, '?', size);
    cox_span_text(cox_span_field(span, "text"), text, size + 1);
    assert(!size || memcmp(text, data, size) == 0);
    assert(cox_span_int(cox_span_field(span, "size"), -1) == (int64_t)size);
    free(text);
    json_decref(object);
    cox_buf_free(&written);
}

void fuzz_try(const char *data, size_t size)
{
    search(data, size);
    write_for_the_server(data, size);
    read_from_the_server(data, size);
}

void fuzz_sow(void)
{
    fuzz_seed_text(
        "{\"tasks\":[{\"task\":3,\"hosts\":[\"a\"],\"reason\":\"\\u0001\\n\\\"]\"},{}]}");
    fuzz_seed_text("\"caf\xc3\xa9 \xe9 \xed\xa0\x80 \xf4\x8f\xbe\x80 \xf0\x9f\x9a\xa3\t\\\"");
    fuzz_seed_text("-9223372036854775808");
}
