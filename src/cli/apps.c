/* The catalogue: `cox app add`, `remove`, `list`, `show` and `run`. */
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/apps_run.h"
#include "cli/table.h"
#include "model/app.h"
#include "model/knob.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char group[] = "The catalogue";

static char *whole_path(const char *path, struct cox_error *err)
{
    char *real = *path == '/' ? cox_strdup(path) : realpath(path, NULL);
    if (!real)
        cox_fail_errno(err, "cannot find '%s'", path);
    return real;
}

static json_t *read_request(const char *file, const char *given_dir, struct cox_error *err)
{
    struct cox_buf text = {0};
    char *beside = cox_path_dir(file);
    char *dir = cox_file_read(file, COX_MAX_APP_BYTES, &text, err) == 0
                    ? whole_path(given_dir ? given_dir : beside, err)
                    : NULL;
    json_t *request =
        dir ? json_pack("{s:o, s:o, s:o}", "file", cox_json_str(file), "dir", cox_json_str(dir),
                        "text", cox_json_bytes(cox_buf_str(&text), text.size))
            : NULL;
    free(dir);
    free(beside);
    cox_buf_free(&text);
    return request;
}

/* Takes `request`, which may be NULL. */
static int add_one(struct cox_client *client, json_t *request, json_t *replies, bool quiet,
                   struct cox_error *err)
{
    json_t *reply = request ? cox_client_insist(client, "POST", "/apps", request, err) : NULL;
    json_decref(request);
    if (!reply)
        return -1;
    cox_app_print_warnings(reply);
    if (!quiet)
        cox_print_note("%s %s", cox_json_bool(reply, "replaced") ? "replaced" : "added",
                       cox_json_word(reply, "name"));
    return json_array_append_new(replies, reply);
}

static int add(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    static const char *const demos[] = {"jacobi", "md"};
    bool as_json = cox_args_flag(args, "json");
    size_t demo_count = cox_args_flag(args, "demos") ? COX_COUNT(demos) : 0;
    if (!demo_count && !args->word_count)
        return cox_usage_error(args, "name an entry's file, or give --demos");
    json_t *replies = json_array();
    int result = 0;
    for (size_t i = 0; result == 0 && i < demo_count; i++)
        result = add_one(client, json_pack("{s:s}", "demo", demos[i]), replies, as_json, err);
    for (size_t i = 0; result == 0 && i < args->word_count; i++)
        result = add_one(client, read_request(args->words[i], cox_args_value(args, "dir"), err),
                         replies, as_json, err);
    if (result == 0 && as_json)
        cox_print_json(replies);
    json_decref(replies);
    return result;
}

static json_t *call(struct cox_client *client, const char *method, const char *name,
                    struct cox_error *err)
{
    char *path = cox_app_route(name, "");
    json_t *reply = cox_client_call(client, method, path, NULL, err);
    free(path);
    return reply;
}

static int remove_apps(struct cox_client *client, const struct cox_args *args,
                       struct cox_error *err)
{
    for (size_t i = 0; i < args->word_count; i++) {
        json_t *reply = call(client, "DELETE", args->words[i], err);
        if (!reply)
            return -1;
        json_decref(reply);
    }
    return 0;
}

static void add_spelled(struct cox_table *table, const json_t *value)
{
    struct cox_buf text = {0};
    if (value && !json_is_null(value))
        cox_knob_spell(value, &text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&text));
    cox_buf_free(&text);
}

static void print_list(const json_t *apps)
{
    static const struct cox_column columns[] = {{.title = "NAME"},
                                                {.title = "TITLE"},
                                                {.title = "QUEUES"},
                                                {.title = "ABOUT", .cut = true, .optional = true}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(apps); i++) {
        const json_t *app = json_array_get(apps, i);
        cox_table_add_field(table, COX_BOLD, app, "name");
        cox_table_add_field(table, COX_PLAIN_TEXT, app, "title");
        add_spelled(table, json_object_get(app, "queues"));
        cox_table_add_field(table, COX_DIM, app, "description");
    }
    cox_table_finish(table);
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *apps = cox_client_call(client, "GET", "/apps", NULL, err);
    if (!apps)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(apps);
    else if (json_array_size(apps))
        print_list(apps);
    else
        cox_print_note("the catalogue is empty; its owner can begin with `cox app add --demos`");
    json_decref(apps);
    return 0;
}

static void add_field(struct cox_table *table, const json_t *field)
{
    const char *name = cox_json_word(field, "name");
    bool is_file = cox_streq(cox_json_word(field, "type"), "file");
    char *label = cox_json_dup(field, "label");
    char *help = cox_json_dup(field, "help");
    cox_table_add(table, COX_BOLD, "%s%s", is_file ? "--in " : "", name);
    if (cox_json_bool(field, "required"))
        cox_table_add(table, COX_YELLOW, "(required)");
    else
        add_spelled(table, json_object_get(field, "default"));
    if (cox_json_bool(field, "fixed"))
        cox_table_add(table, COX_DIM, "(fixed)");
    else
        cox_table_add_field(table, COX_PLAIN_TEXT, field, "takes");
    bool labelled = label && !cox_streq(label, name);
    cox_table_add(table, COX_DIM, "%s%s%s", labelled ? label : "", labelled && help ? ". " : "",
                  help ? help : "");
    free(label);
    free(help);
}

static void add_queues(struct cox_table *table, const json_t *queues)
{
    struct cox_buf names = {0};
    for (size_t i = 0; i < json_array_size(queues); i++) {
        cox_buf_add_str(&names, i ? ", " : "one of ");
        cox_json_to_buf(json_object_get(json_array_get(queues, i), "name"), &names);
    }
    cox_table_add(table, COX_BOLD, "queue");
    cox_table_add_field(table, COX_PLAIN_TEXT, json_array_get(queues, 0), "name");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&names));
    cox_table_add(table, COX_DIM, "host=NAME chooses one of its machines");
    cox_buf_free(&names);
}

static void print_form(const json_t *app)
{
    static const struct cox_column columns[] = {
        {.title = "FIELD"}, {.title = "DEFAULT"}, {.title = "TAKES"}, {.title = "ABOUT"}};
    static const char *const headings[] = {"title", "description"};
    for (size_t i = 0; i < COX_COUNT(headings); i++) {
        char *text = cox_json_dup(app, headings[i]);
        if (text) {
            cox_print_text(stdout, i ? COX_PLAIN_TEXT : COX_BOLD, text);
            putchar('\n');
        }
        free(text);
    }
    putchar('\n');
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    const json_t *fields = json_object_get(app, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++)
        add_field(table, json_array_get(fields, i));
    add_queues(table, json_object_get(app, "queues"));
    cox_table_finish(table);
}

static int print_source(const json_t *app, struct cox_error *err)
{
    char *text = cox_json_dup(json_object_get(app, "source"), "text");
    if (!text)
        return cox_fail(err, EPERM, "only a developer may read an entry's file");
    for (char *rest = text; rest && *rest;) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "\r")] = '\0';
        for (char *piece; (piece = strsep(&line, "\t"));) {
            cox_print_text(stdout, COX_PLAIN_TEXT, piece);
            putchar(line ? '\t' : '\n');
        }
    }
    free(text);
    return 0;
}

static int show(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *app = call(client, "GET", args->words[0], err);
    if (!app)
        return -1;
    int result = 0;
    if (cox_args_flag(args, "json"))
        cox_print_json(app);
    else if (cox_args_flag(args, "source"))
        result = print_source(app, err);
    else
        print_form(app);
    json_decref(app);
    return result;
}

const struct cox_command cox_app_commands[] = {
    {
        .name = "app add",
        .group = group,
        .summary = "put a program into the catalogue, from which members start their jobs",
        .usage = "[FILE...]",
        .description = "FILE gives the command, its parameters and input files, the queues and "
                       "limits of its jobs, and the panel to show; catalogue.md in the manual "
                       "describes it. It replaces an entry of the same name, whose jobs go on.",
        .options =
            (const struct cox_option[]){
                {.name = "demos", .help = "add the Jacobi and molecular dynamics demos"},
                {.name = "dir",
                 .value = "DIR",
                 .help = "where its relative paths begin, on the server's host (FILE's directory)"},
                {0}},
        .example = "cox app add solver.ini\ncox app add --demos",
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = add,
    },
    {
        .name = "app remove",
        .group = group,
        .summary = "take entries out of the catalogue; their jobs go on",
        .usage = "NAME...",
        .example = "cox app remove md",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .run = remove_apps,
    },
    {
        .name = "app list",
        .group = group,
        .summary = "list the catalogue",
        .example = "cox app list",
        .json = true,
        .run = list,
    },
    {
        .name = "app show",
        .group = group,
        .summary = "show an entry's fields, with their defaults and limits",
        .usage = "NAME",
        .options =
            (const struct cox_option[]){
                {.name = "source", .help = "print its file instead, for a developer"}, {0}},
        .example = "cox app show jacobi\ncox app show --source jacobi >mine.ini",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = show,
    },
    {
        .name = "app run",
        .group = group,
        .summary = "start a job from the catalogue and print its id",
        .usage = "NAME [FIELD=VALUE...]",
        .description = "`cox app show` lists the fields. Besides those, queue=, host= and name= "
                       "choose the job's queue, machine and name. A refusal gives every reason.",
        .options =
            (const struct cox_option[]){
                {.name = "in",
                 .value = "FIELD=FILE",
                 .repeats = true,
                 .help = "send an input file; may be repeated"},
                {.name = "dry-run", .help = "check and describe the job, but start nothing"},
                {0}},
        .example = "cox app run jacobi cells=12 ranks=2\n"
                   "cox app run solver reynolds=300 --in mesh=wing.msh",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = cox_app_run,
    },
    {0},
};
