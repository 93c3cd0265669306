#include "server/queue_ini.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/suggest.h"
#include "server/config.h"

#include <ctype.h>
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* inih cuts a longer section name short without a word. */
enum { MOST_QUEUES = 256, MOST_NAME_BYTES = 40, MOST_POOL_NAME_BYTES = 63, MOST_SHARES = 1000000 };

#define SEPARATORS ", \t\xc2\xa0" /* with the no-break space of text pasted from a page */

enum kind { POOLS, POLICY, DEFAULT, PRIORITY, SHARES, PERIOD, TIME_LIMIT, SIZE_LIMIT, COUNT_LIMIT };

#define RULE(field) offsetof(struct cox_rules, field)

static const struct key {
    const char *name;
    enum kind kind;
    size_t offset; /* of a number in the rules */
} keys[] = {
    {"pools", POOLS, 0},
    {"policy", POLICY, 0},
    {"default", DEFAULT, 0},
    {"priority", PRIORITY, RULE(priority)},
    {"shares", SHARES, 0},
    {"patience", PERIOD, RULE(patience_ms)},
    {"half_life", PERIOD, RULE(half_life_ms)},
    {"default_time", TIME_LIMIT, RULE(default_time_ms)},
    {"max_time", TIME_LIMIT, RULE(max_time_ms)},
    {"max_cpus", COUNT_LIMIT, RULE(max_cpus)},
    {"max_gpus", COUNT_LIMIT, RULE(max_gpus)},
    {"max_mem", SIZE_LIMIT, RULE(max_mem_bytes)},
    {"max_hosts", COUNT_LIMIT, RULE(max_hosts)},
    {"max_tasks", COUNT_LIMIT, RULE(max_tasks)},
    {"max_user_cpus", COUNT_LIMIT, RULE(user_running.cpus)},
    {"max_user_gpus", COUNT_LIMIT, RULE(user_running.gpus)},
    {"max_user_running", COUNT_LIMIT, RULE(user_running.tasks)},
    {"max_user_jobs", COUNT_LIMIT, RULE(user_jobs)},
};

static bool is_name(const char *text, size_t length, size_t most)
{
    for (size_t i = 0; i < length; i++) {
        if (!isalnum((unsigned char)text[i]) && (!i || !strchr("._-", text[i])))
            return false;
    }
    return length && length <= most;
}

static int read_pools(struct cox_queue_setup *setup, const char *text, struct cox_error *err)
{
    struct cox_buf pools = {0};
    for (size_t length; *(text += strspn(text, SEPARATORS)); text += length) {
        length = strcspn(text, SEPARATORS);
        if (!is_name(text, length, MOST_POOL_NAME_BYTES)) {
            cox_buf_free(&pools);
            return cox_fail(err, EINVAL, "'%.*s' cannot be the name of a pool",
                            (int)COX_MIN(length, 100), text);
        }
        cox_buf_addf(&pools, "%s%.*s", pools.size ? "," : "", (int)length, text);
    }
    if (!pools.size)
        return cox_fail(err, EINVAL, "pools needs the names of some, as in: pools = lab, local");
    setup->pools = cox_buf_take(&pools);
    return 0;
}

static int read_policy(enum cox_policy *policy, const char *text, struct cox_error *err)
{
    char letters[32] = "";
    size_t length = 0;
    for (const char *at = text; *at && length + 1 < sizeof(letters); at++) {
        if (!strchr(SEPARATORS "-_", *at))
            letters[length++] = (char)tolower((unsigned char)*at);
    }
    bool in_order = cox_streq(letters, "fifo") || cox_streq(letters, "firstcomefirstserved");
    for (enum cox_policy each = 0; each < COX_POLICY_COUNT; each++) {
        if (cox_streq(in_order ? "fcfs" : letters, cox_policy_name(each))) {
            *policy = each;
            return 0;
        }
    }
    return cox_fail(err, EINVAL, "policy is fcfs, priority, backfill or fairshare, not '%.100s'",
                    text);
}

static bool is_one_of(const char *text, const char *const words[4])
{
    for (size_t i = 0; i < 4; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

static int read_default(const struct cox_queue_setups *setups, struct cox_queue_setup *setup,
                        const char *text, struct cox_error *err)
{
    if (is_one_of(text, (const char *[]){"no", "false", "off", "0"}))
        return 0;
    if (!is_one_of(text, (const char *[]){"yes", "true", "on", "1"}))
        return cox_fail(err, EINVAL, "default is yes or no, not '%.100s'", text);
    for (size_t i = 0; i < setups->count; i++) {
        if (setups->items[i].is_default)
            return cox_fail(err, EINVAL, "the queue '%s' is the default already",
                            setups->items[i].name);
    }
    setup->is_default = true;
    return 0;
}

static int read_shares(json_t *shares, const char *text, struct cox_error *err)
{
    static const char between[] = ":=, \t";
    char *copy = cox_strdup(text);
    char *rest = NULL;
    int result = 0;
    for (const char *user = strtok_r(copy, between, &rest); user && result == 0;
         user = strtok_r(NULL, between, &rest)) {
        const char *number = strtok_r(NULL, between, &rest);
        int64_t count = 0;
        if (number && cox_parse_int(number, 1, MOST_SHARES, &count))
            json_object_set_new_nocheck(shares, user, json_integer(count));
        else
            result =
                cox_fail(err, EINVAL,
                         "shares are written USER:NUMBER, as in ada:2, bob:1; '%.100s' needs a "
                         "whole number from 1 to %d",
                         user, MOST_SHARES);
    }
    free(copy);
    return result;
}

static int read_number(const struct key *key, const char *text, int64_t *number,
                       struct cox_error *err)
{
    if (key->kind == PRIORITY)
        return cox_parse_int(text, -COX_MAX_PRIORITY, COX_MAX_PRIORITY, number)
                   ? 0
                   : cox_fail(err, EINVAL, "priority is a whole number from %d to %d, not '%.100s'",
                              -COX_MAX_PRIORITY, COX_MAX_PRIORITY, text);
    if (key->kind != PERIOD &&
        is_one_of(text, (const char *[]){"none", "unlimited", "infinite", "infinity"}))
        return 0;
    if (key->kind == COUNT_LIMIT)
        return cox_parse_int(text, 1, INT32_MAX, number)
                   ? 0
                   : cox_fail(err, EINVAL, "%s is a whole number from 1, or none; not '%.100s'",
                              key->name, text);
    int64_t value = 0;
    if ((key->kind == SIZE_LIMIT ? cox_size_parse : cox_duration_parse)(text, &value, err) < 0)
        return cox_error_prefix(err, "%s", key->name);
    if (value <= 0)
        return cox_fail(err, EINVAL, "%s must be more than 0%s", key->name,
                        key->kind == PERIOD ? ", and finite" : ", or none");
    *number = value;
    return 0;
}

static const struct key *find_key(const char *written, struct cox_error *err)
{
    char *name = cox_strdup(written);
    for (char *dash = name; (dash = strpbrk(dash, "- "));)
        *dash = '_';
    struct cox_suggestion suggestion = {.typed = name};
    const struct key *found = NULL;
    for (const struct key *key = keys; key < keys + COX_COUNT(keys); key++) {
        found = cox_streq(key->name, name) ? key : found;
        cox_suggestion_offer(&suggestion, key->name);
    }
    if (!found && suggestion.nearest)
        cox_fail(err, EINVAL, "a queue has no setting '%.100s'; did you mean %s?", written,
                 suggestion.nearest);
    else if (!found)
        cox_fail(err, EINVAL, "a queue has no setting '%.100s'; `cox queues --help` lists them",
                 written);
    free(name);
    return found;
}

struct reading {
    struct cox_queue_setups *setups;
    int (*lines)[COX_COUNT(keys)]; /* for each queue, where each key was given, or 0 */
};

static struct cox_queue_setup *setup_for(struct cox_queue_setups *setups,
                                         const struct cox_setting *setting, struct cox_error *err)
{
    struct cox_queue_setup *setup = cox_queue_setup_find(setups, setting->name);
    if (setup)
        return setup;
    if (!is_name(setting->name, strlen(setting->name), MOST_NAME_BYTES)) {
        cox_fail(err, EINVAL,
                 "this is under [queue %s], and a queue's name has up to %d letters, digits and "
                 ". _ -, starting with a letter or digit",
                 setting->name, MOST_NAME_BYTES);
        return NULL;
    }
    if (setups->count == MOST_QUEUES) {
        cox_fail(err, E2BIG, "there can be up to %d queues", MOST_QUEUES);
        return NULL;
    }
    setups->items = cox_realloc(setups->items, setups->count + 1, sizeof(*setup));
    setup = &setups->items[setups->count++];
    *setup = (struct cox_queue_setup){.name = cox_strdup(setting->name),
                                      .line = setting->line,
                                      .rules = cox_default_rules,
                                      .shares = json_object()};
    return setup;
}

static int read_value(const struct reading *reading, struct cox_queue_setup *setup,
                      const struct key *key, const struct cox_setting *setting,
                      struct cox_error *err)
{
    switch (key->kind) {
    case POOLS:
        setup->line = setting->line;
        return read_pools(setup, setting->value, err);
    case POLICY:
        setup->has_policy = true;
        return read_policy(&setup->rules.policy, setting->value, err);
    case DEFAULT:
        return read_default(reading->setups, setup, setting->value, err);
    case SHARES:
        return read_shares(setup->shares, setting->value, err);
    default:
        return read_number(key, setting->value, (void *)((char *)&setup->rules + key->offset), err);
    }
}

static int read_setting(const struct reading *reading, const struct cox_setting *setting,
                        struct cox_error *err)
{
    struct cox_queue_setup *setup = setup_for(reading->setups, setting, err);
    const struct key *key = setup ? find_key(setting->key, err) : NULL;
    if (!key)
        return -1;
    int *line = &reading->lines[setup - reading->setups->items][key - keys];
    if (*line && key->kind != SHARES)
        return cox_fail(err, EINVAL, "the queue '%s' has %s already, on line %d", setup->name,
                        key->name, *line);
    *line = setting->line;
    if (read_value(reading, setup, key, setting, err) < 0)
        return -1;
    const struct cox_rules *rules = &setup->rules;
    if (key->kind == TIME_LIMIT && rules->max_time_ms &&
        rules->default_time_ms > rules->max_time_ms)
        return cox_fail(err, EINVAL, "default_time is %s, which is more than max_time, %s",
                        cox_duration_label(rules->default_time_ms).text,
                        cox_duration_label(rules->max_time_ms).text);
    return 0;
}

void cox_queue_setups_read(struct cox_queue_setups *setups, const struct cox_config *config,
                           struct cox_strv *problems)
{
    *setups = (struct cox_queue_setups){0};
    struct reading reading = {setups, cox_alloc(MOST_QUEUES, sizeof(*reading.lines))};
    for (size_t i = 0; i < config->setting_count; i++) {
        const struct cox_setting *setting = &config->settings[i];
        struct cox_error err;
        if (cox_streq(setting->section, "queue") && read_setting(&reading, setting, &err) < 0)
            cox_config_complain(config, setting, problems, err.message);
    }
    free(reading.lines);
}

void cox_queue_setups_free(struct cox_queue_setups *setups)
{
    for (size_t i = 0; i < setups->count; i++) {
        free(setups->items[i].name);
        free(setups->items[i].pools);
        json_decref(setups->items[i].shares);
    }
    free(setups->items);
    *setups = (struct cox_queue_setups){0};
}

struct cox_queue_setup *cox_queue_setup_find(const struct cox_queue_setups *setups,
                                             const char *name)
{
    for (size_t i = 0; i < setups->count; i++) {
        if (cox_streq(setups->items[i].name, name))
            return &setups->items[i];
    }
    return NULL;
}

json_t *cox_rules_limits_to_json(const struct cox_rules *rules)
{
    json_t *limits = json_object();
    for (const struct key *key = keys; key < keys + COX_COUNT(keys); key++) {
        int64_t value = 0;
        if (key->kind >= TIME_LIMIT)
            memcpy(&value, (const char *)rules + key->offset, sizeof(value));
        if (value && key->kind == TIME_LIMIT)
            cox_json_set_real(limits, key->name, (double)value / 1000);
        else if (value)
            cox_json_set_int(limits, key->name, value);
    }
    return limits;
}
