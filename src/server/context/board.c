#include "server/context/board.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "store/attributes.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Events come further and further apart, so that a day of setting logs about a thousand. */
enum { LINE_COUNT = 64, FIRST_EVENT_GAP_MS = 1000, EVENT_GAP_GROWTH_MS = 100 };

struct cox_board {
    struct cox_job *root;
    void *tree; /* of struct cox_attribute, each with its own name and value */
    size_t count, bytes;
    struct cox_ask_line lines[LINE_COUNT];
    struct cox_waiter stored;
    struct cox_timer *quiet;            /* set while no event may be logged */
    const struct cox_attribute *untold; /* the latest change since the last event, or NULL */
    int64_t event_count;
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct cox_attribute *)left)->name,
                  ((const struct cox_attribute *)right)->name);
}

static struct cox_attribute *find(const struct cox_board *board, const char *name)
{
    struct cox_attribute **found =
        tfind(&(struct cox_attribute){.name = name}, &board->tree, compare_names);
    return found ? *found : NULL;
}

const struct cox_attribute *cox_board_get(const struct cox_board *board, const char *name)
{
    return find(board, name);
}

static void remember(void *arg, const struct cox_attribute *news)
{
    struct cox_board *board = arg;
    struct cox_attribute *attribute = find(board, news->name);
    if (!attribute) {
        attribute = cox_alloc(1, sizeof(*attribute));
        attribute->name = cox_strdup(news->name);
        if (!tsearch(attribute, &board->tree, compare_names))
            abort(); /* out of memory, as in base/mem.h */
        board->count++;
        board->bytes += strlen(news->name);
    }
    board->bytes += news->value_size - attribute->size;
    free((char *)attribute->value);
    attribute->value = cox_memdup(news->value, news->value_size);
    attribute->size = attribute->value_size = news->value_size;
    attribute->version = news->version;
    attribute->task = news->task;
    attribute->time_us = news->time_us;
}

static void log_change(void *arg)
{
    struct cox_board *board = arg;
    if (!board->untold || cox_timer_is_set(board->quiet))
        return;
    char *text = cox_strdupf("the attribute '%s' was set", board->untold->name);
    cox_job_event(board->root, "action", board->untold->task, text);
    free(text);
    board->untold = NULL;
    cox_timer_set(board->quiet, FIRST_EVENT_GAP_MS + EVENT_GAP_GROWTH_MS * board->event_count++);
}

static void on_stored(void *arg)
{
    const struct cox_board *board = arg;
    cox_watches_wake(board->root->server, board->root->record.id);
}

struct cox_board *cox_board_of(struct cox_job *root)
{
    if (root->board)
        return root->board;
    struct cox_board *board = root->board = cox_alloc(1, sizeof(*board));
    *board = (struct cox_board){.root = root, .stored = {.run = on_stored, .arg = board}};
    board->quiet = cox_timer_create(root->server->base, log_change, board);
    for (size_t i = 0; i < LINE_COUNT; i++)
        TAILQ_INIT(&board->lines[i]);
    cox_store_scan_attributes(root->server->store, root->record.id, NULL, remember, board);
    return board;
}

static void forget(void *arg)
{
    struct cox_attribute *attribute = arg;
    free((char *)attribute->name);
    free((char *)attribute->value);
    free(attribute);
}

void cox_board_destroy(struct cox_board *board)
{
    if (!board)
        return;
    for (size_t i = 0; i < LINE_COUNT; i++)
        cox_ask_line_disband(&board->lines[i]);
    cox_waiter_cancel(&board->stored);
    cox_timer_destroy(board->quiet);
    tdestroy(board->tree, forget);
    free(board);
}

struct cox_ask_line *cox_board_line(struct cox_board *board, const char *name)
{
    return &board->lines[cox_text_hash(name) % LINE_COUNT];
}

static bool meets(const struct cox_attribute *attribute, const struct cox_expectation *expected)
{
    if (expected->version >= 0)
        return expected->version == (attribute ? attribute->version : 0);
    return attribute && attribute->size == expected->value.size &&
           memcmp(attribute->value, expected->value.data, attribute->size) == 0;
}

static int check_room(const struct cox_board *board, const struct cox_attribute *old,
                      const struct cox_attribute *news, struct cox_error *err)
{
    size_t bytes = board->bytes + news->size + (old ? -old->size : strlen(news->name));
    if ((old || board->count < COX_MAX_ATTRIBUTES) && bytes <= COX_MAX_ATTRIBUTES_BYTES)
        return 0;
    cox_fail(err, EDQUOT,
             "job %lld has no room for '%s': the limit is %d attributes, of %d MiB in all",
             (long long)board->root->record.id, news->name, COX_MAX_ATTRIBUTES,
             COX_MAX_ATTRIBUTES_BYTES >> 20);
    return cox_error_hint(err, "use a name again, set large values to nothing, or use files");
}

int cox_board_set(struct cox_board *board, const char *name, struct cox_ask_bytes value,
                  int64_t task, const struct cox_expectation *expected, struct cox_error *err)
{
    struct cox_store *store = board->root->server->store;
    if (cox_attribute_check_name(name, err) < 0 || cox_attribute_check_size(value.size, err) < 0)
        return -1;
    const struct cox_attribute *old = find(board, name);
    if (expected && !meets(old, expected))
        return 0;
    struct cox_attribute news = {.name = name,
                                 .version = old ? old->version + 1 : 1,
                                 .task = task,
                                 .time_us = cox_wall_us(),
                                 .size = value.size,
                                 .value = value.data,
                                 .value_size = value.size};
    if (check_room(board, old, &news, err) < 0)
        return -1;
    remember(board, &news);
    cox_store_put_attribute(store, board->root->record.id, &news);
    cox_store_when_committed(store, &board->stored);
    cox_ask_line_wake(cox_board_line(board, name));
    board->untold = find(board, name);
    log_change(board);
    return 1;
}
