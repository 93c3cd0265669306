/* request.h - what a service is asked, and how it answers. docs/api.md describes each. */
#ifndef COX_SERVICE_REQUEST_H
#define COX_SERVICE_REQUEST_H

#include "base/json.h"
#include "base/root.h"
#include "base/walk.h"

enum { COX_SERVICE_CHUNK = 256 << 10 };

/* What is no file of the job, though it may lie in the job's directory. See fence.c. */
struct cox_fence {
    struct cox_strv paths;
    struct stat *files; /* of those that exist */
    size_t count;
};

struct cox_service_request {
    int fd;
    const json_t *json;
    struct cox_root root;
    char *path;   /* from the query; "" for the root */
    bool guarded; /* the caller is a member or holds a link */
    struct cox_fence fence;
    mode_t umask;
    struct cox_buf received;
};

/* A service sends its head and data; the END follows from what it returns. */
typedef int cox_service(struct cox_service_request *request, struct cox_error *err);
cox_service cox_serve_list, cox_serve_stat, cox_serve_remove, cox_serve_disk, cox_serve_get,
    cox_serve_put, cox_serve_tar, cox_serve_archive, cox_serve_plot, cox_serve_stack,
    cox_serve_shell, cox_serve_survey, cox_serve_supply, cox_serve_stock, cox_serve_collect,
    cox_serve_deliver, cox_serve_errand, cox_serve_ship, cox_serve_land, cox_serve_discard;

bool cox_query_has(const struct cox_service_request *request, const char *name);
char *cox_query_dup(const struct cox_service_request *request, const char *name); /* or NULL */
bool cox_query_flag(const struct cox_service_request *request, const char *name);
/* A number from 0 to `max`. `*value` stays as it is if the parameter is missing. */
int cox_query_int(const struct cox_service_request *request, const char *name, int64_t max,
                  int64_t *value, struct cox_error *err);

void cox_service_fence_build(struct cox_service_request *request);
void cox_service_fence_free(struct cox_service_request *request);
void cox_service_fence_walk(const struct cox_service_request *request, struct cox_walk *walk);
/* Whether something fenced lies below the directory `path`. */
bool cox_service_fence_below(const struct cox_service_request *request, const char *path);
/* cox_root_locate for the request's path, which also refuses what is fenced. */
int cox_service_locate(const struct cox_service_request *request, int flags,
                       struct cox_place *place, struct cox_error *err);
/* Open the regular file at the request's path. */
int cox_service_open(const struct cox_service_request *request, struct stat *status,
                     struct cox_error *err);
/* An entry of a listing. */
json_t *cox_service_describe(int dir, const char *name, const struct stat *status);

/* The whole answer. Takes `value`. */
int cox_service_reply(const struct cox_service_request *request, json_t *value,
                      struct cox_error *err);
/* The head of a stream. `size_bytes` is -1 if unknown. Takes `headers`, which may be NULL. */
int cox_service_begin(const struct cox_service_request *request, const char *type,
                      int64_t size_bytes, json_t *headers, struct cox_error *err);
/* Headers that make a browser save the stream as `name`. */
json_t *cox_service_attachment(const char *name);
int cox_service_send(const struct cox_service_request *request, const void *data, size_t size,
                     struct cox_error *err);

/* The next piece of the body, valid until the next call: its size, 0 at the end, or -1. */
ssize_t cox_service_receive(struct cox_service_request *request, const char **data,
                            struct cox_error *err);
/* Wait, unless the client has gone or goes meanwhile, which is an error. */
int cox_service_pause(const struct cox_service_request *request, int wait_ms,
                      struct cox_error *err);

#endif
