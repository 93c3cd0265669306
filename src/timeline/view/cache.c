#include "timeline/view/cache.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct file {
    char *name, *notes;
    int64_t used_ns, bytes;
};

char *cox_view_cache_path(const char *home_dir)
{
    return cox_path_join(home_dir, "timelines");
}

char *cox_view_cache_new_path(const char *path, const char *title)
{
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    return cox_strdupf("%s/%.8s-%s", path, key, title);
}

const char *cox_view_cache_title(const char *home_dir, const char *file_path)
{
    const char *name = cox_path_base(file_path);
    const char *dash = strchr(name, '-');
    char *path = cox_view_cache_path(home_dir);
    bool ours = cox_starts_with(file_path, path) && name == file_path + strlen(path) + 1;
    free(path);
    return ours && dash ? dash + 1 : name;
}

int cox_view_cache_open(const char *path, struct cox_error *err)
{
    if (cox_dir_make(path, 0700, err) < 0)
        return -1;
    int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? cox_fail_errno(err, "cannot open '%s'", path) : dir;
}

static int latest_first(const void *left, const void *right)
{
    const struct file *a = left;
    const struct file *b = right;
    return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

static size_t list_files(DIR *dir, struct file **files)
{
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat status;
        if (cox_ends_with(entry->d_name, COX_CACHE_NOTES) ||
            fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        struct file file = {.name = cox_strdup(entry->d_name),
                            .notes = cox_strdupf("%s" COX_CACHE_NOTES, entry->d_name),
                            .bytes = status.st_size};
        fstatat(dirfd(dir), file.notes, &status, 0); /* without notes, its own time counts */
        file.used_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
        *files = cox_realloc(*files, count + 1, sizeof(file));
        (*files)[count++] = file;
    }
    return count;
}

void cox_view_cache_prune(const char *path, int64_t most_bytes, size_t most_files)
{
    DIR *dir = opendir(path);
    if (!dir)
        return;
    struct file *files = NULL;
    size_t count = list_files(dir, &files);
    if (files)
        qsort(files, count, sizeof(*files), latest_first);
    int64_t bytes = 0;
    for (size_t i = 0; files && i < count; i++) {
        bytes += files[i].bytes;
        if (i >= most_files || (i && bytes > most_bytes)) {
            unlinkat(dirfd(dir), files[i].name, 0);
            unlinkat(dirfd(dir), files[i].notes, 0);
        }
        free(files[i].name);
        free(files[i].notes);
    }
    free(files);
    closedir(dir);
}
