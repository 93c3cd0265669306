/* Publishes values that a test can work out from the rank and the step.
 *
 *     steered_publisher STEPS PAUSE_US [redraw | passive | guarded | scribble | uneven]
 *
 * With 0 steps it runs until `stop` is set. Each rank has a tile of the field `u`, whose resolution
 * doubles from rank to rank, and whose value is 100 times the rank plus the cell's x. */
#include <cox.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIDE = 16, ATOMS = 5 };

static int rank, side;
static double *tile, offset;

static void fill_tile(void)
{
    for (int i = 0; i < side * side; i++)
        tile[i] = offset + 100 * rank + rank + (i % side + 0.5) / side;
}

static void draw(void *unused)
{
    (void)unused;
    struct {
        int64_t id;
        double x, y, heat;
    } atoms[ATOMS];
    for (int i = 0; i < ATOMS; i++) {
        atoms[i].id = 1000 * rank + i;
        atoms[i].x = rank;
        atoms[i].y = i;
        atoms[i].heat = (double)(cox_step_count() % 1000000);
    }
    if (cox_watched("u"))
        fill_tile();
    cox_field("u", tile, side, side, 0, rank, 0, rank + 1, 1);
    cox_particles("gas", ATOMS, &atoms->id, &atoms->x, &atoms->y, &atoms->heat, sizeof(*atoms));
}

static void publish(long step, long steps)
{
    static const char *const names[] = {"sum", "min", "max", "mean", "each"};
    for (int i = COX_SUM; i <= COX_EACH; i++)
        cox_series(names[i], (double)(step * (rank + 1)), (enum cox_reduction)i);
    cox_series("cells", 1, COX_SUM);
    cox_series("cells", 2, COX_SUM);
    char text[64];
    int size = snprintf(text, sizeof(text), "%d@%ld;", rank, step);
    cox_publish_gathered("all", text, (size_t)size);
    if (step == 2 && rank == cox_rank_count() - 1)
        cox_publish("one", "\0\377", 2);
    if (steps)
        cox_progress((double)(step + 1) / (double)steps);
    snprintf(text, sizeof(text), "rank %d\033 at %ld", rank, step);
    cox_status(text);
}

/* Noise over all but the gate, which is the first 128 bytes. */
static void scribble(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    unsigned char *start = NULL;
    unsigned char *end = NULL;
    for (char line[512]; maps && fgets(line, sizeof(line), maps);) {
        if (strstr(line, "memfd:") && sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2)
            break;
    }
    if (!start)
        exit(3);
    for (int round = 0; round < 40; round++, usleep(20000)) {
        for (unsigned char *at = start + 128; at < end; at += at < start + 65536 ? 1 : 509)
            *at = random() % 4 ? *at : (unsigned char)(random() % 2 ? random() : random() % 3);
    }
    _exit(0);
}

int main(int argc, char **argv)
{
    long steps = strtol(argv[1], NULL, 10);
    long pause_us = strtol(argv[2], NULL, 10);
    const char *mode = argc > 3 ? argv[3] : "";
    bool stop = false;
    bool passive = strcmp(mode, "passive") == 0;
    cox_init();
    cox_param_bool("stop", &stop);
    cox_param_double("offset", &offset, 0, 1e6);
    if (passive)
        cox_opt_out();
    if (strcmp(mode, "redraw") == 0)
        cox_on_redraw(draw, NULL);
    rank = cox_rank();
    side = SIDE << rank;
    size_t size = (size_t)side * (size_t)side * sizeof(*tile);
    tile = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long step = 0; !stop && (!steps || step < steps); step++) {
        if (step == 1 && strcmp(mode, "guarded") == 0) /* whoever reads it now dies */
            mprotect(tile, size, PROT_NONE);
        if (step == 20 && strcmp(mode, "scribble") == 0)
            scribble();
        if (strcmp(mode, "uneven") == 0) { /* rank 1 falls ever further behind */
            cox_queue_length(4 + rank);
            cox_waiting(rank == 1);
            usleep((useconds_t)(rank * 50 * pause_us));
        }
        if (pause_us)
            usleep((useconds_t)pause_us);
        publish(step, steps);
        draw(NULL);
        if (!passive)
            cox_step();
    }
    return 0;
}
