/* A volunteer's agent is detached, and is reached at the socket that its keepers dial. */
#include "cli/join.h"

#include "base/build.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/sock.h"
#include "link/conn.h"
#include "link/peer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { START_MS = 30000, START_AGAIN_MS = 500, LOOK_AGAIN_MS = 10 };

static const char *key_of(const struct cox_member *member)
{
    return cox_json_word(member->membership, "key");
}

/* By the key, since a machine may serve several pools, and machines may share a disk. */
static char *own_dir_in(const char *parent, const struct cox_member *member)
{
    char fingerprint[COX_FINGERPRINT_SIZE];
    cox_fingerprint(key_of(member), fingerprint);
    return cox_strdupf("%s/cox-v%.12s", parent, fingerprint);
}

static char *agent_dir_of(const struct cox_member *member, struct cox_error *err)
{
    char *user_dir = cox_runtime_user_dir(err);
    char *dir = user_dir ? own_dir_in(user_dir, member) : NULL;
    free(user_dir);
    return dir;
}

bool cox_member_has_agent_dir(const struct cox_member *member)
{
    struct cox_error ignored;
    char *dir = agent_dir_of(member, &ignored);
    bool exists = dir && access(dir, F_OK) == 0;
    free(dir);
    return exists;
}

static bool can_hold_programs(const char *dir)
{
    struct statvfs disk;
    return access(dir, W_OK | X_OK) == 0 && statvfs(dir, &disk) == 0 && !(disk.f_flag & ST_NOEXEC);
}

char *cox_member_check_scratch(const char *dir, struct cox_error *err)
{
    if (cox_dir_make(dir, 0700, err) < 0)
        return NULL;
    char *path = can_hold_programs(dir) ? realpath(dir, NULL) : NULL;
    if (!path)
        cox_fail(err, EACCES, "'%s' cannot be written, or is mounted noexec", dir);
    return path;
}

static char *make_data_dir(const struct cox_member *member, const char *agent_dir,
                           struct cox_error *err)
{
    char *chosen = cox_json_dup(member->membership, "scratch");
    char *at_home = cox_path_dir(member->path);
    const char *const parents[] = {chosen, agent_dir, "/var/tmp", at_home};
    char *dir = NULL;
    for (size_t i = chosen ? 0 : 1; i < (chosen ? 1 : COX_COUNT(parents)) && !dir; i++) {
        dir = own_dir_in(parents[i], member);
        if (!can_hold_programs(parents[i]) || cox_dir_make_private(dir, err) < 0) {
            free(dir);
            dir = NULL;
        }
    }
    if (!dir) {
        cox_fail(err, EACCES, "tasks need a directory that can hold programs, and '%s' cannot",
                 chosen ? chosen : agent_dir);
        cox_error_hint(err, "join again with --scratch DIR");
    }
    free(at_home);
    free(chosen);
    return dir;
}

/* Those of earlier settings stay, since tasks may still run there. */
static json_t *own_dirs_with(const char *settings_path, const char *data_dir)
{
    struct cox_buf text = {0};
    struct cox_error ignored;
    cox_file_read(settings_path, 1 << 20, &text, &ignored);
    json_t *earlier = cox_json_parse(cox_buf_str(&text), text.size, &ignored);
    json_t *dirs = json_pack("[o]", cox_json_str(data_dir));
    size_t index = 0;
    json_t *dir = NULL;
    json_array_foreach (json_object_get(earlier, "own_dirs"), index, dir) {
        if (!json_equal(dir, json_array_get(dirs, 0)))
            json_array_append(dirs, dir);
    }
    json_decref(earlier);
    cox_buf_free(&text);
    return dirs;
}

static json_t *make_settings(const struct cox_member *member, const char *data_dir)
{
    static const char *const passed_on[] = {"key", "host", "offer", "when_idle"};
    json_t *settings =
        json_pack("{s:i, s:b, s:b}", "version", 1, "remote", true, "volunteer", true);
    for (size_t i = 0; i < COX_COUNT(passed_on); i++)
        json_object_set(settings, passed_on[i], json_object_get(member->membership, passed_on[i]));
    char *cache_dir = cox_path_join(data_dir, "cache");
    char *scratch_dir = cox_path_join(data_dir, "scratch");
    cox_json_set_str(settings, "membership", member->path);
    cox_json_set_str(settings, "cache_dir", cache_dir);
    cox_json_set_str(settings, "scratch_dir", scratch_dir);
    free(cache_dir);
    free(scratch_dir);
    return settings;
}

/* Of all that a running agent would have to be replaced for. */
static void find_revision(const struct cox_member *member, char revision[COX_HASH_SIZE])
{
    json_t *chosen = json_copy(member->membership);
    json_object_del(chosen, "learnt");
    cox_json_set_str(chosen, "build", cox_build_hash());
    struct cox_buf text = {0};
    cox_json_dump(chosen, &text);
    cox_hash(text.data, text.size, revision);
    cox_buf_free(&text);
    json_decref(chosen);
}

static int furnish(const struct cox_member *member, const char *agent_dir, const char *revision,
                   struct cox_error *err)
{
    char *data_dir =
        cox_dir_make_private(agent_dir, err) == 0 ? make_data_dir(member, agent_dir, err) : NULL;
    if (!data_dir)
        return -1;
    char *path = cox_path_join(agent_dir, "settings.json");
    json_t *settings = make_settings(member, data_dir);
    json_object_set_new(settings, "own_dirs", own_dirs_with(path, data_dir));
    cox_json_set_str(settings, "revision", revision);
    struct cox_buf text = {0};
    cox_json_dump(settings, &text);
    int result = cox_file_replace(path, text.data, text.size, 0600, false, err);
    cox_buf_free(&text);
    json_decref(settings);
    free(path);
    free(data_dir);
    return result;
}

static bool has_spoken(int fd, int timeout_ms)
{
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) > 0;
}

/* Returns once the agent has begun to answer. */
static int knock(const struct cox_member *member, const char *agent_dir, uint32_t type,
                 const char *revision, struct cox_error *err)
{
    char *path = cox_path_join(agent_dir, "dial");
    int fd = cox_unix_connect(path, err);
    free(path);
    if (fd < 0)
        return -1;
    json_t *request = json_pack("{s:s, s:s*}", "key", key_of(member), "revision", revision);
    sighandler_t inherited = signal(SIGPIPE, SIG_IGN);
    cox_frame_write_json(fd, type, 0, request); /* a failure shows as the end of input */
    signal(SIGPIPE, inherited);
    json_decref(request);
    char first = 0;
    if (!has_spoken(fd, START_MS))
        cox_fail(err, ETIMEDOUT, "the agent in '%s' does not answer", agent_dir);
    else if (recv(fd, &first, 1, MSG_PEEK) <= 0)
        cox_fail(err, ECONNREFUSED, "the agent has just left");
    else
        return fd;
    close(fd);
    return -1;
}

static int summon(const struct cox_member *member, const char *agent_dir, uint32_t type,
                  const char *revision, struct cox_error *err)
{
    int64_t now_ms = cox_monotonic_ms();
    int64_t next_start_ms = now_ms;
    for (int64_t end_ms = now_ms + START_MS; now_ms < end_ms; now_ms = cox_monotonic_ms()) {
        int fd = knock(member, agent_dir, type, revision, err);
        if (fd >= 0 || err->code == ETIMEDOUT)
            return fd;
        if (access(agent_dir, F_OK) < 0)
            return cox_fail(err, ENOENT, "the agent has cleared up and left");
        if (now_ms >= next_start_ms) { /* one that makes way may still have held the directory */
            if (cox_agent_spawn(agent_dir, err) < 0)
                return -1;
            next_start_ms = now_ms + START_AGAIN_MS;
        }
        poll(NULL, 0, LOOK_AGAIN_MS);
    }
    cox_fail(err, ETIMEDOUT, "the agent did not start");
    return cox_error_hint(err, "its log is '%s/agent.log'", agent_dir);
}

int cox_member_start_agent(const struct cox_member *member, struct cox_error *err)
{
    char revision[COX_HASH_SIZE];
    find_revision(member, revision);
    char *dir = agent_dir_of(member, err);
    int fd = -1;
    if (dir && furnish(member, dir, revision, err) == 0)
        fd = summon(member, dir, COX_MSG_STANDING, revision, err);
    free(dir);
    return fd;
}

int cox_member_watch_agent(const struct cox_member *member, struct cox_error *err)
{
    char *dir = agent_dir_of(member, err);
    int fd = dir ? knock(member, dir, COX_MSG_STANDING, NULL, err) : -1;
    free(dir);
    return fd;
}

/* If the agent is dead, a new one finds what it left. */
int cox_member_stop_agent(const struct cox_member *member, struct cox_error *err)
{
    char *dir = agent_dir_of(member, err);
    int fd = dir ? summon(member, dir, COX_MSG_LEAVE, NULL, err) : -1;
    free(dir);
    return fd;
}

json_t *cox_member_read_standing(int fd, int timeout_ms)
{
    if (!has_spoken(fd, timeout_ms)) {
        errno = ETIMEDOUT;
        return NULL;
    }
    struct cox_buf storage = {0};
    struct cox_frame frame;
    json_t *standing = cox_frame_read(fd, &storage, &frame) == 0 ? cox_frame_json(&frame) : NULL;
    cox_buf_free(&storage);
    errno = ECONNRESET;
    return standing;
}
