#include "keeper/publish/gallery.h"

#include "base/mem.h"
#include "keeper/publish/picture.h"
#include "model/live.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_EXHIBITS = 32,
    MOST_KEPT_BYTES = 48 << 20,
    MOST_UPDATE_BYTES = 16 << 20, /* of one update's pictures, so that all of it fits in a frame */
    TILE_BYTES = 256,
    MOST_PIXELS = 1 << 20,
    MOST_VALUES = 1 << 21,
    MOST_PARTICLES = 1 << 17
};

/* What makes two views the same. It has no padding. */
struct key {
    char name[COX_BOARD_NAME_SIZE];
    double region[4];
    int32_t of_particles, width, height, bits;
};

struct exhibit {
    struct key key;
    bool is_wanted, is_in_round, is_rough;
    int64_t wished_ns, gap_ns, began_ns, drawn_ns; /* the last is when its frame's round began */
    double bounds[4];
    uint32_t level;
    struct cox_picture picture;
    json_t *frame;
    size_t frame_bytes;
    int64_t serial;
    uint64_t checksum;
};

struct cox_gallery {
    struct cox_scene *scene;
    struct exhibit *exhibits[MOST_EXHIBITS];
    size_t count;
    uint32_t round;
    struct exhibit *drawn[COX_BOARD_VIEWS];
    size_t drawn_count;
    bool has_begun_to_fill;
};

static const double nowhere[4] = {INFINITY, INFINITY, -INFINITY, -INFINITY};
static const char *const lists[] = {"fields", "particles"};

struct cox_gallery *cox_gallery_create(struct cox_scene *scene)
{
    struct cox_gallery *gallery = cox_alloc(1, sizeof(*gallery));
    gallery->scene = scene;
    return gallery;
}

static void drop(struct cox_gallery *gallery, size_t index)
{
    struct exhibit *exhibit = gallery->exhibits[index];
    gallery->exhibits[index] = gallery->exhibits[--gallery->count];
    cox_picture_clear(&exhibit->picture);
    json_decref(exhibit->frame);
    free(exhibit);
}

void cox_gallery_destroy(struct cox_gallery *gallery)
{
    while (gallery && gallery->count)
        drop(gallery, 0);
    free(gallery);
}

static int32_t number_within(const json_t *request, const char *field, int64_t most)
{
    int64_t number = cox_json_int(request, field, most);
    return (int32_t)COX_MAX(COX_MIN(number, most), 1);
}

static size_t read_keys(const json_t *request, struct key keys[COX_LIVE_MOST_PICTURES])
{
    struct key key = {.region = {-INFINITY, -INFINITY, INFINITY, INFINITY},
                      .width = number_within(request, "width", COX_LIVE_MOST_SIDE),
                      .height = number_within(request, "height", COX_LIVE_MOST_SIDE),
                      .bits = cox_json_int(request, "bits", 8) == 8 ? 8 : 32};
    const json_t *region = json_object_get(request, "region");
    for (size_t i = 0; json_array_size(region) == 4 && i < 4; i++)
        key.region[i] = json_number_value(json_array_get(region, i));
    size_t count = 0;
    for (; key.of_particles < 2; key.of_particles++) {
        const json_t *names = json_object_get(request, lists[key.of_particles]);
        for (size_t i = 0; i < json_array_size(names) && count < COX_LIVE_MOST_PICTURES; i++) {
            const char *name = json_string_value(json_array_get(names, i));
            keys[count] = key;
            snprintf(keys[count++].name, sizeof(key.name), "%s", name ? name : "");
        }
    }
    return count;
}

static struct exhibit *find(const struct cox_gallery *gallery, const struct key *key)
{
    for (size_t i = 0; i < gallery->count; i++) {
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c) */
        if (memcmp(&gallery->exhibits[i]->key, key, sizeof(*key)) == 0)
            return gallery->exhibits[i];
    }
    return NULL;
}

static bool shows_same(const struct key *a, const struct key *b)
{
    return a->of_particles == b->of_particles && strcmp(a->name, b->name) == 0;
}

/* There are more exhibits than a round has, so one can always go. */
static void make_room(struct cox_gallery *gallery)
{
    for (;;) {
        size_t oldest = gallery->count;
        size_t kept_bytes = 0;
        for (size_t i = 0; i < gallery->count; i++) {
            const struct exhibit *exhibit = gallery->exhibits[i];
            kept_bytes += exhibit->frame_bytes;
            if (!exhibit->is_in_round &&
                (oldest == gallery->count ||
                 exhibit->wished_ns < gallery->exhibits[oldest]->wished_ns))
                oldest = i;
        }
        if (oldest == gallery->count ||
            (gallery->count < MOST_EXHIBITS && kept_bytes <= MOST_KEPT_BYTES))
            return;
        drop(gallery, oldest);
    }
}

static struct exhibit *add(struct cox_gallery *gallery, const struct key *key)
{
    struct exhibit *exhibit = cox_alloc(1, sizeof(*exhibit));
    exhibit->key = *key;
    exhibit->picture = (struct cox_picture){
        key->of_particles, .most_values = key->of_particles ? MOST_PARTICLES : MOST_VALUES};
    memcpy(exhibit->bounds, nowhere, sizeof(nowhere));
    for (size_t i = 0; i < gallery->count; i++) {
        if (gallery->exhibits[i]->frame && shows_same(&gallery->exhibits[i]->key, key))
            memcpy(exhibit->bounds, gallery->exhibits[i]->bounds, sizeof(exhibit->bounds));
    }
    make_room(gallery);
    return gallery->exhibits[gallery->count++] = exhibit;
}

static bool is_published(const struct cox_scene *scene, const struct key *key)
{
    return cox_scene_subject(scene, key->name,
                             key->of_particles ? COX_SUBJECT_PARTICLES : COX_SUBJECT_FIELD) != NULL;
}

void cox_gallery_wish(struct cox_gallery *gallery, const json_t *request)
{
    struct key keys[COX_LIVE_MOST_PICTURES];
    /* A little less than the viewer's own, so that its calls set the pace. */
    int64_t gap_ns = 900000000 / number_within(request, "fps", COX_LIVE_MOST_FPS);
    for (size_t i = 0, count = read_keys(request, keys); i < count; i++) {
        if (!is_published(gallery->scene, &keys[i]))
            continue;
        struct exhibit *exhibit = find(gallery, &keys[i]);
        exhibit = exhibit ? exhibit : add(gallery, &keys[i]);
        exhibit->gap_ns = exhibit->is_wanted ? COX_MIN(exhibit->gap_ns, gap_ns) : gap_ns;
        exhibit->is_wanted = true;
        exhibit->wished_ns = gallery->scene->now_ns;
    }
}

static int64_t due_ns(const struct exhibit *exhibit)
{
    if (!exhibit->is_wanted || exhibit->is_in_round)
        return INT64_MAX;
    return exhibit->began_ns && !exhibit->is_rough ? exhibit->began_ns + exhibit->gap_ns : 0;
}

int64_t cox_gallery_due_ns(const struct cox_gallery *gallery)
{
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < gallery->count && gallery->drawn_count < COX_BOARD_VIEWS; i++)
        earliest = COX_MIN(earliest, due_ns(gallery->exhibits[i]));
    return earliest;
}

static struct cox_board_view view_of(const struct exhibit *exhibit)
{
    const struct key *key = &exhibit->key;
    struct cox_board_view view = {.level = exhibit->level};
    memcpy(view.name, key->name, sizeof(view.name));
    memcpy(view.region, key->region, sizeof(view.region));
    const double *shown = isfinite(key->region[0]) ? key->region : exhibit->bounds;
    double coarsening = COX_MAX(sqrt((double)key->width * key->height / MOST_PIXELS), 1);
    if (key->of_particles) {
        view.pixel[0] = view.pixel[1] = exhibit->frame != NULL;
    } else if (isfinite(shown[0])) {
        view.pixel[0] = (shown[2] - shown[0]) / key->width * coarsening;
        view.pixel[1] = (shown[3] - shown[1]) / key->height * coarsening;
    }
    return view;
}

size_t cox_gallery_begin(struct cox_gallery *gallery, uint32_t round,
                         struct cox_board_view views[COX_BOARD_VIEWS])
{
    int64_t now_ns = gallery->scene->now_ns;
    for (int64_t earliest; (earliest = cox_gallery_due_ns(gallery)) <= now_ns;) {
        size_t i = 0;
        while (due_ns(gallery->exhibits[i]) != earliest)
            i++;
        gallery->exhibits[i]->is_in_round = true;
        gallery->drawn[gallery->drawn_count++] = gallery->exhibits[i];
    }
    for (size_t i = 0; i < gallery->drawn_count; i++) {
        struct exhibit *exhibit = gallery->drawn[i];
        exhibit->is_wanted = false;
        exhibit->began_ns = now_ns;
        cox_picture_clear(&exhibit->picture);
        views[i] = view_of(exhibit);
    }
    gallery->round = round;
    gallery->has_begun_to_fill = false;
    return gallery->drawn_count;
}

/* Of a stale canvas, the first view that it has of the name stands in for the one that is wanted.
 * Returns whether all of it could be used. */
static bool take_drawings(const struct cox_gallery *gallery, size_t index, uint32_t rank,
                          const struct cox_news_picture *head, struct cox_reader canvas)
{
    struct exhibit *exhibit = gallery->drawn[index];
    int64_t view = head->is_stale ? -1 : (int64_t)index;
    bool is_whole = !head->is_partial;
    for (struct cox_board_drawing drawing; cox_news_read(&canvas, &drawing, sizeof(drawing));) {
        const struct cox_subject *subject =
            cox_scene_subject_of(gallery->scene, rank, drawing.subject);
        bool of_particles = subject && subject->kind == COX_SUBJECT_PARTICLES;
        uint64_t size = (cox_drawing_size(&drawing, of_particles) + 7) / 8 * 8;
        if (!subject || size > canvas.size)
            return false;
        if (of_particles == exhibit->key.of_particles &&
            strcmp(subject->name, exhibit->key.name) == 0 && (view < 0 || view == drawing.view)) {
            view = drawing.view;
            drawing.rough = drawing.rough && !head->is_stale;
            is_whole &= cox_picture_add(&exhibit->picture, rank, head->step, &drawing, canvas.data);
        }
        canvas.data += size;
        canvas.size -= size;
    }
    return is_whole;
}

void cox_gallery_take(struct cox_gallery *gallery, uint32_t rank, const char *data, size_t size)
{
    struct cox_reader reader = {data, size, false};
    struct cox_news_picture head;
    if (!cox_news_read(&reader, &head, sizeof(head)) || head.round != gallery->round)
        return;
    head.step = cox_scene_step(head.step);
    gallery->has_begun_to_fill = true;
    for (size_t i = 0; i < gallery->drawn_count; i++)
        gallery->drawn[i]->picture.missing += !take_drawings(gallery, i, rank, &head, reader);
}

bool cox_gallery_has_begun_to_fill(const struct cox_gallery *gallery)
{
    return gallery->has_begun_to_fill;
}

static void hang(struct cox_scene *scene, struct exhibit *exhibit)
{
    const struct cox_picture *picture = &exhibit->picture;
    uint64_t checksum = cox_picture_checksum(picture);
    exhibit->drawn_ns = exhibit->began_ns;
    exhibit->is_wanted |= picture->is_rough && !exhibit->is_rough;
    exhibit->is_rough = picture->is_rough;
    for (exhibit->level = 0; picture->in_view >> exhibit->level > COX_SHOWN_PARTICLES;)
        exhibit->level++;
    if (exhibit->frame && checksum == exhibit->checksum)
        return;
    if (!picture->of_particles && !picture->missing)
        memcpy(exhibit->bounds, nowhere, sizeof(nowhere));
    cox_picture_measure(picture, exhibit->bounds);
    json_decref(exhibit->frame);
    exhibit->frame = cox_picture_render(picture, exhibit->bounds, exhibit->key.bits);
    cox_json_set_str(exhibit->frame, "name", exhibit->key.name);
    exhibit->frame_bytes = json_string_length(json_object_get(exhibit->frame, "data")) +
                           TILE_BYTES * json_array_size(json_object_get(exhibit->frame, "tiles"));
    exhibit->checksum = checksum;
    exhibit->serial = ++scene->serial;
}

void cox_gallery_end(struct cox_gallery *gallery, uint32_t unheard_ranks)
{
    for (size_t i = 0; i < gallery->drawn_count; i++) {
        struct exhibit *exhibit = gallery->drawn[i];
        exhibit->picture.missing += unheard_ranks;
        if (exhibit->picture.heads.size)
            hang(gallery->scene, exhibit);
        else
            exhibit->is_rough = false;
        cox_picture_clear(&exhibit->picture);
        exhibit->is_in_round = false;
    }
    gallery->drawn_count = 0;
    gallery->has_begun_to_fill = false;
}

bool cox_gallery_is_fresh(const struct cox_gallery *gallery, const json_t *request,
                          int64_t since_ns)
{
    struct key keys[COX_LIVE_MOST_PICTURES];
    for (size_t i = 0, count = read_keys(request, keys); i < count; i++) {
        const struct exhibit *exhibit = find(gallery, &keys[i]);
        if (!exhibit || !exhibit->frame || exhibit->is_rough || exhibit->drawn_ns < since_ns)
            return false;
    }
    return true;
}

static void show(const struct exhibit *exhibit, size_t *room_bytes, json_t *update)
{
    const char *list = lists[exhibit->key.of_particles];
    if (!exhibit->frame || exhibit->frame_bytes > *room_bytes)
        return;
    *room_bytes -= exhibit->frame_bytes;
    if (!json_object_get(update, list))
        json_object_set_new(update, list, json_array());
    json_array_append(json_object_get(update, list), exhibit->frame);
}

static bool is_latest_of_name(const struct cox_gallery *gallery, const struct exhibit *exhibit)
{
    for (size_t i = 0; i < gallery->count; i++) {
        const struct exhibit *other = gallery->exhibits[i];
        if (shows_same(&other->key, &exhibit->key) && other->serial > exhibit->serial)
            return false;
    }
    return true;
}

void cox_gallery_describe(const struct cox_gallery *gallery, const json_t *request, int64_t after,
                          json_t *update)
{
    struct key keys[COX_LIVE_MOST_PICTURES];
    size_t room_bytes = MOST_UPDATE_BYTES;
    for (size_t i = 0, count = read_keys(request, keys); i < count; i++) {
        const struct exhibit *exhibit = find(gallery, &keys[i]);
        if (exhibit && exhibit->serial > after)
            show(exhibit, &room_bytes, update);
    }
    for (size_t i = 0; !request && i < gallery->count; i++) {
        if (is_latest_of_name(gallery, gallery->exhibits[i]))
            show(gallery->exhibits[i], &room_bytes, update);
    }
}
