/* supply, stock, collect and deliver: the ends of the splices by which a task's files travel. */
#include "agent/service/request.h"
#include "base/fs.h"
#include "base/text.h"
#include "stage/consignment.h"

#include <errno.h>
#include <stdlib.h>

enum { PATIENCE_MS = 10 * 60 * 1000 };

typedef int our_side(struct cox_talk *talk, const struct cox_consignment *consignment,
                     json_t *answer, struct cox_error *err);

static int serve_our_side(const struct cox_service_request *request, our_side *converse,
                          struct cox_error *err)
{
    struct cox_talk talk = {.fd = request->fd, .patience_ms = PATIENCE_MS};
    struct cox_consignment consignment;
    json_t *answer = json_object();
    int result = cox_consignment_read(&consignment, request->json, err);
    if (result == 0)
        result = converse(&talk, &consignment, answer, err);
    cox_talk_flush(&talk);
    cox_service_reply(request, answer, &(struct cox_error){0});
    cox_consignment_free(&consignment);
    cox_talk_free(&talk);
    return result;
}

int cox_serve_supply(struct cox_service_request *request, struct cox_error *err)
{
    return serve_our_side(request, cox_stage_supply, err);
}

int cox_serve_collect(struct cox_service_request *request, struct cox_error *err)
{
    return serve_our_side(request, cox_stage_collect, err);
}

/* The present one first. Tasks that began before it was changed are still in the others. */
static int find_scratch_dirs(const struct cox_service_request *request, struct cox_strv *dirs,
                             struct cox_error *err)
{
    const char *key = json_object_get(request->json, "kept_dir") ? "kept_dir" : "scratch_dir";
    char *present = cox_json_dup(request->json, key);
    if (!present)
        return cox_fail(err, EINVAL, "the host's agent has no scratch directory");
    cox_strv_take(dirs, present);
    struct cox_strv own = {0};
    cox_json_to_strv(json_object_get(request->json, "own_dirs"), &own);
    for (size_t i = 0; i < own.count; i++) {
        char *dir = cox_path_join(own.items[i], "scratch");
        if (!cox_streq(dir, present))
            cox_strv_add(dirs, dir);
        free(dir);
    }
    cox_strv_free(&own);
    return 0;
}

static int serve_their_side(const struct cox_service_request *request, bool stock,
                            struct cox_error *err)
{
    struct cox_strv dirs = {0};
    if (find_scratch_dirs(request, &dirs, err) < 0)
        return -1;
    struct cox_talk talk = {.fd = request->fd};
    int result = stock ? cox_stage_stock(&talk, request->json, dirs.items[0], err)
                       : cox_stage_deliver(&talk, &dirs, err);
    cox_talk_free(&talk);
    cox_strv_free(&dirs);
    return result;
}

int cox_serve_stock(struct cox_service_request *request, struct cox_error *err)
{
    return serve_their_side(request, true, err);
}

int cox_serve_deliver(struct cox_service_request *request, struct cox_error *err)
{
    return serve_their_side(request, false, err);
}
