#include "base/tools.h"

#include "base/mem.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first match of `name` in `dirs`, a list of patterns parted by colons, that allows `use`. */
static char *search(const char *dirs, const char *name, int use)
{
    char *found = NULL;
    while (!found && dirs && *dirs) {
        int length = (int)strcspn(dirs, ":");
        char *pattern = cox_strdupf("%.*s/%s", length, dirs, name);
        glob_t matches = {0};
        if (length && glob(pattern, 0, NULL, &matches) == 0 &&
            access(matches.gl_pathv[0], use) == 0)
            found = cox_strdup(matches.gl_pathv[0]);
        globfree(&matches);
        free(pattern);
        dirs += length + (dirs[length] != '\0');
    }
    return found;
}

char *cox_tool_find(const char *program)
{
    return search(getenv("PATH"), program, X_OK);
}

char *cox_library_find(const char *name)
{
    char *found = search(getenv("LD_LIBRARY_PATH"), name, R_OK);
    return found
               ? found
               : search("/usr/local/lib:/usr/lib/*-linux-gnu*:/usr/lib64:/usr/lib64/*/lib:/usr/lib",
                        name, R_OK);
}
