/* jacobi - relaxation on a grid of cells, which can be refined and moved while it runs.
 *
 *     mpicc -O2 jacobi.c -o jacobi $(pkg-config --cflags --libs cox) -lm
 *     cox submit -n 4 ./jacobi [--cells 8] [--points 32] [--steps 0] [--pause-ms 0]
 *
 * Burners warm a square plate whose edge is kept cool. The plate is cut into CELLS x CELLS cells,
 * each of POINTS x POINTS points at first, and each rank starts with a band of them. On the job's
 * page, select some cells and press Refine: their ranks now have more to do than the others. Then
 * press Load Balance. Or:
 *
 *     cox steer JOB refine cells=0,0,0.5,0.25
 *     cox balance JOB
 *
 * It runs for STEPS steps, or with 0 until that parameter is steered, and prints a checksum of
 * every bit of the result. That depends neither on the number of ranks nor on where the cells have
 * been.
 */
#include <cox.h>
#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum side { WEST, EAST, SOUTH, NORTH, SIDES }; /* `side ^ 1` is the opposite one */
enum { MOST_CELLS = 64, MOST_POINTS = 1024, MOST_REFINEMENTS = 3, MOST_STEPS = 1000000000 };

static const double room_temperature = 20;

/* Every rank knows the owner and the size of every cell. Only the owner has the rest. */
struct cell {
    int owner;
    int n;               /* points along a side */
    double *now, *next;  /* (n + 2) x (n + 2), with a rim that stands for the neighbours */
    double *flame;       /* the same shape: how much of the burners' heat each point gets */
    double *edge[SIDES]; /* its own outermost points */
    double *halo[SIDES]; /* those of a neighbour on another rank, at that one's resolution */
};

static struct {
    int rank, ranks;
    int across, count, points; /* cells along a side, and in all; points along an unrefined one */
    struct cell *cells;
    int *mine, mine_count;
    MPI_Request *requests;

    double heat, omega; /* these four can be steered */
    int pause_ms;
    int64_t steps;
} plate = {.across = 8, .points = 32, .heat = 100, .omega = 1};

static void *allocate(int count, size_t size)
{
    void *memory = calloc((size_t)count, size);
    if (!memory) {
        perror("jacobi");
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
    return memory;
}

/* Cells */

static int area(int n)
{
    return (n + 2) * (n + 2);
}

static int at(int n, int column, int row) /* both from -1 to n */
{
    return (row + 1) * (n + 2) + column + 1;
}

static struct cox_rect bounds(int id)
{
    int column = id % plate.across, row = id / plate.across;
    double across = plate.across;
    return (struct cox_rect){column / across, row / across, (column + 1) / across,
                             (row + 1) / across};
}

static int neighbour(int id, int side) /* -1 at the edge of the plate */
{
    int column = id % plate.across + (side == EAST) - (side == WEST);
    int row = id / plate.across + (side == NORTH) - (side == SOUTH);
    bool inside = column >= 0 && column < plate.across && row >= 0 && row < plate.across;
    return inside ? row * plate.across + column : -1;
}

static double flame_at(double x, double y)
{
    static const struct {
        double x, y, radius, power;
    } burners[] = {{0.27, 0.25, 0.05, 1}, {0.72, 0.42, 0.07, 0.35}, {0.40, 0.76, 0.04, 1.1}};
    double flame = 0;
    for (size_t i = 0; i < sizeof(burners) / sizeof(*burners); i++) {
        double dx = (x - burners[i].x) / burners[i].radius;
        double dy = (y - burners[i].y) / burners[i].radius;
        double fade = fmax(1 - (dx * dx + dy * dy) / 4, 0);
        flame += 400 * burners[i].power * fade * fade;
    }
    return flame;
}

/* Give a cell its memory, at room temperature. */
static void build(int id)
{
    struct cell *cell = &plate.cells[id];
    int n = cell->n;
    cell->now = allocate(area(n), sizeof(double));
    cell->next = allocate(area(n), sizeof(double));
    cell->flame = allocate(area(n), sizeof(double));
    for (int side = 0; side < SIDES; side++) {
        cell->edge[side] = allocate(n, sizeof(double));
        cell->halo[side] = allocate(plate.points << MOST_REFINEMENTS, sizeof(double));
    }
    for (int i = 0; i < area(n); i++)
        cell->now[i] = cell->next[i] = room_temperature;
    struct cox_rect box = bounds(id);
    double h = 1.0 / (plate.across * n);
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++)
            cell->flame[at(n, column, row)] =
                h * h * flame_at(box.x0 + (column + 0.5) * h, box.y0 + (row + 0.5) * h);
}

static void release(struct cell *cell)
{
    free(cell->now);
    free(cell->next);
    free(cell->flame);
    for (int side = 0; side < SIDES; side++) {
        free(cell->edge[side]);
        free(cell->halo[side]);
    }
}

static void list_mine(void)
{
    plate.mine_count = 0;
    for (int id = 0; id < plate.count; id++)
        if (plate.cells[id].owner == plate.rank)
            plate.mine[plate.mine_count++] = id;
}

/* One step */

/* The first point along a side, of the outermost with `depth` 0 and of the rim with -1. */
static double *side_start(const struct cell *cell, int side, int depth)
{
    int n = cell->n, across = side == WEST || side == SOUTH ? depth : n - 1 - depth;
    return &cell->now[side == WEST || side == EAST ? at(n, across, 0) : at(n, 0, across)];
}

static int side_stride(const struct cell *cell, int side)
{
    return side == WEST || side == EAST ? cell->n + 2 : 1;
}

static void copy_edges(struct cell *cell)
{
    for (int side = 0; side < SIDES; side++) {
        const double *point = side_start(cell, side, 0);
        for (int i = 0, stride = side_stride(cell, side); i < cell->n; i++, point += stride)
            cell->edge[side][i] = *point;
    }
}

static void exchange_edges(void)
{
    MPI_Request *request = plate.requests;
    for (int k = 0; k < plate.mine_count; k++) {
        int id = plate.mine[k];
        struct cell *cell = &plate.cells[id];
        for (int side = 0; side < SIDES; side++) {
            int other = neighbour(id, side);
            if (other < 0 || plate.cells[other].owner == plate.rank)
                continue;
            const struct cell *far = &plate.cells[other];
            MPI_Irecv(cell->halo[side], far->n, MPI_DOUBLE, far->owner, other * SIDES + (side ^ 1),
                      MPI_COMM_WORLD, request++);
            MPI_Isend(cell->edge[side], cell->n, MPI_DOUBLE, far->owner, id * SIDES + side,
                      MPI_COMM_WORLD, request++);
        }
    }
    MPI_Waitall((int)(request - plate.requests), plate.requests, MPI_STATUSES_IGNORE);
}

/* A finer neighbour's points are averaged, and a coarser one's repeated. */
static void fill_rim(int id, int side)
{
    int other = neighbour(id, side);
    if (other < 0)
        return;
    struct cell *cell = &plate.cells[id];
    const struct cell *near = &plate.cells[other];
    const double *edge = near->owner == plate.rank ? near->edge[side ^ 1] : cell->halo[side];
    double *rim = side_start(cell, side, -1);
    int n = cell->n, stride = side_stride(cell, side), share = near->n / n;
    for (int i = 0; i < n; i++, rim += stride) {
        if (share > 1) {
            double sum = 0;
            for (int k = 0; k < share; k++)
                sum += edge[i * share + k];
            *rim = sum / share;
        } else {
            *rim = edge[share == 1 ? i : i * near->n / n];
        }
    }
}

/* Returns the greatest change of any point. Out of line, it is compiled alike with and without
 * libcox, so that the two can be compared. */
__attribute__((noinline)) static double relax(int id)
{
    for (int side = 0; side < SIDES; side++)
        fill_rim(id, side);
    struct cell *cell = &plate.cells[id];
    int n = cell->n;
    double *now = cell->now, *next = cell->next, residual = 0;
    double heat = plate.heat, omega = plate.omega;
    for (int row = 0; row < n; row++) {
        for (int i = at(n, 0, row); i < at(n, n, row); i++) {
            double around = now[i - 1] + now[i + 1] + now[i - (n + 2)] + now[i + (n + 2)];
            double change = omega * ((around + heat * cell->flame[i]) / 4 - now[i]);
            next[i] = now[i] + change;
            residual = fabs(change) > residual ? fabs(change) : residual;
        }
    }
    cell->now = next;
    cell->next = now;
    return residual;
}

/* Each cell's time is measured, but not the wait for other ranks. Returns this rank's residual. */
static double sweep(void)
{
    for (int k = 0; k < plate.mine_count; k++) {
        cox_object_begin(plate.mine[k]);
        copy_edges(&plate.cells[plate.mine[k]]);
    }
    cox_object_end();
    exchange_edges();
    double residual = 0;
    for (int k = 0; k < plate.mine_count; k++) {
        cox_object_begin(plate.mine[k]);
        residual = fmax(residual, relax(plate.mine[k]));
    }
    cox_object_end();
    return residual;
}

/* What Coxswain calls */

static void draw(void *user)
{
    (void)user;
    if (!cox_watched("temperature"))
        return;
    for (int k = 0; k < plate.mine_count; k++) {
        const struct cell *cell = &plate.cells[plate.mine[k]];
        struct cox_rect box = bounds(plate.mine[k]);
        cox_field("temperature", &cell->now[at(cell->n, 0, 0)], cell->n, cell->n, cell->n + 2,
                  box.x0, box.y0, box.x1, box.y1);
    }
}

static void double_resolution(int id)
{
    struct cell *cell = &plate.cells[id], coarse = *cell;
    cell->n *= 2;
    if (cell->owner != plate.rank)
        return;
    build(id);
    for (int row = 0; row < cell->n; row++)
        for (int column = 0; column < cell->n; column++)
            cell->now[at(cell->n, column, row)] = coarse.now[at(coarse.n, column / 2, row / 2)];
    release(&coarse);
}

static bool is_selected(int id, const struct cox_rect *rects, size_t count)
{
    struct cox_rect box = bounds(id);
    for (size_t i = 0; i < count; i++)
        if (rects[i].x0 < box.x1 && rects[i].x1 > box.x0 && rects[i].y0 < box.y1 &&
            rects[i].y1 > box.y0)
            return true;
    return false;
}

/* Every rank runs this at the same step, so they agree on the new sizes without a word. */
static void refine(void *user)
{
    (void)user;
    const struct cox_rect *rects = NULL;
    size_t count = cox_arg_region("cells", &rects);
    int refined = 0;
    for (int id = 0; id < plate.count; id++) {
        if (is_selected(id, rects, count) && plate.cells[id].n < plate.points << MOST_REFINEMENTS) {
            double_resolution(id);
            refined++;
        }
    }
    char reply[64];
    snprintf(reply, sizeof(reply), "refined %d cell%s", refined, refined == 1 ? "" : "s");
    if (plate.rank == 0 && refined)
        cox_reply(reply);
    else if (plate.rank == 0)
        cox_refuse("no cell there can be refined any further");
}

static size_t bytes_of(const struct cell *cell)
{
    return (size_t)area(cell->n) * sizeof(double);
}

static int pack(void *user, int64_t id)
{
    (void)user;
    return cox_pack(plate.cells[id].now, bytes_of(&plate.cells[id]));
}

static int unpack(void *user, int64_t id, size_t size)
{
    (void)user;
    if (size != bytes_of(&plate.cells[id]))
        return -1;
    build((int)id);
    return cox_unpack(plate.cells[id].now, size);
}

static void moved(void *user, int64_t id, int from, int to)
{
    (void)user;
    if (from == plate.rank)
        release(&plate.cells[id]);
    plate.cells[id].owner = to;
    list_mine();
}

static void offer_steering(void)
{
    cox_init();
    cox_param_double("heat", &plate.heat, 0, 1000);
    cox_describe("heat", "the power of the burners");
    cox_param_double("omega", &plate.omega, 0.1, 1);
    cox_describe("omega", "how much of each correction is made");
    cox_param_int("pause_ms", &plate.pause_ms, 0, 10000);
    cox_describe("pause_ms", "how long to rest after each step");
    cox_param_int64("steps", &plate.steps, 0, MOST_STEPS);
    cox_describe("steps", "the step after which to stop, or 0 for none");
    cox_action("refine", "all ranks; cells: region(temperature)", refine, NULL);
    cox_describe("refine", "double the resolution of the selected cells");
    cox_on_redraw(draw, NULL);
    cox_objects(pack, unpack, moved, NULL);
    for (int k = 0; k < plate.mine_count; k++)
        cox_object_add(plate.mine[k]);
}

/* Starting and ending */

static bool read_options(int argc, char **argv)
{
    for (int i = 1; i < argc; i += 2) {
        char *end = NULL;
        long long value = i + 1 < argc ? strtoll(argv[i + 1], &end, 10) : -1;
        if (value < 0 || end == argv[i + 1] || *end)
            return false;
        if (strcmp(argv[i], "--cells") == 0 && value >= 1 && value <= MOST_CELLS)
            plate.across = (int)value;
        else if (strcmp(argv[i], "--points") == 0 && value >= 1 && value <= MOST_POINTS)
            plate.points = (int)value;
        else if (strcmp(argv[i], "--pause-ms") == 0 && value <= 10000)
            plate.pause_ms = (int)value;
        else if (strcmp(argv[i], "--steps") == 0 && value <= MOST_STEPS)
            plate.steps = value;
        else
            return false;
    }
    return true;
}

static void lay_out(void)
{
    plate.count = plate.across * plate.across;
    plate.cells = allocate(plate.count, sizeof(*plate.cells));
    plate.mine = allocate(plate.count, sizeof(*plate.mine));
    plate.requests = allocate(plate.count * SIDES * 2, sizeof(MPI_Request));
    for (int id = 0; id < plate.count; id++)
        plate.cells[id] = (struct cell){.owner = id * plate.ranks / plate.count, .n = plate.points};
    list_mine();
    for (int k = 0; k < plate.mine_count; k++)
        build(plate.mine[k]);
}

/* A hash for each cell, and their sum, which is the same in any order. Only rank 0 gets it. */
static uint64_t checksum(void)
{
    uint64_t ours = 0, all = 0;
    for (int k = 0; k < plate.mine_count; k++) {
        const struct cell *cell = &plate.cells[plate.mine[k]];
        uint64_t hash = (uint64_t)plate.mine[k] + 1, bits;
        for (int i = 0; i < cell->n * cell->n; i++) {
            memcpy(&bits, &cell->now[at(cell->n, i % cell->n, i / cell->n)], sizeof(bits));
            hash = (hash ^ hash >> 29 ^ bits) * UINT64_C(0xbf58476d1ce4e5b9);
        }
        ours += hash;
    }
    MPI_Reduce(&ours, &all, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    return all;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &plate.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &plate.ranks);
    if (!read_options(argc, argv)) {
        if (plate.rank == 0)
            fputs("usage: jacobi [--cells 1..64] [--points 1..1024] [--steps N] "
                  "[--pause-ms 0..10000]\n",
                  stderr);
        MPI_Finalize();
        return 2;
    }
    lay_out();
    offer_steering();

    int64_t step = 0;
    for (; !plate.steps || step < plate.steps; step++) {
        double residual = sweep();
        cox_series("residual", residual, COX_MAX);
        if (plate.steps)
            cox_progress((double)(step + 1) / (double)plate.steps);
        draw(NULL);
        cox_step();
        if (plate.pause_ms)
            nanosleep(&(struct timespec){plate.pause_ms / 1000, plate.pause_ms % 1000 * 1000000L},
                      NULL);
    }

    uint64_t sum = checksum();
    if (plate.rank == 0)
        printf("checksum %016" PRIx64 " after %" PRId64 " steps\n", sum, step);
    cox_finish();
    MPI_Finalize();
    return 0;
}
