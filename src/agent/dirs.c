#include "agent/dirs.h"

#include "base/build.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/secret.h"
#include "base/text.h"
#include "link/home.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    ID_DIGITS = 12,
    STALE_SECONDS = 3600,
    MAX_SETTINGS_BYTES = 1 << 20,
    LEAST_ROOM_BYTES = 1 << 20
};

json_t *cox_dirs_read_settings(const char *agent_dir, struct cox_error *err)
{
    char *path = cox_path_join(agent_dir, "settings.json");
    struct cox_buf text = {0};
    json_t *settings = NULL;
    if (cox_file_read(path, MAX_SETTINGS_BYTES, &text, err) == 0)
        settings = cox_json_parse(text.data, text.size, err);
    cox_buf_free(&text);
    free(path);
    return settings;
}

void cox_dirs_hash_settings(const json_t *settings, char hash[COX_HASH_SIZE])
{
    struct cox_buf text = {0};
    cox_json_dump(settings, &text);
    cox_hash(text.data, text.size, hash);
    cox_buf_free(&text);
}

static bool has_settings(const char *dir)
{
    char *path = cox_path_join(dir, "settings.json");
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

/* An executable that no agent has linked, or what a deployment that was killed has left. */
static bool is_unused(int store, const char *name)
{
    bool temporary = cox_starts_with(name, "part-") || cox_ends_with(name, ".place");
    struct stat status;
    if ((!temporary && !cox_starts_with(name, "exe-")) ||
        fstatat(store, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    return temporary ? status.st_mtime < cox_wall_us() / 1000000 - STALE_SECONDS
                     : status.st_nlink == 1;
}

static void remove_unused_executables(const char *store)
{
    DIR *dir = opendir(store);
    if (!dir)
        return;
    for (struct dirent *entry; (entry = readdir(dir));) {
        if (is_unused(dirfd(dir), entry->d_name))
            unlinkat(dirfd(dir), entry->d_name, 0);
    }
    closedir(dir);
}

static void release_store(const char *store)
{
    remove_unused_executables(store);
    rmdir(store);
}

void cox_dirs_release_store(void)
{
    char *self = cox_proc_self_path();
    char *store = cox_path_dir(self);
    release_store(store);
    free(store);
    free(self);
}

static int copy_self(const char *path, struct cox_error *err)
{
    struct cox_buf bytes = {0};
    int result = cox_file_read("/proc/self/exe", SIZE_MAX / 2, &bytes, err);
    if (result == 0)
        result = cox_file_replace(path, bytes.data, bytes.size, 0700, false, err);
    cox_buf_free(&bytes);
    return result;
}

/* In one step, since the links on a running job's PATH lead here. */
static int install_self(const char *self, const char *path, struct cox_error *err)
{
    char *temporary = cox_strdupf("%s.%d", path, (int)getpid());
    bool linked = link(self, temporary) == 0 && rename(temporary, path) == 0;
    unlink(temporary); /* rename keeps both names of one file */
    free(temporary);
    return linked ? 0 : copy_self(path, err);
}

static bool has_room(const char *dir)
{
    struct statvfs disk;
    return statvfs(dir, &disk) < 0 || !disk.f_blocks ||
           disk.f_bavail * disk.f_frsize >= LEAST_ROOM_BYTES;
}

/* Sockets want a short path on a local disk, noexec or not. Failing that, the store will do. */
static char *choose_agent_dir(const char *name, const char *work_dir)
{
    struct cox_error ignored;
    char *user_dir = has_settings(work_dir) ? NULL : cox_runtime_user_dir(&ignored);
    char *dir = user_dir ? cox_path_join(user_dir, name) : NULL;
    bool usable = dir && (has_settings(dir) || has_room(user_dir));
    if (user_dir && !usable)
        rmdir(user_dir);
    free(user_dir);
    if (usable && cox_dir_make_private(dir, &ignored) == 0)
        return dir;
    free(dir);
    return cox_strdup(work_dir);
}

static char *make_scratch(const char *top, const char *name, struct cox_error *err)
{
    char *dir = cox_strdupf("%s/cox-%s", top, name);
    struct statvfs disk;
    int result = cox_dir_make(top, 0700, err);
    if (result == 0 && statvfs(top, &disk) == 0 && (disk.f_flag & ST_NOEXEC))
        result =
            cox_fail(err, EACCES, "'%s' is mounted noexec, so no program could run there", top);
    if (result < 0 || cox_dir_make_private(dir, err) < 0) {
        cox_error_hint(err, "choose another directory with `cox pool set --scratch`");
        free(dir);
        dir = NULL;
    }
    return dir;
}

static void set_path(json_t *settings, const char *key, const char *dir, const char *name)
{
    char *path = cox_path_join(dir, name);
    cox_json_set_str(settings, key, path);
    free(path);
}

static void add_own_dir(json_t *dirs, const char *path)
{
    json_t *value = cox_json_str(path);
    for (size_t i = 0; i < json_array_size(dirs) && value; i++) {
        if (json_equal(json_array_get(dirs, i), value)) {
            json_decref(value);
            return;
        }
    }
    json_array_append_new(dirs, value);
}

static json_t *make_settings(const json_t *order, const json_t *present, const char *work_dir,
                             const char *data_dir)
{
    json_t *settings = json_pack("{s:i, s:b, s:b}", "version", 1, "remote", true, "bridged", true);
    static const char *const passed_on[] = {"key", "host", "linger_ms"};
    for (size_t i = 0; i < COX_COUNT(passed_on); i++)
        json_object_set(settings, passed_on[i], json_object_get(order, passed_on[i]));
    cox_json_set_str(settings, "hash", cox_build_hash());
    cox_json_set_str(settings, "work_dir", work_dir);
    set_path(settings, "executable", work_dir, "cox");
    set_path(settings, "cache_dir", data_dir, "cache");
    set_path(settings, "scratch_dir", data_dir, "scratch");
    json_t *earlier = json_object_get(present, "own_dirs"); /* tasks may still run there */
    json_t *own_dirs = json_is_array(earlier) ? json_copy(earlier) : json_array();
    add_own_dir(own_dirs, work_dir);
    add_own_dir(own_dirs, data_dir);
    json_object_set_new(settings, "own_dirs", own_dirs);
    return settings;
}

static int write_file(const char *dir, const char *name, struct cox_buf *text,
                      struct cox_error *err)
{
    char *path = cox_path_join(dir, name);
    int result = cox_file_replace(path, text->data, text->size, 0600, false, err);
    cox_buf_free(text);
    free(path);
    return result;
}

static int write_settings(const char *agent_dir, const json_t *settings, struct cox_error *err)
{
    struct cox_buf text = {0};
    cox_json_dump(settings, &text);
    return write_file(agent_dir, "settings.json", &text, err);
}

/* For an agent that a keeper restarts. An old one will do where the disk is full. */
static void write_environment(const char *agent_dir)
{
    struct cox_buf text = {0};
    for (char **variable = environ; *variable; variable++)
        cox_buf_add(&text, *variable, strlen(*variable) + 1);
    write_file(agent_dir, "environment", &text, &(struct cox_error){0});
}

/* An agent keeps its directory from one executable to the next, whichever store that is in. */
static char *kept_work_dir(const json_t *present, const char *usual)
{
    char *dir = cox_json_dup(present, "work_dir");
    if (dir && access(dir, W_OK) == 0)
        return dir;
    free(dir);
    return cox_strdup(usual);
}

static json_t *furnish(const json_t *order, const char *self, const char *name,
                       const char *agent_dir, const char *usual_work_dir, struct cox_error *err)
{
    json_t *present = cox_dirs_read_settings(agent_dir, err);
    char *work_dir = kept_work_dir(present, usual_work_dir);
    char *chosen = cox_json_dup(order, "scratch");
    char *data_dir = chosen ? make_scratch(chosen, name, err) : cox_strdup(work_dir);
    char *executable = cox_path_join(work_dir, "cox");
    json_t *settings = data_dir ? make_settings(order, present, work_dir, data_dir) : NULL;
    bool same = json_equal(settings, present);
    bool will_do = same && access(executable, X_OK) == 0; /* if the disk is too full for a link */
    if (!settings || cox_dir_make_private(work_dir, err) < 0 ||
        (install_self(self, executable, err) < 0 && !will_do) ||
        (!same && write_settings(agent_dir, settings, err) < 0)) {
        if (!present) {
            cox_dirs_clear(agent_dir, settings);
            rmdir(work_dir);
        }
        json_decref(settings);
        settings = NULL;
    }
    free(executable);
    free(data_dir);
    free(chosen);
    free(work_dir);
    json_decref(present);
    return settings;
}

json_t *cox_dirs_prepare(const json_t *order, char **agent_dir, struct cox_error *err)
{
    /* By the key, since hosts may share a disk and a name, and servers may share a host. */
    const char *key = cox_json_word(order, "key");
    char hash[COX_HASH_SIZE];
    cox_hash(key, strlen(key), hash);
    char *name = cox_strdupf("h-%.*s", ID_DIGITS, hash);
    char *self = cox_proc_self_path();
    char *store = cox_path_dir(self);
    char *work_dir = cox_path_join(store, name);
    *agent_dir = choose_agent_dir(name, work_dir);
    json_t *settings = furnish(order, self, name, *agent_dir, work_dir, err);
    if (settings)
        write_environment(*agent_dir);
    release_store(store);
    free(work_dir);
    free(store);
    free(self);
    free(name);
    return settings;
}

static void remove_tree(char *path)
{
    struct cox_error err;
    if (path && cox_tree_remove(path, &err) < 0)
        cox_log("%s", err.message);
    free(path);
}

static void release_store_of(char *dir)
{
    char *store = dir ? cox_path_dir(dir) : NULL;
    if (store)
        release_store(store);
    free(store);
    free(dir);
}

void cox_dirs_shed(const json_t *settings)
{
    remove_tree(cox_json_dup(settings, "cache_dir"));
    remove_tree(cox_json_dup(settings, "scratch_dir"));
    remove_tree(cox_json_dup(settings, "executable"));
    release_store_of(cox_json_dup(settings, "work_dir"));
}

void cox_dirs_clear(const char *agent_dir, const json_t *settings)
{
    const json_t *own_dirs = json_object_get(settings, "own_dirs");
    for (size_t i = json_array_size(own_dirs); i-- > 0;)
        remove_tree(cox_json_to_str(json_array_get(own_dirs, i)));
    remove_tree(cox_strdup(agent_dir));
    release_store_of(cox_json_dup(settings, "work_dir"));
    char *user_dir = cox_path_dir(agent_dir);
    if (cox_starts_with(cox_path_base(user_dir), "cox-"))
        rmdir(user_dir);
    free(user_dir);
}
