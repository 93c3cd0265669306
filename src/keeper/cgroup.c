#include "keeper/cgroup.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/strv.h"
#include "base/text.h"
#include "keeper/family.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static const char own_leaf[] = "cox.self";

struct cox_cgroup {
    char *dir, *note_path;
    int door;
};

static int open_knob(const char *dir, const char *name)
{
    char *path = cox_path_join(dir, name);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    free(path);
    return fd;
}

static bool set_knob(const char *dir, const char *name, const char *value)
{
    int fd = open_knob(dir, name);
    if (fd < 0)
        return false;
    bool written = write(fd, value, strlen(value)) >= 0;
    close(fd);
    return written;
}

/* The words of a file, or with `separators` of "\n" its lines. */
static struct cox_strv read_words(const char *dir, const char *name, const char *separators)
{
    char *path = cox_path_join(dir, name);
    struct cox_buf text = {0};
    struct cox_error ignored;
    struct cox_strv words = {0};
    if (cox_file_read(path, 1 << 20, &text, &ignored) == 0) {
        for (char *rest = text.data, *word; (word = strtok_r(rest, separators, &rest));)
            cox_strv_add(&words, word);
    }
    cox_buf_free(&text);
    free(path);
    return words;
}

static bool lists_memory(const char *dir, const char *name)
{
    struct cox_strv words = read_words(dir, name, " \n");
    bool found = false;
    for (size_t i = 0; i < words.count; i++)
        found |= cox_streq(words.items[i], "memory");
    cox_strv_free(&words);
    return found;
}

char *cox_cgroup_own(void)
{
    static const char *const mounts[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    struct cox_strv lines = read_words("/proc/self", "cgroup", "\n");
    const char *line = lines.count ? lines.items[lines.count - 1] : "";
    bool usable = cox_starts_with(line, "0::/") && line[4] && !strstr(line, "/..");
    char *dir = NULL;
    for (size_t i = 0; usable && !dir && i < COX_COUNT(mounts); i++) {
        struct statfs system;
        if (statfs(mounts[i], &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC)
            dir = cox_path_join(mounts[i], line + 4);
    }
    cox_strv_free(&lines);
    return dir;
}

static bool is_ours(const char *pid_text)
{
    struct cox_proc proc;
    if (!cox_proc_read((pid_t)strtol(pid_text, NULL, 10), &proc))
        return errno == ENOENT && !cox_streq(pid_text, "0"); /* 0 is from another namespace */
    if (cox_streq(proc.name, "cox") || cox_streq(proc.name, "cox-server"))
        return true;
    do {
        if (cox_streq(proc.name, "cox-agent") || cox_streq(proc.name, "cox-keeper"))
            return true;
    } while (cox_proc_read(proc.parent, &proc));
    return false;
}

static bool vacate(const char *dir)
{
    struct cox_strv pids = read_words(dir, "cgroup.procs", "\n");
    bool ours = true;
    for (size_t i = 0; ours && i < pids.count; i++)
        ours = is_ours(pids.items[i]);
    char *leaf = cox_path_join(dir, own_leaf);
    ours = ours && (mkdir(leaf, 0755) == 0 || errno == EEXIST);
    for (size_t i = 0; ours && i < pids.count; i++)
        set_knob(leaf, "cgroup.procs", pids.items[i]);
    free(leaf);
    cox_strv_free(&pids);
    return ours;
}

char *cox_cgroup_claim(const char *own)
{
    char *dir = cox_streq(cox_path_base(own), own_leaf) ? cox_path_dir(own) : cox_strdup(own);
    if (access(dir, W_OK) == 0 && lists_memory(dir, "cgroup.controllers")) {
        /* A process that was forked while its parent moved calls for another round. */
        for (int round = 0; round < 3 && vacate(dir); round++) {
            if (set_knob(dir, "cgroup.subtree_control", "+memory"))
                return dir;
        }
    }
    free(dir);
    return NULL;
}

struct cox_cgroup *cox_cgroup_create(const char *parent, const char *note_path)
{
    struct cox_cgroup *cgroup = cox_alloc(1, sizeof(*cgroup));
    *cgroup = (struct cox_cgroup){.dir = cox_strdupf("%s/cox.%d", parent, (int)getpid()),
                                  .note_path = cox_strdup(note_path),
                                  .door = -1};
    struct cox_error ignored;
    rmdir(cgroup->dir); /* an earlier one would bring its counts along */
    if (cox_file_replace(note_path, cgroup->dir, strlen(cgroup->dir), 0600, false, &ignored) == 0 &&
        (mkdir(cgroup->dir, 0755) == 0 || errno == EEXIST))
        cgroup->door = open_knob(cgroup->dir, "cgroup.procs");
    if (cgroup->door >= 0)
        return cgroup;
    cox_cgroup_destroy(cgroup);
    return NULL;
}

void cox_cgroup_destroy(struct cox_cgroup *cgroup)
{
    if (!cgroup)
        return;
    if (cgroup->door >= 0)
        close(cgroup->door);
    rmdir(cgroup->dir);
    unlink(cgroup->note_path);
    free(cgroup->dir);
    free(cgroup->note_path);
    free(cgroup);
}

bool cox_cgroup_limit(struct cox_cgroup *cgroup, int64_t mem_bytes)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, mem_bytes);
    /* Not every kernel has these two. */
    set_knob(cgroup->dir, "memory.swap.max", "0");
    set_knob(cgroup->dir, "memory.oom.group", "1");
    return set_knob(cgroup->dir, "memory.max", text);
}

int cox_cgroup_door(const struct cox_cgroup *cgroup)
{
    return cgroup->door;
}

void cox_cgroup_kill(const struct cox_cgroup *cgroup)
{
    set_knob(cgroup->dir, "cgroup.kill", "1");
}

bool cox_cgroup_ran_out(const struct cox_cgroup *cgroup)
{
    char *path = cox_path_join(cgroup->dir, "memory.events");
    bool ran_out =
        cox_file_field(path, "oom ", 10) > 0 && cox_file_field(path, "oom_kill ", 10) > 0;
    free(path);
    return ran_out;
}
