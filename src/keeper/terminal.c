#include "keeper/terminal.h"

#include "base/mem.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct cox_terminal *cox_terminal_create(uint16_t rows, uint16_t columns, struct cox_error *err)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    struct cox_terminal *terminal = cox_alloc(1, sizeof(*terminal));
    *terminal =
        (struct cox_terminal){.master_fd = posix_openpt(flags | O_NONBLOCK), .slave_fd = -1};
    char name[64];
    if (terminal->master_fd < 0 || unlockpt(terminal->master_fd) < 0 ||
        ptsname_r(terminal->master_fd, name, sizeof(name)) != 0 ||
        (terminal->slave_fd = open(name, flags)) < 0) {
        cox_fail_errno(err, "cannot make a terminal");
        cox_terminal_destroy(terminal);
        return NULL;
    }
    cox_terminal_resize(terminal, rows, columns);
    return terminal;
}

void cox_terminal_destroy(struct cox_terminal *terminal)
{
    if (!terminal)
        return;
    if (terminal->master_fd >= 0)
        close(terminal->master_fd);
    if (terminal->slave_fd >= 0)
        close(terminal->slave_fd);
    free(terminal);
}

void cox_terminal_resize(const struct cox_terminal *terminal, uint16_t rows, uint16_t columns)
{
    struct winsize size = {.ws_row = rows ? rows : 24, .ws_col = columns ? columns : 80};
    ioctl(terminal->master_fd, TIOCSWINSZ, &size);
}

int cox_terminal_share(const struct cox_terminal *terminal, struct cox_error *err)
{
    int fd = fcntl(terminal->master_fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? cox_fail_errno(err, "cannot make a terminal") : fd;
}
