/* The lead writes to itself as any member would, so its own ranks take no path of their own. */
#include "keeper/mpi_exchange.h"

#include "base/mem.h"
#include "keeper/mpi_network.h"
#include "keeper/mpi_post.h"
#include "model/state.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum letter_type {
    ARRIVE = 1, /* subject: the kind of fence; detail: a ticket */
    RELEASE,    /* the same */
    WANT,       /* subject: a rank; detail: the part that asks */
    SUPPLY,     /* the same */
    JOINED,     /* subject: a rank; detail: the protocol */
    FINALIZED,  /* the same */
    LEFT        /* subject: a rank */
};

enum { LEAD = 0, MAX_OPEN_FENCES = 256, WANTS_PER_RANK = 4 };

struct seat {
    enum { NOT_INVITED, AWAITED, ARRIVED } state;
    uint32_t ticket;
};

struct fence {
    TAILQ_ENTRY(fence) link;
    uint32_t kind;
    struct cox_buf ranks, data;
    struct seat *seats; /* one for each part */
    size_t awaited;
};

struct cox_mpi_exchange {
    const struct cox_mpi_layout *layout;
    struct cox_mpi_roster *roster;
    const struct cox_mpi_exchange_ops *ops;
    void *arg;
    struct cox_mpi_post *post;
    /* An answer must be to something, which bounds what another host can make ours hold. */
    size_t releases_due, supplies_due, supplies_owed;

    /* The lead's. */
    TAILQ_HEAD(, fence) fences;
    size_t fence_count, fence_bytes;
    size_t *open_wants; /* for each part, as the asker */
};

/* Takes the bytes of `data`. */
static int send_bytes(const struct cox_mpi_exchange *exchange, size_t part,
                      struct cox_mpi_heading heading, struct cox_buf *data, struct cox_error *err)
{
    struct cox_mpi_body *body = cox_mpi_body_create(data);
    int result = cox_mpi_post_send(exchange->post, part, heading, body, err);
    cox_mpi_body_release(body);
    return result;
}

static struct cox_buf copy_of(const struct cox_buf *data)
{
    struct cox_buf copy = {0};
    cox_buf_add(&copy, cox_buf_str(data), data->size);
    return copy;
}

/* What comes for our own ranks */

static int take_release(struct cox_mpi_exchange *exchange, struct cox_mpi_heading heading,
                        const struct cox_buf *body, struct cox_error *err)
{
    if (!exchange->releases_due || heading.subject >= COX_MPI_FENCE_KINDS)
        return cox_fail(err, EPROTO, "a fence was ended that our ranks are not at");
    exchange->releases_due--;
    return exchange->ops->released(exchange->arg, (enum cox_mpi_fence_kind)heading.subject,
                                   heading.detail, body, err);
}

static int take_want(struct cox_mpi_exchange *exchange, uint32_t rank, uint32_t asker,
                     struct cox_error *err)
{
    const struct cox_mpi_layout *layout = exchange->layout;
    if (!cox_mpi_layout_holds(layout, layout->own, rank))
        return cox_fail(err, EPROTO, "rank %u is not on this host", rank);
    if (++exchange->supplies_owed >
        cox_mpi_layout_local(layout).count * layout->hosts.count * WANTS_PER_RANK)
        return cox_fail(err, ENOBUFS, "too many requests wait for our answers");
    exchange->ops->wanted(exchange->arg, rank, asker);
    return 0;
}

static int take_supply(struct cox_mpi_exchange *exchange, uint32_t rank, const struct cox_buf *body,
                       struct cox_error *err)
{
    if (!exchange->supplies_due)
        return cox_fail(err, EPROTO, "an answer is to no request of ours");
    exchange->supplies_due--;
    exchange->ops->supplied(exchange->arg, rank, body);
    return 0;
}

/* The lead */

static void invite(struct fence *fence, size_t part)
{
    fence->awaited += fence->seats[part].state == NOT_INVITED;
    fence->seats[part].state = AWAITED;
}

static bool invite_all(const struct cox_mpi_layout *layout, struct fence *fence)
{
    for (size_t part = 0; !fence->ranks.size && part < layout->hosts.count; part++) {
        if (layout->parts[part].count)
            invite(fence, part);
    }
    struct cox_reader reader = {.data = fence->ranks.data, .size = fence->ranks.size};
    while (reader.size) {
        uint32_t rank = cox_get_u32(&reader);
        if (reader.failed || rank >= layout->ranks)
            return false;
        invite(fence, cox_mpi_layout_part_of(layout, rank));
    }
    return true;
}

static void unlist_fence(struct cox_mpi_exchange *exchange, struct fence *fence)
{
    TAILQ_REMOVE(&exchange->fences, fence, link);
    exchange->fence_count--;
    exchange->fence_bytes -= fence->ranks.size + fence->data.size;
}

static void free_fence(struct fence *fence)
{
    cox_buf_free(&fence->ranks);
    cox_buf_free(&fence->data);
    free(fence->seats);
    free(fence);
}

/* The oldest such fence that `part` has not reached, or else a new one. */
static struct fence *find_fence(struct cox_mpi_exchange *exchange, size_t part, uint32_t kind,
                                const char *ranks, size_t ranks_size, struct cox_error *err)
{
    struct fence *fence = NULL;
    TAILQ_FOREACH (fence, &exchange->fences, link) {
        if (fence->kind == kind && fence->seats[part].state == AWAITED &&
            fence->ranks.size == ranks_size && memcmp(fence->ranks.data, ranks, ranks_size) == 0)
            return fence;
    }
    if (exchange->fence_count >= MAX_OPEN_FENCES) {
        cox_fail(err, ENOBUFS, "more than %d fences are open", MAX_OPEN_FENCES);
        return NULL;
    }
    fence = cox_alloc(1, sizeof(*fence));
    fence->kind = kind;
    fence->seats = cox_alloc(exchange->layout->hosts.count, sizeof(*fence->seats));
    cox_buf_add(&fence->ranks, ranks, ranks_size);
    if (!invite_all(exchange->layout, fence) || fence->seats[part].state != AWAITED) {
        free_fence(fence);
        cox_fail(err, EPROTO, "a fence names the wrong ranks");
        return NULL;
    }
    TAILQ_INSERT_TAIL(&exchange->fences, fence, link);
    exchange->fence_count++;
    exchange->fence_bytes += ranks_size;
    return fence;
}

static int release(const struct cox_mpi_exchange *exchange, struct fence *fence,
                   struct cox_error *err)
{
    if (fence->kind == COX_MPI_SURVEY) {
        struct cox_buf verdict = {0};
        cox_mpi_network_judge(&fence->data, &verdict);
        cox_buf_free(&fence->data);
        fence->data = verdict;
    }
    struct cox_mpi_body *body = cox_mpi_body_create(&fence->data);
    int result = 0;
    for (size_t part = exchange->layout->hosts.count; part-- && result == 0;) {
        struct cox_mpi_heading heading = {RELEASE, fence->kind, fence->seats[part].ticket};
        if (fence->seats[part].state == ARRIVED)
            result = cox_mpi_post_send(exchange->post, part, heading, body, err);
    }
    cox_mpi_body_release(body);
    return result;
}

static int on_arrive(struct cox_mpi_exchange *exchange, size_t part, struct cox_mpi_heading heading,
                     const struct cox_buf *body, struct cox_error *err)
{
    struct cox_reader reader = {.data = body->data, .size = body->size};
    size_t ranks_size = 0;
    size_t size = 0;
    const char *ranks = cox_get_bytes(&reader, &ranks_size);
    const char *data = cox_get_bytes(&reader, &size);
    if (reader.failed || heading.subject >= COX_MPI_FENCE_KINDS ||
        (ranks_size && heading.subject != COX_MPI_PMIX_FENCE))
        return cox_fail(err, EPROTO, "a fence is malformed");
    if (exchange->fence_bytes + ranks_size + size > COX_MPI_MAX_LETTER_BYTES)
        return cox_fail(err, EMSGSIZE, "the ranks bring more than %d MiB in all",
                        COX_MPI_MAX_LETTER_BYTES >> 20);
    struct fence *fence = find_fence(exchange, part, heading.subject, ranks, ranks_size, err);
    if (!fence)
        return -1;
    fence->seats[part] = (struct seat){ARRIVED, heading.detail};
    cox_buf_add(&fence->data, data, size);
    exchange->fence_bytes += size;
    if (--fence->awaited)
        return 0;
    unlist_fence(exchange, fence);
    int result = release(exchange, fence, err);
    free_fence(fence);
    return result;
}

static int pass_want(struct cox_mpi_exchange *exchange, size_t asker, uint32_t rank,
                     struct cox_error *err)
{
    const struct cox_mpi_layout *layout = exchange->layout;
    if (rank >= layout->ranks || cox_mpi_layout_holds(layout, asker, rank))
        return cox_fail(err, EPROTO, "rank %u is on no other host", rank);
    if (++exchange->open_wants[asker] > (size_t)layout->ranks * WANTS_PER_RANK)
        return cox_fail(err, ENOBUFS, "too many requests wait for their answers");
    size_t owner = cox_mpi_layout_part_of(layout, rank);
    if (owner != LEAD)
        return cox_mpi_post_send(exchange->post, owner,
                                 (struct cox_mpi_heading){WANT, rank, (uint32_t)asker}, NULL, err);
    return take_want(exchange, rank, (uint32_t)asker, err);
}

static int pass_supply(struct cox_mpi_exchange *exchange, struct cox_mpi_heading heading,
                       const struct cox_buf *body, struct cox_error *err)
{
    size_t asker = heading.detail;
    if (asker >= exchange->layout->hosts.count || !exchange->open_wants[asker])
        return cox_fail(err, EPROTO, "an answer is to no request");
    exchange->open_wants[asker]--;
    if (asker == LEAD)
        return take_supply(exchange, heading.subject, body, err);
    struct cox_buf copy = copy_of(body);
    return send_bytes(exchange, asker, heading, &copy, err);
}

static int deliver_to_lead(struct cox_mpi_exchange *exchange, size_t part,
                           struct cox_mpi_heading heading, const struct cox_buf *body,
                           struct cox_error *err)
{
    if (heading.type == ARRIVE)
        return on_arrive(exchange, part, heading, body, err);
    if (heading.type == WANT)
        return pass_want(exchange, part, heading.subject, err);
    if (heading.type < SUPPLY || heading.type > LEFT)
        return cox_fail(err, EPROTO, "a letter is of the unknown type %u", heading.type);

    uint32_t rank = heading.subject;
    if (!cox_mpi_layout_holds(exchange->layout, part, rank))
        return cox_fail(err, EPERM, "rank %u is not its own", rank);
    if (heading.type == SUPPLY)
        return pass_supply(exchange, heading, body, err);
    if (heading.type == LEFT)
        cox_mpi_roster_leave(exchange->roster, rank);
    else
        cox_mpi_roster_note(exchange->roster, rank, heading.detail ? COX_PMIX : COX_PMI1,
                            heading.type == JOINED ? COX_MPI_JOINED : COX_MPI_FINALIZED, 0);
    return 0;
}

/* Every part */

static int deliver(void *arg, size_t from_part, struct cox_mpi_heading heading,
                   const struct cox_buf *body, struct cox_error *err)
{
    struct cox_mpi_exchange *exchange = arg;
    if (from_part == LEAD && heading.type == RELEASE)
        return take_release(exchange, heading, body, err);
    if (exchange->layout->own == LEAD)
        return deliver_to_lead(exchange, from_part, heading, body, err);
    if (heading.type == WANT)
        return take_want(exchange, heading.subject, heading.detail, err);
    if (heading.type == SUPPLY)
        return take_supply(exchange, heading.subject, body, err);
    return cox_fail(err, EPROTO, "a letter of type %u is for the lead", heading.type);
}

static void fail(const struct cox_mpi_exchange *exchange, size_t part, const struct cox_error *err)
{
    const struct cox_strv *hosts = &exchange->layout->hosts;
    cox_mpi_roster_fail(exchange->roster, COX_EXIT_REFUSED,
                        "MPI start-up failed on what %s sent: %s",
                        part < hosts->count ? hosts->items[part] : "a stranger", err->message);
}

void cox_mpi_exchange_receive(struct cox_mpi_exchange *exchange, size_t from_part, const void *data,
                              size_t size)
{
    struct cox_error err;
    if (!exchange->roster->failed &&
        cox_mpi_post_receive(exchange->post, from_part, data, size, &err) < 0)
        fail(exchange, from_part, &err);
}

/* Takes the bytes of `data`. */
static void tell_lead(const struct cox_mpi_exchange *exchange, struct cox_mpi_heading heading,
                      struct cox_buf *data)
{
    struct cox_error err;
    if (!exchange->roster->failed && send_bytes(exchange, LEAD, heading, data, &err) < 0)
        fail(exchange, exchange->layout->own, &err);
    cox_buf_free(data);
}

void cox_mpi_exchange_fence(struct cox_mpi_exchange *exchange, enum cox_mpi_fence_kind kind,
                            uint32_t ticket, const struct cox_buf *ranks,
                            const struct cox_buf *data)
{
    struct cox_buf body = {0};
    cox_put_bytes(&body, ranks ? cox_buf_str(ranks) : "", ranks ? ranks->size : 0);
    cox_put_bytes(&body, cox_buf_str(data), data->size);
    exchange->releases_due++;
    tell_lead(exchange, (struct cox_mpi_heading){ARRIVE, kind, ticket}, &body);
}

void cox_mpi_exchange_want(struct cox_mpi_exchange *exchange, uint32_t rank)
{
    exchange->supplies_due++;
    tell_lead(exchange, (struct cox_mpi_heading){WANT, rank, (uint32_t)exchange->layout->own},
              &(struct cox_buf){0});
}

void cox_mpi_exchange_supply(struct cox_mpi_exchange *exchange, uint32_t rank, uint32_t asker,
                             const struct cox_buf *data)
{
    struct cox_buf copy = copy_of(data);
    exchange->supplies_owed -= exchange->supplies_owed > 0;
    tell_lead(exchange, (struct cox_mpi_heading){SUPPLY, rank, asker}, &copy);
}

void cox_mpi_exchange_note(struct cox_mpi_exchange *exchange, uint32_t rank,
                           enum cox_mpi_protocol protocol, enum cox_mpi_event event)
{
    struct cox_mpi_heading heading = {event == COX_MPI_JOINED ? JOINED : FINALIZED, rank, protocol};
    if (exchange->layout->own != LEAD && event != COX_MPI_ABORTED)
        tell_lead(exchange, heading, &(struct cox_buf){0});
}

void cox_mpi_exchange_leave(struct cox_mpi_exchange *exchange, uint32_t rank)
{
    if (exchange->layout->own != LEAD)
        tell_lead(exchange, (struct cox_mpi_heading){LEFT, rank, 0}, &(struct cox_buf){0});
}

static void send_message(void *arg, size_t part, const void *data, size_t size)
{
    const struct cox_mpi_exchange *exchange = arg;
    exchange->ops->send(exchange->arg, part, data, size);
}

struct cox_mpi_exchange *cox_mpi_exchange_create(const struct cox_mpi_layout *layout,
                                                 struct cox_mpi_roster *roster,
                                                 const struct cox_mpi_exchange_ops *ops, void *arg)
{
    static const struct cox_mpi_post_ops post_ops = {send_message, deliver};
    struct cox_mpi_exchange *exchange = cox_alloc(1, sizeof(*exchange));
    *exchange =
        (struct cox_mpi_exchange){.layout = layout, .roster = roster, .ops = ops, .arg = arg};
    exchange->post = cox_mpi_post_create(layout, &post_ops, exchange);
    TAILQ_INIT(&exchange->fences);
    if (layout->own == LEAD)
        exchange->open_wants = cox_alloc(layout->hosts.count, sizeof(*exchange->open_wants));
    return exchange;
}

void cox_mpi_exchange_destroy(struct cox_mpi_exchange *exchange)
{
    if (!exchange)
        return;
    for (struct fence *fence = TAILQ_FIRST(&exchange->fences), *next; fence; fence = next) {
        next = TAILQ_NEXT(fence, link);
        free_fence(fence);
    }
    cox_mpi_post_destroy(exchange->post);
    free(exchange->open_wants);
    free(exchange);
}
