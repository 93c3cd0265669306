/* options.h - the options of a job: one table for the command line, #COX lines and the API.
 *
 * Options are gathered in a JSON object, keyed by their long names with '_' for '-'. A value is
 * text as typed, `true` for a flag, or an array of text for an option that repeats. */
#ifndef COX_OPTIONS_H
#define COX_OPTIONS_H

#include "base/json.h"

struct cox_option {
    const char *name;  /* "cpus-per-task" */
    char letter;       /* or 0 */
    const char *value; /* its placeholder in help; NULL for a flag */
    bool repeats;
    const char *group; /* the heading that it stands under in help */
    const char *help;
};

extern const struct cox_option cox_job_options[]; /* ends with a NULL name */

/* The job option with this key, such as "cpus_per_task". NULL, with a suggestion, if none has. */
const struct cox_option *cox_option_by_key(const char *key, struct cox_error *err);

/* Read `[OPTIONS] PROGRAM [ARG...] [: [-n N] PROGRAM [ARG...]]...` into a submission as
 * docs/api.md describes it: "options", and "argv" or "programs". With no program both are left
 * out. `extra`, which may be NULL, is the caller's own options; they land in "options" too. */
json_t *cox_options_parse(char *const words[], size_t count, const struct cox_option *extra,
                          struct cox_error *err);
/* The other way: append each of `options` as --NAME=VALUE. */
void cox_options_spell(const json_t *options, struct cox_strv *words);

#endif
