#include "agent/fanout.h"

#include <unistd.h>

/* No operation runs over the tree yet, so a parent is turned away. */
void cox_fanout_accept(struct cox_agent *agent, const char *from_host, int fd)
{
    (void)agent;
    (void)from_host;
    close(fd);
}
