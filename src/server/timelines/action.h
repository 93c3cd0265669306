/* action.h - the commands that cox.ini links to containers and entities; docs/actions.md.
 *
 * Nothing here does I/O. A [filter NAME] is read as an action that has only a command. */
#ifndef COX_ACTION_H
#define COX_ACTION_H

#include "base/error.h"
#include "base/strv.h"

#include <stdbool.h>
#include <stdint.h>

struct cox_config;
struct cox_setting;
struct cox_subject;

#define COX_CANCEL_ACTION "cancel-job"
#define COX_DRAIN_ACTION "drain-host"

struct cox_action {
    char *name, *label, *confirm;     /* the last may be NULL */
    struct cox_strv types, values;    /* patterns; no values means any */
    struct cox_strv sources, command; /* no sources means any */
    int64_t timeout_ms;
    const struct cox_setting *first; /* of its lines */
    bool faulty;
};

struct cox_actions {
    struct cox_action *items;
    size_t count;
};

/* From the settings of each [`section` NAME]. One with a mistake is left out whole. */
void cox_actions_read(struct cox_actions *actions, const struct cox_config *config,
                      const char *section, struct cox_strv *problems);
void cox_actions_free(struct cox_actions *actions);
const struct cox_action *cox_actions_find(const struct cox_actions *actions, const char *name);

/* `source_kind` is "hosts", "job" or "file". It must also have what the command names. */
bool cox_action_applies(const struct cox_action *action, const struct cox_subject *subject,
                        const char *source_kind);
/* A label or a question with its placeholders filled, as a new string. */
char *cox_action_fill(const char *text, const struct cox_subject *subject);
/* Fails if the subject's text would be taken for an option. */
int cox_action_argv(const struct cox_action *action, const struct cox_subject *subject,
                    struct cox_strv *argv, struct cox_error *err);

#endif
