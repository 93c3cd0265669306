#include "base/walk.h"

#include "base/draft.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DEPTH = 250 };

static const char *first_name(const char *path)
{
    while (*path == '/' || (path[0] == '.' && (path[1] == '/' || !path[1])))
        path++;
    return path;
}

static const char *next_name(const char *path)
{
    return first_name(strchrnul(path, '/'));
}

static bool is_any_depth(const char *glob)
{
    return strcspn(glob, "/") == 2 && cox_starts_with(glob, "**");
}

/* A sweep's value may put brackets into a glob, so a name also matches itself. */
static bool name_matches(const char *glob, const char *path)
{
    char *pattern = cox_memdup(glob, strcspn(glob, "/"));
    char *name = cox_memdup(path, strcspn(path, "/"));
    bool matches = cox_streq(pattern, name) || fnmatch(pattern, name, FNM_PERIOD) == 0;
    free(pattern);
    free(name);
    return matches;
}

enum cox_glob_verdict cox_glob_match(const char *glob, const char *path)
{
    const char *after_stars = NULL; /* where to try again if the latest ** takes one more name */
    const char *untaken = NULL;
    glob = first_name(glob);
    path = first_name(path);
    while (*glob) {
        if (is_any_depth(glob)) {
            after_stars = glob = next_name(glob);
            untaken = path;
        } else if (!*path) {
            return COX_GLOB_PERHAPS_BELOW;
        } else if (name_matches(glob, path)) {
            glob = next_name(glob);
            path = next_name(path);
        } else if (after_stars) {
            glob = after_stars;
            path = untaken = next_name(untaken);
        } else {
            return COX_GLOB_NO;
        }
    }
    return COX_GLOB_YES;
}

void cox_walk_avoid(struct cox_walk *walk, const char *path)
{
    assert(walk->avoided_count < COX_WALK_MAX_AVOIDED);
    if (path && stat(path, &walk->avoided[walk->avoided_count]) == 0)
        walk->avoided_count++;
}

static bool is_avoided(const struct cox_walk *walk, const struct stat *status)
{
    for (size_t i = 0; i < walk->avoided_count; i++) {
        if (cox_same_file(&walk->avoided[i], status))
            return true;
    }
    for (size_t i = 0; i < walk->fenced_count; i++) {
        if (cox_same_file(&walk->fenced[i], status))
            return true;
    }
    return false;
}

static enum cox_glob_verdict select_path(const struct cox_walk *walk, const char *path)
{
    if (!walk->globs || !walk->globs->count)
        return COX_GLOB_YES;
    enum cox_glob_verdict best = COX_GLOB_NO;
    for (size_t i = 0; i < walk->globs->count; i++) {
        enum cox_glob_verdict verdict = cox_glob_match(walk->globs->items[i], path);
        if (verdict == COX_GLOB_YES && walk->matched)
            walk->matched[i] = true;
        best = COX_MAX(best, verdict);
    }
    return best;
}

static int pass_unreadable(const struct cox_walk *walk, const char *path, struct cox_error *err)
{
    if (errno == ENOENT || walk->skip_unreadable)
        return 0;
    return cox_fail_errno(err, "cannot read '%s'", *path ? path : ".");
}

/* Returns 0 if `entry` is a directory to go into. */
static int offer(const struct cox_walk *walk, struct cox_walk_entry *entry, struct cox_error *err)
{
    if (cox_streq(entry->name, ".") || cox_streq(entry->name, "..") ||
        cox_ends_with(entry->name, COX_DRAFT_SUFFIX))
        return COX_WALK_SKIP;
    enum cox_glob_verdict verdict = select_path(walk, entry->path);
    if (verdict == COX_GLOB_NO)
        return COX_WALK_SKIP;
    if (fstatat(entry->dir, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) < 0)
        return pass_unreadable(walk, entry->path, err) < 0 ? -1 : COX_WALK_SKIP;
    if (is_avoided(walk, &entry->status))
        return COX_WALK_SKIP;
    int result = verdict == COX_GLOB_YES ? walk->visit(walk->arg, entry, err) : 0;
    return result == 0 && !S_ISDIR(entry->status.st_mode) ? COX_WALK_SKIP : result;
}

static int walk_below(const struct cox_walk *walk, const struct cox_walk_entry *top, int depth,
                      struct cox_error *err)
{
    if (depth > MAX_DEPTH)
        return cox_fail(err, ENAMETOOLONG, "'%.200s...' is over %d directories deep", top->path,
                        MAX_DEPTH);
    int fd = openat(top->dir, top->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return pass_unreadable(walk, top->path, err);
    int result = 0;
    while (result >= 0) {
        errno = 0;
        const struct dirent *found = readdir(dir);
        if (!found) {
            result = errno ? pass_unreadable(walk, top->path, err) : 0;
            break;
        }
        char *path = cox_strdupf("%s%s%s", top->path, depth ? "/" : "", found->d_name);
        struct cox_walk_entry entry = {.dir = fd, .name = found->d_name, .path = path};
        result = offer(walk, &entry, err);
        if (result == 0)
            result = walk_below(walk, &entry, depth + 1, err);
        free(path);
    }
    closedir(dir);
    return result;
}

int cox_walk_run(const struct cox_walk *walk, int dir, const char *name, struct cox_error *err)
{
    struct cox_walk_entry top = {.dir = dir, .name = name, .path = ""};
    if (fstatat(dir, name, &top.status, AT_SYMLINK_NOFOLLOW) == 0 && is_avoided(walk, &top.status))
        return 0;
    return walk_below(walk, &top, 0, err);
}
