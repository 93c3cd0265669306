#include "model/app_order.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/app_command.h"
#include "model/knob.h"
#include "model/suggest.h"
#include "model/task.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STRANGERS_NAMED = 16, PRIVATE_UMASK = 077 };

void cox_app_order_refuse(struct cox_app_order *order, const char *field, const char *fmt, ...)
{
    struct cox_error reason;
    va_list args;
    va_start(args, fmt);
    vsnprintf(reason.message, sizeof(reason.message), fmt, args);
    va_end(args);
    if (!json_object_get(order->reasons, field))
        cox_json_set_str(order->reasons, field, reason.message);
}

static bool is_common(const char *name)
{
    return cox_streq(name, "name") || cox_streq(name, "queue") || cox_streq(name, "host");
}

static void refuse_stranger(struct cox_app_order *order, const struct cox_app *app,
                            const char *group, const char *name)
{
    if (!cox_app_is_name(name, "._-") || json_object_size(order->reasons) >= MAX_STRANGERS_NAMED) {
        cox_app_order_refuse(order, group, "has names that %s does not know", app->name);
        return;
    }
    struct cox_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < app->field_count; i++)
        cox_suggestion_offer(&suggestion, app->fields[i].name);
    if (suggestion.nearest)
        cox_app_order_refuse(order, name, "is not on the form; did you mean %s?",
                             suggestion.nearest);
    else
        cox_app_order_refuse(order, name, "is not on the form");
}

static void check_names(struct cox_app_order *order, const struct cox_app *app,
                        const json_t *request, const char *group)
{
    const json_t *given = json_object_get(request, group);
    bool of_files = cox_streq(group, "inputs");
    if (given && !json_is_null(given) && !json_is_object(given))
        cox_app_order_refuse(order, group, "must be an object");
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)given, name, value) {
        const struct cox_app_field *field = cox_app_field_named(app, name, strlen(name));
        if (field && (field->type == COX_APP_FILE) != of_files)
            cox_app_order_refuse(order, name,
                                 of_files ? "is not a file" : "must be sent as a file");
        else if (!field && (of_files || !is_common(name)))
            refuse_stranger(order, app, group, name);
    }
}

/* A form sends what was left blank as "". */
static const json_t *given_for(const json_t *given, const char *name, bool keeps_empty)
{
    const json_t *value = json_object_get(given, name);
    bool blank = !keeps_empty && json_is_string(value) && !json_string_length(value);
    return json_is_null(value) || blank ? NULL : value;
}

static json_t *size_of_input(const json_t *input)
{
    struct cox_buf text = {0};
    json_t *size = cox_json_to_buf(input, &text) ? json_integer((json_int_t)text.size)
                                                 : json_incref((json_t *)input);
    cox_buf_free(&text);
    return size;
}

static void take_value(struct cox_app_order *order, const struct cox_app_field *field,
                       const json_t *request, json_t *values)
{
    bool is_file = field->type == COX_APP_FILE;
    const json_t *given = given_for(json_object_get(request, is_file ? "inputs" : "values"),
                                    field->name, is_file || field->type == COX_APP_TEXT);
    json_t *offered = is_file ? size_of_input(given) : json_incref((json_t *)given);
    struct cox_error err;
    json_t *value = offered ? cox_app_field_take(field, offered, &err) : NULL;
    if (offered && !value)
        cox_app_order_refuse(order, field->name, "%s", err.message);
    if (!offered && !field->fallback) {
        struct cox_buf wanted = {0};
        cox_app_field_explain(field, &wanted);
        cox_app_order_refuse(order, field->name, "must be given: it is %s", wanted.data);
        cox_buf_free(&wanted);
    }
    json_object_set_new(values, field->name, value ? value : json_incref(field->fallback));
    json_decref(offered);
}

static void list_inputs(struct cox_app_order *order, const struct cox_app *app,
                        const json_t *request, const json_t *values)
{
    const char *name = NULL;
    json_t *given = NULL;
    order->inputs = cox_alloc(app->field_count, sizeof(*order->inputs));
    json_object_foreach (json_object_get(request, "inputs"), name, given) {
        const struct cox_app_field *field = cox_app_field_named(app, name, strlen(name));
        const json_t *size = json_object_get(values, name);
        if (!field || field->type != COX_APP_FILE || !json_is_integer(size))
            continue;
        order->inputs[order->input_count++] =
            (struct cox_app_input){.field = cox_strdup(name),
                                   .file = cox_strdup(field->file),
                                   .size_bytes = json_integer_value(size),
                                   .text = json_is_string(given) ? json_incref(given) : NULL};
        order->input_bytes += json_integer_value(size);
    }
}

/* The text of one of the fields that every form has, if it is a name; otherwise NULL. */
static const char *take_name(struct cox_app_order *order, const json_t *given, const char *field,
                             const char *others)
{
    const json_t *value = given_for(given, field, false);
    const char *text = json_string_value(value);
    if (text && strlen(text) == json_string_length(value) && cox_app_is_name(text, others))
        return text;
    if (value)
        cox_app_order_refuse(order, field,
                             "must have up to 64 letters, digits and signs among \"%s\", and begin "
                             "with a letter or digit",
                             others);
    return NULL;
}

static void take_queue(struct cox_app_order *order, const struct cox_strv *queues,
                       const json_t *given, json_t *options)
{
    struct cox_app_field field = {.type = COX_APP_CHOICE,
                                  .knob = json_pack("{s:s, s:s, s:o}", "name", "queue", "type",
                                                    "choice", "choices", cox_json_strv(queues))};
    const json_t *value = given_for(given, "queue", false);
    struct cox_error err;
    json_t *queue = value ? cox_app_field_take(&field, value, &err) : NULL;
    if (value && !queue)
        cox_app_order_refuse(order, "queue", "%s", err.message);
    json_object_set_new(options, "partition", queue ? queue : cox_json_str(queues->items[0]));
    cox_app_field_free(&field);
}

static json_t *make_options(struct cox_app_order *order, const struct cox_app *app,
                            const struct cox_strv *queues, const json_t *request,
                            const json_t *values)
{
    const json_t *given = json_object_get(request, "values");
    json_t *options = json_copy(app->options);
    for (size_t i = 0; i < app->field_count; i++) {
        const struct cox_app_field *field = &app->fields[i];
        struct cox_buf text = {0};
        if (field->option) {
            cox_knob_spell(json_object_get(values, field->name), &text);
            cox_json_set_str(options, field->option, text.data);
        }
        cox_buf_free(&text);
    }
    const char *name = take_name(order, given, "name", "._- ");
    if (name && (!isalpha((unsigned char)*name) || cox_streq(name, "last"))) {
        cox_app_order_refuse(order, "name", "must begin with a letter, and cannot be 'last'");
        name = NULL;
    }
    cox_json_set_str(options, "job_name", name ? name : app->name);
    take_queue(order, queues, given, options);
    const char *host = take_name(order, given, "host", "._-");
    if (host)
        cox_json_set_str(options, "nodelist", host);
    cox_json_set_bool(options, "scratch", true);
    return options;
}

static void add_expanded(const struct cox_app *app, char *const texts[], const json_t *values,
                         struct cox_strv *out)
{
    for (; texts && *texts; texts++) {
        char *word = cox_app_expand(app, *texts, values);
        if (word)
            cox_strv_take(out, word);
    }
}

static json_t *make_submission(const struct cox_app *app, const char *path, json_t *options)
{
    struct cox_inherited inherited = {.umask = PRIVATE_UMASK};
    uint64_t file_size = (uint64_t)app->file_size_bytes;
    inherited.limits[RLIMIT_FSIZE] = (struct cox_limit){file_size > 0, file_size, file_size};
    char *variable = cox_strdupf("PATH=%s", path);
    json_t *submission =
        json_pack("{s:o, s:o, s:[o], s:o, s:o, s:b}", "argv", cox_json_strv(&app->command), "cwd",
                  cox_json_str("/"), "env", cox_json_str(variable), "options", options, "inherited",
                  cox_inherited_to_json(&inherited), "ignore_directives", true);
    free(variable);
    return submission;
}

void cox_app_order_fill(struct cox_app_order *order, const struct cox_app *app,
                        const struct cox_strv *queues, const json_t *request)
{
    *order = (struct cox_app_order){
        .reasons = json_object(), .app = cox_strdup(app->name), .network = app->network};
    json_t *values = json_object();
    check_names(order, app, request, "values");
    check_names(order, app, request, "inputs");
    for (size_t i = 0; i < app->field_count; i++)
        take_value(order, &app->fields[i], request, values);
    list_inputs(order, app, request, values);

    add_expanded(app, app->command.items + 1, values, &order->arguments);
    add_expanded(app, app->env.items, values, &order->env);
    if (!cox_env_get(&order->env, "PATH"))
        cox_env_set(&order->env, "PATH", COX_PLAIN_PATH);
    if (!cox_env_get(&order->env, "LANG"))
        cox_env_set(&order->env, "LANG", "C.UTF-8");
    if (app->panel_file)
        cox_env_set(&order->env, "COX_PANEL", app->panel_file);
    cox_strv_add_all(&order->files, app->files.items);
    cox_strv_add_all(&order->outputs, app->outputs.items);
    cox_strv_add_all(&order->readable, app->read.items);
    order->submission = make_submission(app, cox_env_get(&order->env, "PATH"),
                                        make_options(order, app, queues, request, values));
    json_decref(values);
}

void cox_app_order_free(struct cox_app_order *order)
{
    struct cox_strv *const lists[] = {&order->arguments, &order->env, &order->files,
                                      &order->outputs, &order->readable};
    for (size_t i = 0; i < COX_COUNT(lists); i++)
        cox_strv_free(lists[i]);
    for (size_t i = 0; i < order->input_count; i++) {
        free(order->inputs[i].field);
        free(order->inputs[i].file);
        json_decref(order->inputs[i].text);
    }
    free(order->inputs);
    free(order->app);
    json_decref(order->reasons);
    json_decref(order->submission);
}

json_t *cox_app_order_refusal(const struct cox_app_order *order)
{
    if (!json_object_size(order->reasons))
        return NULL;
    struct cox_buf all = {0};
    const char *field = NULL;
    const json_t *reason = NULL;
    json_object_foreach (order->reasons, field, reason) {
        cox_buf_addf(&all, "%s%s: ", all.size ? "; " : "", field);
        cox_json_to_buf(reason, &all);
    }
    struct cox_error err;
    cox_fail(&err, EINVAL, "%s was not started: %s", order->app, cox_buf_str(&all));
    cox_buf_free(&all);
    json_t *reply = cox_json_from_error(&err);
    json_object_set(json_object_get(reply, "error"), "fields", order->reasons);
    return reply;
}

void cox_app_add_input(struct cox_spec *spec, const char *path)
{
    cox_pattern_add_literally(&spec->in_files, path);
}

void cox_app_order_apply(const struct cox_app_order *order, struct cox_spec *spec)
{
    struct cox_strv *argv = &spec->programs->argv;
    while (argv->count > 1)
        cox_strv_remove(argv, argv->count - 1);
    cox_strv_add_all(argv, order->arguments.items);
    cox_strv_free(&spec->env);
    cox_strv_add_all(&spec->env, order->env.items);
    for (size_t i = 0; i < order->env.count; i++) { /* or a volunteer would get none */
        const char *variable = order->env.items[i];
        cox_strv_take(&spec->exported, cox_memdup(variable, strcspn(variable, "=")));
    }
    for (size_t i = 0; i < order->files.count; i++)
        cox_app_add_input(spec, order->files.items[i]);
    for (size_t i = 0; i < order->outputs.count; i++)
        cox_pattern_add_literally(&spec->out_globs, order->outputs.items[i]);
    cox_strv_add_all(&spec->readable, order->readable.items);
    cox_str_replace(&spec->app, order->app);
    spec->confined = true;
    spec->network = order->network;
}
