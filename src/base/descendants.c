#include "base/descendants.h"

#include "base/fs.h"
#include "base/map.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_LIST_BYTES = 64 << 20, MOST_WALKS = 8 };

DIR *cox_threads_open(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/task", (int)pid);
    return opendir(path);
}

pid_t cox_threads_next(DIR *threads)
{
    int64_t id = 0;
    for (struct dirent *entry; threads && (entry = readdir(threads));) {
        if (cox_parse_int(entry->d_name, 1, INT_MAX, &id))
            return (pid_t)id;
    }
    return 0;
}

static void add_children(struct cox_buf *found, struct cox_map *seen, pid_t parent)
{
    DIR *threads = cox_threads_open(parent);
    for (pid_t thread; (thread = cox_threads_next(threads));) {
        char path[64];
        snprintf(path, sizeof(path), "/proc/%d/task/%d/children", (int)parent, (int)thread);
        struct cox_buf text = {0};
        struct cox_error ignored;
        cox_file_read(path, MAX_LIST_BYTES, &text, &ignored);
        struct cox_proc proc;
        long pid = 0;
        for (char *rest = text.data; rest && (pid = strtol(rest, &rest, 10)) > 0;) {
            if (cox_map_get(seen, pid) || !cox_proc_read((pid_t)pid, &proc))
                continue;
            cox_map_put(seen, pid, seen);
            cox_buf_add(found, &proc, sizeof(proc));
        }
        cox_buf_free(&text);
    }
    if (threads)
        closedir(threads);
}

struct cox_proc_list cox_descendants_of(pid_t root)
{
    if (access("/proc/thread-self/children", R_OK) < 0)
        return cox_proc_descendants(root);
    struct cox_buf found = {0};
    struct cox_map seen = {0};
    size_t count = 0;
    /* A process whose parent dies during the walk moves to the root's list, so look there again. */
    for (int round = 0; round < MOST_WALKS; round++) {
        add_children(&found, &seen, root);
        if (count == found.size / sizeof(struct cox_proc))
            break;
        for (; count < found.size / sizeof(struct cox_proc); count++)
            add_children(&found, &seen, ((struct cox_proc *)found.data)[count].pid);
    }
    cox_map_free(&seen);
    return (struct cox_proc_list){(struct cox_proc *)found.data, count};
}

struct cox_proc_list cox_own_descendants(void)
{
    return cox_descendants_of(getpid());
}
