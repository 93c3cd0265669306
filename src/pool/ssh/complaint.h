/* complaint.h - making sense of what ssh and a host's shell wrote on standard error. No I/O. */
#ifndef COX_SSH_COMPLAINT_H
#define COX_SSH_COMPLAINT_H

#include "base/error.h"

/* Fill `err` with ssh's own words and the way out. `login` is the command by which the user would
 * log in to the host, and `sharing` the one that opens a connection for us to use. The code is:
 *   EACCES        the login or the host's key was refused, so that trying again soon is no use;
 *   EAGAIN        sshd hung up without a word, as it does beyond MaxStartups;
 *   EHOSTUNREACH  anything else. */
int cox_ssh_explain(const char *text, const char *login, const char *sharing,
                    struct cox_error *err);

#endif
