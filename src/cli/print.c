#include "cli/print.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

bool cox_colour_enabled(FILE *stream)
{
    const char *refused = getenv("NO_COLOR");
    if ((refused && *refused) || cox_streq(getenv("TERM"), "dumb"))
        return false;
    if (stream != stdout)
        return isatty(fileno(stream));
    static int terminal = -1; /* a table asks for every cell */
    if (terminal < 0)
        terminal = isatty(STDOUT_FILENO);
    return terminal;
}

enum cox_colour cox_state_colour(const char *state)
{
    static const struct {
        const char *state;
        enum cox_colour colour;
    } colours[] = {
        {"held", COX_YELLOW},  {"queued", COX_YELLOW},   {"starting", COX_CYAN},
        {"running", COX_CYAN}, {"done", COX_GREEN},      {"failed", COX_RED},
        {"timeout", COX_RED},  {"lost", COX_RED},        {"cancelled", COX_DIM},
        {"up", COX_GREEN},     {"draining", COX_YELLOW}, {"down", COX_RED},
    };
    for (size_t i = 0; i < COX_COUNT(colours); i++) {
        if (cox_streq(colours[i].state, state))
            return colours[i].colour;
    }
    return COX_PLAIN_TEXT;
}

static void add_text(struct cox_buf *out, FILE *stream, enum cox_colour colour, const char *text)
{
    static const int codes[] = {[COX_BOLD] = 1,   [COX_DIM] = 2,     [COX_RED] = 31,
                                [COX_GREEN] = 32, [COX_YELLOW] = 33, [COX_CYAN] = 36};
    bool coloured = colour != COX_PLAIN_TEXT && *text && cox_colour_enabled(stream);
    if (coloured)
        cox_buf_addf(out, "\033[%dm", codes[colour]);
    cox_text_escape(out, text);
    if (coloured)
        cox_buf_add_str(out, "\033[0m");
}

void cox_print_text(FILE *stream, enum cox_colour colour, const char *text)
{
    struct cox_buf out = {0};
    add_text(&out, stream, colour, text);
    fputs(cox_buf_str(&out), stream);
    cox_buf_free(&out);
}

int cox_print_flush(struct cox_error *err)
{
    if (fflush(stdout) != 0)
        return cox_fail_errno(err, "cannot write to standard output");
    return ferror(stdout) ? cox_fail(err, EIO, "cannot write to standard output") : 0;
}

/* In one write, so that it is not torn by the output of others. */
static void print_message(const char *label, enum cox_colour colour, const char *text)
{
    struct cox_buf line = {0};
    add_text(&line, stderr, colour, label);
    cox_buf_add_char(&line, ' ');
    cox_text_escape(&line, text);
    cox_buf_add_char(&line, '\n');
    fflush(stdout);
    cox_write_all(STDERR_FILENO, line.data, line.size);
    cox_buf_free(&line);
}

void cox_print_error(const struct cox_error *err)
{
    print_message("cox:", COX_RED, err->message);
    if (err->hint[0])
        print_message("hint:", COX_DIM, err->hint);
}

void cox_print_note(const char *fmt, ...)
{
    char text[2048];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    print_message("cox:", COX_DIM, text);
}

static int add_to_buf(const char *data, size_t size, void *buf)
{
    cox_buf_add(buf, data, size);
    return 0;
}

void cox_json_format(const json_t *value, bool indented, struct cox_buf *out)
{
    size_t layout = indented ? JSON_INDENT(2) : JSON_COMPACT;
    json_dump_callback(value, add_to_buf, out,
                       layout | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

void cox_print_json(const json_t *value)
{
    struct cox_buf text = {0};
    cox_json_format(value, true, &text);
    puts(cox_buf_str(&text));
    cox_buf_free(&text);
}

void cox_print_json_item(const json_t *value, size_t *count)
{
    struct cox_buf text = {0};
    cox_json_format(value, false, &text);
    printf("%s\n  %s", (*count)++ ? "," : "[", cox_buf_str(&text));
    cox_buf_free(&text);
}

void cox_print_json_end(size_t count)
{
    puts(count ? "\n]" : "[]");
}

struct cox_label cox_time_label(double seconds)
{
    struct cox_label label = {"-"};
    struct tm then;
    struct tm now;
    if (!localtime_r(&(time_t){(time_t)seconds}, &then) ||
        !localtime_r(&(time_t){time(NULL)}, &now))
        return label;
    if (then.tm_year != now.tm_year)
        strftime(label.text, sizeof(label.text), "%Y-%m-%d", &then);
    else if (then.tm_yday != now.tm_yday)
        strftime(label.text, sizeof(label.text), "%b %e %H:%M", &then);
    else
        strftime(label.text, sizeof(label.text), "%H:%M:%S", &then);
    return label;
}
