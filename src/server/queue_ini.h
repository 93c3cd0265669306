/* queue_ini.h - the [queue NAME] sections of cox.ini. */
#ifndef COX_QUEUE_INI_H
#define COX_QUEUE_INI_H

#include "sched/rules.h"

struct cox_config;

struct cox_queue_setup {
    char *name;
    char *pools; /* as given, joined by commas; or NULL */
    int line;    /* of `pools`, or else of its first setting */
    bool is_default, has_policy;
    struct cox_rules rules;
    json_t *shares; /* an object of those of the users that have other than one */
};

struct cox_queue_setups {
    struct cox_queue_setup *items; /* in the order of the file */
    size_t count;
};

/* Each mistake adds a sentence to `problems`. */
void cox_queue_setups_read(struct cox_queue_setups *setups, const struct cox_config *config,
                           struct cox_strv *problems);
void cox_queue_setups_free(struct cox_queue_setups *setups); /* it is left empty */
struct cox_queue_setup *cox_queue_setup_find(const struct cox_queue_setups *setups,
                                             const char *name); /* or NULL */

/* The limits that are set, under their keys in the file. Times are in seconds. */
json_t *cox_rules_limits_to_json(const struct cox_rules *rules);

#endif
