/* The protocol has no way to say what went wrong, so that goes to our standard error, and the
 * client gets an empty reply. */
#include "cli/ccs/serve.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/timer.h"
#include "cli/ccs/port.h"
#include "cli/ccs/query.h"
#include "cli/print.h"
#include "cli/route.h"

#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOTES_IN_A_MINUTE = 20, MINUTE_MS = 60000, LAST_REPLIES_MS = 5000, LOOK_AGAIN_MS = 10 };

struct service {
    struct event_base *base;
    const char *job;
    struct cox_ccs_port *port;
    struct cox_timer *closing;
    int64_t close_by_ms;
    int64_t notes_since_ms;
    unsigned notes;
    struct cox_error *err;
    int result;
};

struct work {
    struct service *service;
    struct cox_ccs_caller *caller;
    char handler[COX_CCS_NAME_BYTES];
    struct cox_query *query;
    /* Makes the CCS reply out of the server's. */
    int (*translate)(const struct work *work, const json_t *reply, struct cox_buf *out,
                     struct cox_error *err);
    int64_t ranks; /* of the program, or 0 if it has not joined */
};

/* Strangers can cause these, and must not fill the terminal or its log. */
static void note(void *arg, const struct cox_error *why)
{
    struct service *service = arg;
    if (cox_monotonic_ms() - service->notes_since_ms >= MINUTE_MS) {
        service->notes_since_ms = cox_monotonic_ms();
        service->notes = 0;
    }
    if (++service->notes <= NOTES_IN_A_MINUTE)
        cox_print_error(why);
    if (service->notes == NOTES_IN_A_MINUTE)
        cox_print_note("further refusals in this minute are not shown");
}

static void forget(void *arg)
{
    struct work *work = arg;
    cox_query_destroy(work->query);
    free(work);
}

static void answer(void *arg, const json_t *reply, struct cox_error *err)
{
    struct work *work = arg;
    struct cox_buf out = {0};
    if (!reply || work->translate(work, reply, &out, err) < 0) {
        cox_error_prefix(err, "'%s' gets an empty reply", work->handler);
        note(work->service, err);
        cox_buf_truncate(&out, 0);
    }
    cox_ccs_answer(work->caller, cox_buf_str(&out), out.size);
    cox_buf_free(&out);
    forget(work);
}

static struct cox_query *query(const struct service *service, const char *route, json_t *body,
                               cox_query_fn *done, void *arg)
{
    struct cox_buf path = {0};
    cox_route_job(&path, service->job, route);
    struct cox_query *made = cox_query_create(service->base, path.data, body, done, arg);
    cox_buf_free(&path);
    return made;
}

/* A program that is one step of a script may have other ranks than its job. */
static int describe_nodes(const struct work *work, const json_t *job, struct cox_buf *out,
                          struct cox_error *err)
{
    (void)err;
    const json_t *parts = json_object_get(job, "parts");
    int64_t ranks = cox_json_int(json_object_get(job, "resources"), "ranks", 1);
    bool by_host = json_array_size(parts) && (!work->ranks || work->ranks == ranks);
    cox_ccs_put_int(out, by_host ? (uint32_t)json_array_size(parts) : 1);
    if (!by_host)
        cox_ccs_put_int(out, (uint32_t)(work->ranks ? work->ranks : ranks));
    for (size_t i = 0; by_host && i < json_array_size(parts); i++)
        cox_ccs_put_int(out, (uint32_t)cox_json_int(json_array_get(parts, i), "ranks", 0));
    return 0;
}

static void on_offer(void *arg, const json_t *offer, struct cox_error *err)
{
    (void)err;
    struct work *work = arg;
    work->ranks = cox_json_int(offer, "ranks", 0);
    cox_query_destroy(work->query);
    work->query = query(work->service, NULL, NULL, answer, work);
}

static int describe_load(const struct work *work, const json_t *update, struct cox_buf *out,
                         struct cox_error *err)
{
    (void)work;
    (void)err;
    const json_t *now = json_object_get(json_object_get(update, "load"), "now");
    cox_buf_add_str(out, "perf");
    for (size_t rank = 0; rank < (size_t)cox_json_int(update, "ranks", 0); rank++) {
        double busy = json_number_value(json_array_get(json_object_get(now, "utilisation"), rank));
        double queue = json_number_value(json_array_get(json_object_get(now, "queue"), rank));
        cox_buf_addf(out, " %.0f %.0f", round(100 * busy), round(queue));
    }
    cox_buf_add_char(out, '\0');
    return 0;
}

static int merge_replies(const struct work *work, const json_t *entry, struct cox_buf *out,
                         struct cox_error *err)
{
    (void)work;
    if (cox_streq(cox_json_word(entry, "state"), "applied"))
        return cox_ccs_merge(cox_json_word(entry, "merge"), json_object_get(entry, "replies"), out,
                             err);
    char *reason = cox_json_dup(entry, "reason");
    cox_fail(err, ECANCELED, "%s", reason ? reason : "the program did not take it");
    free(reason);
    return -1;
}

static json_t *steer_of(const struct cox_ccs_request *request)
{
    char id[COX_KEY_SIZE];
    cox_key_generate(id);
    json_t *steer = json_pack("{s:s, s:s, s:o}", "handler", request->handler, "request_id", id,
                              "data", cox_json_bytes(request->data, request->size));
    struct cox_buf ranks = {0};
    for (size_t i = 0; i < request->pe_count; i++)
        cox_buf_addf(&ranks, "%s%" PRId32, i ? "," : "", cox_ccs_request_pe(request, i));
    if (ranks.size)
        cox_json_set_str(steer, "ranks", ranks.data);
    cox_buf_free(&ranks);
    return steer;
}

static void *on_asked(void *arg, struct cox_ccs_caller *caller,
                      const struct cox_ccs_request *request)
{
    struct service *service = arg;
    struct work *work = cox_alloc(1, sizeof(*work));
    *work = (struct work){.service = service, .caller = caller};
    memcpy(work->handler, request->handler, sizeof(work->handler));
    if (cox_streq(request->handler, "ccs_getinfo")) {
        work->translate = describe_nodes;
        work->query = query(service, "steering", NULL, on_offer, work);
    } else if (cox_streq(request->handler, "perf_monitor")) {
        work->translate = describe_load;
        work->query = query(service, "live", NULL, answer, work);
    } else {
        work->translate = merge_replies;
        work->query = query(service, "steer", steer_of(request), answer, work);
    }
    return work;
}

/* The program's last act may have been a reply, which is still on its way. */
static void close_when_done(void *arg)
{
    struct service *service = arg;
    if (cox_ccs_port_owes_replies(service->port) && cox_monotonic_ms() < service->close_by_ms)
        cox_timer_set(service->closing, LOOK_AGAIN_MS);
    else
        event_base_loopbreak(service->base);
}

static void on_job_ended(void *arg, const json_t *job, struct cox_error *err)
{
    struct service *service = arg;
    if (job) {
        cox_print_note("job %s has ended", service->job);
    } else {
        *service->err = *err;
        service->result = -1;
    }
    service->close_by_ms = cox_monotonic_ms() + LAST_REPLIES_MS;
    close_when_done(service);
}

int cox_ccs_serve(int fd, const char *job, struct cox_error *err)
{
    static const struct cox_ccs_port_ops ops = {on_asked, forget, note};
    struct service service = {.base = event_base_new(), .job = job, .err = err};
    if (!service.base) {
        close(fd);
        return cox_fail(err, EMFILE, "cannot make an event loop");
    }
    service.closing = cox_timer_create(service.base, close_when_done, &service);
    service.port = cox_ccs_port_create(service.base, fd, geteuid(), &ops, &service);
    struct cox_query *end = query(&service, "wait", NULL, on_job_ended, &service);
    event_base_dispatch(service.base);
    cox_query_destroy(end);
    cox_ccs_port_destroy(service.port);
    cox_timer_destroy(service.closing);
    event_base_free(service.base);
    return service.result;
}
