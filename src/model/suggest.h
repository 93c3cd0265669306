/* suggest.h - which known word a mistyped one was meant to be. */
#ifndef COX_SUGGEST_H
#define COX_SUGGEST_H

#include <stddef.h>

/* Set `typed`, offer each candidate, and read `nearest`. */
struct cox_suggestion {
    const char *typed;
    const char *nearest; /* borrowed; NULL while none is close */
    size_t distance;     /* in edits, where case, blanks, '-' and '_' make no difference */
};

void cox_suggestion_offer(struct cox_suggestion *suggestion, const char *candidate);

#endif
