/* `cox watch`. On a terminal it draws over itself, and elsewhere it prints each point once. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/live_screen.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,
    MOST_LINE_BYTES = 128 << 20,
    QUIET_MS = 3000,
    CONTROL_C = 3,
    CONTROL_D = 4
};

struct watcher {
    struct cox_client *client;
    char *job;
    char *const *names;
    bool json, log, draws, has_keys;
    struct cox_live_screen screen;
    json_t *printed; /* by line, the step of its latest point */
    bool has_heading, has_ended;
    int64_t note_ms; /* when to say what has not come; 0 once that is past */
    struct cox_buf input;
};

static void draw(const struct watcher *watcher, struct cox_buf *out)
{
    struct cox_terminal_size size;
    cox_terminal_size(STDOUT_FILENO, &size);
    struct cox_chart_style style = {size.rows - 1, size.columns, watcher->log,
                                    cox_terminal_has_utf8(), cox_colour_enabled(stdout)};
    cox_live_screen_draw(&watcher->screen, watcher->job, watcher->names, style, out);
}

static void paint(const struct watcher *watcher)
{
    struct cox_buf text = {0};
    draw(watcher, &text);
    fputs("\033[H", stdout);
    for (const char *row = cox_buf_str(&text); *row; row += *row == '\n') {
        int size = (int)strcspn(row, "\n");
        printf("\033[K%.*s\r\n", size, row);
        row += size;
    }
    fputs("\033[J", stdout);
    cox_buf_free(&text);
}

static void print_point(struct watcher *watcher, const json_t *line, const char *label,
                        size_t index)
{
    static const char *const columns[] = {"step", "time", "value"};
    json_t *point = json_pack("{s:O, s:O?, s:O?}", "name", json_object_get(line, "name"), "rank",
                              json_object_get(line, "rank"), "launch",
                              json_object_get(watcher->screen.head, "launch"));
    for (size_t i = 0; i < COX_COUNT(columns); i++)
        json_object_set(point, columns[i],
                        json_array_get(json_object_get(line, columns[i]), index));
    struct cox_buf text = {0};
    if (watcher->json)
        cox_json_format(point, false, &text);
    else
        cox_buf_addf(&text, "%s%" PRId64 "\t%.6f\t%s\t%.15g",
                     watcher->has_heading ? "" : "STEP\tTIME\tSERIES\tVALUE\n",
                     cox_json_int(point, "step", 0), cox_json_real(point, "time", 0), label,
                     cox_json_real(point, "value", NAN));
    watcher->has_heading = true;
    puts(text.data);
    cox_buf_free(&text);
    json_decref(point);
}

static void print_line(struct watcher *watcher, const json_t *line)
{
    const char *name = cox_json_word(line, "name");
    if (!cox_live_is_named(watcher->names, name))
        return;
    int64_t rank = cox_json_int(line, "rank", -1);
    char *shown = cox_text_escaped(name);
    char *label = rank < 0 ? cox_strdup(shown) : cox_strdupf("%s[%" PRId64 "]", shown, rank);
    const json_t *steps = json_object_get(line, "step");
    int64_t printed = cox_json_int(watcher->printed, label, -1);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        int64_t step = json_integer_value(json_array_get(steps, i));
        if (step > printed)
            print_point(watcher, line, label, i);
        printed = COX_MAX(printed, step);
    }
    cox_json_set_int(watcher->printed, label, printed);
    free(label);
    free(shown);
}

/* Fails if a series that was named, or with none named any series, has not been published. */
static int check_names(const struct watcher *watcher, struct cox_error *err)
{
    struct cox_strv known = {0};
    cox_json_to_strv(json_object_get(json_object_get(watcher->screen.head, "names"), "series"),
                     &known);
    const char *yet = watcher->has_ended ? "" : " yet";
    struct cox_buf list = {0};
    for (size_t i = 0; i < known.count; i++)
        cox_buf_addf(&list, "%s%s", i ? ", " : "", known.items[i]);
    int result = 0;
    if (!known.count) {
        cox_fail(err, ENOENT, "job %s has published no series%s", watcher->job, yet);
        result = cox_error_hint(err, "a program does that with cox_series; see publishing.md");
    }
    for (char *const *name = watcher->names; result == 0 && *name; name++) {
        if (cox_live_is_named(known.items, *name))
            continue;
        cox_fail(err, ENOENT, "job %s has no series '%s'%s", watcher->job, *name, yet);
        result = cox_error_hint(err, "it has %.300s", list.data);
    }
    cox_buf_free(&list);
    cox_strv_free(&known);
    return result;
}

static int take(struct watcher *watcher, json_t *update, struct cox_error *err)
{
    if (cox_json_to_error(update, err) < 0)
        return -1;
    if (cox_live_screen_take(&watcher->screen, update))
        json_object_clear(watcher->printed);
    watcher->has_ended = cox_streq(cox_json_word(update, "state"), "ended");
    const json_t *lines = json_object_get(update, "series");
    for (size_t i = 0; !watcher->draws && i < json_array_size(lines); i++)
        print_line(watcher, json_array_get(lines, i));
    return 0;
}

static int read_updates(struct watcher *watcher, struct cox_error *err)
{
    struct cox_buf *input = &watcher->input;
    ssize_t size =
        cox_client_read(watcher->client, cox_buf_reserve(input, READ_BYTES), READ_BYTES, err);
    if (size <= 0)
        return size < 0 ? -1 : cox_fail(err, ECONNRESET, "the server has ended the stream");
    size_t searched = input->size;
    cox_buf_commit(input, (size_t)size);
    for (const char *end; (end = memchr(input->data + searched, '\n', input->size - searched));) {
        size_t length = (size_t)(end - input->data);
        json_t *update = length ? cox_json_parse(input->data, length, err) : NULL;
        int result = update ? take(watcher, update, err) : length ? -1 : 0;
        json_decref(update);
        if (result < 0)
            return -1;
        cox_buf_consume(input, length + 1);
        searched = 0;
    }
    return input->size < MOST_LINE_BYTES ? 0 : cox_fail(err, EPROTO, "an update is too long");
}

static bool has_quit(void)
{
    char keys[64];
    ssize_t count = read(STDIN_FILENO, keys, sizeof(keys));
    return count <= 0 || memchr(keys, 'q', (size_t)count) ||
           memchr(keys, CONTROL_C, (size_t)count) || memchr(keys, CONTROL_D, (size_t)count);
}

static int show(struct watcher *watcher, struct cox_error *err)
{
    if (watcher->draws && watcher->screen.head)
        paint(watcher);
    if (watcher->note_ms && cox_monotonic_ms() >= watcher->note_ms) {
        watcher->note_ms = 0;
        if (!watcher->draws && !watcher->has_ended && check_names(watcher, err) < 0)
            cox_print_note("%s", err->message);
    }
    return cox_print_flush(err);
}

/* Until the job ends or the user quits. */
static int stream(struct watcher *watcher, struct cox_error *err)
{
    struct cox_client *client = watcher->client;
    struct cox_buf path = {0};
    cox_route_job(&path, watcher->job, "live?follow=1&fps=5");
    int result = cox_client_begin(client, "GET", path.data, 0, err);
    cox_buf_free(&path);
    cox_buf_truncate(&watcher->input, 0);
    result = result < 0 ? -1 : cox_client_await(client, err);
    while (result >= 0 && !watcher->has_ended) {
        if (cox_client_buffered(client)) {
            result = read_updates(watcher, err);
            continue;
        }
        if (show(watcher, err) < 0)
            return -1;
        struct pollfd inputs[] = {{cox_client_fd(client), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        if (poll(inputs, watcher->has_keys ? 2 : 1, watcher->note_ms ? QUIET_MS : -1) <= 0)
            continue;
        if (inputs[1].revents && has_quit())
            return 0;
        if (inputs[0].revents)
            result = cox_client_receive(client, err);
    }
    return result < 0 ? -1 : show(watcher, err);
}

static void ignore_signal(int number)
{
    (void)number;
}

static int follow(struct watcher *watcher, struct cox_error *err)
{
    if (watcher->draws) {
        watcher->has_keys = cox_terminal_raw();
        sigaction(SIGWINCH,
                  &(struct sigaction){.sa_handler = ignore_signal, .sa_flags = SA_RESTART}, NULL);
        fputs("\033[H\033[2J", stdout);
    }
    watcher->note_ms = cox_monotonic_ms() + QUIET_MS;
    int result = 0;
    do
        result = stream(watcher, err);
    while (result < 0 && cox_client_should_repeat(watcher->client, err));
    cox_terminal_restore();
    return result == 0 && watcher->has_ended ? check_names(watcher, err) : result;
}

static int look_once(struct watcher *watcher, struct cox_error *err)
{
    json_t *update = cox_job_call(watcher->client, "GET", watcher->job, "live", NULL, err);
    watcher->draws |= watcher->json; /* so that no point is printed */
    int result = update ? take(watcher, update, err) : -1;
    if (result == 0 && (!watcher->json || *watcher->names))
        result = check_names(watcher, err);
    json_t *lines = json_object_get(update, "series");
    struct cox_buf text = {0};
    if (result == 0 && watcher->json) {
        for (size_t i = json_array_size(lines); i-- > 0;) {
            if (!cox_live_is_named(watcher->names, cox_json_word(json_array_get(lines, i), "name")))
                json_array_remove(lines, i);
        }
        cox_print_json(update);
    } else if (result == 0 && watcher->draws) {
        draw(watcher, &text);
        fputs(cox_buf_str(&text), stdout);
    }
    cox_buf_free(&text);
    json_decref(update);
    return result;
}

static int run_watch(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct watcher watcher = {.client = client,
                              .job = cox_job_pin(client, args->words[0], err),
                              .names = args->words + 1,
                              .json = cox_args_flag(args, "json"),
                              .log = cox_args_flag(args, "log"),
                              .printed = json_object()};
    watcher.draws = !watcher.json && isatty(STDOUT_FILENO) && !cox_streq(getenv("TERM"), "dumb");
    int result = !watcher.job                  ? -1
                 : cox_args_flag(args, "once") ? look_once(&watcher, err)
                                               : follow(&watcher, err);
    cox_live_screen_free(&watcher.screen);
    cox_buf_free(&watcher.input);
    json_decref(watcher.printed);
    free(watcher.job);
    return result;
}

const struct cox_command cox_live_commands[] = {
    {
        .name = "watch",
        .group = "Watching and steering a program",
        .summary = "show the series that a program publishes, as they come",
        .usage = "JOB [SERIES...]",
        .description =
            "It starts with their history, and ends when the job does. On a terminal it draws "
            "them under the job's progress and its ranks' load, and q leaves.\nElsewhere it prints "
            "a line for each point: the step, the seconds, the series and the value, parted by "
            "tabs, or with --json as an object. --once --json prints all that is known as one "
            "object.",
        .options =
            (const struct cox_option[]){
                {.name = "once", .help = "show what there is now, and do not follow"},
                {.name = "log", .help = "draw on a logarithmic scale"},
                {0}},
        .example = "cox watch last\ncox watch 7 residual --log\ncox watch 7 energy > energy.tsv",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = run_watch,
    },
    {0},
};
