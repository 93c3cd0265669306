#include "timeline/scratch.h"

#include "base/mem.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const char *directory(void)
{
    const char *named = getenv("TMPDIR");
    if (named && *named)
        return named;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp"; /* which is often memory */
}

int cox_scratch_fail(struct cox_error *err)
{
    cox_fail_errno(err, "cannot use a temporary file in '%s'", directory());
    return cox_error_hint(err, "set TMPDIR to a directory that has room");
}

int cox_scratch_open(struct cox_error *err)
{
    char *path = cox_strdupf("%s/cox-XXXXXX", directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        cox_scratch_fail(err);
    else
        unlink(path);
    free(path);
    return fd;
}
