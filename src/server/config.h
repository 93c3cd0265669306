/* config.h - the server's part of cox.ini. reload.h reads the file. */
#ifndef COX_CONFIG_H
#define COX_CONFIG_H

#include "base/error.h"
#include "base/strv.h"
#include "server/queue_ini.h"
#include "server/serving/plan.h"
#include "server/timelines/action.h"

#include <stdint.h>

enum { COX_MAX_CONFIG_BYTES = 1 << 20 };

/* A line of a section other than [server]. Whoever uses the section makes sense of it. */
struct cox_setting {
    char *section; /* in lower case: "monitor", or "probe" for [probe gpu] */
    char *name;    /* "gpu", or "" for a section that takes no name */
    char *key;     /* in lower case */
    char *value;   /* without quotes that enclose all of it */
    int line;
};

struct cox_config {
    struct cox_serving_plan serving;
    struct cox_strv allow_hosts; /* names under which a proxy may offer the console */
    char *scratch_dir;           /* or NULL */
    int64_t keep_jobs;           /* 0 keeps all */
    char *path;
    struct cox_setting *settings; /* in the order of the file */
    size_t setting_count;
    struct cox_actions actions, filters;
    struct cox_queue_setups queues; /* the only part that changes while the server runs */
    uint64_t fixed_hash;            /* of all the rest */
};

/* Every line that is wrong adds a sentence to `problems` and is passed over. */
void cox_config_parse(const char *path, const char *text, size_t size, struct cox_config *config,
                      struct cox_strv *problems);
void cox_config_free(struct cox_config *config);

/* Add a sentence that names the file and the setting's line. */
void cox_config_complain(const struct cox_config *config, const struct cox_setting *setting,
                         struct cox_strv *problems, const char *what);

#endif
