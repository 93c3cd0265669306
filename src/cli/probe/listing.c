#include "cli/probe/listing.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/route.h"
#include "cli/table.h"

#include <stdlib.h>
#include <time.h>

/* The page after `previous`, which is NULL for the first. */
static json_t *fetch_page(const struct cox_job_path *remote, const json_t *previous,
                          struct cox_error *err)
{
    const json_t *entries = json_object_get(previous, "entries");
    char *after = cox_json_dup(json_array_get(entries, json_array_size(entries) - 1), "name");
    struct cox_buf route = cox_job_path_route(remote, "files");
    cox_route_param(&route, "after", after);
    free(after);
    return cox_route_get(remote->client, &route, err);
}

json_t *cox_listing_fetch(const struct cox_job_path *remote, struct cox_error *err)
{
    json_t *listing = fetch_page(remote, NULL, err);
    while (cox_json_bool(listing, "truncated")) {
        json_t *page = fetch_page(remote, listing, err);
        if (!page) {
            json_decref(listing);
            return NULL;
        }
        json_array_extend(json_object_get(listing, "entries"), json_object_get(page, "entries"));
        cox_json_set_bool(listing, "truncated", cox_json_bool(page, "truncated"));
        json_decref(page);
    }
    return listing;
}

static bool has_type(const json_t *entry, const char *type)
{
    return cox_streq(cox_json_word(entry, "type"), type);
}

static struct cox_label mode_label(const json_t *entry)
{
    struct cox_label label = {"-rwxrwxrwx"};
    int64_t mode = cox_json_int(entry, "mode", 0);
    for (int bit = 0; bit < 9; bit++) {
        if (!(mode >> bit & 1))
            label.text[9 - bit] = '-';
    }
    if (!has_type(entry, "file"))
        label.text[0] = "?dl"[has_type(entry, "dir") + 2 * has_type(entry, "link")];
    return label;
}

static enum cox_colour name_colour(const json_t *entry)
{
    if (has_type(entry, "link"))
        return COX_CYAN;
    return has_type(entry, "dir") ? COX_BOLD : COX_PLAIN_TEXT;
}

static void add_row(struct cox_table *table, const json_t *entry, enum cox_listing_style style)
{
    char *name = cox_json_dup(entry, "name");
    char *target = style == COX_LIST_LONG ? cox_json_dup(entry, "target") : NULL;
    if (style == COX_LIST_LONG) {
        cox_table_add(table, COX_DIM, "%s", mode_label(entry).text);
        cox_table_add(table, COX_PLAIN_TEXT, "%s",
                      has_type(entry, "file") ? cox_size_label(cox_json_int(entry, "size", 0)).text
                                              : "-");
        cox_table_add(table, COX_PLAIN_TEXT, "%s",
                      cox_time_label(cox_json_real(entry, "modified_at", 0)).text);
    }
    cox_table_add(table, name_colour(entry), "%s%s%s%s", name ? name : "",
                  style == COX_LIST_LONG && has_type(entry, "dir") ? "/" : "", target ? " -> " : "",
                  target ? target : "");
    free(target);
    free(name);
}

int cox_listing_print(const struct cox_job_path *remote, enum cox_listing_style style,
                      struct cox_error *err)
{
    static const struct cox_column columns[] = {{0}, {.right = true}, {.right = true}, {0}};
    struct cox_table *table =
        cox_table_create(columns, style == COX_LIST_LONG ? COX_COUNT(columns) : 1);
    json_t *page = NULL;
    do {
        json_t *next = fetch_page(remote, page, err);
        json_decref(page);
        page = next;
        const json_t *entries = json_object_get(page, "entries");
        for (size_t i = 0; i < json_array_size(entries); i++)
            add_row(table, json_array_get(entries, i), style);
        cox_table_flush(table);
    } while (cox_json_bool(page, "truncated"));
    cox_table_finish(table);
    int result = page ? 0 : -1;
    json_decref(page);
    return result;
}

static void add_fact(struct cox_table *table, const char *label, const json_t *entry)
{
    if (!json_is_string(json_object_get(entry, label)))
        return;
    cox_table_add(table, COX_DIM, "%s", label);
    cox_table_add_field(table, COX_PLAIN_TEXT, entry, label);
}

void cox_entry_print(const json_t *entry)
{
    static const struct cox_column columns[] = {{0}, {0}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    add_fact(table, "path", entry);
    add_fact(table, "type", entry);
    add_fact(table, "target", entry);
    long long size = cox_json_int(entry, "size", 0);
    cox_table_add(table, COX_DIM, "size");
    if (size < 1024)
        cox_table_add(table, COX_PLAIN_TEXT, "%lld byte%s", size, cox_plural((uint64_t)size));
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%lld bytes (%s)", size, cox_size_label(size).text);
    cox_table_add(table, COX_DIM, "mode");
    cox_table_add(table, COX_PLAIN_TEXT, "%s (%04o)", mode_label(entry).text,
                  (unsigned)cox_json_int(entry, "mode", 0));
    char when[64] = "";
    struct tm parts;
    if (localtime_r(&(time_t){(time_t)cox_json_real(entry, "modified_at", 0)}, &parts))
        strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S %z", &parts);
    cox_table_add(table, COX_DIM, "modified");
    cox_table_add(table, COX_PLAIN_TEXT, "%s", when);
    cox_table_finish(table);
}
