#include "model/journal.h"

#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "model/knob.h"

#include <errno.h>
#include <string.h>

enum { LONGEST_SHOWN_VALUE = 60 };

void cox_journal_begin(struct cox_buf *out)
{
    cox_buf_addf(out, "{\"journal\":%d}\n", COX_JOURNAL_VERSION);
}

void cox_journal_add(const json_t *fields, struct cox_buf *out)
{
    cox_json_dump_exact(fields, out);
    cox_buf_add_char(out, '\n');
}

static int check_version(const json_t *head, struct cox_error *err)
{
    int64_t version = cox_json_int(head, "journal", 0);
    if (version <= COX_JOURNAL_VERSION)
        return version > 0 ? 0 : cox_fail(err, EBADMSG, "line 1 is damaged");
    cox_fail(err, EPROTO, "it was written by a newer cox");
    return cox_error_hint(err, "upgrade cox");
}

static bool merge(json_t *entries, struct cox_map *by_number, json_t *fields)
{
    int64_t number = cox_json_int(fields, "number", 0);
    json_t *entry = cox_map_get(by_number, number);
    if (entry) {
        json_object_update(entry, fields);
    } else if (number > 0) {
        json_array_append(entries, fields);
        cox_map_put(by_number, number, fields);
    }
    return number > 0;
}

json_t *cox_journal_parse(const char *text, size_t size, struct cox_error *err)
{
    json_t *entries = json_array();
    struct cox_map by_number = {0};
    int result = 0;
    const char *end = NULL;
    for (size_t line = 1; result == 0 && size && (end = memchr(text, '\n', size)); line++) {
        json_t *fields = cox_json_parse(text, (size_t)(end - text), err);
        if (line == 1)
            result = check_version(fields, err);
        else if (!merge(entries, &by_number, fields))
            result = cox_fail(err, EBADMSG, "line %zu is damaged", line);
        json_decref(fields);
        size -= (size_t)(end + 1 - text);
        text = end + 1;
    }
    cox_map_free(&by_number);
    if (result == 0)
        return entries;
    json_decref(entries);
    return NULL;
}

char *cox_journal_for_replay(const json_t *entries, struct cox_error *err)
{
    struct cox_buf text = {0};
    int64_t number = 0;
    cox_journal_begin(&text);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (json_object_get(entry, "control") || cox_streq(cox_json_word(entry, "state"), "missed"))
            continue;
        entry = json_copy(entry);
        cox_json_set_int(entry, "number", ++number);
        cox_json_set_bool(entry, "replayed", true);
        cox_json_set_str(entry, "state", "pending");
        json_object_del(entry, "reason");
        json_object_del(entry, "request_id");
        cox_journal_add(entry, &text);
        json_decref(entry);
    }
    if (text.size <= COX_MAX_REPLAY_BYTES)
        return cox_buf_take(&text);
    cox_fail(err, EFBIG, "its changes take %s, and the limit for a replay is %s",
             cox_size_label((int64_t)text.size).text, cox_size_label(COX_MAX_REPLAY_BYTES).text);
    cox_buf_free(&text);
    return NULL;
}

void cox_journal_fail_pending(json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (!cox_streq(cox_json_word(entry, "state"), "pending"))
            continue;
        cox_json_set_str(entry, "state", "failed");
        cox_json_set_str(entry, "reason", "the task was lost before every rank had answered");
    }
}

const char *cox_control_named(const char *word)
{
    if (cox_streq(word, "start") || cox_streq(word, "resume"))
        return "resume";
    return cox_streq(word, "pause") ? "pause" : cox_streq(word, "step") ? "step" : NULL;
}

static void add_briefly(const json_t *value, struct cox_buf *out)
{
    size_t most = out->size + LONGEST_SHOWN_VALUE;
    cox_knob_spell(value, out);
    if (out->size <= most)
        return;
    while ((out->data[most] & 0xc0) == 0x80 && most > 0)
        most--;
    cox_buf_truncate(out, most);
    cox_buf_add_str(out, "...");
}

static void add_values(const json_t *values, size_t start, struct cox_buf *out)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)values, name, value) {
        cox_buf_addf(out, "%s%s=", out->size > start ? " " : "", name);
        add_briefly(value, out);
    }
}

static void describe_balance(const json_t *entry, struct cox_buf *out)
{
    double threshold = cox_json_real(json_object_get(entry, "balance"), "threshold", -1);
    cox_buf_add_str(out, threshold == 0 ? "balance --auto off" : "balance");
    if (threshold > 0)
        cox_buf_addf(out, " --auto %g%%", 100 * threshold);
    if (json_object_get(entry, "moved"))
        cox_buf_addf(out, " (%lld of %lld objects moved)",
                     (long long)cox_json_int(entry, "moved", 0),
                     (long long)cox_json_int(entry, "objects", 0));
}

void cox_journal_describe(const json_t *entry, struct cox_buf *out)
{
    static const char *const named[] = {"control", "action", "handler"};
    size_t start = out->size;
    for (size_t i = 0; i < sizeof(named) / sizeof(*named); i++)
        cox_json_to_buf(json_object_get(entry, named[i]), out);
    if (json_object_get(entry, "balance"))
        describe_balance(entry, out);
    if (cox_json_int(entry, "steps", 1) > 1)
        cox_buf_addf(out, " %lld", (long long)cox_json_int(entry, "steps", 1));
    add_values(json_object_get(entry, "set"), start, out);
    add_values(json_object_get(entry, "args"), start, out);
    const char *ranks = cox_json_word(entry, "ranks");
    if (ranks) {
        cox_buf_addf(out, " on rank%s ", strpbrk(ranks, ",-") ? "s" : "");
        add_briefly(json_object_get(entry, "ranks"), out);
    }
}
