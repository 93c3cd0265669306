/* dial_tool.h - the host's own programs that a dial may need: getent and ssh. */
#ifndef COX_DIAL_TOOL_H
#define COX_DIAL_TOOL_H

#include "base/address.h"

struct cox_dial_tool;

/* For both, `*fd` is a socket that is the program's input and output, and the caller's to close. */

/* It prints lines that each start with one of the name's addresses. */
struct cox_dial_tool *cox_dial_tool_look_up(const char *name, int *fd, struct cox_error *err);
/* It connects to `endpoint` from the host `via`, and lasts as long as that connection. */
struct cox_dial_tool *cox_dial_tool_tunnel(const char *via, const struct cox_strv *env,
                                           const struct cox_endpoint *endpoint, int *fd,
                                           struct cox_error *err);

/* These accept NULL. */
char *cox_dial_tool_complaint(const struct cox_dial_tool *tool); /* a new string, or NULL if none */
void cox_dial_tool_release(struct cox_dial_tool *tool);          /* and let it go on */
void cox_dial_tool_end(struct cox_dial_tool *tool);

#endif
