/* Fields and particles. The first call of a step decides whether the step is drawn, so a picture is
 * never begun in the middle. Only the values that the view has pixels for are read. */
#include "libcox/publish.h"

#include "keeper/trace/record.h"

#include <math.h>
#include <string.h>

enum {
    ROUGH_SIDE = 512,        /* of all ranks' tiles together, while the view has no scale */
    ROUGH_PARTICLES = 50000, /* likewise */
    LEAST_SIDE = 8
};

static struct painter {
    int64_t step;        /* of the latest call */
    uint64_t first_mark; /* for a rank that does not step: what its pictures begin with */
    bool drawing;
    bool everything; /* is drawn, since the program may pause before anybody can ask */
    uint32_t request, spare_visits, asked_names;
    size_t size, rough_values, view_count;
    struct cox_board_view views[COX_BOARD_VIEWS];
} painter;

static struct {
    cox_action_fn *draw;
    void *user;
} redraw;

bool cox_is_redrawing;

struct tile {
    const void *values;
    bool floats;
    size_t counts[2], stride;
    double rect[4];
};

void cox_on_redraw(cox_action_fn *draw, void *user)
{
    redraw.draw = draw;
    redraw.user = user;
    if (cox_self.shared)
        cox_self.shared->board.redraws = draw != NULL;
}

void cox_draw_reset(void)
{
    painter = (struct painter){.step = -1, .spare_visits = UINT32_MAX};
    cox_on_redraw(redraw.draw, redraw.user);
}

static void open_picture(struct cox_board *board, uint32_t request)
{
    uint32_t count = board->view_count;
    painter.request = request;
    painter.view_count = count < COX_BOARD_VIEWS ? count : COX_BOARD_VIEWS;
    memcpy(painter.views, board->views, painter.view_count * sizeof(*painter.views));
    painter.size = painter.rough_values = 0;
    painter.drawing = true;
    board->picture.edition++;
    board->picture.closed = board->picture.overflowed = false;
    board->picture.size = 0;
    board->picture.step = painter.step;
    board->picture.request = request;
    board->picture.edition++;
}

static void close_picture(struct cox_board *board)
{
    if (painter.drawing)
        board->picture.closed = true;
    painter.drawing = false;
}

/* A message that the rank has yet to read may be the order to pause. */
static bool may_pause_next(const struct cox_board *board)
{
    const struct cox_stepper *stepper = &cox_self.stepper;
    if (redraw.draw || !stepper->gate)
        return false;
    if (stepper->until == stepper->step + 1)
        return true;
    if (stepper->gate->posted == stepper->received || painter.spare_visits == board->visits)
        return false;
    painter.spare_visits = board->visits;
    return true;
}

static void turn_page(void)
{
    struct cox_board *board = &cox_self.shared->board;
    uint32_t request = board->request;
    close_picture(board);
    painter.step = cox_self.stepper.step;
    painter.everything = may_pause_next(board);
    if (painter.everything ||
        (request != painter.request && (cox_self.passive || painter.step >= board->from_step)))
        open_picture(board, request);
}

static uint64_t mark_of(int subject, const double *rect)
{
    uint64_t mark = cox_trace_mix(0, (uint64_t)subject);
    for (size_t i = 0; rect && i < 4; i++) {
        uint64_t bits = 0;
        memcpy(&bits, &rect[i], sizeof(bits));
        mark = cox_trace_mix(mark, bits);
    }
    return mark | 1;
}

/* `rect`, which may be NULL, tells a tile from the others of one picture. */
static bool is_drawing(int subject, const double *rect)
{
    if (subject < 0)
        return false;
    if (cox_self.passive) {
        uint64_t mark = mark_of(subject, rect);
        painter.first_mark = painter.first_mark ? painter.first_mark : mark;
        if (mark == painter.first_mark)
            turn_page();
    } else if (painter.step != cox_self.stepper.step) {
        turn_page();
    }
    return painter.drawing;
}

void cox_publish_redraw(void)
{
    struct cox_board *board = cox_self.shared ? &cox_self.shared->board : NULL;
    if (!board || !redraw.draw)
        return;
    uint32_t request = board->request;
    close_picture(board);
    painter.step = cox_self.stepper.step;
    painter.everything = false;
    if (request != painter.request)
        open_picture(board, request);
    cox_is_redrawing = true;
    redraw.draw(redraw.user);
    cox_is_redrawing = false;
    close_picture(board);
    painter.step = -1;
}

/* The next view of that name from `*index` on. The last may be one that nobody asked for. */
static const struct cox_board_view *next_view(const char *name, size_t *index)
{
    static const struct cox_board_view whole = {
        .region = {-INFINITY, -INFINITY, INFINITY, INFINITY}};
    bool is_first = !*index;
    while (*index < painter.view_count) {
        const struct cox_board_view *view = &painter.views[(*index)++];
        if (strncmp(view->name, name, sizeof(view->name)) == 0)
            return view;
    }
    *index = COX_BOARD_VIEWS + 1;
    return is_first && painter.everything ? &whole : NULL;
}

/* A name is watched the first time, so that the keeper learns what it stands for. */
bool cox_watched(const char *name)
{
    if (!cox_self.shared)
        return false;
    int subject = cox_subject_find(name, COX_SUBJECT_ASKED);
    bool drawing = is_drawing(subject, NULL);
    if (subject >= (int)painter.asked_names) {
        painter.asked_names = (uint32_t)subject + 1;
        return true;
    }
    return drawing && next_view(name, &(size_t){0});
}

/* Room for a drawing and `size` bytes after it, or NULL. */
static struct cox_board_drawing *begin_drawing(size_t size)
{
    struct cox_board *board = &cox_self.shared->board;
    if (size + sizeof(struct cox_board_drawing) <= COX_BOARD_CANVAS_BYTES - painter.size)
        return (void *)(board->canvas + painter.size);
    board->picture.overflowed = true;
    return NULL;
}

static void end_drawing(size_t size)
{
    painter.size += sizeof(struct cox_board_drawing) + (size + 7) / 8 * 8;
    cox_self.shared->board.picture.size = (uint32_t)painter.size;
}

/* Tiles get smaller as they come, since nobody knows how many will. */
static size_t rough_side(void)
{
    size_t side = ROUGH_SIDE;
    for (int ranks = cox_self.ranks; ranks > 3 && side > LEAST_SIDE; ranks /= 4)
        side /= 2;
    size_t halvings = painter.rough_values / (side * side);
    return halvings > 6 || side >> halvings < LEAST_SIDE ? LEAST_SIDE : side >> halvings;
}

/* Which of a tile's columns, or rows, are in view, and how many of them to take. */
struct span {
    size_t first, count, taken;
};

static size_t round_within(double number, bool up, size_t most)
{
    if (!(number > 0) || number >= (double)most)
        return number > 0 ? most : 0;
    return (size_t)number + (up && (double)(size_t)number < number);
}

static struct span span_of(const struct tile *tile, const struct cox_board_view *view, size_t axis,
                           double shown[4])
{
    size_t all = tile->counts[axis];
    double start = tile->rect[axis];
    double cell = (tile->rect[axis + 2] - start) / (double)all;
    size_t first = round_within((view->region[axis] - start) / cell, false, all);
    size_t end = round_within((view->region[axis + 2] - start) / cell, true, all);
    struct span span = {first, end > first ? end - first : 0, 0};
    double pixels = view->pixel[axis] > 0 ? (double)span.count * cell / view->pixel[axis] - 1e-6
                                          : (double)rough_side();
    span.taken = round_within(pixels < 1 ? 1 : pixels, true, span.count);
    shown[axis] = start + cell * (double)first;
    shown[axis + 2] = end == all ? tile->rect[axis + 2] : start + cell * (double)end;
    return span;
}

static void sample(const struct tile *tile, struct span across, struct span down, float *out)
{
    uint64_t pace = ((uint64_t)across.count << 32) / across.taken;
    for (size_t row = 0; row < down.taken; row++, out += across.taken) {
        size_t y = down.first + (2 * row + 1) * down.count / (2 * down.taken);
        size_t start = y * tile->stride + across.first;
        uint64_t at = pace / 2;
        if (tile->floats) {
            for (size_t i = 0; i < across.taken; i++, at += pace)
                out[i] = ((const float *)tile->values)[start + (at >> 32)];
        } else {
            for (size_t i = 0; i < across.taken; i++, at += pace)
                out[i] = (float)((const double *)tile->values)[start + (at >> 32)];
        }
    }
}

static void draw_tile(const struct tile *tile, const struct cox_board_view *view,
                      struct cox_board_drawing head)
{
    struct span across = span_of(tile, view, 0, head.shown);
    struct span down = span_of(tile, view, 1, head.shown);
    size_t count = across.taken * down.taken;
    struct cox_board_drawing *drawing = begin_drawing(
        (count < COX_BOARD_CANVAS_BYTES ? count : COX_BOARD_CANVAS_BYTES) * sizeof(float));
    if (!drawing)
        return;
    if (count) {
        sample(tile, across, down, (float *)(drawing + 1));
        head.width = (uint32_t)across.taken;
        head.height = (uint32_t)down.taken;
    }
    if (!(view->pixel[0] > 0)) {
        painter.rough_values += count;
        head.rough = count < across.count * down.count;
    }
    *drawing = head;
    end_drawing(count * sizeof(float));
}

static void draw_field(const char *name, const void *values, bool floats, int nx, int ny,
                       int stride, const double rect[4])
{
    if (!cox_self.shared)
        return;
    int subject = cox_subject_find(name, COX_SUBJECT_FIELD);
    if (subject >= 0 && (!values || nx < 1 || ny < 1 || (stride && stride < nx) ||
                         !(rect[0] < rect[2] && rect[1] < rect[3])))
        subject = cox_lib_fail("a tile of '%s' needs values, sizes of 1 or more, a stride of 0 or "
                               "at least nx, x0 < x1 and y0 < y1",
                               name);
    if (!is_drawing(subject, rect))
        return;
    struct tile tile = {
        values, floats, {(size_t)nx, (size_t)ny}, .stride = (size_t)(stride ? stride : nx)};
    struct cox_board_drawing head = {(uint32_t)subject, .nx = (uint32_t)nx, .ny = (uint32_t)ny};
    memcpy(tile.rect, rect, sizeof(tile.rect));
    memcpy(head.rect, rect, sizeof(head.rect));
    size_t index = 0;
    for (const struct cox_board_view *view; (view = next_view(name, &index));) {
        head.view = (uint16_t)(index - 1);
        draw_tile(&tile, view, head);
    }
}

void cox_field(const char *name, const double *values, int nx, int ny, int stride, double x0,
               double y0, double x1, double y1)
{
    draw_field(name, values, false, nx, ny, stride, (double[]){x0, y0, x1, y1});
}

void cox_field_float(const char *name, const float *values, int nx, int ny, int stride, double x0,
                     double y0, double x1, double y1)
{
    draw_field(name, values, true, nx, ny, stride, (double[]){x0, y0, x1, y1});
}

struct swarm {
    size_t count, stride_bytes;
    const char *ids, *x, *y, *values;
};

static double number_at(const char *numbers, size_t offset)
{
    double number = NAN;
    if (numbers)
        memcpy(&number, numbers + offset, sizeof(number));
    return number;
}

static uint32_t rough_level(size_t count)
{
    uint32_t level = 0;
    while (count >> level > LEAST_SIDE + ROUGH_PARTICLES / (size_t)cox_self.ranks)
        level++;
    return level;
}

static void draw_swarm(const struct swarm *swarm, const struct cox_board_view *view,
                       struct cox_board_drawing head)
{
    struct cox_board_drawing *drawing = begin_drawing(0);
    if (!drawing)
        return;
    struct cox_board_particle *out = (void *)(drawing + 1);
    size_t room = (COX_BOARD_CANVAS_BYTES - painter.size - sizeof(head)) / sizeof(*out);
    uint32_t level = view->pixel[0] > 0 ? view->level : rough_level(swarm->count);
    head.rough = level != view->level;
    for (size_t i = 0; i < swarm->count; i++) {
        size_t offset = i * swarm->stride_bytes;
        double at[2] = {number_at(swarm->x, offset), number_at(swarm->y, offset)};
        bool in_view = true;
        for (size_t axis = 0; axis < 2; axis++) {
            head.rect[axis] = at[axis] < head.rect[axis] ? at[axis] : head.rect[axis];
            head.rect[axis + 2] = at[axis] > head.rect[axis + 2] ? at[axis] : head.rect[axis + 2];
            in_view &= at[axis] >= view->region[axis] && at[axis] <= view->region[axis + 2];
        }
        int64_t id = (int64_t)i;
        if (swarm->ids)
            memcpy(&id, swarm->ids + offset, sizeof(id));
        head.ny += in_view;
        if (!in_view || cox_grade(id) < level)
            continue;
        if (head.width == room)
            cox_self.shared->board.picture.overflowed = true;
        else
            out[head.width++] = (struct cox_board_particle){
                id, (float)at[0], (float)at[1], (float)number_at(swarm->values, offset), 0};
    }
    *drawing = head;
    end_drawing(head.width * sizeof(*out));
}

void cox_particles(const char *name, size_t count, const int64_t *ids, const double *x,
                   const double *y, const double *values, size_t stride_bytes)
{
    if (!cox_self.shared)
        return;
    int subject = cox_subject_find(name, COX_SUBJECT_PARTICLES);
    if (subject >= 0 && (count > UINT32_MAX || (count && (!x || !y))))
        subject = cox_lib_fail("the particles '%s' need x and y, and a count below 2^32", name);
    if (!is_drawing(subject, NULL))
        return;
    struct swarm swarm = {count,
                          stride_bytes ? stride_bytes : sizeof(double),
                          (const char *)ids,
                          (const char *)x,
                          (const char *)y,
                          (const char *)values};
    struct cox_board_drawing head = {(uint32_t)subject, .nx = (uint32_t)count,
                                     .rect = {INFINITY, INFINITY, -INFINITY, -INFINITY}};
    size_t index = 0;
    for (const struct cox_board_view *view; (view = next_view(name, &index));) {
        head.view = (uint16_t)(index - 1);
        draw_swarm(&swarm, view, head);
    }
}
