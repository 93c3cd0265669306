/* errand.h - one piece of work where a batch engine's commands are: put files in place, run a
 * command, read a log, clear up. Engines describe errands, and a pool's site has them done.
 *
 * A zeroed struct is an errand that does nothing. The steps are taken in the order of the fields,
 * and paths are absolute. */
#ifndef COX_BATCH_ERRAND_H
#define COX_BATCH_ERRAND_H

#include "base/json.h"

enum { COX_ERRAND_MAX_OUTPUT_BYTES = 8 << 20, COX_ERRAND_TAIL_BYTES = 2000 };

struct cox_errand_file {
    char *path; /* its directory is made, for this user alone */
    char *text;
    bool executable, secret; /* the mode is 0700 or 0600; a secret one is never shown */
};

struct cox_errand {
    char *install; /* copy this executable there, unless that exists */
    struct cox_errand_file *files;
    size_t file_count;

    struct cox_strv argv; /* the first is looked up on the PATH of `env`; no shell is involved */
    /* NAME=VALUE. What engines add here goes over the pool's environment, which the pool adds. */
    struct cox_strv env;
    char *dir;          /* where it runs, or NULL for / */
    int64_t timeout_ms; /* 0 for a minute */

    char *tail;             /* a file whose end is wanted */
    struct cox_strv read;   /* files that are wanted whole, if they exist */
    struct cox_strv remove; /* files and trees */
};

/* What became of an errand. Text is never NULL. */
struct cox_answer {
    /* `code` is 0 if the command ran to its end, whatever its status. Otherwise `started` tells
     * whether it may have had an effect. */
    struct cox_error failure;
    bool started;
    int status; /* its exit code, or 128 + a signal */
    const char *out, *err;
    const char *tail;
};

/* Append words, up to NULL, to the command. */
void cox_errand_add_words(struct cox_errand *errand, ...) __attribute__((sentinel));
/* Returns the file, valid until the next is added. */
struct cox_errand_file *cox_errand_add_file(struct cox_errand *errand, const char *dir,
                                            const char *name, const char *text);
void cox_errand_free(struct cox_errand *errand);

/* Append the command as a shell would read it, and each file that is not secret. */
void cox_errand_show(const struct cox_errand *errand, struct cox_buf *out);

/* Errands and answers travel as JSON, whose fields are in docs/protocol/pilots.md. */
json_t *cox_errand_to_json(const struct cox_errand *errand);
/* The text of `answer` is its own, to be released with cox_answer_free. `json` may be an error. */
void cox_answer_from_json(const json_t *json, struct cox_answer *answer);
void cox_answer_free(struct cox_answer *answer);

/* Word a command's failure, as "PROGRAM: its complaint", or by its status if it made none.
 * The code is EIO. Returns -1. */
int cox_answer_complaint(const struct cox_answer *answer, const char *program,
                         struct cox_error *err);

/* errand_run.c. Do an errand, given as JSON, and return the answer. It blocks and starts a child,
 * so it belongs in a process of its own, such as `cox pilot --errand`. With `inherit`, the errand's
 * `env` goes over this process's environment; otherwise it is all that the command gets. */
json_t *cox_errand_run(const json_t *errand, bool inherit);

#endif
