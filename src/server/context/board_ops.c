/* What a task may ask about attributes. */
#include "server/context/board.h"

#include "server/context/context.h"
#include "store/attributes.h"

#include <errno.h>
#include <stdlib.h>

static struct cox_board *board_of(const struct cox_ask *ask)
{
    return cox_board_of(cox_job_root(ask->run->job));
}

static void free_name(struct cox_ask *ask)
{
    free(ask->state);
}

/* It lasts as long as the ask. NULL if that has failed. */
static const char *name_of(struct cox_ask *ask)
{
    struct cox_error err;
    if (!ask->state)
        ask->state = cox_json_dup(ask->request, "name");
    ask->release = free_name;
    if (cox_attribute_check_name(ask->state, &err) == 0)
        return ask->state;
    cox_ask_refuse(ask, &err);
    return NULL;
}

static json_t *describe(const struct cox_attribute *attribute)
{
    json_t *fields = attribute ? cox_attribute_to_json(attribute, false) : json_object();
    cox_json_set_bool(fields, "exists", attribute != NULL);
    return fields;
}

static void answer_value(struct cox_ask *ask, json_t *fields, const struct cox_attribute *attribute)
{
    cox_ask_answer_body(ask, fields, attribute ? attribute->value : "",
                        attribute ? attribute->size : 0);
}

static void get(struct cox_ask *ask)
{
    const char *name = name_of(ask);
    const struct cox_attribute *attribute = name ? cox_board_get(board_of(ask), name) : NULL;
    if (name)
        answer_value(ask, describe(attribute), attribute);
}

static void wait_for(struct cox_ask *ask)
{
    int64_t after = 0;
    const char *name = name_of(ask);
    if (!name || !cox_ask_int(ask, "after", 0, INT64_MAX, &after))
        return;
    struct cox_board *board = board_of(ask);
    const struct cox_attribute *attribute = cox_board_get(board, name);
    if (attribute && attribute->version > after)
        answer_value(ask, describe(attribute), attribute);
    else if (!cox_ask_block(ask, cox_board_line(board, name)))
        cox_ask_fail(ask, ETIMEDOUT, "the attribute '%s' was not set within %s", name,
                     cox_duration_label(ask->timeout_ms).text);
}

static void change(struct cox_ask *ask, struct cox_ask_bytes value,
                   const struct cox_expectation *expected)
{
    const char *name = name_of(ask);
    if (!name)
        return;
    struct cox_error err;
    struct cox_board *board = board_of(ask);
    int changed = cox_board_set(board, name, value, ask->run->record.task, expected, &err);
    if (changed < 0) {
        cox_ask_refuse(ask, &err);
        return;
    }
    const struct cox_attribute *attribute = cox_board_get(board, name);
    json_t *fields = describe(attribute);
    if (expected)
        cox_json_set_bool(fields, "swapped", changed);
    answer_value(ask, fields, changed ? NULL : attribute);
}

static void set(struct cox_ask *ask)
{
    change(ask, ask->body, NULL);
}

static void swap(struct cox_ask *ask)
{
    int64_t size = -1;
    struct cox_expectation expected = {0};
    struct cox_ask_bytes value = ask->body;
    if (!cox_ask_int(ask, "expected_size", 0, (int64_t)value.size, &size) ||
        !cox_ask_int(ask, "version", 0, INT64_MAX, &expected.version))
        return;
    if (size >= 0) {
        expected = (struct cox_expectation){-1, {value.data, (size_t)size}};
        value = (struct cox_ask_bytes){value.data + size, value.size - (size_t)size};
    }
    change(ask, value, &expected);
}

static void list(struct cox_ask *ask)
{
    char *after = cox_json_dup(ask->request, "after");
    json_t *page =
        cox_store_list_attributes(ask->server->store, cox_id_context(ask->run->record.job), after);
    free(after);
    cox_ask_answer_early(ask, json_pack("{s:o}", "attributes", page), NULL, 0);
}

const struct cox_ask_op cox_attribute_ops[] = {
    {.name = "attr_get", .step = get},
    {.name = "attr_wait", .step = wait_for},
    {.name = "attr_list", .step = list},
    {.name = "attr_set", .step = set, .changes = true},
    {.name = "attr_swap", .step = swap, .changes = true},
    {0},
};
