/* terminal.h - the user's terminal: its size, raw mode and a progress bar. */
#ifndef COX_TERMINAL_H
#define COX_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cox_terminal_size {
    unsigned rows, columns;
};

/* False if `fd` is no terminal or has no size, and `*size` is then 24 by 80. */
bool cox_terminal_size(int fd, struct cox_terminal_size *size);
bool cox_terminal_has_utf8(void); /* by the locale */
/* Whether `fd` can be read without our being stopped: all but our terminal, from the background. */
bool cox_terminal_foreground(int fd);

/* How many columns escaped text takes. */
size_t cox_terminal_width(const char *text);
/* Shorten escaped text, ending in "..", if it takes more than `width`. Returns what it takes. */
size_t cox_terminal_cut(char *text, size_t width);

/* Put the terminal on standard input into raw mode. False, with nothing changed, if there is none
 * or we are in its background. It is restored at exit, and by any fatal signal that has no handler
 * when this is called. */
bool cox_terminal_raw(void);
void cox_terminal_restore(void); /* harmless if it is not raw; safe in a signal handler */

/* A bar on standard error, drawn only on a terminal and only once the work has taken a moment. */
struct cox_progress {
    const char *label;   /* borrowed */
    int64_t total_bytes; /* -1 if unknown */
    int64_t first_bytes; /* where a resumed transfer began */
    int64_t started_ms, next_draw_ms;
    bool enabled, drawn;
};

struct cox_progress cox_progress_start(const char *label, int64_t done_bytes, int64_t total_bytes);
void cox_progress_update(struct cox_progress *progress, int64_t done_bytes);
void cox_progress_finish(struct cox_progress *progress); /* erases the bar */

#endif
