/* relay.h - signals sent to `cox run`, passed on to its job. */
#ifndef COX_RUN_RELAY_H
#define COX_RUN_RELAY_H

#include "cli/client.h"

/* Take over the signals that were not ignored at our start, and block SIGPIPE. Call
 * it before submitting: a signal that comes meanwhile waits for cox_relay_attach. */
int cox_relay_start(bool pty, struct cox_error *err);
void cox_relay_attach(int64_t job);
/* Whether the terminal is to be raw, now and whenever we are continued. */
void cox_relay_set_raw(bool raw);

bool cox_relay_interrupted(void); /* Ctrl-C has been pressed */
/* End this process by a signal, so that the shell around us stops its loop or script too. */
_Noreturn void cox_relay_die(int number);

#endif
