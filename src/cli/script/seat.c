#include "cli/script/seat.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/knob.h"

#include <cox.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_CAPACITY = 4096 };

struct cox_script_param {
    struct cox_script_param *next;
    json_t *request; /* the first */
    union {
        double real;
        int64_t whole;
        bool flag;
        int choice;
        char text[TEXT_CAPACITY];
    } now;
};

static int declare_choice(struct cox_script_param *param, const char *name, const json_t *knob)
{
    const json_t *choices = json_object_get(knob, "choices");
    struct cox_buf list = {0};
    for (size_t i = 0; i < json_array_size(choices); i++) {
        cox_buf_add_str(&list, i ? "|" : "");
        cox_json_to_buf(json_array_get(choices, i), &list);
        if (json_equal(json_array_get(choices, i), json_object_get(knob, "value")))
            param->now.choice = (int)i;
    }
    int result = cox_param_choice(name, &param->now.choice, cox_buf_str(&list));
    cox_buf_free(&list);
    return result;
}

static int declare_text(struct cox_script_param *param, const char *name, const json_t *knob)
{
    char *text = cox_json_dup(knob, "value");
    if (text) /* libcox refuses one that does not end in time */
        memcpy(param->now.text, text, strnlen(text, TEXT_CAPACITY));
    free(text);
    return cox_param_text(name, param->now.text, TEXT_CAPACITY);
}

static int declare(struct cox_script_param *param, const char *name, const json_t *knob)
{
    const char *type = cox_json_word(knob, "type");
    if (cox_streq(type, "double")) {
        param->now.real = cox_json_real(knob, "value", 0);
        return cox_param_double(name, &param->now.real, cox_json_real(knob, "min", -INFINITY),
                                cox_json_real(knob, "max", INFINITY));
    }
    if (cox_streq(type, "int")) {
        param->now.whole = cox_json_int(knob, "value", 0);
        return cox_param_int64(name, &param->now.whole, cox_json_int(knob, "min", INT64_MIN),
                               cox_json_int(knob, "max", INT64_MAX));
    }
    if (cox_streq(type, "bool")) {
        param->now.flag = cox_json_bool(knob, "value");
        return cox_param_bool(name, &param->now.flag);
    }
    return (cox_streq(type, "choice") ? declare_choice : declare_text)(param, name, knob);
}

static json_t *value_of(const struct cox_script_param *param, const json_t *knob)
{
    const char *type = cox_json_word(knob, "type");
    if (cox_streq(type, "double"))
        return json_real(param->now.real);
    if (cox_streq(type, "int"))
        return json_integer(param->now.whole);
    if (cox_streq(type, "bool"))
        return json_boolean(param->now.flag);
    if (cox_streq(type, "choice"))
        return json_incref(
            json_array_get(json_object_get(knob, "choices"), (size_t)param->now.choice));
    return cox_json_str(param->now.text);
}

static struct cox_script_param *add(struct cox_script_seat *seat, const char *name,
                                    const json_t *request, struct cox_error *err)
{
    const json_t *knob = json_object_get(request, "knob");
    if (!knob) {
        cox_fail(err, ENOENT, "there is no parameter '%s' yet", name);
        cox_error_hint(err, "give its first value, as in: cox param %s 1.0", name);
        return NULL;
    }
    struct cox_script_param *param = cox_alloc(1, sizeof(*param));
    if (declare(param, name, knob) < 0) {
        cox_fail(err, EINVAL, "%s", cox_last_error());
        free(param);
        return NULL;
    }
    char *help = cox_json_dup(knob, "help");
    if (help)
        cox_describe(name, help);
    free(help);
    param->request = json_deep_copy(request);
    param->next = seat->params;
    return seat->params = param;
}

/* A first value keeps its spelling, so that a script behaves as it does outside a job. */
static json_t *answer_param(struct cox_script_seat *seat, const char *name, const json_t *request)
{
    struct cox_error err;
    struct cox_script_param *param = seat->params;
    while (param && !cox_streq(cox_json_word(param->request, "name"), name))
        param = param->next;
    if (!param && !(param = add(seat, name, request, &err)))
        return cox_json_from_error(&err);
    const json_t *knob = json_object_get(param->request, "knob");
    json_t *value = value_of(param, knob);
    bool is_first = json_equal(value, json_object_get(knob, "value"));
    return json_pack("{s:o, s:O*}", "value", value, "typed",
                     is_first ? json_object_get(param->request, "typed") : NULL);
}

static json_t *answer(struct cox_script_seat *seat, const json_t *request)
{
    const char *op = cox_json_word(request, "op");
    const char *name = cox_json_word(request, "name");
    const char *value = cox_json_word(request, "value");
    if (cox_streq(op, "param") && name)
        return answer_param(seat, name, request);
    if (cox_streq(op, "series") && name && value)
        cox_series(name, strtod(value, NULL),
                   (enum cox_reduction)cox_json_int(request, "reduction", COX_MEAN));
    if (cox_streq(op, "finish"))
        cox_finish();
    int changes = cox_streq(op, "step") ? cox_step() : 0;
    return json_pack("{s:I, s:i}", "step", (json_int_t)cox_step_count(), "changes", changes);
}

json_t *cox_script_seat_answer(struct cox_script_seat *seat, const json_t *request)
{
    char *warning = seat->has_tried || cox_init() ? NULL : cox_strdup(cox_last_error());
    if (!seat->has_tried) /* or the rank's utilisation would be this process's CPU time */
        cox_waiting(false);
    seat->has_tried = true;
    json_t *reply = answer(seat, request);
    if (warning)
        cox_json_set_str(reply, "warning", warning);
    free(warning);
    return reply;
}
