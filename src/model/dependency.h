/* dependency.h - what a job waits for, in Slurm's spelling: afterok:7:8,afterany:9 */
#ifndef COX_DEPENDENCY_H
#define COX_DEPENDENCY_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

enum { COX_MAX_DEPENDENCIES = 10000 };

enum cox_after { COX_AFTER_START, COX_AFTER_ANY, COX_AFTER_OK, COX_AFTER_NOT_OK };

struct cox_dependency {
    enum cox_after kind;
    char *reference; /* as written: an id, "last" or a name */
    int64_t job;     /* 0 until the server has resolved a reference that is not an id */
};

struct cox_dependencies {
    struct cox_dependency *items;
    size_t count;
    bool any;       /* joined by '?': one is enough */
    bool singleton; /* also wait for every earlier job of the same name */
};

/* Empty text gives an empty list, and so does a failure. */
int cox_dependencies_parse(const char *text, struct cox_dependencies *list, struct cox_error *err);
/* The same spelling, with ids where they are known; nothing for an empty list. */
void cox_dependencies_format(const struct cox_dependencies *list, struct cox_buf *out);
void cox_dependencies_free(struct cox_dependencies *list);

#endif
