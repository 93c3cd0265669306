/* formats.h - the files that a timeline is read from and written to. */
#ifndef COX_FORMATS_H
#define COX_FORMATS_H

#include "timeline/recorder.h"
#include "timeline/source.h"

/* One reading of one file. */
struct cox_import {
    struct cox_source *source;
    struct cox_recorder *recorder; /* the caller finishes it */
    /* For what was passed over or made the best of. Each kind is said once. */
    void (*warn)(void *arg, const char *message);
    void *warn_arg;
    bool expects_unpaired; /* say nothing of links that lack a half */
};

struct cox_import_format {
    const char *name;    /* for --format */
    const char *summary; /* for help */
    bool (*sniff)(const char *name, const char *head, size_t size);
    /* An error names the file and the line. A file that is cut short is a warning. */
    int (*read)(struct cox_import *import, struct cox_error *err);
};

/* Those who take a timeline and write it to a descriptor, which they borrow. */
struct cox_export_format {
    const char *name;   /* for --format */
    const char *suffix; /* of a file's name, which chooses it too */
    const char *summary;
    void *(*create)(int fd, const char *name);
    int (*take)(void *writer, const struct cox_slice *slice, struct cox_error *err);
    void (*destroy)(void *writer);
};

/* Each ends with NULL. */
extern const struct cox_import_format *const cox_import_formats[];
extern const struct cox_export_format *const cox_export_formats[];

/* Read all of it, in the format named or, for NULL, the one that it looks like. Then finish the
 * recorder, and warn of what is left over. */
int cox_import_run(struct cox_import *import, const char *format, struct cox_error *err);

/* Before each read: flush the recorder if the source is a pipe that has paused, or has not for a
 * second, so that those who follow it are never far behind. `*since_ms` starts at 0. */
int cox_import_pace(struct cox_import *import, int64_t *since_ms, struct cox_error *err);

void cox_import_warn(struct cox_import *import, const char *fmt, ...) COX_PRINTF(2, 3);

#endif
