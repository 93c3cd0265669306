/* supply, stock, collect and deliver: the ends of the splices by which a task's files travel. */
#include "agent/service/request.h"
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

static int serve_their_side(const struct cox_service_request *request, bool stock,
                            struct cox_error *err)
{
    char *scratch_dir = cox_json_dup(request->json, "scratch_dir");
    if (!scratch_dir)
        return cox_fail(err, EINVAL, "the host's agent has no scratch directory");
    struct cox_talk talk = {.fd = request->fd};
    int result = stock ? cox_stage_stock(&talk, request->json, scratch_dir, err)
                       : cox_stage_deliver(&talk, scratch_dir, err);
    cox_talk_free(&talk);
    free(scratch_dir);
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
