#include "agent/service.h"

#include "agent/service/request.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/message.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const struct service {
    const char *op;
    cox_service *run;
    bool needs_root; /* the others can do without a working directory that has gone */
} services[] = {
    {"list", cox_serve_list, true},        {"stat", cox_serve_stat, true},
    {"get", cox_serve_get, true},          {"put", cox_serve_put, true},
    {"remove", cox_serve_remove, true},    {"tar", cox_serve_tar, true},
    {"archive", cox_serve_archive, false}, {"disk", cox_serve_disk, true},
    {"plot", cox_serve_plot, true},        {"stack", cox_serve_stack, false},
    {"shell", cox_serve_shell, true},      {"supply", cox_serve_supply, false},
    {"stock", cox_serve_stock, false},     {"collect", cox_serve_collect, false},
    {"deliver", cox_serve_deliver, false}, {"survey", cox_serve_survey, false},
    {"errand", cox_serve_errand, false},   {"ship", cox_serve_ship, false},
    {"land", cox_serve_land, false},       {"discard", cox_serve_discard, false},
};

/* What a volunteer sent back beyond --out is not in the working directory, but is found by name. */
static bool open_aside(struct cox_service_request *request)
{
    char *path = cox_json_dup(request->json, "aside");
    struct cox_error ignored;
    struct cox_place place = {.dir = -1};
    bool found =
        path && cox_root_open(&request->root, path, &ignored) == 0 &&
        cox_root_locate(&request->root, request->path, COX_EXISTING, &place, &ignored) == 0;
    if (found && S_ISDIR(place.status.st_mode)) /* the selected files would be hidden */
        found = !json_array_size(json_object_get(request->json, "out_globs"));
    if (place.dir >= 0)
        close(place.dir);
    if (!found)
        cox_root_close(&request->root);
    free(path);
    return found;
}

static int open_root(struct cox_service_request *request, struct cox_error *err)
{
    if (open_aside(request))
        return 0;
    char *path = cox_json_dup(request->json, "root");
    int result = cox_root_open(&request->root, path ? path : "", err);
    if (result < 0 && err->code == ENOENT)
        cox_fail(err, ENOENT, "the job's working directory '%s' is not there", request->root.path);
    free(path);
    return result;
}

static int serve(struct cox_service_request *request, struct cox_error *err)
{
    const char *op = cox_json_word(request->json, "op");
    const struct service *service = services;
    while (service < services + COX_COUNT(services) && !cox_streq(service->op, op))
        service++;
    if (service == services + COX_COUNT(services))
        return cox_fail(err, ENOTSUP, "this host's agent has no service '%s'", op ? op : "");
    request->path =
        cox_query_has(request, "path") ? cox_query_dup(request, "path") : cox_strdup("");
    if (!request->path)
        return cox_fail(err, EINVAL, "a path cannot hold a NUL byte");
    if (open_root(request, err) < 0 && (service->needs_root || err->code != ENOENT))
        return -1;
    return service->run(request, err);
}

int cox_service_main(int fd, const json_t *request)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    struct cox_service_request state = {.fd = fd,
                                        .json = request,
                                        .root = {.fd = -1},
                                        .guarded = cox_json_bool(request, "guarded"),
                                        .umask = cox_json_int(request, "umask", 022) & 0777};
    umask(state.umask);
    cox_service_fence_build(&state);

    struct cox_error err;
    int result = serve(&state, &err);
    json_t *failure = result < 0 ? cox_json_from_error(&err) : NULL;
    if (failure)
        cox_frame_write_json(fd, COX_MSG_END, 0, failure);
    else
        cox_frame_write(fd, COX_MSG_END, 0, "", 0);

    json_decref(failure);
    cox_root_close(&state.root);
    cox_buf_free(&state.received);
    cox_service_fence_free(&state);
    free(state.path);
    return result < 0;
}
