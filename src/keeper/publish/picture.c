#include "keeper/publish/picture.h"

#include "base/mem.h"
#include "keeper/publish/line.h"
#include "keeper/publish/mailbag.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { MOST_DRAWINGS = 16384, TOP_SHADE = 254, NO_SHADE = 255 };

uint64_t cox_drawing_size(const struct cox_board_drawing *drawing, bool of_particles)
{
    if (of_particles)
        return drawing->width * (uint64_t)sizeof(struct cox_board_particle);
    return COX_MIN((uint64_t)drawing->width * drawing->height, UINT32_MAX) * sizeof(float);
}

static bool is_rect(const double rect[4])
{
    return isfinite(rect[2] - rect[0]) && isfinite(rect[3] - rect[1]) && rect[0] <= rect[2] &&
           rect[1] <= rect[3];
}

static size_t drawing_count(const struct cox_picture *picture)
{
    return picture->heads.size / sizeof(struct cox_board_drawing);
}

bool cox_picture_add(struct cox_picture *picture, uint32_t rank, int64_t step,
                     const struct cox_board_drawing *drawing, const char *contents)
{
    struct cox_board_drawing head = *drawing;
    size_t size = cox_drawing_size(&head, picture->of_particles);
    size_t unit = picture->of_particles ? sizeof(struct cox_board_particle) : sizeof(float);
    if (drawing_count(picture) == MOST_DRAWINGS ||
        (!picture->of_particles && !(is_rect(head.rect) && is_rect(head.shown))))
        return false;
    bool fits = picture->contents.size + size <= picture->most_values * unit;
    if (!fits || !size)
        head.width = head.height = 0;
    else
        cox_buf_add(&picture->contents, contents, size);
    picture->lowest_step = picture->heads.size ? COX_MIN(picture->lowest_step, step) : step;
    picture->step = COX_MAX(picture->step, step);
    picture->total += head.nx;
    picture->in_view += head.ny;
    picture->is_rough |= head.rough != 0;
    cox_buf_add(&picture->heads, &head, sizeof(head));
    cox_buf_add(&picture->ranks, &rank, sizeof(rank));
    return fits;
}

void cox_picture_measure(const struct cox_picture *picture, double bounds[4])
{
    const struct cox_board_drawing *heads = (const void *)picture->heads.data;
    for (size_t i = 0; i < drawing_count(picture); i++) {
        for (size_t axis = 0; axis < 2 && is_rect(heads[i].rect); axis++) {
            bounds[axis] = fmin(bounds[axis], heads[i].rect[axis]);
            bounds[axis + 2] = fmax(bounds[axis + 2], heads[i].rect[axis + 2]);
        }
    }
}

/* The order in which the ranks' drawings came does not count. */
uint64_t cox_picture_checksum(const struct cox_picture *picture)
{
    const struct cox_board_drawing *heads = (const void *)picture->heads.data;
    const uint32_t *ranks = (const void *)picture->ranks.data;
    uint64_t sum = (uint64_t)picture->step << 32 | picture->missing;
    for (size_t i = 0, at = 0; i < drawing_count(picture); i++) {
        size_t size = cox_drawing_size(&heads[i], picture->of_particles);
        uLong crc = crc32_z(ranks[i], (const void *)heads[i].rect, sizeof(heads[i].rect));
        sum += size ? crc32_z(crc, (const Bytef *)picture->contents.data + at, size) : crc;
        at += size;
    }
    return sum;
}

static json_t *pack(const void *data, size_t size)
{
    uLongf packed_size = compressBound(size);
    Bytef *packed = cox_alloc(packed_size, 1);
    if (compress2(packed, &packed_size, size ? data : "", size, Z_BEST_SPEED) != Z_OK)
        abort(); /* out of memory */
    json_t *text = cox_live_base64(packed, packed_size);
    free(packed);
    return text;
}

static json_t *list_rect(const double rect[4])
{
    return is_rect(rect) ? json_pack("[f, f, f, f]", rect[0], rect[1], rect[2], rect[3])
                         : json_pack("[i, i, i, i]", 0, 0, 0, 0);
}

struct range {
    double low, high;
};

static struct range set_range(json_t *frame, const float *values, size_t count)
{
    float low = INFINITY;
    float high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        low = values[i] < low && isfinite(values[i]) ? values[i] : low;
        high = values[i] > high && isfinite(values[i]) ? values[i] : high;
    }
    json_object_set_new(frame, "low", cox_live_number(low));
    json_object_set_new(frame, "high", cox_live_number(high));
    return (struct range){low, high};
}

static json_t *pack_shades(const float *values, size_t count, struct range range)
{
    uint8_t *shades = cox_alloc(count + 1, 1);
    double scale = range.high > range.low ? TOP_SHADE / (range.high - range.low) : 0;
    for (size_t i = 0; i < count; i++)
        shades[i] =
            isfinite(values[i]) ? (uint8_t)lrint((values[i] - range.low) * scale) : NO_SHADE;
    json_t *text = pack(shades, count);
    free(shades);
    return text;
}

static void render_field(const struct cox_picture *picture, int bits, json_t *frame)
{
    const struct cox_board_drawing *heads = (const void *)picture->heads.data;
    const uint32_t *ranks = (const void *)picture->ranks.data;
    const float *values = (const void *)picture->contents.data;
    size_t count = picture->contents.size / sizeof(*values);
    struct range range = set_range(frame, values, count);
    json_t *tiles = json_array();
    for (size_t i = 0; i < drawing_count(picture); i++)
        json_array_append_new(
            tiles, json_pack("{s:I, s:o, s:I, s:I, s:o, s:I, s:I}", "rank", (json_int_t)ranks[i],
                             "rect", list_rect(heads[i].rect), "nx", (json_int_t)heads[i].nx, "ny",
                             (json_int_t)heads[i].ny, "shown", list_rect(heads[i].shown), "width",
                             (json_int_t)heads[i].width, "height", (json_int_t)heads[i].height));
    cox_json_set_int(frame, "bits", bits);
    json_object_set_new(frame, "tiles", tiles);
    json_object_set_new(frame, "data",
                        bits == 8 ? pack_shades(values, count, range)
                                  : pack(values, picture->contents.size));
}

static void render_particles(const struct cox_picture *picture, json_t *frame)
{
    const struct cox_board_drawing *heads = (const void *)picture->heads.data;
    const uint32_t *ranks = (const void *)picture->ranks.data;
    const struct cox_board_particle *particles = (const void *)picture->contents.data;
    size_t count = picture->contents.size / sizeof(*particles);
    size_t row_bytes = sizeof(double) + 3 * sizeof(float) + sizeof(uint32_t);
    double *ids = cox_alloc(count + 1, row_bytes);
    float *numbers = (float *)(ids + count);
    uint32_t *owners = (uint32_t *)(numbers + 3 * count);
    for (size_t drawing = 0, i = 0; drawing < drawing_count(picture); drawing++) {
        for (size_t end = i + heads[drawing].width; i < end; i++) {
            ids[i] = (double)particles[i].id;
            numbers[i] = particles[i].x;
            numbers[count + i] = particles[i].y;
            numbers[2 * count + i] = particles[i].value;
            owners[i] = ranks[drawing];
        }
    }
    set_range(frame, numbers + 2 * count, count);
    cox_json_set_int(frame, "total", (int64_t)picture->total);
    cox_json_set_int(frame, "count", (int64_t)count);
    json_object_set_new(frame, "data", pack(ids, count * row_bytes));
    free(ids);
}

json_t *cox_picture_render(const struct cox_picture *picture, const double bounds[4], int bits)
{
    json_t *frame = json_pack("{s:I, s:I, s:I, s:o}", "step", (json_int_t)picture->step,
                              "lowest_step", (json_int_t)picture->lowest_step, "missing",
                              (json_int_t)picture->missing, "bounds", list_rect(bounds));
    if (picture->of_particles)
        render_particles(picture, frame);
    else
        render_field(picture, bits, frame);
    return frame;
}

void cox_picture_clear(struct cox_picture *picture)
{
    cox_buf_free(&picture->heads);
    cox_buf_free(&picture->ranks);
    cox_buf_free(&picture->contents);
    *picture = (struct cox_picture){picture->of_particles, .most_values = picture->most_values};
}
