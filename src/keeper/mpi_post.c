/* A message is a heading, whether more follows, and a piece of the body. Each piece is answered by
 * a receipt, which makes room for the next. */
#include "keeper/mpi_post.h"

#include "base/mem.h"
#include "keeper/mpi.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { RECEIPT = 0, PIECE_BYTES = COX_MPI_MAX_MESSAGE_BYTES - 64, WINDOW_PIECES = 8 };

struct cox_mpi_body {
    struct cox_buf data;
    size_t users;
};

struct letter {
    STAILQ_ENTRY(letter) link;
    struct cox_mpi_heading heading;
    struct cox_mpi_body *body;
    size_t sent;
};

struct peer {
    STAILQ_HEAD(, letter) outbox;
    size_t outbox_bytes;
    unsigned pieces_under_way;
    struct cox_buf incoming;
};

struct cox_mpi_post {
    const struct cox_mpi_layout *layout;
    const struct cox_mpi_post_ops *ops;
    void *arg;
    struct peer *peers; /* one for each part on the lead; a member has only the lead */
    size_t peer_count;
    size_t incoming_bytes; /* from all of them */
};

struct cox_mpi_body *cox_mpi_body_create(struct cox_buf *data)
{
    struct cox_mpi_body *body = cox_alloc(1, sizeof(*body));
    *body = (struct cox_mpi_body){.data = *data, .users = 1};
    *data = (struct cox_buf){0};
    return body;
}

void cox_mpi_body_release(struct cox_mpi_body *body)
{
    if (--body->users)
        return;
    cox_buf_free(&body->data);
    free(body);
}

static void send_piece(const struct cox_mpi_post *post, size_t part, struct cox_mpi_heading heading,
                       const char *data, size_t size, bool more)
{
    struct cox_buf message = {0};
    cox_put_u32(&message, heading.type);
    cox_put_u32(&message, heading.subject);
    cox_put_u32(&message, heading.detail);
    cox_put_u32(&message, more);
    cox_put_bytes(&message, data, size);
    post->ops->send(post->arg, part, message.data, message.size);
    cox_buf_free(&message);
}

static size_t cost_of(const struct cox_mpi_body *body)
{
    return sizeof(struct letter) + sizeof(*body) + body->data.size;
}

static void drop_first_letter(struct peer *peer)
{
    struct letter *letter = STAILQ_FIRST(&peer->outbox);
    STAILQ_REMOVE_HEAD(&peer->outbox, link);
    peer->outbox_bytes -= cost_of(letter->body);
    cox_mpi_body_release(letter->body);
    free(letter);
}

static void fill_window(const struct cox_mpi_post *post, size_t part)
{
    struct peer *peer = &post->peers[part];
    while (!STAILQ_EMPTY(&peer->outbox) && peer->pieces_under_way < WINDOW_PIECES) {
        struct letter *letter = STAILQ_FIRST(&peer->outbox);
        const struct cox_buf *data = &letter->body->data;
        size_t size = COX_MIN(data->size - letter->sent, (size_t)PIECE_BYTES);
        bool more = letter->sent + size < data->size;
        send_piece(post, part, letter->heading, data->data + letter->sent, size, more);
        letter->sent += size;
        peer->pieces_under_way++;
        if (!more)
            drop_first_letter(peer);
    }
}

int cox_mpi_post_send(struct cox_mpi_post *post, size_t part, struct cox_mpi_heading heading,
                      struct cox_mpi_body *body, struct cox_error *err)
{
    if (part == post->layout->own)
        return post->ops->deliver(post->arg, part, heading,
                                  body ? &body->data : &(struct cox_buf){0}, err);
    if (!body || !body->data.size) {
        send_piece(post, part, heading, "", 0, false);
        return 0;
    }
    struct peer *peer = &post->peers[part];
    if (peer->outbox_bytes + cost_of(body) > 2 * (size_t)COX_MPI_MAX_LETTER_BYTES)
        return cox_fail(err, ENOBUFS, "too much data waits for %s",
                        post->layout->hosts.items[part]);
    struct letter *letter = cox_alloc(1, sizeof(*letter));
    *letter = (struct letter){.heading = heading, .body = body};
    body->users++;
    peer->outbox_bytes += cost_of(body);
    STAILQ_INSERT_TAIL(&peer->outbox, letter, link);
    fill_window(post, part);
    return 0;
}

static int take_receipt(const struct cox_mpi_post *post, size_t part, struct cox_error *err)
{
    if (!post->peers[part].pieces_under_way)
        return cox_fail(err, EPROTO, "a receipt is for nothing that was sent");
    post->peers[part].pieces_under_way--;
    fill_window(post, part);
    return 0;
}

/* A member speaks only for its own ranks. */
static size_t largest_letter_from(const struct cox_mpi_post *post, size_t part)
{
    size_t share = (size_t)post->layout->parts[part].count * COX_MPI_LETTER_BYTES_PER_RANK;
    return part ? COX_MIN(share, (size_t)COX_MPI_MAX_LETTER_BYTES) : COX_MPI_MAX_LETTER_BYTES;
}

int cox_mpi_post_receive(struct cox_mpi_post *post, size_t from_part, const void *data, size_t size,
                         struct cox_error *err)
{
    struct cox_reader reader = {.data = data, .size = size};
    struct cox_mpi_heading heading = {.type = cox_get_u32(&reader)};
    heading.subject = cox_get_u32(&reader);
    heading.detail = cox_get_u32(&reader);
    bool more = cox_get_u32(&reader);
    size_t piece_size = 0;
    const char *piece = cox_get_bytes(&reader, &piece_size);
    if (reader.failed)
        return cox_fail(err, EPROTO, "a message is cut short");
    if (from_part >= post->peer_count || from_part == post->layout->own ||
        (from_part && !post->layout->parts[from_part].count))
        return cox_fail(err, EPROTO, "a message came from a part that has no say");
    if (heading.type == RECEIPT)
        return take_receipt(post, from_part, err);
    if (!piece_size)
        return post->ops->deliver(post->arg, from_part, heading, &(struct cox_buf){0}, err);

    struct peer *peer = &post->peers[from_part];
    if (peer->incoming.size + piece_size > largest_letter_from(post, from_part))
        return cox_fail(err, EMSGSIZE, "its ranks bring more than %zu KiB",
                        largest_letter_from(post, from_part) >> 10);
    if (post->incoming_bytes + piece_size > COX_MPI_MAX_LETTER_BYTES)
        return cox_fail(err, EMSGSIZE, "the ranks bring more than %d MiB in all",
                        COX_MPI_MAX_LETTER_BYTES >> 20);
    cox_buf_add(&peer->incoming, piece, piece_size);
    post->incoming_bytes += piece_size;
    send_piece(post, from_part, (struct cox_mpi_heading){.type = RECEIPT}, "", 0, false);
    if (more)
        return 0;
    int result = post->ops->deliver(post->arg, from_part, heading, &peer->incoming, err);
    post->incoming_bytes -= peer->incoming.size;
    cox_buf_free(&peer->incoming);
    return result;
}

struct cox_mpi_post *cox_mpi_post_create(const struct cox_mpi_layout *layout,
                                         const struct cox_mpi_post_ops *ops, void *arg)
{
    struct cox_mpi_post *post = cox_alloc(1, sizeof(*post));
    *post = (struct cox_mpi_post){.layout = layout, .ops = ops, .arg = arg};
    post->peer_count = layout->own ? 1 : layout->hosts.count;
    post->peers = cox_alloc(post->peer_count, sizeof(*post->peers));
    for (size_t i = 0; i < post->peer_count; i++)
        STAILQ_INIT(&post->peers[i].outbox);
    return post;
}

void cox_mpi_post_destroy(struct cox_mpi_post *post)
{
    if (!post)
        return;
    for (struct peer *peer = post->peers; peer < post->peers + post->peer_count; peer++) {
        while (!STAILQ_EMPTY(&peer->outbox))
            drop_first_letter(peer);
        cox_buf_free(&peer->incoming);
    }
    free(post->peers);
    free(post);
}
