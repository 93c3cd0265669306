#include "cli/top_screen.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_NAME_WIDTH = 11, MOST_NAMED_JOBS = 4 };

/* A quarter of a CPU is more than a system's own chores take. */
#define NOTABLE_CPUS 0.25

enum cell { NAME, CPU, OTHER, MEMORY, NET_IN, NET_OUT, DISK, REMARK, CELL_COUNT };

struct row {
    char *cells[CELL_COUNT];
    enum cox_colour colour;
    const char *group;
};

static struct row *add_row(struct cox_buf *rows, enum cox_colour colour)
{
    cox_buf_add(rows, &(struct row){.colour = colour}, sizeof(struct row));
    return (struct row *)(void *)(rows->data + rows->size) - 1;
}

/* In few columns: "512", "1.5K", "130M". NULL for NAN. */
static char *brief_size(double bytes, const char *per)
{
    const char *unit = "\0KMGTPE";
    if (isnan(bytes))
        return NULL;
    for (; fabs(bytes) >= 999.5 && unit[1]; unit++)
        bytes /= 1024;
    return cox_strdupf("%.*f%.1s%s", *unit && bytes < 9.95, bytes, unit, per);
}

static void set_readings(struct row *row, const json_t *owner)
{
    const json_t *readings = json_object_get(owner, "readings");
    double used = cox_json_real(readings, "cpu.used", NAN);
    double other = cox_json_real(readings, "cpu.other", NAN);
    if (!isnan(used))
        row->cells[CPU] = cox_strdupf("%.1f/%lld", used, (long long)cox_json_int(owner, "cpus", 0));
    if (!isnan(other))
        row->cells[OTHER] = cox_strdupf("%.1f", other);
    row->cells[MEMORY] = brief_size(cox_json_real(readings, "memory.used", NAN), "");
    row->cells[NET_IN] = brief_size(cox_json_real(readings, "network.in", NAN), "/s");
    row->cells[NET_OUT] = brief_size(cox_json_real(readings, "network.out", NAN), "/s");
    row->cells[DISK] = brief_size(cox_json_real(readings, "disk.read", NAN) +
                                      cox_json_real(readings, "disk.write", NAN),
                                  "/s");
}

static void name_job(struct cox_buf *text, const json_t *job)
{
    char *name = cox_json_dup(job, "name");
    char *user = cox_json_dup(job, "user");
    cox_buf_addf(text, "%.40s (%.32s)", name ? name : "", user ? user : "");
    free(name);
    free(user);
}

static void part(struct cox_buf *text)
{
    cox_buf_add_str(text, text->size ? ", " : "");
}

static void add_jobs(struct cox_buf *rows, const json_t *jobs)
{
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        struct row *row = add_row(rows, COX_PLAIN_TEXT);
        struct cox_buf text = {0};
        int64_t tasks = cox_json_int(job, "tasks", 0);
        name_job(&text, job);
        cox_buf_addf(&text, ", %lld task%s", (long long)tasks, cox_plural((uint64_t)tasks));
        row->cells[NAME] = cox_strdupf("    job %lld", (long long)cox_json_int(job, "id", 0));
        if (!isnan(cox_json_real(job, "cpu", NAN)))
            row->cells[CPU] = cox_strdupf("%.1f", cox_json_real(job, "cpu", 0));
        row->cells[MEMORY] = brief_size(cox_json_real(job, "memory_bytes", NAN), "");
        row->cells[REMARK] = cox_buf_take(&text);
    }
}

static void add_host(struct cox_buf *rows, const json_t *host, enum cox_top_depth depth)
{
    const char *state = cox_json_word(host, "state");
    const json_t *jobs = json_object_get(host, "jobs");
    bool old = cox_json_bool(host, "old");
    bool foreign =
        !old && cox_json_real(json_object_get(host, "readings"), "cpu.other", 0) >= NOTABLE_CPUS;
    struct cox_buf remark = {0};
    cox_buf_add_str(&remark, state && !cox_streq(state, "up") ? state : "");
    if (old) {
        part(&remark);
        cox_buf_addf(&remark, "read %s ago",
                     cox_duration_label((int64_t)cox_json_real(host, "age", 0) * 1000).text);
    }
    if (foreign) {
        part(&remark);
        cox_buf_add_str(&remark, "load not from cox");
    }
    for (size_t i = 0; depth < COX_TOP_JOBS && i < json_array_size(jobs) && i <= MOST_NAMED_JOBS;
         i++) {
        part(&remark);
        if (i < MOST_NAMED_JOBS) {
            cox_buf_addf(&remark, "%lld ",
                         (long long)cox_json_int(json_array_get(jobs, i), "id", 0));
            name_job(&remark, json_array_get(jobs, i));
        } else {
            cox_buf_addf(&remark, "%zu more", json_array_size(jobs) - i);
        }
    }
    struct row *row = add_row(rows, cox_streq(state, "down") ? COX_RED
                                    : old                    ? COX_DIM
                                    : foreign                ? COX_YELLOW
                                                             : COX_PLAIN_TEXT);
    const char *name = cox_json_word(host, "name");
    row->cells[NAME] = cox_strdupf("  %s", name ? name : "");
    row->cells[REMARK] = cox_buf_take(&remark);
    set_readings(row, host);
    if (depth == COX_TOP_JOBS)
        add_jobs(rows, jobs);
}

static void add_switch(struct cox_buf *rows, const json_t *group, enum cox_top_depth depth)
{
    const json_t *hosts = json_object_get(group, "hosts");
    struct row *row = add_row(rows, COX_BOLD);
    row->group = cox_json_word(group, "name");
    row->cells[NAME] = cox_json_dup(group, "name");
    row->cells[REMARK] = cox_strdupf(
        "%lld of %zu up", (long long)cox_json_int(group, "hosts_up", 0), json_array_size(hosts));
    set_readings(row, group);
    for (size_t i = 0; depth > COX_TOP_SWITCHES && i < json_array_size(hosts); i++)
        add_host(rows, json_array_get(hosts, i), depth);
}

/* Takes `text`. */
static void add_line(struct cox_top_screen *screen, char *text, enum cox_colour colour,
                     const char *group)
{
    screen->lines = cox_realloc(screen->lines, screen->count + 1, sizeof(*screen->lines));
    screen->lines[screen->count++] = (struct cox_top_line){text, colour, group};
}

static void lay_out(struct cox_top_screen *screen, struct row *rows, size_t count)
{
    size_t widths[CELL_COUNT] = {LEAST_NAME_WIDTH, 7, 5, 6, 7, 7, 6};
    for (struct row *row = rows; row < rows + count; row++) {
        for (size_t i = 0; i < CELL_COUNT; i++) {
            char *raw = row->cells[i];
            row->cells[i] = cox_text_escaped(raw ? raw : "");
            widths[i] = COX_MAX(widths[i], cox_terminal_width(row->cells[i]));
            free(raw);
        }
    }
    for (struct row *row = rows; row < rows + count; row++) {
        struct cox_buf text = {0};
        for (size_t i = 0; i < CELL_COUNT; i++) {
            int gap = (int)(widths[i] - cox_terminal_width(row->cells[i]));
            if (i == NAME)
                cox_buf_addf(&text, "%s%*s", row->cells[i], gap, "");
            else
                cox_buf_addf(&text, " %*s%s", i == REMARK ? 1 : gap, "", row->cells[i]);
            free(row->cells[i]);
        }
        while (text.size && text.data[text.size - 1] == ' ')
            cox_buf_truncate(&text, text.size - 1);
        add_line(screen, cox_buf_take(&text), row->colour, row->group);
    }
}

static void add_sum(struct cox_top_screen *screen, const json_t *sum)
{
    const char *unit = cox_json_word(sum, "unit");
    const char *place = cox_json_word(sum, cox_json_word(sum, "switch") ? "switch" : "pool");
    double value = cox_json_real(sum, "value", 0);
    int64_t hosts = cox_json_int(sum, "hosts", 0);
    char *shown = unit && cox_starts_with(unit, "bytes")
                      ? brief_size(value, unit + strlen("bytes"))
                      : cox_strdupf("%.6g%s%s", value, unit && *unit ? " " : "", unit ? unit : "");
    char *text = cox_strdupf("%s of %s: %s, from %lld host%s", cox_json_word(sum, "name"),
                             place ? place : "the grid", shown, (long long)hosts,
                             cox_plural((uint64_t)hosts));
    add_line(screen, cox_text_escaped(text), COX_CYAN, NULL);
    free(text);
    free(shown);
}

struct cox_top_screen cox_top_draw(const json_t *top, enum cox_top_depth depth)
{
    static const char *const titles[CELL_COUNT] = {"SWITCH/HOST", "CPUS",    "OTHER", "MEMORY",
                                                   "NET IN",      "NET OUT", "DISK",  "JOBS"};
    struct cox_buf rows = {0};
    struct row *heading = add_row(&rows, COX_DIM);
    for (size_t i = 0; i < CELL_COUNT; i++)
        heading->cells[i] = cox_strdup(titles[i]);
    const json_t *switches = json_object_get(top, "switches");
    for (size_t i = 0; i < json_array_size(switches); i++)
        add_switch(&rows, json_array_get(switches, i), depth);
    struct cox_top_screen screen = {0};
    lay_out(&screen, (void *)rows.data, rows.size / sizeof(struct row));
    cox_buf_free(&rows);
    const json_t *sums = json_object_get(top, "sums");
    for (size_t i = 0; i < json_array_size(sums); i++)
        add_sum(&screen, json_array_get(sums, i));
    return screen;
}

void cox_top_screen_free(struct cox_top_screen *screen)
{
    for (size_t i = 0; i < screen->count; i++)
        free(screen->lines[i].text);
    free(screen->lines);
    *screen = (struct cox_top_screen){0};
}
