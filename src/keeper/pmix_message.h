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
    COX_PMIX_OPEN, /* the words are listed below */
    COX_PMIX_CLOSE,

    /* From the helper. A rank's event is sent before the rank gets its answer. */
    COX_PMIX_OPENED,   /* the words are the variables that every rank needs */
    COX_PMIX_REFUSED,  /* the word says why this group cannot be served */
    COX_PMIX_UNUSABLE, /* the word says why none can, and the helper exits */
    COX_PMIX_JOINED,
    COX_PMIX_FINALIZED,
    COX_PMIX_ABORTED
};

/* The words of OPEN. The last is a number of ranks, and repeats for each program. */
enum { COX_PMIX_SESSION_DIR, COX_PMIX_MEMORY_DIR, COX_PMIX_PROGRAM_RANKS };

struct cox_pmix_message {
    enum cox_pmix_type type;
    char group[64]; /* its PMIx namespace */
    uint32_t rank;
    int code; /* of MPI_Abort */
    struct cox_strv words;
};

void cox_pmix_message_encode(const struct cox_pmix_message *message, struct cox_buf *out);

/* Consume the first message of `input`, or return false if it is not whole yet. The caller frees
 * its words. */
bool cox_pmix_message_take(struct cox_buf *input, struct cox_pmix_message *message);

#endif
