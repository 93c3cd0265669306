#include "keeper/outcome.h"

#include "base/units.h"
#include "model/state.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

void cox_outcome_fail(struct cox_outcome *outcome, int exit_code, const char *fmt, ...)
{
    if (outcome->exit_code)
        return;
    outcome->exit_code = exit_code;
    va_list args;
    va_start(args, fmt);
    vsnprintf(outcome->reason, sizeof(outcome->reason), fmt, args);
    va_end(args);
}

void cox_outcome_fail_error(struct cox_outcome *outcome, int exit_code, const struct cox_error *err)
{
    cox_outcome_fail(outcome, exit_code, "%s%s%s", err->message, *err->hint ? "; " : "", err->hint);
}

void cox_outcome_fail_status(struct cox_outcome *outcome, const char *subject, int wait_status)
{
    if (outcome->exit_code || !wait_status)
        return;
    if (WIFEXITED(wait_status)) {
        int code = WEXITSTATUS(wait_status);
        cox_outcome_fail(outcome, code, "%sexited with code %d", subject, code);
        return;
    }
    int number = WTERMSIG(wait_status);
    char meaning[80] = "";
    if (number != SIGKILL && number != SIGTERM && number < SIGRTMIN) {
        snprintf(meaning, sizeof(meaning), " (%s)", strsignal(number));
        if (islower((unsigned char)meaning[3])) /* but not "CPU time limit exceeded" */
            meaning[2] = (char)tolower((unsigned char)meaning[2]);
    }
    cox_outcome_fail(outcome, COX_EXIT_SIGNAL_BASE + number, "%s%skilled by %s%s%s", subject,
                     *subject ? "was " : "", cox_signal_label(number).text, meaning,
                     WCOREDUMP(wait_status) ? ", core dumped" : "");
    outcome->signal = number;
}

void cox_outcome_add(struct cox_outcome *outcome, const char *text)
{
    size_t used = strlen(outcome->reason);
    snprintf(outcome->reason + used, sizeof(outcome->reason) - used, "%s%s", used ? "; " : "",
             text);
}

void cox_outcome_locate(struct cox_outcome *outcome, const char *host)
{
    char place[300];
    snprintf(place, sizeof(place), " on %s", host);
    size_t used = strlen(outcome->reason);
    if (!strstr(outcome->reason, place))
        snprintf(outcome->reason + used, sizeof(outcome->reason) - used, " (on %s)", host);
}

void cox_outcome_encode(const struct cox_outcome *outcome, struct cox_buf *out)
{
    cox_put_u32(out, (uint32_t)outcome->exit_code);
    cox_put_u32(out, (uint32_t)outcome->signal);
    cox_put_bytes(out, outcome->reason, strlen(outcome->reason));
}

void cox_outcome_decode(struct cox_reader *reader, struct cox_outcome *outcome)
{
    *outcome = (struct cox_outcome){0};
    outcome->exit_code = (uint8_t)cox_get_u32(reader);
    uint32_t number = cox_get_u32(reader);
    outcome->signal = number < NSIG ? (int)number : 0;
    cox_get_text(reader, outcome->reason, sizeof(outcome->reason));
}
