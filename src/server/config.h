/* config.h - the server's part of cox.ini. */
#ifndef COX_CONFIG_H
#define COX_CONFIG_H

#include "base/error.h"
#include "base/strv.h"

#include <stdint.h>

struct cox_config {
    char *listen;                /* ADDRESS:PORT, or NULL */
    struct cox_strv allow_hosts; /* names under which a proxy may offer the console */
    char *scratch_dir;           /* or NULL */
    int64_t keep_jobs;           /* 0 keeps all */
};

/* Every line that is wrong adds a sentence to `problems` and is passed over. */
void cox_config_parse(const char *path, const char *text, size_t size, struct cox_config *config,
                      struct cox_strv *problems);
/* The same for a file; a missing one gives the defaults. */
void cox_config_load(const char *path, struct cox_config *config, struct cox_strv *problems);
void cox_config_free(struct cox_config *config);

#endif
