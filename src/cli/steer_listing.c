/* What `cox steer` prints of an offer, a journal and the ranks' replies. */
#include "cli/steer.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/table.h"
#include "model/journal.h"
#include "model/knob.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Takes what `text` holds. */
static void add_cell(struct cox_table *table, enum cox_colour colour, struct cox_buf *text)
{
    cox_table_add(table, colour, "%s", cox_buf_str(text));
    cox_buf_free(text);
}

static void print_state(const char *job, const json_t *offer)
{
    const char *state = cox_json_word(offer, "state");
    int64_t ranks = cox_json_int(offer, "ranks", 0);
    int64_t lowest = cox_json_int(offer, "lowest_step", 0);
    int64_t highest = cox_json_int(offer, "step", 0);
    struct cox_buf text = {0};
    if (cox_streq(state, "ended"))
        cox_buf_addf(&text, "it has ended; `cox steer %s --journal` lists how it was steered", job);
    else if (cox_streq(state, "waiting"))
        cox_buf_add_str(&text, "nothing is offered until a program of this job calls cox_init");
    else if (lowest == highest)
        cox_buf_addf(&text, "%s at step %" PRId64, state, highest);
    else
        cox_buf_addf(&text, "%s at steps %" PRId64 " to %" PRId64, state, lowest, highest);
    if (ranks && !cox_streq(state, "ended") && !cox_streq(state, "waiting"))
        cox_buf_addf(&text, ", on %" PRId64 " rank%s", ranks, cox_plural((uint64_t)ranks));
    cox_print_text(stdout, COX_PLAIN_TEXT, text.data);
    putchar('\n');
    cox_buf_free(&text);
}

static void print_params(const json_t *params)
{
    static const struct cox_column columns[] = {
        {.title = "PARAMETER"},
        {.title = "VALUE"},
        {.title = "TAKES"},
        {.title = "MEANING", .cut = true, .optional = true}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(params); i++) {
        const json_t *param = json_array_get(params, i);
        const json_t *exceptions = json_object_get(param, "exceptions");
        struct cox_buf text = {0};
        cox_table_add_field(table, COX_BOLD, param, "name");
        cox_knob_spell(json_object_get(param, "value"), &text);
        for (size_t j = 0; j < json_array_size(exceptions); j++) {
            const json_t *exception = json_array_get(exceptions, j);
            cox_buf_add_str(&text, "; ");
            cox_knob_spell(json_object_get(exception, "value"), &text);
            cox_buf_add_str(&text, " on ");
            cox_knob_spell(json_object_get(exception, "ranks"), &text);
        }
        add_cell(table, COX_PLAIN_TEXT, &text);
        cox_knob_explain(param, &text);
        add_cell(table, COX_PLAIN_TEXT, &text);
        cox_table_add_field(table, COX_DIM, param, "help");
    }
    cox_table_finish(table);
}

static void add_argument(struct cox_table *table, const json_t *arg)
{
    struct cox_buf text = {0};
    if (arg) {
        cox_buf_addf(&text, "%s: ", cox_json_word(arg, "name"));
        cox_knob_explain(arg, &text);
    }
    if (json_object_get(arg, "default")) {
        cox_buf_add_str(&text, " [");
        cox_knob_spell(json_object_get(arg, "default"), &text);
        cox_buf_add_char(&text, ']');
    }
    add_cell(table, COX_PLAIN_TEXT, &text);
}

static void print_actions(const json_t *actions)
{
    static const struct cox_column columns[] = {
        {.title = "ACTION"},
        {.title = "ARGUMENTS", .optional = true},
        {.title = "MEANING", .cut = true, .optional = true}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(actions); i++) {
        const json_t *action = json_array_get(actions, i);
        const json_t *args = json_object_get(action, "args");
        for (size_t j = 0; j < COX_MAX(json_array_size(args), 1); j++) {
            cox_table_add_field(table, COX_BOLD, j ? NULL : action, "name");
            add_argument(table, json_array_get(args, j));
            cox_table_add_field(table, COX_DIM, j ? NULL : action, "help");
        }
    }
    cox_table_finish(table);
}

static void print_handlers(const json_t *handlers)
{
    static const struct cox_column columns[] = {{.title = "CCS HANDLER"}, {.title = "MERGE"}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(handlers); i++) {
        cox_table_add_field(table, COX_BOLD, json_array_get(handlers, i), "name");
        cox_table_add_field(table, COX_PLAIN_TEXT, json_array_get(handlers, i), "merge");
    }
    cox_table_finish(table);
}

void cox_print_offer(const char *job, const json_t *offer)
{
    static const struct {
        const char *key;
        void (*print)(const json_t *list);
    } sections[] = {
        {"params", print_params}, {"actions", print_actions}, {"handlers", print_handlers}};
    print_state(job, offer);
    for (size_t i = 0; i < COX_COUNT(sections); i++) {
        const json_t *list = json_object_get(offer, sections[i].key);
        if (json_array_size(list)) {
            putchar('\n');
            sections[i].print(list);
        }
    }
    struct cox_strv problems = {0};
    cox_json_to_strv(json_object_get(offer, "problems"), &problems);
    fflush(stdout);
    for (size_t i = 0; i < problems.count; i++)
        cox_print_note("%s", problems.items[i]);
    cox_strv_free(&problems);
}

void cox_print_journal(const json_t *entries)
{
    static const struct cox_column columns[] = {
        {.title = "PROGRAM", .right = true, .optional = true},
        {.title = "STEP", .right = true},
        {.title = "WHEN"},
        {.title = "WHO"},
        {.title = "CHANGE"},
        {.title = "STATE", .cut = true}};
    bool has_several = false;
    for (size_t i = 0; i < json_array_size(entries); i++)
        has_several |= cox_json_int(json_array_get(entries, i), "launch", 1) > 1;
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *reason = json_object_get(entry, "reason");
        struct cox_buf text = {0};
        if (has_several)
            cox_buf_addf(&text, "%" PRId64, cox_json_int(entry, "launch", 1));
        add_cell(table, COX_PLAIN_TEXT, &text);
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, cox_json_int(entry, "step", 0));
        cox_table_add(table, COX_PLAIN_TEXT, "%s",
                      cox_time_label(cox_json_real(entry, "time", 0)).text);
        cox_table_add_field(table, COX_PLAIN_TEXT, entry, "who");
        cox_journal_describe(entry, &text);
        add_cell(table, COX_PLAIN_TEXT, &text);
        cox_json_to_buf(json_object_get(entry, "state"), &text);
        cox_buf_add_str(&text, cox_json_bool(entry, "replayed") ? " (replay)" : "");
        cox_buf_add_str(&text, reason ? ": " : "");
        cox_json_to_buf(reason, &text);
        add_cell(table, reason ? COX_RED : COX_PLAIN_TEXT, &text);
    }
    cox_table_finish(table);
    if (!json_array_size(entries))
        cox_print_note("it has not been steered");
}

static void print_reply(const char *label, const json_t *reply)
{
    struct cox_buf text = {0};
    cox_json_to_buf(json_object_get(reply, "text"), &text);
    for (size_t at = 0; at < text.size;) {
        char *line = cox_memdup(text.data + at, strcspn(text.data + at, "\n"));
        fputs(label, stdout);
        cox_print_text(stdout, cox_json_bool(reply, "failed") ? COX_RED : COX_PLAIN_TEXT, line);
        putchar('\n');
        at += strlen(line) + 1;
        free(line);
    }
    cox_buf_free(&text);
}

/* Neighbours that say the same are shown once. */
void cox_print_replies(const json_t *replies)
{
    size_t count = json_array_size(replies);
    for (size_t i = 0, next = 0; i < count; i = next) {
        const json_t *reply = json_array_get(replies, i);
        int64_t first = cox_json_int(reply, "rank", 0);
        int64_t last = first;
        for (next = i + 1; next < count; next++, last++) {
            const json_t *other = json_array_get(replies, next);
            if (cox_json_int(other, "rank", 0) - 1 != last ||
                !json_equal(json_object_get(other, "text"), json_object_get(reply, "text")))
                break;
        }
        char *label = last > first ? cox_strdupf("%" PRId64 "-%" PRId64 ": ", first, last)
                                   : cox_strdupf("%" PRId64 ": ", first);
        print_reply(label, reply);
        free(label);
    }
}
