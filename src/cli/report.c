#include "cli/report.h"

#include "base/clock.h"
#include "base/mem.h"
#include "timeline/when.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int cox_args_moment(const struct cox_args *args, const char *name, double *seconds,
                    struct cox_error *err)
{
    const char *text = cox_args_value(args, name);
    double now = (double)cox_wall_us() / 1e6;
    struct cox_when when;
    if (!text)
        return 0;
    char *end = NULL;
    strtod(text, &end);
    if (!*end || cox_when_parse(text, now, &when, err) < 0) {
        cox_fail(err, EINVAL, "--%s: '%.100s' is not a time", name, text);
        return cox_error_hint(err, "write one as 7d, 12h, yesterday, 2026-03-01 or "
                                   "'2026-03-01 14:00'");
    }
    *seconds = COX_MAX(when.dated ? when.seconds : now - fabs(when.seconds), 0);
    return 0;
}

int cox_report_print_as_is(struct cox_client *client, const char *path, struct cox_error *err)
{
    if (cox_client_begin(client, "GET", path, 0, err) < 0 || cox_client_await(client, err) < 0)
        return -1;
    char data[16384];
    ssize_t size = 0;
    while ((size = cox_client_read(client, data, sizeof(data), err)) > 0)
        fwrite(data, 1, (size_t)size, stdout);
    return (int)size;
}
