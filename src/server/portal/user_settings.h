/* user_settings.h - the [users] section of cox.ini, and quotas as people write them. */
#ifndef COX_PORTAL_USER_SETTINGS_H
#define COX_PORTAL_USER_SETTINGS_H

#include "server/config.h"
#include "store/users.h"

struct cox_user_settings {
    int64_t login_idle_ms, login_max_ms, invitation_ms;
    int password_cost;
    int64_t limits[COX_USER_LIMITS]; /* for those who have none of their own */
};

/* Each mistake adds a sentence to `problems`. */
void cox_user_settings_read(struct cox_user_settings *settings, const struct cox_config *config,
                            struct cox_strv *problems);

const char *cox_limit_key(enum cox_user_limit limit); /* in cox.ini and in requests */
/* An amount, `none` or `default`. */
int cox_limit_parse(enum cox_user_limit limit, const char *text, int64_t *value,
                    struct cox_error *err);
/* How long a credential lasts, up to ten years. `key` names it in the error. */
int cox_lifetime_parse(const char *key, const char *text, int64_t *duration_ms,
                       struct cox_error *err);

#endif
