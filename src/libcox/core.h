/* core.h - what the files of libcox share. It is linked into strangers' programs, so it uses only
 * the C library as of glibc 2.28, prints nothing, raises no signal, and survives a lack of memory.
 */
#ifndef COX_LIBCOX_CORE_H
#define COX_LIBCOX_CORE_H

#include "base/error.h"
#include "keeper/steer/message.h"
#include "keeper/steer/shared.h"
#include "libcox/note.h"
#include "libcox/stepper.h"

#include <cox.h>

struct cox_self {
    struct cox_stepper stepper; /* `step` counts the calls of cox_step */
    struct cox_shared *shared;  /* NULL outside Coxswain, after cox_finish, and in a forked child */
    int rank, ranks;
    bool passive;
};

extern struct cox_self cox_self __attribute__((visibility("hidden")));

/* Set cox_last_error, and return -1. */
int cox_lib_fail(const char *fmt, ...) COX_PRINTF(1, 2);
int cox_lib_check_name(const char *name);
void cox_init_once(void); /* cox_init(), unless that has been called before */

/* Send the keeper a message of two pieces, either of which may be empty, and 16 MiB at most. It
 * blocks while the keeper's socket is full. False if there is no keeper. */
bool cox_link_send(uint32_t type, int64_t id, const void *head, size_t head_size, const void *body,
                   size_t body_size);
/* Inside cox_step: wait for the next message of a mate's type, and deal with the gate's meanwhile.
 * The caller frees it. NULL if the keeper has gone. */
struct cox_note *cox_link_await(void);

/* What the other files do when the core asks. */

void cox_panel_start(void);    /* once welcomed */
void cox_publish_start(void);  /* once welcomed */
void cox_publish_finish(void); /* in cox_finish, while there may still be a keeper */
bool cox_publish_keeps(struct cox_shared *shared); /* if true, it is not to be unmapped */
void cox_publish_blocked(bool blocked);            /* around each wait for the keeper */
void cox_publish_redraw(void);                     /* at a pause, for COX_STEER_REDRAW */
void cox_objects_finish(void);
void cox_objects_remeasure(void); /* a change may have altered what they cost */
/* A change of kind BALANCE is due. Returns 0, or -1 with cox_last_error set. */
int cox_objects_balance(int64_t number);

#endif
