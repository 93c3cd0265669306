/* board.h - a context's attributes. They are in memory from their first use until the root ends. */
#ifndef COX_SERVER_BOARD_H
#define COX_SERVER_BOARD_H

#include "model/attribute.h"
#include "server/context/ask.h"

/* What must hold for a change to be made. */
struct cox_expectation {
    int64_t version;            /* 0 for an attribute that is not set, or -1 to go by `value` */
    struct cox_ask_bytes value; /* which it must be set to */
};

struct cox_board *cox_board_of(struct cox_job *root); /* reads; the root is active */
void cox_board_destroy(struct cox_board *board);      /* accepts NULL */

/* NULL if it is not set. What it holds may not be stored yet. */
const struct cox_attribute *cox_board_get(const struct cox_board *board, const char *name);
/* Returns 1 if it has been set, 0 if it is not as `expected`, which may be NULL, or -1. */
int cox_board_set(struct cox_board *board, const char *name, struct cox_ask_bytes value,
                  int64_t task, const struct cox_expectation *expected, struct cox_error *err);
/* The line that is woken when this attribute is set, and perhaps when others are. */
struct cox_ask_line *cox_board_line(struct cox_board *board, const char *name);

extern const struct cox_ask_op cox_attribute_ops[];

#endif
