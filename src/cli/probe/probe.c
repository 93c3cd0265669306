/* cox probe: several operations on one job, in the order given. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/probe/commands.h"
#include "cli/probe/listing.h"
#include "cli/probe/transfer.h"
#include "cli/route.h"

#include <errno.h>
#include <stdlib.h>

struct probe {
    struct cox_job_path here; /* moved by --chdir */
    json_t *results;          /* with --json; otherwise each is printed at once */
};

/* Returns its result, which is JSON null if it has none, or NULL. */
typedef json_t *operation(struct probe *probe, const char *value, struct cox_error *err);

/* Takes `object`, which may be NULL. */
static json_t *take_field(json_t *object, const char *key)
{
    json_t *value = json_incref(json_object_get(object, key));
    if (object && !value)
        value = json_null();
    json_decref(object);
    return value;
}

static json_t *call(const struct probe *probe, const char *method, const char *action, json_t *body,
                    struct cox_error *err)
{
    json_t *reply = cox_job_call(probe->here.client, method, probe->here.job, action, body, err);
    json_decref(body);
    return reply;
}

static json_t *nothing_if(bool succeeded)
{
    return succeeded ? json_null() : NULL;
}

static json_t *order(const struct probe *probe, const char *action, json_t *body,
                     struct cox_error *err)
{
    json_t *reply = call(probe, "POST", action, body, err);
    json_t *result = nothing_if(reply);
    json_decref(reply);
    return result;
}

static json_t *do_status(struct probe *probe, const char *value, struct cox_error *err)
{
    (void)value;
    return take_field(call(probe, "GET", NULL, NULL, err), "state");
}

static json_t *do_host(struct probe *probe, const char *value, struct cox_error *err)
{
    (void)value;
    return take_field(call(probe, "GET", NULL, NULL, err), "hosts");
}

static json_t *do_pwd(struct probe *probe, const char *value, struct cox_error *err)
{
    (void)value;
    return take_field(cox_job_path_stat(&probe->here, true, err), "path");
}

static json_t *do_list(struct probe *probe, const char *value, struct cox_error *err)
{
    (void)value;
    if (probe->results)
        return take_field(cox_listing_fetch(&probe->here, err), "entries");
    return nothing_if(cox_listing_print(&probe->here, COX_LIST_LONG, err) == 0);
}

static json_t *do_stat(struct probe *probe, const char *value, struct cox_error *err)
{
    struct cox_job_path file = cox_job_path_below(&probe->here, value);
    json_t *entry = cox_job_path_stat(&file, false, err);
    cox_job_path_free(&file);
    return entry;
}

static json_t *do_get(struct probe *probe, const char *value, struct cox_error *err)
{
    struct cox_job_path file = cox_job_path_below(&probe->here, value);
    int result = cox_download(&file, NULL, err);
    cox_job_path_free(&file);
    return nothing_if(result == 0);
}

static json_t *do_put(struct probe *probe, const char *value, struct cox_error *err)
{
    return nothing_if(cox_upload(value, &probe->here, err) == 0);
}

static json_t *do_delete(struct probe *probe, const char *value, struct cox_error *err)
{
    struct cox_job_path file = cox_job_path_below(&probe->here, value);
    int result = *value ? cox_job_path_remove(&file, false, err)
                        : cox_fail(err, EINVAL, "--delete needs the name of a file");
    cox_job_path_free(&file);
    return nothing_if(result == 0);
}

static json_t *do_chdir(struct probe *probe, const char *value, struct cox_error *err)
{
    struct cox_job_path dir = cox_job_path_below(&probe->here, value);
    json_t *entry = cox_job_path_stat(&dir, true, err);
    bool is_dir = cox_entry_is_dir(entry);
    if (is_dir)
        cox_str_replace(&probe->here.path, dir.path);
    else if (entry)
        cox_fail(err, ENOTDIR, "'%s' is not a directory", dir.path);
    json_decref(entry);
    cox_job_path_free(&dir);
    return nothing_if(is_dir);
}

static json_t *do_signal(struct probe *probe, const char *value, struct cox_error *err)
{
    return order(probe, "signal", json_pack("{s:o}", "signal", cox_json_str(value)), err);
}

static json_t *do_renice(struct probe *probe, const char *value, struct cox_error *err)
{
    int64_t nice = 0;
    if (cox_parse_int(value, -20, 19, &nice))
        return order(probe, "renice", json_pack("{s:I}", "nice", (json_int_t)nice), err);
    cox_fail(err, EINVAL, "--renice takes a number from -20 to 19, not '%s'", value);
    return NULL;
}

/* Like `cox cancel`, it is over when the job is. */
static json_t *do_kill(struct probe *probe, const char *value, struct cox_error *err)
{
    (void)value;
    json_t *job = cox_job_insist(probe->here.client, probe->here.job, "cancel", NULL, err);
    json_t *ended = job ? call(probe, "GET", "wait", NULL, err) : NULL;
    json_t *result = nothing_if(ended);
    json_decref(ended);
    json_decref(job);
    return result;
}

static operation *find_operation(const char *name)
{
    static const struct {
        const char *name;
        operation *run;
    } operations[] = {{"status", do_status}, {"host", do_host},     {"pwd", do_pwd},
                      {"list", do_list},     {"stat", do_stat},     {"get", do_get},
                      {"put", do_put},       {"delete", do_delete}, {"chdir", do_chdir},
                      {"signal", do_signal}, {"renice", do_renice}, {"kill", do_kill}};
    for (size_t i = 0; i < COX_COUNT(operations); i++) {
        if (cox_streq(operations[i].name, name))
            return operations[i].run;
    }
    return NULL;
}

static void print_result(const json_t *result)
{
    if (json_is_object(result)) {
        cox_entry_print(result);
    } else if (!json_is_null(result)) {
        struct cox_buf line = {0};
        cox_json_to_buf(result, &line);
        for (size_t i = 0; i < json_array_size(result); i++) {
            cox_buf_add_str(&line, i ? "," : "");
            cox_json_to_buf(json_array_get(result, i), &line);
        }
        cox_print_text(stdout, COX_PLAIN_TEXT, line.size ? line.data : "-");
        putchar('\n');
        cox_buf_free(&line);
    }
    fflush(stdout);
}

static int perform(struct probe *probe, const char *name, const char *value, struct cox_error *err)
{
    json_t *result = find_operation(name)(probe, value, err);
    if (!result)
        return -1;
    if (probe->results)
        json_array_append_new(probe->results,
                              json_pack("{s:s,s:o,s:O}", "operation", name, "argument",
                                        cox_json_str(*value ? value : NULL), "result", result));
    else
        print_result(result);
    json_decref(result);
    return 0;
}

static int perform_all(struct probe *probe, const struct cox_args *args, struct cox_error *err)
{
    const char *last = NULL;
    for (size_t i = 0; i < args->option_count; i++) {
        const char *name = args->options[i].option->name;
        if (!find_operation(name))
            continue;
        if (cox_streq(last, "kill")) {
            cox_print_note("skipped --%s and what follows, since nothing is done after --kill",
                           name);
            break;
        }
        if (perform(probe, name, args->options[i].value, err) < 0)
            return -1;
        last = name;
    }
    if (!last && (perform(probe, "status", "", err) < 0 || perform(probe, "host", "", err) < 0 ||
                  perform(probe, "pwd", "", err) < 0))
        return -1;
    return 0;
}

int cox_command_probe(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct probe probe = {.results = cox_args_flag(args, "json") ? json_array() : NULL};
    int result = cox_job_path_parse(client, args->words[0], &probe.here, err);
    if (result == 0) {
        result = perform_all(&probe, args, err);
        if (probe.results) /* also after a failure, since those before it have happened */
            cox_print_json(probe.results);
    }
    json_decref(probe.results);
    cox_job_path_free(&probe.here);
    return result;
}
