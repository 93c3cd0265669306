/* The lead has checked a live change against what this rank declared. One that is replayed may have
 * been made for another build of the program, so everything is checked here too. */
#include "libcox/offer.h"

#include <stdlib.h>
#include <string.h>

struct value {
    char name[COX_MAX_NAME_BYTES + 1];
    enum cox_value_form form;
    void *data; /* aligned for any form, and followed by zeros that fill a number */
    size_t size;
};

/* The change that is being applied. */
static struct {
    int64_t number; /* 0 if there is none */
    struct value *values;
    size_t count;
    bool answered;
    enum cox_applied verdict;
    void *reply;
    size_t reply_size;
} present;

static void scan_name(struct cox_scan *scan, char name[COX_MAX_NAME_BYTES + 1])
{
    size_t size = 0;
    const char *data = cox_scan_bytes(scan, &size);
    scan->failed |= size > COX_MAX_NAME_BYTES;
    size = scan->failed ? 0 : size;
    memcpy(name, data, size);
    name[size] = '\0';
}

static int read_values(struct cox_scan *scan)
{
    while (scan->size && !scan->failed && present.count < COX_MAX_VALUES) {
        struct value *values = realloc(present.values, (present.count + 1) * sizeof(*values));
        if (!values)
            return cox_lib_fail("out of memory");
        present.values = values;
        struct value *value = &values[present.count];
        scan_name(scan, value->name);
        value->form = cox_scan_u32(scan);
        const char *data = cox_scan_bytes(scan, &value->size);
        if (!(value->data = calloc(1, value->size + sizeof(union cox_number))))
            return cox_lib_fail("out of memory");
        memcpy(value->data, data, value->size);
        present.count++;
    }
    return scan->failed || scan->size ? cox_lib_fail("the change cannot be read") : 0;
}

static const struct value *find_value(const char *name, enum cox_value_form form)
{
    for (size_t i = 0; name && i < present.count; i++) {
        if (present.values[i].form == form && strcmp(present.values[i].name, name) == 0)
            return &present.values[i];
    }
    return NULL;
}

/* Its place among `choices`, or -1. Blanks around a choice are no part of it. */
static int find_choice(const char *choices, const char *word)
{
    size_t size = strlen(word);
    for (int index = 0;; index++) {
        choices += strspn(choices, " ");
        size_t length = strcspn(choices, "|");
        if (size <= length && memcmp(choices, word, size) == 0 &&
            strspn(choices + size, " ") == length - size)
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

static bool fits(const struct cox_offered *param, const struct value *value)
{
    const union cox_number *number = value->data;
    bool is_one = value->size == sizeof(*number);
    switch (param->kind) {
    case COX_DECLARED_DOUBLE:
        return value->form == COX_FORM_DOUBLES && is_one && number->real >= param->min.real &&
               number->real <= param->max.real;
    case COX_DECLARED_INT:
    case COX_DECLARED_BOOL:
        return value->form == COX_FORM_INTS && is_one && number->whole >= param->min.whole &&
               number->whole <= param->max.whole;
    case COX_DECLARED_CHOICE:
        return value->form == COX_FORM_TEXT && find_choice(param->text, value->data) >= 0;
    case COX_DECLARED_TEXT:
        return value->form == COX_FORM_TEXT && strlen(value->data) < param->size;
    default:
        return false;
    }
}

static void store(const struct cox_offered *param, const struct value *value)
{
    const union cox_number *number = value->data;
    if (param->kind == COX_DECLARED_TEXT)
        memcpy(param->variable, value->data, strlen(value->data) + 1);
    else if (param->kind == COX_DECLARED_CHOICE)
        *(int *)param->variable = find_choice(param->text, value->data);
    else if (param->kind == COX_DECLARED_BOOL)
        *(bool *)param->variable = number->whole;
    else if (param->size == sizeof(int))
        *(int *)param->variable = (int)number->whole;
    else
        memcpy(param->variable, number, sizeof(*number));
}

static int set_params(void)
{
    for (size_t i = 0; i < present.count; i++) {
        const char *name = present.values[i].name;
        const struct cox_offered *param = cox_offered_find(name, false);
        if (!param)
            return cox_lib_fail("the program has no parameter '%s'", name);
        if (!fits(param, &present.values[i]))
            return cox_lib_fail("'%s' cannot take that value", name);
    }
    for (size_t i = 0; i < present.count; i++)
        store(cox_offered_find(present.values[i].name, false), &present.values[i]);
    return 0;
}

static int carry_out(enum cox_change_kind kind, const char *name, const struct cox_offered *item)
{
    const struct value *data = find_value("data", COX_FORM_TEXT);
    if (kind == COX_CHANGE_SET)
        return set_params();
    if (kind == COX_CHANGE_BALANCE)
        return cox_objects_balance(present.number);
    if (kind == COX_CHANGE_ACTION && item && item->action)
        item->action(item->variable);
    else if (kind == COX_CHANGE_HANDLER && item && data)
        item->handler(item->variable, data->data, data->size);
    else
        return cox_lib_fail("the program has no action '%s'", name);
    return 0;
}

bool cox_change_apply(struct cox_stepper *stepper, int64_t number, struct cox_scan *scan)
{
    (void)stepper;
    char name[COX_MAX_NAME_BYTES + 1];
    enum cox_change_kind kind = cox_scan_u32(scan);
    scan_name(scan, name);
    const struct cox_offered *item = cox_offered_find(name, kind == COX_CHANGE_HANDLER);
    bool counts = !item || !item->read_only;
    present.number = number;
    if (read_values(scan) < 0 || carry_out(kind, name, item) < 0) {
        present.answered = false;
        cox_refuse(cox_last_error());
    }
    if (counts && kind != COX_CHANGE_BALANCE)
        cox_objects_remeasure();
    uint32_t verdict = present.verdict;
    cox_link_send(COX_STEER_APPLIED, number, &verdict, sizeof(verdict), present.reply,
                  present.reply_size);
    for (size_t i = 0; i < present.count; i++)
        free(present.values[i].data);
    free(present.values);
    free(present.reply);
    memset(&present, 0, sizeof(present));
    return counts;
}

double cox_arg_double(const char *name)
{
    const struct value *value = find_value(name, COX_FORM_DOUBLES);
    return value ? *(const double *)value->data : (double)cox_arg_int(name);
}

int64_t cox_arg_int(const char *name)
{
    const struct value *value = find_value(name, COX_FORM_INTS);
    return value ? *(const int64_t *)value->data : 0;
}

const char *cox_arg_text(const char *name)
{
    const struct value *value = find_value(name, COX_FORM_TEXT);
    return value ? value->data : "";
}

size_t cox_arg_ints(const char *name, const int64_t **items)
{
    const struct value *value = find_value(name, COX_FORM_INTS);
    *items = value ? value->data : NULL;
    return value ? value->size / sizeof(**items) : 0;
}

size_t cox_arg_region(const char *name, const struct cox_rect **items)
{
    const struct value *value = find_value(name, COX_FORM_DOUBLES);
    *items = value ? value->data : NULL;
    return value ? value->size / sizeof(**items) : 0;
}

static int check_reply_size(size_t size)
{
    if (size > COX_MAX_REPLY_BYTES)
        return cox_lib_fail("a reply of %zu bytes is over the limit of 1 MiB", size);
    return 0;
}

static int answer(enum cox_applied verdict, const void *data, size_t size)
{
    if (!present.number || present.answered)
        return cox_lib_fail("a reply is given once, and inside an action");
    int result = check_reply_size(size);
    if (result < 0) {
        verdict = COX_APPLIED_FAILED;
        data = cox_last_error();
        size = strlen(data);
    }
    void *copy = size ? malloc(size) : NULL;
    if (size && !copy)
        return cox_lib_fail("cannot reply: out of memory");
    free(present.reply);
    present.reply = copy ? memcpy(copy, data, size) : NULL;
    present.reply_size = size;
    present.verdict = verdict;
    present.answered = true;
    return result;
}

int cox_reply(const char *text)
{
    return answer(COX_APPLIED_DONE, text, text ? strlen(text) : 0);
}

int cox_reply_data(const void *data, size_t size)
{
    return answer(COX_APPLIED_DONE, data, size);
}

int cox_refuse(const char *why)
{
    return answer(COX_APPLIED_FAILED, why, why ? strlen(why) : 0);
}

int64_t cox_reply_later(void)
{
    return answer(COX_APPLIED_ANSWER_LATER, NULL, 0) < 0 ? -1 : present.number;
}

int cox_reply_to(int64_t token, const void *data, size_t size)
{
    if (token == present.number && present.verdict == COX_APPLIED_ANSWER_LATER) {
        present.answered = false;
        return cox_reply_data(data, size);
    }
    if (token <= 0)
        return cox_lib_fail("that token is not from cox_reply_later");
    if (check_reply_size(size) < 0)
        return -1;
    cox_link_send(COX_STEER_ANSWER, token, NULL, 0, data, size);
    return 0;
}
