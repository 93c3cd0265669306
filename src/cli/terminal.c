#include "cli/terminal.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { FIRST_DRAW_MS = 300, REDRAW_MS = 100, BAR_WIDTH = 20, LABEL_WIDTH = 22 };

bool cox_terminal_size(int fd, struct cox_terminal_size *size)
{
    struct winsize window;
    bool known = ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_row && window.ws_col;
    size->rows = known ? window.ws_row : 24;
    size->columns = known ? window.ws_col : 80;
    return known;
}

bool cox_terminal_has_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COX_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return strcasestr(value, "utf") != NULL;
    }
    return false;
}

bool cox_terminal_foreground(int fd)
{
    pid_t group = tcgetpgrp(fd);
    return group <= 0 || group == getpgrp();
}

/* wcwidth needs locale files, which a static program cannot count on. These are the common
 * combining marks, East Asian scripts and emoji. */
static size_t character_width(uint32_t c)
{
    static const struct {
        uint32_t first, last;
        size_t width;
    } ranges[] = {
        {0x0300, 0x036f, 0}, {0x1100, 0x115f, 2}, {0x200b, 0x200f, 0},   {0x2e80, 0xa4cf, 2},
        {0xac00, 0xd7a3, 2}, {0xf900, 0xfaff, 2}, {0xfe00, 0xfe0f, 0},   {0xfe30, 0xfe6f, 2},
        {0xff00, 0xff60, 2}, {0xffe0, 0xffe6, 2}, {0x1f300, 0x1faff, 2}, {0x20000, 0x3fffd, 2},
    };
    for (size_t i = 0; i < COX_COUNT(ranges) && c >= ranges[i].first; i++) {
        if (c <= ranges[i].last)
            return ranges[i].width;
    }
    return 1;
}

/* How many bytes of `text` fit in `room` columns, and in `*width` the columns that they take. */
static size_t prefix_within(const char *text, size_t room, size_t *width)
{
    size_t size = strlen(text);
    size_t at = 0;
    for (*width = 0; at < size;) {
        uint32_t c = 0;
        size_t length = cox_utf8_decode(text + at, size - at, &c);
        if (*width + character_width(c) > room)
            break;
        *width += character_width(c);
        at += COX_MAX(length, 1U);
    }
    return at;
}

size_t cox_terminal_width(const char *text)
{
    size_t width = 0;
    prefix_within(text, SIZE_MAX, &width);
    return width;
}

size_t cox_terminal_cut(char *text, size_t width)
{
    size_t taken = cox_terminal_width(text);
    if (taken <= width || width < 2)
        return taken;
    memcpy(text + prefix_within(text, width - 2, &taken), "..", sizeof(".."));
    return taken + 2;
}

/* A terminal's mode belongs to the process, and signal handlers must find it. */
static struct termios cooked;
static atomic_bool is_raw;

void cox_terminal_restore(void)
{
    if (atomic_exchange(&is_raw, false))
        tcsetattr(STDIN_FILENO, TCSANOW, &cooked);
}

static void restore_and_die(int number)
{
    cox_terminal_restore();
    raise(number);
}

static void restore_on_every_exit(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGBUS,  SIGSEGV,
                                SIGPIPE, SIGALRM, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
    static bool arranged;
    if (arranged)
        return;
    arranged = true;
    atexit(cox_terminal_restore);
    struct sigaction restore = {.sa_handler = restore_and_die, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COX_COUNT(fatal); i++) {
        struct sigaction old;
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &restore, NULL);
    }
}

bool cox_terminal_raw(void)
{
    if (is_raw)
        return true;
    if (!cox_terminal_foreground(STDIN_FILENO) || tcgetattr(STDIN_FILENO, &cooked) < 0)
        return false;
    restore_on_every_exit();
    struct termios raw = cooked;
    cfmakeraw(&raw);
    is_raw = true;
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

struct cox_progress cox_progress_start(const char *label, int64_t done_bytes, int64_t total_bytes)
{
    int64_t now_ms = cox_monotonic_ms();
    return (struct cox_progress){
        .label = label,
        .total_bytes = total_bytes,
        .first_bytes = done_bytes,
        .started_ms = now_ms,
        .next_draw_ms = now_ms + FIRST_DRAW_MS,
        .enabled = isatty(STDERR_FILENO) && !cox_streq(getenv("TERM"), "dumb"),
    };
}

static void describe(const struct cox_progress *progress, int64_t done_bytes, int64_t now_ms,
                     struct cox_buf *line)
{
    char *label = cox_text_escaped(progress->label);
    cox_terminal_cut(label, LABEL_WIDTH);
    cox_buf_addf(line, "%s  ", label);
    free(label);

    double per_ms =
        (double)(done_bytes - progress->first_bytes) / (double)(now_ms - progress->started_ms);
    if (progress->total_bytes > 0) {
        double share = COX_MIN((double)done_bytes / (double)progress->total_bytes, 1.0);
        cox_buf_add_char(line, '[');
        for (int i = 0; i < BAR_WIDTH; i++)
            cox_buf_add_char(line, i < (int)(share * BAR_WIDTH) ? '#' : '.');
        cox_buf_addf(line, "] %3d%%  ", (int)(share * 100));
    }
    cox_buf_addf(line, "%s  %s/s", cox_size_label(done_bytes).text,
                 cox_size_label((int64_t)(per_ms * 1000)).text);
    if (progress->total_bytes > done_bytes && per_ms > 0) {
        int64_t left_s = (int64_t)((double)(progress->total_bytes - done_bytes) / per_ms / 1000);
        cox_buf_addf(line, "  %s", cox_duration_label((left_s + 1) * 1000).text);
    }
}

void cox_progress_update(struct cox_progress *progress, int64_t done_bytes)
{
    int64_t now_ms = cox_monotonic_ms();
    if (!progress->enabled || now_ms < progress->next_draw_ms)
        return;
    progress->next_draw_ms = now_ms + REDRAW_MS;
    if (!cox_terminal_foreground(STDERR_FILENO))
        return;
    struct cox_buf line = {0};
    describe(progress, done_bytes, now_ms, &line);
    struct cox_terminal_size size;
    cox_terminal_size(STDERR_FILENO, &size);
    cox_terminal_cut(line.data, size.columns - 1);
    fprintf(stderr, "\r%s\033[K", line.data);
    progress->drawn = true;
    cox_buf_free(&line);
}

void cox_progress_finish(struct cox_progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}
