#include "model/app.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/app_command.h"
#include "model/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FORMAT_VERSION = 1, MAX_ITEMS = 200 };

struct cox_app_field *cox_app_field_named(const struct cox_app *app, const char *name, size_t size)
{
    for (size_t i = 0; i < app->field_count; i++) {
        if (strncmp(app->fields[i].name, name, size) == 0 && !app->fields[i].name[size])
            return &app->fields[i];
    }
    return NULL;
}

static struct cox_app_section *section_of(const struct cox_app_file *file, const char *kind)
{
    for (size_t i = 0; i < file->section_count; i++) {
        if (cox_streq(file->sections[i].kind, kind))
            return &file->sections[i];
    }
    return NULL;
}

static int read_version(struct cox_app_section *section, struct cox_error *err)
{
    int64_t version = 0;
    const char *text = cox_app_text(section, "version");
    if (!text || cox_parse_int(text, 1, FORMAT_VERSION, &version))
        return 0;
    return cox_fail(err, EINVAL, "this cox reads entries of version %d, not '%.40s'",
                    FORMAT_VERSION, text);
}

static int read_names(struct cox_app *app, struct cox_app_section *section, const char *file,
                      struct cox_error *err)
{
    const char *name = cox_app_text(section, "name");
    const char *base = cox_path_base(file);
    const char *dot = strrchr(base, '.');
    app->name =
        name ? cox_strdup(name) : cox_memdup(base, dot ? (size_t)(dot - base) : strlen(base));
    if (!cox_app_is_name(app->name, "._-")) {
        cox_fail(err, EINVAL, "'%.80s' cannot be an entry's name", app->name);
        return cox_error_hint(err, "write name = NAME, with letters, digits, '.', '_' and '-'");
    }
    const char *title = cox_app_text(section, "title");
    app->title = cox_strdup(title && *title ? title : app->name);
    app->description = cox_strdup(cox_app_text(section, "description"));
    return 0;
}

static int add_field(struct cox_app *app, struct cox_app_section *section, struct cox_error *err)
{
    if (app->field_count == COX_MAX_APP_FIELDS)
        return cox_fail(err, E2BIG, "an entry can have %d parameters and inputs",
                        COX_MAX_APP_FIELDS);
    if (cox_app_field_named(app, section->name, strlen(section->name)))
        return cox_fail(err, EINVAL, "a parameter and an input are both named '%s'", section->name);
    return cox_app_field_read(&app->fields[app->field_count++], section, err);
}

static int read_fields(struct cox_app *app, struct cox_app_file *file, struct cox_error *err)
{
    app->fields = cox_alloc(file->section_count + COX_APP_LIMIT_COUNT, sizeof(*app->fields));
    for (size_t i = 0; i < file->section_count; i++) {
        struct cox_app_section *section = &file->sections[i];
        const char *kind = section->kind;
        file->line = section->line;
        if (cox_streq(kind, "parameter") || cox_streq(kind, "input")) {
            if (add_field(app, section, err) < 0)
                return -1;
        } else if (*section->name || !(cox_streq(kind, "app") || cox_streq(kind, "limits") ||
                                       cox_streq(kind, "environment"))) {
            return cox_fail(err, EINVAL,
                            "the sections are [app], [parameter NAME], [input NAME], [limits] and "
                            "[environment]");
        }
    }
    return 0;
}

/* Set a job's option from a key, after checking it as the command line would. */
static int read_option(struct cox_app *app, struct cox_app_section *section, const char *key,
                       const char *option, struct cox_error *err)
{
    const char *text = cox_app_text(section, key);
    if (!text)
        return 0;
    cox_json_set_str(app->options, option, text);
    return cox_settings_check(app->options, err);
}

static int read_switch(struct cox_app *app, struct cox_app_section *section, const char *key,
                       struct cox_error *err)
{
    bool on = false;
    int result = cox_app_flag(section, key, &on, err);
    if (on)
        cox_json_set_bool(app->options, key, true);
    return result;
}

static int read_limits(struct cox_app *app, struct cox_app_section *section, struct cox_error *err)
{
    if (cox_app_limits_read(app->fields, &app->field_count, section, err) < 0 ||
        read_option(app, section, "hosts", "nodes", err) < 0 ||
        read_switch(app, section, "oversubscribe", err) < 0)
        return -1;
    const char *size = cox_app_text(section, "file_size");
    if (size && cox_size_parse(size, &app->file_size_bytes, err) < 0)
        return -1;
    return cox_app_section_end(section, err);
}

static int read_list(struct cox_app_section *section, const char *key, struct cox_strv *items,
                     struct cox_error *err)
{
    if (cox_app_list(section, key, items, err) < 0)
        return -1;
    if (items->count > MAX_ITEMS)
        return cox_fail(err, E2BIG, "'%s' can have %d items", key, MAX_ITEMS);
    for (size_t i = 0; i < items->count; i++) {
        if (!*items->items[i] || strchr(items->items[i], '{'))
            return cox_fail(err, EINVAL, "an item of '%s' cannot be empty or have a {field}", key);
    }
    return 0;
}

static int make_absolute(const struct cox_app *app, char **path, struct cox_error *err)
{
    if (**path == '~') {
        cox_fail(err, EINVAL, "no shell reads this file, so ~ means nothing");
        return cox_error_hint(err, "write the whole path, or one from the entry's own directory");
    }
    const char *rest = *path;
    while (cox_starts_with(rest, "./") && rest[2] != '/')
        rest += 2;
    char *whole = cox_path_join(app->dir, cox_streq(rest, ".") ? "" : rest);
    for (size_t end = strlen(whole); end > 1 && whole[end - 1] == '/'; end--)
        whole[end - 1] = '\0';
    free(*path);
    *path = whole;
    return 0;
}

static int read_paths(const struct cox_app *app, struct cox_app_section *section, const char *key,
                      struct cox_strv *paths, struct cox_error *err)
{
    int result = read_list(section, key, paths, err);
    for (size_t i = 0; result == 0 && i < paths->count; i++)
        result = make_absolute(app, &paths->items[i], err);
    return result;
}

static int read_queues(struct cox_app *app, struct cox_app_section *section, struct cox_error *err)
{
    int result = read_list(section, "queues", &app->queues, err);
    for (size_t i = 0; result == 0 && i < app->queues.count; i++) {
        if (!cox_app_is_name(app->queues.items[i], "._-"))
            result = cox_fail(err, EINVAL, "'%.80s' is not a queue's name", app->queues.items[i]);
    }
    return result;
}

static int read_outputs(struct cox_app *app, struct cox_app_section *section, struct cox_error *err)
{
    int result = read_list(section, "outputs", &app->outputs, err);
    for (size_t i = 0; result == 0 && i < app->outputs.count; i++) {
        const char *glob = app->outputs.items[i];
        if (*glob == '/' || cox_streq(glob, "..") || strstr(glob, "../"))
            result =
                cox_fail(err, EINVAL, "the output '%.80s' is not in the job's directory", glob);
    }
    return result;
}

static int read_panel(struct cox_app *app, struct cox_app_section *section, struct cox_error *err)
{
    static const char *const tabs[] = {"overview", "log", "files", "plot", "ranks", "timeline"};
    const char *text = cox_app_text(section, "panel");
    if (!text || strcasecmp(text, "program") == 0)
        return 0;
    for (size_t i = 0; i < COX_COUNT(tabs); i++)
        app->tab = strcasecmp(text, tabs[i]) == 0 ? tabs[i] : app->tab;
    if (!app->tab && cox_starts_with(text, "plot ")) {
        app->tab = "plot";
        app->plot = cox_strdup(text + strlen("plot") + strspn(text + strlen("plot"), " "));
    }
    if (app->tab)
        return 0;
    if (!cox_ends_with(text, ".js"))
        return cox_fail(err, EINVAL,
                        "the panel is program, overview, log, files, ranks, timeline, plot FILE or "
                        "a FILE.js, and not '%.80s'",
                        text);
    app->panel_file = cox_strdup(cox_path_base(text));
    cox_strv_add(&app->files, text);
    return make_absolute(app, &app->files.items[app->files.count - 1], err);
}

static int read_start(struct cox_app *app, struct cox_app_section *section, struct cox_error *err)
{
    const char *start = cox_app_text(section, "start");
    if (start && strcasecmp(start, "once") != 0 && strcasecmp(start, "each-rank") != 0)
        return cox_fail(err, EINVAL, "start is once or each-rank, and not '%.80s'", start);
    if (start)
        cox_json_set_bool(app->options, strcasecmp(start, "once") == 0 ? "once" : "each_rank",
                          true);
    return read_switch(app, section, "paused", err) < 0 ? -1
                                                        : read_switch(app, section, "trace", err);
}

static int read_command(struct cox_app *app, struct cox_app_section *section, struct cox_error *err)
{
    if (cox_app_words(section, "command", &app->command, err) < 0)
        return -1;
    if (!app->command.count || !*app->command.items[0])
        return cox_fail(err, EINVAL, "[app] needs command = PROGRAM ARGUMENT...");
    if (cox_app_check_command(app, err) < 0)
        return -1;
    char **program = app->command.items;
    return strchr(*program, '/') ? make_absolute(app, program, err) : 0;
}

static int read_environment(struct cox_app *app, struct cox_app_section *section,
                            struct cox_error *err)
{
    for (size_t i = 0; section && i < section->key_count; i++) {
        const struct cox_app_key *key = &section->keys[i];
        *section->blamed = key->line;
        if (!cox_app_is_name(key->name + strspn(key->name, "_"), "_") ||
            isdigit((unsigned char)*key->name) || cox_starts_with(key->name, "COX_"))
            return cox_fail(err, EINVAL, "an entry cannot set a variable '%.80s'", key->name);
        if (cox_streq(key->name, "PATH") && strchr(key->text, '{'))
            return cox_fail(err, EINVAL, "PATH cannot have a {field}");
        if (cox_app_check_variable(app, key->name, key->text, err) < 0)
            return -1;
        cox_env_set(&app->env, key->name, key->text);
    }
    return 0;
}

/* All arrive side by side in the job's directory. */
static int check_file_names(const struct cox_app *app, struct cox_app_section *section,
                            struct cox_error *err)
{
    json_t *seen = json_object();
    const char *twice = NULL;
    for (size_t i = 0; !twice && i < app->files.count + app->field_count; i++) {
        const char *name = i < app->files.count ? cox_path_base(app->files.items[i])
                                                : app->fields[i - app->files.count].file;
        twice = name && json_object_get(seen, name) ? name : NULL;
        if (name)
            json_object_set_new_nocheck(seen, name, json_true());
    }
    json_decref(seen);
    *section->blamed = cox_app_line(section, "files");
    return twice ? cox_fail(err, EINVAL, "two of the job's files would be named '%.80s'", twice)
                 : 0;
}

static int read_app(struct cox_app *app, struct cox_app_file *file, const char *name,
                    struct cox_error *err)
{
    struct cox_app_section *section = section_of(file, "app");
    file->line = 1;
    if (!section)
        return cox_fail(err, EINVAL, "an entry begins with the line [app]");
    bool failed = read_version(section, err) < 0 || read_names(app, section, name, err) < 0 ||
                  read_fields(app, file, err) < 0 ||
                  read_limits(app, section_of(file, "limits"), err) < 0 ||
                  read_command(app, section, err) < 0 ||
                  read_paths(app, section, "files", &app->files, err) < 0 ||
                  read_paths(app, section, "read", &app->read, err) < 0 ||
                  read_outputs(app, section, err) < 0 || read_queues(app, section, err) < 0 ||
                  read_panel(app, section, err) < 0 || read_start(app, section, err) < 0 ||
                  cox_app_flag(section, "network", &app->network, err) < 0 ||
                  cox_app_section_end(section, err) < 0 || check_file_names(app, section, err) < 0;
    app->command_line = cox_app_line(section, "command");
    app->files_line = cox_app_line(section, "files");
    app->read_line = cox_app_line(section, "read");
    app->queues_line = cox_app_line(section, "queues");
    app->panel_line = cox_app_line(section, "panel");
    return failed ? -1 : read_environment(app, section_of(file, "environment"), err);
}

struct cox_app *cox_app_parse(const char *file, const char *dir, const char *text, size_t size,
                              struct cox_error *err)
{
    if (size > COX_MAX_APP_BYTES) {
        cox_fail(err, E2BIG, "'%.200s' is over the limit of %s for an entry", file,
                 cox_size_label(COX_MAX_APP_BYTES).text);
        return NULL;
    }
    struct cox_app_file lines = {0};
    struct cox_app *app = cox_alloc(1, sizeof(*app));
    app->dir = cox_strdup(dir);
    app->options = json_object();
    if (cox_app_file_read(&lines, text, size, err) < 0 || read_app(app, &lines, file, err) < 0) {
        cox_error_prefix(err, "%.200s, line %d", file, lines.line);
        cox_app_destroy(app);
        app = NULL;
    }
    cox_app_file_free(&lines);
    return app;
}

void cox_app_destroy(struct cox_app *app)
{
    if (!app)
        return;
    char *const texts[] = {app->name, app->title, app->description,
                           app->dir,  app->plot,  app->panel_file};
    struct cox_strv *const lists[] = {&app->command, &app->env,     &app->files,
                                      &app->read,    &app->outputs, &app->queues};
    for (size_t i = 0; i < COX_COUNT(texts); i++)
        free(texts[i]);
    for (size_t i = 0; i < COX_COUNT(lists); i++)
        cox_strv_free(lists[i]);
    for (size_t i = 0; i < app->field_count; i++)
        cox_app_field_free(&app->fields[i]);
    free(app->fields);
    json_decref(app->options);
    free(app);
}

json_t *cox_app_describe(const struct cox_app *app)
{
    json_t *fields = json_array();
    for (size_t i = 0; i < app->field_count; i++)
        json_array_append_new(fields, cox_app_field_describe(&app->fields[i]));
    json_t *view = json_pack("{s:s}", "name", app->name);
    cox_json_set_str(view, "title", app->title);
    cox_json_set_str(view, "description", app->description);
    cox_json_set_str(view, "tab", app->tab);
    cox_json_set_str(view, "plot", app->plot);
    json_object_set_new(view, "fields", fields);
    return view;
}
