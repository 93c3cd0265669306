#include "cli/probe/job_path.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"
#include "cli/route.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

int cox_job_path_parse(struct cox_client *client, const char *word, struct cox_job_path *remote,
                       struct cox_error *err)
{
    size_t length = strcspn(word, ":");
    *remote = (struct cox_job_path){.client = client,
                                    .path = cox_strdup(word[length] ? word + length + 1 : "")};
    if (!length) {
        cox_fail(err, EINVAL, "'%s' names no job", word);
        return cox_error_hint(err, "write JOB:PATH, such as 7:out.dat or last:out.dat");
    }
    char *job = cox_memdup(word, length);
    char *at = strrchr(job, '@');
    int64_t rank = 0;
    if (at && cox_parse_int(at + 1, 0, INT32_MAX, &rank)) {
        remote->rank = cox_strdup(at + 1);
        *at = '\0';
    }
    remote->job = cox_job_pin(client, job, err);
    free(job);
    return remote->job ? 0 : -1;
}

struct cox_job_path cox_job_path_below(const struct cox_job_path *remote, const char *path)
{
    return (struct cox_job_path){.client = remote->client,
                                 .job = cox_strdup(remote->job),
                                 .rank = cox_strdup(remote->rank),
                                 .path = *remote->path ? cox_path_join(remote->path, path)
                                                       : cox_strdup(path)};
}

void cox_job_path_free(struct cox_job_path *remote)
{
    free(remote->job);
    free(remote->rank);
    free(remote->path);
    *remote = (struct cox_job_path){0};
}

struct cox_buf cox_job_path_route(const struct cox_job_path *remote, const char *action)
{
    struct cox_buf route = {0};
    cox_route_job(&route, remote->job, action);
    cox_route_param(&route, "path", *remote->path ? remote->path : NULL);
    cox_route_param(&route, "rank", remote->rank);
    return route;
}

int cox_job_path_request(const struct cox_job_path *remote, struct cox_buf *route,
                         struct cox_error *err)
{
    int result = 0;
    do {
        result = cox_client_begin(remote->client, "GET", route->data, 0, err);
        if (result == 0)
            result = cox_client_await(remote->client, err);
    } while (result < 0 && cox_client_should_repeat(remote->client, err));
    cox_buf_free(route);
    return result;
}

json_t *cox_job_path_stat(const struct cox_job_path *remote, bool follow, struct cox_error *err)
{
    struct cox_buf route = cox_job_path_route(remote, "stat");
    cox_route_param(&route, "follow", follow ? "1" : NULL);
    return cox_route_get(remote->client, &route, err);
}

bool cox_entry_is_dir(const json_t *entry)
{
    return cox_streq(cox_json_word(entry, "type"), "dir");
}

bool cox_entry_is_local(const json_t *entry, const char *path)
{
    struct cox_file_id id = cox_file_id(AT_FDCWD, path, 0);
    return id.text[0] && cox_streq(id.text, cox_json_word(entry, "id"));
}

int cox_job_path_remove(const struct cox_job_path *remote, bool recursive, struct cox_error *err)
{
    struct cox_buf route = cox_job_path_route(remote, "file");
    cox_route_param(&route, "recursive", recursive ? "1" : NULL);
    json_t *reply = cox_client_call(remote->client, "DELETE", route.data, NULL, err);
    int result = reply ? 0 : -1;
    json_decref(reply);
    cox_buf_free(&route);
    return result;
}

char *cox_last_name(const char *path)
{
    char *copy = cox_strdup(path);
    for (size_t end = strlen(copy); end && copy[end - 1] == '/'; end--)
        copy[end - 1] = '\0';
    const char *name = cox_path_base(copy);
    char *result =
        *name && !cox_streq(name, ".") && !cox_streq(name, "..") ? cox_strdup(name) : NULL;
    free(copy);
    return result;
}

mode_t cox_own_umask(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return mask;
}
