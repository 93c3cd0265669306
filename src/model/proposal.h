/* proposal.h - a submission on its way from a request to a spec.
 *
 * The model reads no file, so its caller takes turns with it: open the proposal, add the script if
 * the program is one, add the sweep file if one is named by then, and finish. */
#ifndef COX_PROPOSAL_H
#define COX_PROPOSAL_H

#include "model/directives.h"
#include "model/submission.h"

/* What a request need not say. All is borrowed. */
struct cox_defaults {
    const char *dir, *user;
    const struct cox_strv *env;
    const char *shell; /* for --wrap and a script with no #! line */
};

struct cox_proposal {
    struct cox_submission *submission;
    struct cox_spec *spec; /* the submission's */
    struct cox_settings settings;
    struct cox_directives directives;
    const json_t *options;
    const char *shell;
    bool attached; /* `cox run`, not `cox submit` */
    bool separate_stderr;
    bool ignores_directives; /* as for an entry of the catalogue, which says all itself */

    bool is_script;     /* spec->script holds its text */
    bool repaired;      /* which is not that of the file */
    bool launches;      /* the program is, or starts, mpirun or its like */
    bool file_launches; /* the program is a shell, and its file does */
};

/* `request` and `defaults` outlive the proposal. Whatever happens, the caller closes the proposal
 * and frees `submission`. With --wrap there is no program to look for. */
int cox_proposal_open(struct cox_proposal *proposal, const json_t *request,
                      const struct cox_defaults *defaults, struct cox_submission *submission,
                      struct cox_error *err);
/* Takes the contents of `text`, the first program's, and applies its directives. */
int cox_proposal_add_script(struct cox_proposal *proposal, struct cox_buf *text,
                            struct cox_error *err);
/* The program is a shell, and `text` the start of the file that its first argument names. */
void cox_proposal_note_shell_file(struct cox_proposal *proposal, const char *text);
/* `text` is the file that settings.sweep_file names. It is changed, and stays the caller's. */
int cox_proposal_add_sweep(struct cox_proposal *proposal, struct cox_buf *text,
                           struct cox_error *err);
int cox_proposal_finish(struct cox_proposal *proposal, struct cox_error *err);
void cox_proposal_close(struct cox_proposal *proposal);

/* Parts of cox_proposal_finish. */

/* Keep the values of a sweep from being read as code in the command of --wrap. */
void cox_proposal_protect_wrap(struct cox_proposal *proposal);
/* Settle the names of the output files, and whether the streams are merged. */
void cox_proposal_settle_output(struct cox_proposal *proposal);

/* For the caller, who can see what a path is: -o or -e names a directory. Under PBS the default
 * file goes into it; otherwise it is a mistake. */
int cox_proposal_output_in_directory(struct cox_proposal *proposal, char **pattern,
                                     struct cox_error *err);

#endif
