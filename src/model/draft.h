/* draft.h - a submission on its way from a request to a spec.
 *
 * The model reads no file, so its caller takes turns with it: open the draft, add the script if the
 * program is one, add the sweep file if one is named by then, and finish. */
#ifndef COX_DRAFT_H
#define COX_DRAFT_H

#include "model/directives.h"
#include "model/submission.h"

/* What a request need not say. All is borrowed. */
struct cox_defaults {
    const char *dir, *user;
    const struct cox_strv *env;
    const char *shell; /* for --wrap and a script with no #! line */
};

struct cox_draft {
    struct cox_submission *submission;
    struct cox_spec *spec; /* the submission's */
    struct cox_settings settings;
    struct cox_directives directives;
    const json_t *options;
    const char *shell;
    bool attached; /* `cox run`, not `cox submit` */
    bool separate_stderr;

    bool is_script; /* spec->script holds its text */
    bool repaired;  /* which is not that of the file */
    bool launches;  /* the program is, or starts, mpirun or its like */
};

/* `request` and `defaults` outlive the draft. Whatever happens, the caller closes the draft and
 * frees `submission`. With --wrap there is no program to look for. */
int cox_draft_open(struct cox_draft *draft, const json_t *request,
                   const struct cox_defaults *defaults, struct cox_submission *submission,
                   struct cox_error *err);
/* Takes the contents of `text`, the first program's, and applies its directives. */
int cox_draft_add_script(struct cox_draft *draft, struct cox_buf *text, struct cox_error *err);
/* `text` is the file that settings.sweep_file names. It is changed, and stays the caller's. */
int cox_draft_add_sweep(struct cox_draft *draft, struct cox_buf *text, struct cox_error *err);
int cox_draft_finish(struct cox_draft *draft, struct cox_error *err);
void cox_draft_close(struct cox_draft *draft);

/* Parts of cox_draft_finish. */

/* Keep the values of a sweep from being read as code in the command of --wrap. */
void cox_draft_protect_wrap(struct cox_draft *draft);
/* Settle the names of the output files, and whether the streams are merged. */
void cox_draft_settle_output(struct cox_draft *draft);

/* For the caller, who can see what a path is: -o or -e names a directory. Under PBS the default
 * file goes into it; otherwise it is a mistake. */
int cox_draft_output_in_directory(struct cox_draft *draft, char **pattern, struct cox_error *err);

#endif
