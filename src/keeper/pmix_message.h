/* pmix_message.h - what a keeper and its PMIx helper tell each other, on the helper's descriptor 3.
 *
 * The helper travels inside the keeper's executable, so the two are always of one version. */
#ifndef COX_PMIX_MESSAGE_H
#define COX_PMIX_MESSAGE_H

#include "link/wire.h"

enum { COX_PMIX_HELPER_FD = 3 };

#define COX_PMIX_MEMORY_PARENT "/dev/shm"

enum cox_pmix_type {
    /* From the keeper. */
    COX_PMIX_OPEN, /* the words are below, the data is the layout, `rank` the universe's size */
    COX_PMIX_CLOSE,
    COX_PMIX_RELEASE, /* the answer to a FENCE, with the data of every host */
    COX_PMIX_ANSWER,  /* to the call whose ticket is `rank`; `code` is 0 or an errno */

    /* Both ways. From the keeper's WANT to the helper's SUPPLY, `code` is the part that asks. */
    COX_PMIX_WANT,   /* what the rank has published */
    COX_PMIX_SUPPLY, /* the data is that, or empty */

    /* From the helper. A rank's event is sent before the rank gets its answer. */
    COX_PMIX_OPENED,   /* the words are the variables that every rank needs */
    COX_PMIX_REFUSED,  /* the word says why this group cannot be served */
    COX_PMIX_UNUSABLE, /* the word says why none can, and the helper exits */
    COX_PMIX_FENCE,    /* `rank` is a ticket, and `ranks` as for cox_mpi_exchange_fence */
    COX_PMIX_JOINED,
    COX_PMIX_FINALIZED,
    COX_PMIX_ABORTED,

    /* From the helper, about other groups. Where an answer is due, `rank` is a ticket. */
    COX_PMIX_SPAWN, /* the data is a wish, and the answer the children's namespace */
    /* The first word names the data, and the second what is wanted for it. `code` is a timeout in
     * seconds, or 0. */
    COX_PMIX_SWAP,
    COX_PMIX_CARD,    /* the data is ours, for any INQUIRE; no answer */
    COX_PMIX_INQUIRE, /* for the card with rank `code` of the group that the word names */
    /* A fence of the groups that the words name. The data lists its ranks, and `ranks` has two
     * counts: of those that are here, and of all. */
    COX_PMIX_MEET
};

/* The words of OPEN. */
enum { COX_PMIX_SESSION_DIR, COX_PMIX_MEMORY_DIR };

struct cox_pmix_message {
    enum cox_pmix_type type;
    char group[64]; /* its PMIx namespace */
    uint32_t rank;
    int code; /* of MPI_Abort */
    struct cox_strv words;
    struct cox_buf ranks, data;
};

void cox_pmix_message_free(struct cox_pmix_message *message);

void cox_pmix_message_encode(const struct cox_pmix_message *message, struct cox_buf *out);

/* Consume the first message of `input`, or return false if it is not whole yet. The caller frees
 * it. */
bool cox_pmix_message_take(struct cox_buf *input, struct cox_pmix_message *message);

#endif
