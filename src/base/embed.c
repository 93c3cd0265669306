#include "base/embed.h"

#include "base/fs.h"
#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const struct cox_embedded *cox_embedded_find(const char *name)
{
    for (const struct cox_embedded *file = cox_embedded_files; file->name; file++) {
        if (strcmp(file->name, name) == 0)
            return file;
    }
    return NULL;
}

char *cox_embedded_unpack(const char *name, const char *cache_dir, struct cox_error *err)
{
    const struct cox_embedded *file = cox_embedded_find(name);
    if (!file) {
        cox_fail(err, ENOENT, "this executable was built without '%s'", name);
        return NULL;
    }
    char *dir = cox_path_join(cache_dir, file->hash);
    char *path = cox_path_join(dir, cox_path_base(name));
    struct stat status;
    if ((stat(path, &status) < 0 || (size_t)status.st_size != file->size) &&
        (cox_dir_make(dir, 0700, err) < 0 ||
         cox_file_replace(path, file->data, file->size, 0700, true, err) < 0)) {
        free(path);
        path = NULL;
    }
    free(dir);
    return path;
}
