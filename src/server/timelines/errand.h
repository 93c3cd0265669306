/* errand.h - running an action's or a notice's program, within bounds of time and output. */
#ifndef COX_ACTION_ERRAND_H
#define COX_ACTION_ERRAND_H

#include "base/buf.h"
#include "base/strv.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { COX_MOST_ERRAND_OUTPUT = 64 << 10 };

struct cox_action_errand {
    struct cox_strv argv, env;
    struct cox_buf input;
    bool may_leave_children; /* as `mail` leaves sendmail */
    int64_t timeout_ms;
    const atomic_bool *stopping;

    int exit_code;         /* as `cox run` would have it */
    char verdict[300];     /* "exited with 0" */
    struct cox_buf output; /* both streams */
};

/* Blocks. The program has a process group of its own, which as a rule ends with it. */
void cox_action_errand_run(struct cox_action_errand *errand);
void cox_action_errand_free(struct cox_action_errand *errand);

#endif
