/* A program's own panel is only text here: rank 0 hands it to its keeper. */
#include "keeper/steer/panel.h"

#include "libcox/core.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool given, overruled;

static bool is_wanted(void)
{
    return cox_self.shared && cox_self.rank == 0 && !overruled;
}

static int give(const char *source, size_t size)
{
    if (size == 0)
        return cox_lib_fail("the panel is empty");
    if (size > COX_MAX_PANEL_BYTES)
        return cox_lib_fail("a panel may have up to %d MiB", COX_MAX_PANEL_BYTES >> 20);
    if (memchr(source, '\0', size))
        return cox_lib_fail("the panel has a NUL byte, so it is not JavaScript");
    if (!is_wanted())
        return 0;
    if (given)
        return cox_lib_fail("the program has given its panel already");
    given = true;
    cox_link_send(COX_PANEL_SOURCE, 0, source, size, NULL, 0);
    return 0;
}

int cox_panel(const char *source)
{
    return give(source, source ? strlen(source) : 0);
}

int cox_panel_file(const char *path)
{
    if (!path)
        return cox_lib_fail("the panel's path is NULL");
    if (!is_wanted())
        return 0;
    FILE *file = fopen(path, "rbe");
    char *source = file ? malloc(COX_MAX_PANEL_BYTES + 1) : NULL;
    size_t size = source ? fread(source, 1, COX_MAX_PANEL_BYTES + 1, file) : 0;
    int result = source && !ferror(file)
                     ? give(source, size)
                     : cox_lib_fail("cannot read the panel '%s': %s", path, strerror(errno));
    free(source);
    if (file)
        fclose(file);
    return result;
}

/* An entry of the catalogue can name a panel, which then stands in for the program's own. */
void cox_panel_start(void)
{
    const char *path = getenv("COX_PANEL");
    if (!path || !is_wanted())
        return;
    overruled = cox_panel_file(path) == 0;
    if (!overruled)
        fprintf(stderr, "cox: %s\n", cox_last_error());
}
