/* An input keeps its relative path, so the command line works in scratch as it was typed. One from
 * outside the working directory arrives under its last name. */
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "stage/files.h"
#include "stage/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct staging {
    const struct cox_task *task;
    char *workdir;
    struct cox_root scratch;
    struct cox_strv names; /* in scratch, and beside each its source */
    struct cox_strv sources;
};

struct tree {
    const struct staging *staging;
    struct cox_root source;
    const char *name; /* in scratch */
};

static bool climbs(const char *path)
{
    return cox_streq(path, "..") || cox_starts_with(path, "../") || strstr(path, "/../") ||
           cox_ends_with(path, "/..");
}

/* A link within the tree stays as it is. Any other must still reach its file from scratch. */
static int copy_link(const struct tree *tree, const struct cox_walk_entry *entry,
                     const struct cox_place *place, const char *shown, struct cox_error *err)
{
    char *target = cox_link_target(entry->dir, entry->name);
    if (!target)
        return cox_fail_errno(err, "cannot read '%s'", entry->path);
    char *path = cox_path_join(tree->source.real_path, entry->path);
    char *real = realpath(path, NULL);
    bool leads_out = real && !cox_root_relative(&tree->source, real);
    int result = cox_link_replace(place->dir, place->name, leads_out ? real : target, shown, err);
    free(real);
    free(path);
    free(target);
    return result;
}

static int copy_entry(const struct tree *tree, const struct cox_walk_entry *entry, const char *name,
                      struct cox_error *err)
{
    const struct cox_root *scratch = &tree->staging->scratch;
    struct cox_place place;
    if (cox_root_locate(scratch, name, COX_MAKE_PARENTS, &place, err) < 0)
        return -1;
    char *shown = cox_path_join(scratch->path, name);
    int result = 0;
    if (S_ISDIR(entry->status.st_mode))
        result = cox_place_make_dir(&place, entry->status.st_mode, shown, err);
    else if (S_ISLNK(entry->status.st_mode))
        result = copy_link(tree, entry, &place, shown, err);
    else
        result = cox_stage_copy(entry, &place, shown, false, err);
    free(shown);
    close(place.dir);
    return result;
}

static int visit_input(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    const struct tree *tree = arg;
    mode_t mode = entry->status.st_mode;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        return 0;
    char *name = cox_path_join(tree->name, entry->path);
    int result = copy_entry(tree, entry, name, err);
    free(name);
    return result;
}

/* `source` has no link in it. */
static int copy_input(const struct staging *staging, const char *source, const char *name,
                      struct cox_error *err)
{
    struct tree tree = {.staging = staging, .name = name};
    struct cox_walk_entry top = {.dir = AT_FDCWD, .name = source, .path = source};
    if (stat(source, &top.status) < 0)
        return cox_fail_errno(err, "cannot read '%s'", source);
    if (copy_entry(&tree, &top, name, err) < 0)
        return -1;
    if (!S_ISDIR(top.status.st_mode))
        return 0;
    struct cox_walk walk = {.visit = visit_input, .arg = &tree};
    cox_stage_avoid_home(&walk, staging->task);
    cox_walk_avoid(&walk, staging->scratch.path);
    int result = cox_root_open(&tree.source, source, err);
    if (result == 0)
        result = cox_walk_run(&walk, tree.source.fd, ".", err);
    cox_root_close(&tree.source);
    return result;
}

static int add_input(struct staging *staging, const char *source, const char *name,
                     struct cox_error *err)
{
    while (cox_starts_with(name, "./") && name[2] && name[2] != '/')
        name += 2;
    for (size_t i = 0; i < staging->names.count; i++) {
        if (!cox_streq(staging->names.items[i], name))
            continue;
        if (cox_streq(staging->sources.items[i], source))
            return 0;
        cox_fail(err, EEXIST, "'%s' and '%s' would both be '%s' in the scratch directory",
                 staging->sources.items[i], source, name);
        return cox_error_hint(err, "rename one of them, or give its directory to --in");
    }
    cox_strv_add(&staging->names, name);
    cox_strv_add(&staging->sources, source);
    return copy_input(staging, source, name, err);
}

static int stage_path(struct staging *staging, const char *path, struct cox_error *err)
{
    char *full = cox_path_join(staging->workdir, path);
    for (size_t end = strlen(full); end > 1 && full[end - 1] == '/'; end--)
        full[end - 1] = '\0';
    char *source = realpath(full, NULL);
    int result = 0;
    if (!source) {
        result = cox_fail_errno(err, "cannot read the input '%s'", full);
    } else if (*path && *path != '/' && !climbs(path)) {
        result = add_input(staging, source, path, err);
    } else {
        const char *name = cox_path_base(cox_ends_with(full, "/..") ? source : full);
        result = add_input(staging, source, *name ? name : ".", err);
    }
    free(source);
    free(full);
    return result;
}

static int stage_program(struct staging *staging, const char *program, struct cox_error *err)
{
    char *full = cox_path_join(staging->workdir, program);
    struct stat status;
    bool is_here = *program != '/' && stat(full, &status) == 0 && S_ISREG(status.st_mode);
    int result = 0;
    if (is_here && climbs(program)) {
        cox_fail(err, EINVAL, "'%s' cannot be reached from a scratch directory", program);
        result = cox_error_hint(err, "give the program's absolute path");
    } else if (is_here) {
        result = stage_path(staging, program, err);
    }
    free(full);
    return result;
}

static int stage_all(struct staging *staging, struct cox_error *err)
{
    const struct cox_spec *spec = staging->task->spec;
    int result = 0;
    for (size_t i = 0; i < spec->in_files.count && result == 0; i++) {
        char *path = cox_task_expand_file(staging->task, spec->in_files.items[i]);
        result = *path ? stage_path(staging, path, err) : 0; /* a sweep's cell may be empty */
        free(path);
    }
    /* A stored script is the first program, and needs no file. */
    for (size_t i = spec->script.size ? 1 : 0; i < spec->program_count && result == 0; i++) {
        char *program = cox_task_expand(staging->task, spec->programs[i].argv.items[0]);
        result = stage_program(staging, program, err);
        free(program);
    }
    return result;
}

static int note_fingerprint(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    (void)err;
    int64_t fingerprint = cox_stage_fingerprint(entry);
    cox_buf_add(arg, &fingerprint, sizeof(fingerprint));
    return 0;
}

static int write_record(const struct cox_root *scratch, struct cox_error *err)
{
    struct cox_buf record = {0};
    struct cox_walk walk = {.visit = note_fingerprint, .arg = &record};
    char *path = cox_stage_record_path(scratch->path);
    int result = cox_walk_run(&walk, scratch->fd, ".", err);
    if (result == 0)
        result = cox_file_replace(path, record.data, record.size, 0600, false, err);
    free(path);
    cox_buf_free(&record);
    return result;
}

int cox_stage_in(const struct cox_task *task, const char *scratch_dir, struct cox_error *err)
{
    if (cox_dir_make(scratch_dir, 0700, err) < 0 || cox_dir_make_private(scratch_dir, err) < 0)
        return -1;
    umask(task->spec->inherited.umask & 077);
    struct staging staging = {.task = task, .workdir = cox_task_workdir(task)};
    int result = cox_root_open(&staging.scratch, scratch_dir, err);
    if (result == 0)
        result = stage_all(&staging, err);
    if (result == 0)
        result = write_record(&staging.scratch, err);
    if (result < 0)
        cox_stage_remove(scratch_dir, &(struct cox_error){0});
    cox_root_close(&staging.scratch);
    cox_strv_free(&staging.names);
    cox_strv_free(&staging.sources);
    free(staging.workdir);
    return result;
}
