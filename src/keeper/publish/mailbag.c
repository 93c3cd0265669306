#include "keeper/publish/mailbag.h"

#include "base/mem.h"
#include "model/live.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum {
    MOST_KEPT = 1024,
    MOST_KEPT_BYTES = 4 << 20,
    MOST_OPEN = 1024,
    MOST_OPEN_BYTES = 32 << 20,
    SIZE_BYTES = 8 /* what an entry of `sizes` counts for */
};

struct letter {
    TAILQ_ENTRY(letter) link;
    uint32_t subject;
    int64_t serial;
    size_t size;
    json_t *json;
};

struct piece {
    char *data; /* NULL until it has come */
    uint32_t size;
};

struct gathering {
    TAILQ_ENTRY(gathering) link;
    const char *tag;
    struct cox_board_message head; /* with the size of all */
    size_t weight_bytes;
    struct piece pieces[];
};

struct cox_mailbag {
    struct cox_scene *scene;
    TAILQ_HEAD(, letter) letters;
    TAILQ_HEAD(, gathering) gatherings;
    size_t kept, kept_bytes, open, open_bytes;
    int64_t number;
    bool overflowed;
    struct {
        size_t kept;
        int64_t highest_turn;
    } tags[COX_BOARD_SUBJECTS];
};

json_t *cox_live_base64(const void *data, size_t size)
{
    unsigned char *text = cox_alloc(size / 3 * 4 + 5, 1);
    int length = size ? EVP_EncodeBlock(text, data, (int)size) : 0;
    json_t *json = json_stringn_nocheck((char *)text, (size_t)length);
    free(text);
    return json;
}

struct cox_mailbag *cox_mailbag_create(struct cox_scene *scene)
{
    struct cox_mailbag *bag = cox_alloc(1, sizeof(*bag));
    bag->scene = scene;
    TAILQ_INIT(&bag->letters);
    TAILQ_INIT(&bag->gatherings);
    return bag;
}

static void drop_letter(struct cox_mailbag *bag, struct letter *letter)
{
    TAILQ_REMOVE(&bag->letters, letter, link);
    bag->kept--;
    bag->kept_bytes -= letter->size;
    bag->tags[letter->subject].kept--;
    json_decref(letter->json);
    free(letter);
}

static void drop_gathering(struct cox_mailbag *bag, struct gathering *gathering)
{
    TAILQ_REMOVE(&bag->gatherings, gathering, link);
    bag->open--;
    bag->open_bytes -= gathering->weight_bytes;
    for (uint32_t rank = 0; rank < bag->scene->ranks; rank++)
        free(gathering->pieces[rank].data);
    free(gathering);
}

void cox_mailbag_destroy(struct cox_mailbag *bag)
{
    if (!bag)
        return;
    for (struct letter *letter = TAILQ_FIRST(&bag->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        drop_letter(bag, letter);
    }
    for (struct gathering *one = TAILQ_FIRST(&bag->gatherings), *next; one; one = next) {
        next = TAILQ_NEXT(one, link);
        drop_gathering(bag, one);
    }
    free(bag);
}

static void trim(struct cox_mailbag *bag, size_t least_of_tag)
{
    for (struct letter *letter = TAILQ_FIRST(&bag->letters), *next;
         letter && (bag->kept > MOST_KEPT || bag->kept_bytes > MOST_KEPT_BYTES); letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (next && bag->tags[letter->subject].kept > least_of_tag)
            drop_letter(bag, letter);
    }
}

/* Takes `origin`, which has the message's `rank` and `sizes`. */
static void keep(struct cox_mailbag *bag, const char *tag, struct cox_board_message head,
                 const char *data, json_t *origin)
{
    struct cox_scene *scene = bag->scene;
    struct letter *letter = cox_alloc(1, sizeof(*letter));
    letter->subject = head.subject;
    letter->serial = ++scene->serial;
    letter->size = head.size + SIZE_BYTES * json_array_size(json_object_get(origin, "sizes"));
    letter->json = json_pack("{s:s, s:I, s:I, s:f, s:o}", "tag", tag, "number",
                             (json_int_t)++bag->number, "step", (json_int_t)head.step, "time",
                             round(cox_scene_seconds(scene, scene->now_ns) * 1e3) / 1e3, "data",
                             cox_live_base64(data, head.size));
    json_object_update_new(letter->json, origin);
    TAILQ_INSERT_TAIL(&bag->letters, letter, link);
    bag->kept++;
    bag->kept_bytes += letter->size;
    bag->tags[head.subject].kept++;
    trim(bag, 1);
    trim(bag, 0);
}

static bool takes_part(const struct cox_scene *scene, uint32_t rank)
{
    return !scene->standings[rank].opted_out || scene->opted_out == scene->ranks;
}

/* A rank's turns come in order, so one that it has passed over can never be complete. */
static struct gathering *find_gathering(struct cox_mailbag *bag, uint32_t rank,
                                        struct cox_board_message head)
{
    for (struct gathering *one = TAILQ_FIRST(&bag->gatherings), *next; one; one = next) {
        next = TAILQ_NEXT(one, link);
        if (one->head.subject != head.subject || one->pieces[rank].data)
            continue;
        if (one->head.turn >= head.turn)
            return one->head.turn == head.turn ? one : NULL;
        drop_gathering(bag, one);
    }
    return NULL;
}

static struct gathering *begin_gathering(struct cox_mailbag *bag, const char *tag,
                                         struct cox_board_message head)
{
    int64_t *highest_turn = &bag->tags[head.subject].highest_turn;
    if (head.turn <= *highest_turn)
        return NULL;
    *highest_turn = head.turn;
    size_t size = sizeof(struct gathering) + bag->scene->ranks * sizeof(struct piece);
    if (bag->open == MOST_OPEN || bag->open_bytes + size + head.size > MOST_OPEN_BYTES / 2)
        return NULL;
    struct gathering *gathering = cox_alloc(1, size);
    head.size = 0;
    *gathering = (struct gathering){.tag = tag, .head = head, .weight_bytes = size};
    TAILQ_INSERT_TAIL(&bag->gatherings, gathering, link);
    bag->open++;
    bag->open_bytes += size;
    return gathering;
}

void cox_mailbag_take(struct cox_mailbag *bag, const char *tag, uint32_t rank,
                      struct cox_board_message head, const char *data)
{
    if (!head.turn) {
        keep(bag, tag, head, data, json_pack("{s:I, s:n}", "rank", (json_int_t)rank, "sizes"));
        return;
    }
    if (bag->scene->standings[rank].opted_out && bag->scene->has_stepped)
        return;
    struct gathering *gathering = find_gathering(bag, rank, head);
    if (!gathering && !(gathering = begin_gathering(bag, tag, head)))
        return;
    bool is_too_large = gathering->head.size + head.size > MOST_KEPT_BYTES;
    bag->overflowed |= is_too_large;
    if (is_too_large || bag->open_bytes + head.size > MOST_OPEN_BYTES) {
        drop_gathering(bag, gathering);
        return;
    }
    gathering->pieces[rank] = (struct piece){cox_memdup(data, head.size), head.size};
    gathering->head.size += head.size;
    gathering->weight_bytes += head.size;
    bag->open_bytes += head.size;
}

static bool is_complete(const struct cox_scene *scene, const struct gathering *gathering)
{
    for (uint32_t rank = 0; rank < scene->ranks; rank++) {
        if (!gathering->pieces[rank].data && takes_part(scene, rank))
            return false;
    }
    return true;
}

static void join(struct cox_mailbag *bag, const struct gathering *gathering)
{
    struct cox_buf all = {0};
    json_t *sizes = json_array();
    for (const struct piece *piece = gathering->pieces;
         piece < gathering->pieces + bag->scene->ranks; piece++) {
        if (piece->size)
            cox_buf_add(&all, piece->data, piece->size);
        json_array_append_new(sizes, json_integer(piece->size));
    }
    keep(bag, gathering->tag, gathering->head, all.data,
         json_pack("{s:n, s:o}", "rank", "sizes", sizes));
    cox_buf_free(&all);
}

bool cox_mailbag_settle(struct cox_mailbag *bag)
{
    for (struct gathering *one = TAILQ_FIRST(&bag->gatherings), *next; one; one = next) {
        next = TAILQ_NEXT(one, link);
        if (!is_complete(bag->scene, one))
            continue;
        join(bag, one);
        drop_gathering(bag, one);
    }
    return !bag->overflowed;
}

json_t *cox_mailbag_describe(const struct cox_mailbag *bag, const json_t *request, int64_t after)
{
    json_t *messages = json_array();
    const struct letter *letter = NULL;
    TAILQ_FOREACH (letter, &bag->letters, link) {
        if (letter->serial > after &&
            (!request || cox_live_lists(request, "tags", cox_json_word(letter->json, "tag"))))
            json_array_append(messages, letter->json);
    }
    return messages;
}
