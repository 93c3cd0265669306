/* directives.h - the #SBATCH, #PBS and #COX lines at the head of a script. */
#ifndef COX_DIRECTIVES_H
#define COX_DIRECTIVES_H

#include "model/settings.h"

struct cox_directives {
    /* Set by the caller. */
    const char *file; /* for messages */
    struct cox_settings *settings;
    struct cox_strv *warnings;

    /* What was found. */
    bool sbatch, pbs;
    bool pbs_shape;    /* the ranks and CPUs are as #PBS lines gave them */
    bool pbs_mail;     /* -m has said when to send mail */
    bool torque_array; /* -t, not -J: the two name their files differently */
    enum { COX_JOIN_NONE, COX_JOIN_IN_OUTPUT, COX_JOIN_IN_ERROR } pbs_join;

    size_t line; /* being read */
};

/* Apply the directives of `text`, whose lines end in LF: #PBS first, then #SBATCH and #COX in
 * their order, and then, if there was an #SBATCH line, the SBATCH_* variables of `env`. */
int cox_directives_apply(struct cox_directives *directives, const char *text,
                         const struct cox_strv *env, struct cox_error *err);

bool cox_directives_exist(const char *text);

/* The rest joins directives.c to the reader of each engine's words. */

int cox_sbatch_apply(struct cox_directives *directives, const struct cox_strv *words,
                     struct cox_error *err);
int cox_sbatch_apply_env(struct cox_settings *settings, const struct cox_strv *env,
                         struct cox_error *err);
int cox_pbs_apply(struct cox_directives *directives, const struct cox_strv *words,
                  struct cox_error *err);

/* Warn that `option`, with its `value` unless that is NULL, has no effect, and say `why`. */
void cox_directive_ignore(struct cox_directives *directives, const char *option, const char *value,
                          const char *why);
/* The count of hosts is this line's, and so gives way if the job's queue has too few. */
void cox_directive_wish_hosts(struct cox_directives *directives);
/* Fail for a word that is no option. */
int cox_directive_stray(const char *word, struct cox_error *err);

/* Reasons that both engines give. */
#define COX_NO_MEANING "it has no meaning here"
#define COX_OTHER_MACHINE "it names part of another machine"
#define COX_NO_START_TIME "the job starts as soon as there is room"

#endif
