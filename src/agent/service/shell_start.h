/* shell_start.h - starting a shell where a rank is, and ending all that it started. */
#ifndef COX_SERVICE_SHELL_START_H
#define COX_SERVICE_SHELL_START_H

#include "agent/service/request.h"
#include "base/cell.h"

struct cox_shell {
    pid_t pid;
    int fds[3];       /* our non-blocking ends of its standard streams; -1 once closed */
    bool on_terminal; /* then both of the first two are the terminal, and the third is -1 */
    struct cox_cell_plan plan; /* of a confined job */
    struct cox_cell *cell;
};

/* This process becomes a subreaper, so that nothing the shell starts can get away. */
int cox_shell_start(const struct cox_service_request *request, struct cox_shell *shell,
                    struct cox_error *err);
/* Hang up, and kill whatever is still there after a moment. Also after a failed start. */
void cox_shell_end(struct cox_shell *shell);

void cox_shell_close(struct cox_shell *shell, int stream);

#endif
