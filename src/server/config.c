#include "server/config.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FORMAT_VERSION = 1, DEFAULT_KEEP_JOBS = 200000, MAX_LINE = 8192 };

struct reading {
    const char *path;
    const char *at, *end;
    int line;
    struct cox_config *config;
    struct cox_strv *problems;
};

static void complain(struct reading *reading, int line, const char *what)
{
    cox_strv_take(reading->problems, cox_strdupf("%s, line %d: %s", reading->path, line, what));
}

/* Text pasted from a web page has no-break spaces. Those before the value are only layout. */
static void unbreak_spaces(char *line)
{
    for (bool in_key = true; *line && (in_key || *line == ' ' || *line == '\xc2'); line++) {
        if (cox_starts_with(line, "\xc2\xa0"))
            line[0] = line[1] = ' ';
        in_key &= *line != '=';
    }
}

/* Feeds inih one line at a time, so that we know the line of each key and none is cut in two. */
static char *next_line(char *line, int capacity, void *arg)
{
    struct reading *reading = arg;
    if (reading->at >= reading->end)
        return NULL;
    size_t length = strcspn(reading->at, "\r\n");
    size_t indent = strspn(reading->at, " \t"); /* which inih would take for a continuation */
    reading->line++;
    if (length - indent + 2 > (size_t)capacity) {
        complain(reading, reading->line, "the line is too long");
        indent = length;
    }
    memcpy(line, reading->at + indent, length - indent);
    memcpy(line + length - indent, "\n", 2);
    unbreak_spaces(line);
    reading->at += length + (cox_starts_with(reading->at + length, "\r\n") ? 2 : 1);
    return line;
}

static void split_names(const char *text, struct cox_strv *names)
{
    while (*(text += strspn(text, ", \t"))) {
        size_t length = strcspn(text, ", \t");
        cox_strv_take(names, cox_memdup(text, length));
        text += length;
    }
}

static int apply(struct cox_config *config, const char *key, const char *value,
                 struct cox_error *err)
{
    int64_t version = 0;
    if (strcasecmp(key, "listen") == 0) {
        cox_str_replace(&config->serving.address, *value ? value : NULL);
    } else if (strcasecmp(key, "allow_hosts") == 0) {
        split_names(value, &config->allow_hosts);
    } else if (strcasecmp(key, "scratch_dir") == 0) {
        if (*value != '/')
            return cox_fail(err, EINVAL, "scratch_dir must be an absolute path, not '%s'", value);
        cox_str_replace(&config->scratch_dir, value);
    } else if (strcasecmp(key, "keep_jobs") == 0) {
        if (!cox_parse_int(value, 0, INT32_MAX, &config->keep_jobs))
            return cox_fail(err, EINVAL, "keep_jobs must be a whole number, not '%s'", value);
    } else if (strcasecmp(key, "version") == 0) {
        if (!cox_parse_int(value, 1, FORMAT_VERSION, &version))
            return cox_fail(err, EINVAL, "this cox reads version %d, not '%s'", FORMAT_VERSION,
                            value);
    } else if (cox_serving_plan_set(&config->serving, key, value, err) < 0) {
        return err->code != ENOENT ? -1
                                   : cox_fail(err, EINVAL,
                                              "'%s' is not one of listen, cert, key, public_url, "
                                              "proxy, allow_hosts, scratch_dir and keep_jobs",
                                              key);
    }
    return 0;
}

static char *lower_case(const char *text, size_t size)
{
    char *copy = cox_memdup(text, size);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static int check_section(const struct cox_setting *setting, struct cox_error *err)
{
    static const struct {
        const char *section;
        bool named;
    } known[] = {{"server", false}, {"monitor", false}, {"probe", true}, {"action", true},
                 {"filter", true},  {"queue", true},    {"users", false}};
    for (size_t i = 0; i < COX_COUNT(known); i++) {
        if (!cox_streq(known[i].section, setting->section))
            continue;
        if (known[i].named == (*setting->name != '\0'))
            return 0;
        return cox_fail(err, EINVAL, "'%s' is in a section that must be written [%s%s]",
                        setting->key, setting->section, known[i].named ? " NAME" : "");
    }
    return cox_fail(
        err, EINVAL,
        "'%s' is not in the section [server], [queue NAME], [users], [monitor], [probe NAME], "
        "[action NAME] or [filter NAME]",
        setting->key);
}

static struct cox_setting make_setting(const char *section, const char *key, const char *value)
{
    section += strspn(section, " \t");
    size_t kind_size = strcspn(section, " \t");
    const char *name = section + kind_size + strspn(section + kind_size, " \t");
    size_t name_size = strlen(name);
    while (name_size && strchr(" \t", name[name_size - 1]))
        name_size--;
    size_t size = strlen(value);
    bool quoted =
        size >= 2 && strchr("\"'", *value) && strchr(value + 1, *value) == value + size - 1;
    return (struct cox_setting){.section = lower_case(section, kind_size),
                                .name = cox_memdup(name, name_size),
                                .key = lower_case(key, strlen(key)),
                                .value =
                                    quoted ? cox_memdup(value + 1, size - 2) : cox_strdup(value)};
}

static void free_setting(struct cox_setting *setting)
{
    free(setting->section);
    free(setting->name);
    free(setting->key);
    free(setting->value);
}

static int on_value(void *arg, const char *section, const char *key, const char *value)
{
    struct reading *reading = arg;
    struct cox_config *config = reading->config;
    struct cox_setting setting = make_setting(section, key, value);
    setting.line = reading->line;
    const char *words[] = {section, key, value};
    for (size_t i = 0; i < COX_COUNT(words) && !cox_streq(setting.section, "queue"); i++)
        config->fixed_hash = config->fixed_hash * 31 + cox_text_hash(words[i]);
    struct cox_error err;
    int result = check_section(&setting, &err);
    if (result == 0 && !cox_streq(setting.section, "server")) {
        config->settings =
            cox_realloc(config->settings, config->setting_count + 1, sizeof(setting));
        config->settings[config->setting_count++] = setting;
        return 1;
    }
    if (result < 0 || apply(config, key, setting.value, &err) < 0)
        complain(reading, reading->line, err.message);
    free_setting(&setting);
    return 1;
}

void cox_config_complain(const struct cox_config *config, const struct cox_setting *setting,
                         struct cox_strv *problems, const char *what)
{
    complain(&(struct reading){.path = config->path, .problems = problems}, setting->line, what);
}

void cox_config_parse(const char *path, const char *text, size_t size, struct cox_config *config,
                      struct cox_strv *problems)
{
    *config = (struct cox_config){.keep_jobs = -1, .path = cox_strdup(path)};
    size_t earlier_problems = problems->count;
    struct reading reading = {path, text, text + size, 0, config, problems};
    ini_max_line = MAX_LINE;
    ini_inline_comment_prefixes = ";#";
    int bad_line = 0;
    if (strlen(text) != size)
        complain(&reading, 1, "this is not UTF-8 text; save it as such");
    else
        bad_line = ini_parse_stream(next_line, &reading, on_value, &reading);
    if (bad_line > 0)
        complain(&reading, bad_line, "expected [SECTION] or KEY = VALUE");
    /* A mistake may hide a keep_jobs, and the default would remove what its user meant to keep. */
    if (config->keep_jobs < 0)
        config->keep_jobs = problems->count > earlier_problems ? 0 : DEFAULT_KEEP_JOBS;
    cox_actions_read(&config->actions, config, "action", problems);
    cox_actions_read(&config->filters, config, "filter", problems);
    cox_queue_setups_read(&config->queues, config, problems);
}

void cox_config_free(struct cox_config *config)
{
    cox_serving_plan_free(&config->serving);
    free(config->scratch_dir);
    cox_strv_free(&config->allow_hosts);
    free(config->path);
    cox_actions_free(&config->actions);
    cox_actions_free(&config->filters);
    cox_queue_setups_free(&config->queues);
    for (size_t i = 0; i < config->setting_count; i++)
        free_setting(&config->settings[i]);
    free(config->settings);
}
