/* app.h - an entry of the catalogue: a command, and the form from which a member may fill it in.
 *
 * docs/catalogue.md describes the file. */
#ifndef COX_APP_H
#define COX_APP_H

#include "model/app_field.h"

enum { COX_MAX_APP_BYTES = 64 << 10, COX_MAX_APP_FIELDS = 64 };

struct cox_app {
    char *name, *title;
    char *description;       /* or NULL */
    char *dir;               /* what its relative paths were taken from */
    struct cox_strv command; /* words with {field}, but for the first */
    struct cox_strv env;     /* NAME=VALUE, likewise */
    struct cox_strv files;   /* absolute; copied to each job */
    struct cox_strv read;    /* absolute; read where they are */
    struct cox_strv outputs;
    struct cox_strv queues; /* with none, the default queue */
    const char *tab;        /* of the job's page, or NULL for its first */
    char *plot;             /* the file that the tab "plot" shows, or NULL */
    char *panel_file;       /* the name of a JavaScript module among `files`, or NULL */
    json_t *options;        /* those of the job that are not on the form, as in model/options.h */
    bool network;
    int64_t file_size_bytes; /* 0 for no limit */

    int command_line, files_line, read_line, queues_line, panel_line; /* for later errors */

    struct cox_app_field *fields; /* parameters and inputs in the file's order, and then limits */
    size_t field_count;
};

/* `file` is what errors call the text, and gives the entry its name if it has none. `dir` is
 * absolute. */
struct cox_app *cox_app_parse(const char *file, const char *dir, const char *text, size_t size,
                              struct cox_error *err);
void cox_app_destroy(struct cox_app *app); /* accepts NULL */

/* The field whose name is these `size` bytes, or NULL. */
struct cox_app_field *cox_app_field_named(const struct cox_app *app, const char *name, size_t size);

/* What a member may see of it: no command and no path. */
json_t *cox_app_describe(const struct cox_app *app);

#endif
