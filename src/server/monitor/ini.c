#include "server/monitor/ini.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PROBES = 32, MOST_PROBE_NAME_BYTES = 32 };

#define SEPARATORS ", \t\xc2\xa0" /* with the no-break space of text pasted from a page */

/* Words parted by commas or blanks; "none" for no word. */
static json_t *split(const char *text)
{
    json_t *words = json_array();
    while (!cox_streq(text, "none") && *(text += strspn(text, SEPARATORS))) {
        size_t length = strcspn(text, SEPARATORS);
        json_array_append_new(words, cox_json_bytes(text, length));
        text += length;
    }
    return words;
}

/* Its variables are NAME and NAME.KEY, which must not be taken for others. */
static int check_probe_name(const char *name, struct cox_error *err)
{
    static const char *const taken[] = {"user", "state", "slot", "pcp"};
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_' || name[length] == '-')
        length++;
    if (!isalpha((unsigned char)*name) || name[length] || length > MOST_PROBE_NAME_BYTES)
        return cox_fail(err, EINVAL,
                        "a probe's name is a letter and then letters, digits, _ and -, up to %d "
                        "in all; '%.60s' is not",
                        MOST_PROBE_NAME_BYTES, name);
    bool free = true;
    for (size_t i = 0; i < COX_METRIC_COUNT; i++)
        free &= !cox_metric_is_under(cox_metrics[i].name, name);
    for (size_t i = 0; i < COX_COUNT(taken); i++)
        free &= !cox_streq(taken[i], name);
    return free
               ? 0
               : cox_fail(err, EINVAL, "'%s' is a name of our own; call the probe otherwise", name);
}

static int set_time(json_t *probe, const char *field, const struct cox_setting *setting,
                    struct cox_error *err)
{
    int64_t time_ms = 0;
    if (cox_timeout_parse(setting->value, &time_ms, err) < 0)
        return -1;
    if (time_ms < COX_LEAST_INTERVAL_MS || time_ms > COX_MOST_INTERVAL_MS)
        return cox_fail(err, EINVAL, "%s must be from 0.1s to 1h, not '%s'", setting->key,
                        setting->value);
    cox_json_set_int(probe, field, time_ms);
    return 0;
}

static int set_probe(json_t *probes, const struct cox_setting *setting, struct cox_error *err)
{
    if (check_probe_name(setting->name, err) < 0)
        return -1;
    json_t *probe = json_object_get(probes, setting->name);
    if (!probe && json_object_size(probes) == MOST_PROBES)
        return cox_fail(err, E2BIG, "there can be up to %d probes", MOST_PROBES);
    if (!probe)
        json_object_set_new(probes, setting->name, probe = json_object());
    const char *key = setting->key;
    if (cox_streq(key, "every"))
        return set_time(probe, "every_ms", setting, err);
    if (cox_streq(key, "timeout"))
        return set_time(probe, "timeout_ms", setting, err);
    if (cox_streq(key, "unit") && !cox_metric_text_is_plain(setting->value, COX_MOST_UNIT_BYTES))
        return cox_fail(err, EINVAL, "a unit is up to %d plain ASCII characters, such as degC",
                        COX_MOST_UNIT_BYTES);
    if (cox_streq(key, "pools"))
        json_object_set_new(probe, key, split(setting->value));
    else if (!cox_streq(key, "command") && !cox_streq(key, "unit"))
        return cox_fail(err, EINVAL, "'%s' is not one of command, every, timeout, unit and pools",
                        key);
    else if (*setting->value)
        cox_json_set_str(probe, key, setting->value);
    return 0;
}

/* Takes `value`. */
static int set_default(struct cox_collection *collection, const char *field, json_t *value,
                       struct cox_error *err)
{
    int result = cox_collection_check(collection, field, value, err);
    if (result == 0)
        json_object_set(collection->defaults, field, value);
    json_decref(value);
    return result;
}

static int set_monitor(struct cox_collection *collection, const char *key, const char *value,
                       struct cox_error *err)
{
    int64_t number = 0;
    if (cox_streq(key, "interval"))
        return cox_timeout_parse(value, &number, err) < 0
                   ? -1
                   : set_default(collection, key, json_real((double)number / 1000), err);
    if (cox_streq(key, "budget"))
        return cox_size_parse(value, &number, err) < 0
                   ? -1
                   : set_default(collection, "budget_bytes", json_integer(number), err);
    if (cox_streq(key, "collect") || cox_streq(key, "pcp") || cox_streq(key, "probes"))
        return set_default(collection, key, split(value), err);
    if (cox_streq(key, "filter")) {
        json_t *specs = json_copy(json_object_get(collection->defaults, "filters"));
        json_array_append_new(specs, cox_json_str(value));
        return set_default(collection, "filters", specs, err);
    }
    if (!cox_streq(key, "pcp_source"))
        return cox_fail(err, EINVAL,
                        "'%s' is not one of interval, collect, pcp, pcp_source, probes, filter and "
                        "budget",
                        key);
    if (*value != '/' && !cox_streq(value, "local"))
        return cox_fail(err, EINVAL, "pcp_source is 'local' or the path of pmcd's socket, not '%s'",
                        value);
    cox_str_replace(&collection->pcp_source, value);
    return 0;
}

/* One with any mistake is left out, since it might run where or when it was not meant to. */
static void read_probes(struct cox_collection *collection, const struct cox_config *config,
                        struct cox_strv *problems)
{
    const struct cox_setting *settings = config->settings;
    bool *wrong = cox_alloc(config->setting_count, sizeof(bool));
    struct cox_error err;
    for (size_t i = 0; i < config->setting_count; i++) {
        wrong[i] = cox_streq(settings[i].section, "probe") &&
                   set_probe(collection->probes, &settings[i], &err) < 0;
        if (wrong[i])
            cox_config_complain(config, &settings[i], problems, err.message);
    }
    for (size_t i = 0; i < config->setting_count; i++) {
        if (wrong[i])
            json_object_del(collection->probes, settings[i].name);
    }
    for (size_t i = 0; i < config->setting_count; i++) {
        const json_t *probe = json_object_get(collection->probes, settings[i].name);
        if (cox_streq(settings[i].section, "probe") && probe &&
            !json_object_get(probe, "command")) {
            cox_config_complain(config, &settings[i], problems, "this probe has no command");
            json_object_del(collection->probes, settings[i].name);
        }
    }
    free(wrong);
}

void cox_collection_read_ini(struct cox_collection *collection, const struct cox_config *config,
                             struct cox_strv *problems)
{
    read_probes(collection, config, problems);
    const char *name = NULL;
    const json_t *probe = NULL;
    json_object_foreach (collection->probes, name, probe)
        json_array_append_new(json_object_get(collection->defaults, "probes"), json_string(name));
    for (size_t i = 0; i < config->setting_count; i++) {
        const struct cox_setting *setting = &config->settings[i];
        struct cox_error err;
        if (cox_streq(setting->section, "monitor") &&
            set_monitor(collection, setting->key, setting->value, &err) < 0)
            cox_config_complain(config, setting, problems, err.message);
    }
}
