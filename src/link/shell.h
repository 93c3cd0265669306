/* shell.h - the frames (conn.h, with id 0) that make up both bodies of the `shell` route. */
#ifndef COX_SHELL_H
#define COX_SHELL_H

#include "link/conn.h"

enum cox_shell_frame {
    COX_SHELL_INPUT = 1,  /* bytes; none for the end of input */
    COX_SHELL_RESIZE = 2, /* rows and columns, as two u32 */
    COX_SHELL_OUTPUT = 3,
    COX_SHELL_ERROR_OUTPUT = 4,
    COX_SHELL_TAKEN = 5, /* u32: how many more bytes of input have been passed on */
    COX_SHELL_EXIT = 6   /* u32: the exit code; the last frame */
};

/* The most input that a client may have sent and not yet seen TAKEN. So sending never blocks, and
 * a program that does not read holds up neither its own output nor a resize. */
enum { COX_SHELL_WINDOW_BYTES = 64 << 10 };

static inline void cox_shell_frame_add(struct cox_buf *out, enum cox_shell_frame type,
                                       const void *data, size_t size)
{
    cox_put_u32(out, (uint32_t)size);
    cox_put_u32(out, type);
    cox_put_i64(out, 0);
    cox_buf_add(out, size ? data : "", size);
}

#endif
