/* mpi_post.h - letters of any size between the parts of a group, in small messages. No I/O.
 *
 * Only a window of each part's letters is on its way at a time, and one body serves for all who are
 * sent it, so the lead's memory does not grow with the square of the number of hosts. */
#ifndef COX_MPI_POST_H
#define COX_MPI_POST_H

#include "keeper/mpi_layout.h"

enum { COX_MPI_MAX_LETTER_BYTES = 128 << 20, COX_MPI_LETTER_BYTES_PER_RANK = 512 << 10 };

struct cox_mpi_heading {
    uint32_t type; /* not 0 */
    uint32_t subject, detail;
};

struct cox_mpi_post_ops {
    void (*send)(void *arg, size_t part, const void *data, size_t size);
    /* May send letters. Its failure is that of cox_mpi_post_receive. */
    int (*deliver)(void *arg, size_t from_part, struct cox_mpi_heading heading,
                   const struct cox_buf *body, struct cox_error *err);
};

struct cox_mpi_post;
struct cox_mpi_body;

/* `layout` must outlive it. */
struct cox_mpi_post *cox_mpi_post_create(const struct cox_mpi_layout *layout,
                                         const struct cox_mpi_post_ops *ops, void *arg);
void cox_mpi_post_destroy(struct cox_mpi_post *post); /* accepts NULL */

/* Takes the bytes of `data`. Release the body once it has been sent to all who need it. */
struct cox_mpi_body *cox_mpi_body_create(struct cox_buf *data);
void cox_mpi_body_release(struct cox_mpi_body *body);

/* A letter with a NULL or empty body leaves at once, and may overtake others. One to our own part
 * is delivered at once. Fails if that does, or if too much waits for `part`. */
int cox_mpi_post_send(struct cox_mpi_post *post, size_t part, struct cox_mpi_heading heading,
                      struct cox_mpi_body *body, struct cox_error *err);

/* Take one message of another part, which is not trusted. */
int cox_mpi_post_receive(struct cox_mpi_post *post, size_t from_part, const void *data, size_t size,
                         struct cox_error *err);

#endif
