/* `cox top`. On a terminal it draws over itself at each interval, and the arrows move among the
 * switches, or scroll within one. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "cli/top_screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LEAST_PERIOD_MS = 500, MOST_PERIOD_MS = 5000, OWN_ROWS = 2, CONTROL_C = 3, CONTROL_D = 4 };

struct view {
    char *hosts;  /* a host list, or NULL */
    char *opened; /* the one switch that is shown, or NULL */
    char *chosen; /* the switch under the cursor, which stays there when the order changes */
    size_t scroll;
    json_t *top;
    struct cox_top_screen screen;
};

static int fetch(struct cox_client *client, struct view *view, struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/top");
    const char *const parameters[][2] = {{"hosts", view->hosts}, {"switch", view->opened}};
    for (size_t i = 0; i < COX_COUNT(parameters); i++) {
        if (parameters[i][1]) {
            cox_buf_addf(&path, "%c%s=", strchr(path.data, '?') ? '&' : '?', parameters[i][0]);
            cox_text_url_encode(&path, parameters[i][1]);
        }
    }
    json_t *top = cox_client_call(client, "GET", path.data, NULL, err);
    cox_buf_free(&path);
    if (!top)
        return -1;
    json_decref(view->top);
    view->top = top;
    return 0;
}

static void lay_out(struct view *view, size_t rows)
{
    cox_top_screen_free(&view->screen);
    bool narrowed = view->opened || view->hosts;
    view->screen = cox_top_draw(view->top, narrowed ? COX_TOP_JOBS : COX_TOP_HOSTS);
    if (!narrowed && view->screen.count > rows &&
        json_array_size(json_object_get(view->top, "switches")) > 1) {
        cox_top_screen_free(&view->screen);
        view->screen = cox_top_draw(view->top, COX_TOP_SWITCHES);
    }
}

/* The line of the chosen switch, or else of the first; 0 if there is none. */
static size_t cursor_line(const struct view *view)
{
    size_t line = 0;
    for (size_t i = view->screen.count; i-- > 0;) {
        if (cox_streq(view->screen.lines[i].group, view->chosen))
            return i;
        line = view->screen.lines[i].group ? i : line;
    }
    return line;
}

static void paint_line(const char *text, enum cox_colour colour, bool marked, size_t columns)
{
    char *line = cox_strdupf("%c%s", marked ? '>' : ' ', text);
    cox_terminal_cut(line, columns - 1);
    cox_print_text(stdout, colour, line);
    fputs("\033[K\r\n", stdout);
    free(line);
}

static void paint(struct view *view)
{
    struct cox_terminal_size size;
    cox_terminal_size(STDOUT_FILENO, &size);
    size_t rows = COX_MAX(size.rows, OWN_ROWS + 2U) - OWN_ROWS - 1;
    size_t columns = COX_MAX(size.columns, 8U);
    lay_out(view, rows + 1);
    const struct cox_top_line *lines = view->screen.lines;
    size_t count = view->screen.count - 1;
    size_t cursor = view->opened ? 0 : cursor_line(view);
    view->scroll = COX_MIN(view->scroll, count - COX_MIN(count, rows));
    if (cursor && json_array_size(json_object_get(view->top, "switches")) > 1)
        view->scroll = COX_MAX(COX_MIN(view->scroll, cursor - 1), cursor - COX_MIN(cursor, rows));
    fputs("\033[H", stdout);
    paint_line(lines[0].text, lines[0].colour, false, columns);
    for (size_t i = view->scroll + 1; i <= count && i <= view->scroll + rows; i++)
        paint_line(lines[i].text, lines[i].colour, i == cursor, columns);
    paint_line(view->opened ? "arrows: scroll   Backspace: all switches   q: quit"
                            : "arrows: choose a switch   Enter: its hosts and jobs   q: quit",
               COX_DIM, false, columns);
    fputs("\033[J", stdout);
    fflush(stdout);
}

static void move(struct view *view, bool down)
{
    if (view->opened || json_array_size(json_object_get(view->top, "switches")) < 2) {
        view->scroll = down ? view->scroll + 1 : view->scroll - (view->scroll > 0);
        return;
    }
    for (size_t line = cursor_line(view);
         (line = down ? line + 1 : line - 1) < view->screen.count;) {
        if (view->screen.lines[line].group) {
            cox_str_replace(&view->chosen, view->screen.lines[line].group);
            return;
        }
    }
}

enum outcome { REPAINT, REFETCH, QUIT };

static enum outcome take_keys(struct view *view, const char *keys, size_t count)
{
    enum outcome outcome = REPAINT;
    for (size_t at = 0; at < count; at++) {
        bool arrow = keys[at] == '\033' && at + 2 < count && strchr("[O", keys[at + 1]);
        char key = keys[at += arrow ? 2 : 0];
        if (arrow && key >= 'A' && key <= 'D')
            key = "kjlh"[key - 'A'];
        if (key == 'q' || key == CONTROL_C || key == CONTROL_D)
            return QUIT;
        if (key == 'j' || key == 'k') {
            move(view, key == 'j');
        } else if (key && strchr(view->opened ? "h\b\177\033" : "l\r\n", key)) {
            cox_str_replace(&view->opened,
                            view->opened ? NULL : view->screen.lines[cursor_line(view)].group);
            view->scroll = 0;
            outcome = REFETCH;
        }
    }
    return outcome;
}

static void ignore_signal(int number)
{
    (void)number;
}

static int follow(struct cox_client *client, struct view *view, struct cox_error *err)
{
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = ignore_signal, .sa_flags = SA_RESTART},
              NULL);
    fputs("\033[H\033[2J", stdout);
    int64_t fetched_ms = cox_monotonic_ms();
    for (enum outcome outcome = REPAINT; outcome != QUIT;) {
        paint(view);
        int64_t period_ms = (int64_t)(cox_json_real(view->top, "interval", 0) * 1000);
        period_ms = COX_MIN(COX_MAX(period_ms, LEAST_PERIOD_MS), MOST_PERIOD_MS);
        int64_t left_ms = COX_MAX(fetched_ms + period_ms - cox_monotonic_ms(), 0);
        int ready = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, (int)left_ms);
        char keys[64];
        ssize_t count = ready > 0 ? read(STDIN_FILENO, keys, sizeof(keys)) : 0;
        outcome = !ready                    ? REFETCH
                  : ready > 0 && count <= 0 ? QUIT
                                            : take_keys(view, keys, (size_t)count);
        if (outcome != REFETCH)
            continue;
        fetched_ms = cox_monotonic_ms();
        if (fetch(client, view, err) == 0)
            continue;
        if (err->code != ENOENT || !view->opened)
            return -1;
        cox_str_replace(&view->opened, NULL); /* its last host has left it */
        fetched_ms = 0;
    }
    return 0;
}

static int run_top(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct cox_buf hosts = {0};
    for (size_t i = 0; i < args->word_count; i++)
        cox_buf_addf(&hosts, "%s%s", i ? "," : "", args->words[i]);
    struct view view = {.hosts = hosts.data, .opened = cox_strdup(cox_args_value(args, "switch"))};
    int result = fetch(client, &view, err);
    if (result == 0 && cox_args_flag(args, "json")) {
        cox_print_json(view.top);
    } else if (result == 0 && !cox_args_flag(args, "once") && isatty(STDOUT_FILENO) &&
               !cox_streq(getenv("TERM"), "dumb") && cox_terminal_raw()) {
        cox_client_set_passive(client, true); /* it must not bring back a server that was stopped */
        result = follow(client, &view, err);
        cox_terminal_restore();
    } else if (result == 0) {
        lay_out(&view, SIZE_MAX);
        for (size_t i = 0; i < view.screen.count; i++) {
            cox_print_text(stdout, view.screen.lines[i].colour, view.screen.lines[i].text);
            putchar('\n');
        }
    }
    cox_top_screen_free(&view.screen);
    json_decref(view.top);
    free(view.hosts);
    free(view.opened);
    free(view.chosen);
    return result;
}

const struct cox_command cox_top_commands[] = {
    {
        .name = "top",
        .group = "Hosts and the server",
        .summary = "show what hosts are doing, by switch, the busiest first",
        .usage = "[HOSTS...]",
        .description =
            "CPUS is how many are busy, and OTHER how many of those with work that cox did not "
            "start. A switch's line has the sums of its hosts. With HOSTS or --switch, each job "
            "has a line too.\nOn a terminal it stays up to date: choose a switch with the arrows, "
            "open it with Enter, and leave with q.",
        .options =
            (const struct cox_option[]){
                {.name = "switch", .value = "NAME", .help = "only this switch's hosts and jobs"},
                {.name = "once", .help = "print once, on a terminal too"},
                {0}},
        .example = "cox top\ncox top --switch s2 --once",
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = run_top,
    },
    {0},
};
