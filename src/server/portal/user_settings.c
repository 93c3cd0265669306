#include "server/portal/user_settings.h"

#include "base/text.h"
#include "base/units.h"
#include "server/portal/password.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define DAY_MS INT64_C(86400000)

const char *cox_limit_key(enum cox_user_limit limit)
{
    static const char *const keys[COX_USER_LIMITS] = {"max_cpus", "max_jobs", "cpu_hours", "disk"};
    return keys[limit];
}

static bool parse_hours(const char *text, int64_t *cpu_ms)
{
    char *end = NULL;
    double hours = strtod(text, &end);
    bool valid = !*end && hours > 0 && hours <= 1e9;
    if (valid)
        *cpu_ms = (int64_t)ceil(hours * 3600e3);
    return valid;
}

int cox_limit_parse(enum cox_user_limit limit, const char *text, int64_t *value,
                    struct cox_error *err)
{
    int64_t amount = 0;
    bool valid = true;
    if (cox_streq(text, "none") || cox_streq(text, "default"))
        amount = *text == 'n' ? COX_NO_LIMIT : COX_DEFAULT_LIMIT;
    else if (limit == COX_DISK_BYTES)
        valid = cox_size_parse(text, &amount, err) == 0 && amount > 0;
    else if (limit == COX_CPU_MS)
        valid = parse_hours(text, &amount);
    else
        valid = cox_parse_int(text, 1, INT32_MAX, &amount);
    if (!valid)
        return cox_fail(err, EINVAL, "%s is %s, `none` or `default`; not '%.100s'",
                        cox_limit_key(limit),
                        limit == COX_DISK_BYTES ? "a size such as 500M"
                        : limit == COX_CPU_MS   ? "a number above 0"
                                                : "a whole number from 1",
                        text);
    *value = amount;
    return 0;
}

int cox_lifetime_parse(const char *key, const char *text, int64_t *duration_ms,
                       struct cox_error *err)
{
    int64_t value_ms = 0;
    if (cox_duration_parse(text, &value_ms, err) < 0 || value_ms <= 0 || value_ms > 3660 * DAY_MS)
        return cox_fail(err, EINVAL,
                        "%s is a time such as 12h or 30d, up to ten years; not '%.100s'", key,
                        text);
    *duration_ms = value_ms;
    return 0;
}

static int apply(struct cox_user_settings *settings, const char *key, const char *value,
                 struct cox_error *err)
{
    int64_t cost = 0;
    for (enum cox_user_limit limit = 0; limit < COX_USER_LIMITS; limit++) {
        if (cox_streq(key, cox_limit_key(limit)))
            return cox_limit_parse(limit, value, &settings->limits[limit], err);
    }
    if (cox_streq(key, "login_idle"))
        return cox_lifetime_parse(key, value, &settings->login_idle_ms, err);
    if (cox_streq(key, "login_max"))
        return cox_lifetime_parse(key, value, &settings->login_max_ms, err);
    if (cox_streq(key, "invitation_max"))
        return cox_lifetime_parse(key, value, &settings->invitation_ms, err);
    if (!cox_streq(key, "password_cost"))
        return cox_fail(err, EINVAL,
                        "'%.100s' is not one of login_idle, login_max, invitation_max, "
                        "password_cost, max_cpus, max_jobs, cpu_hours and disk",
                        key);
    if (!cox_parse_int(value, COX_LEAST_PASSWORD_COST, COX_MOST_PASSWORD_COST, &cost))
        return cox_fail(err, EINVAL, "password_cost is a whole number from %d to %d, not '%.100s'",
                        COX_LEAST_PASSWORD_COST, COX_MOST_PASSWORD_COST, value);
    settings->password_cost = (int)cost;
    return 0;
}

void cox_user_settings_read(struct cox_user_settings *settings, const struct cox_config *config,
                            struct cox_strv *problems)
{
    *settings = (struct cox_user_settings){.login_idle_ms = 7 * DAY_MS,
                                           .login_max_ms = 30 * DAY_MS,
                                           .invitation_ms = 7 * DAY_MS,
                                           .password_cost = COX_USUAL_PASSWORD_COST};
    for (int i = 0; i < COX_USER_LIMITS; i++)
        settings->limits[i] = COX_DEFAULT_LIMIT;
    for (size_t i = 0; i < config->setting_count; i++) {
        const struct cox_setting *setting = &config->settings[i];
        struct cox_error err;
        if (cox_streq(setting->section, "users") &&
            apply(settings, setting->key, setting->value, &err) < 0)
            cox_config_complain(config, setting, problems, err.message);
    }
}
