/* heat - heat spreading through a square plate, as a plain MPI program that knows nothing of cox.
 *
 *     mpicc -O2 heat.c -o heat -lm
 *     cox run -n 4 ./heat [SIZE [STEPS [PAUSE_MS]]]
 *
 * Three burners warm a plate of SIZE x SIZE cells whose edge is kept cold. Each rank owns a band of
 * rows, and swaps its outermost rows with its neighbours before every sweep. In the working
 * directory it keeps
 *
 *     residual.log   a line for each step: cox plot JOB:residual.log --x step --y residual --log
 *     heat.bmp       a picture of the plate
 *
 * It reads heat.cfg, if there is one, at the start and again on SIGUSR1:
 *
 *     burner = 100     the temperature of the burners
 *     pause_ms = 50    how long to rest after each step, so that there is something to watch
 *     steps = 500      when to stop
 */
#include <errno.h>
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SWEEPS_PER_STEP = 20, STEPS_PER_PICTURE = 10, MAX_SIZE = 4096 };

struct settings {
    double burner, pause_ms, steps;
};

struct plate {
    int rank, ranks;
    int size;            /* cells along a side */
    int first_row, rows; /* this rank's band */
    double *now, *next;  /* the band, between a row from each neighbour */
};

static volatile sig_atomic_t reread_wanted;

static void on_usr1(int number)
{
    (void)number;
    reread_wanted = 1;
}

static _Noreturn void give_up(const char *what)
{
    fprintf(stderr, "heat: %s: %s\n", what, strerror(errno));
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static double *cells(int count)
{
    double *memory = calloc((size_t)count, sizeof(*memory));
    if (!memory)
        give_up("cannot allocate the plate");
    return memory;
}

static bool parse_number(const char *text, double *number)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value < 1e9))
        return false;
    *number = value;
    return true;
}

/* Settings */

static void read_setting(const char *line, struct settings *settings)
{
    char name[32];
    char value[32];
    int words = sscanf(line, " %31[^= \t\r\n] = %31s", name, value);
    if (words < 1 || name[0] == '#')
        return;
    double *setting = strcmp(name, "burner") == 0     ? &settings->burner
                      : strcmp(name, "pause_ms") == 0 ? &settings->pause_ms
                      : strcmp(name, "steps") == 0    ? &settings->steps
                                                      : NULL;
    if (words == 2 && setting && parse_number(value, setting))
        printf("heat.cfg: %s = %g\n", name, *setting);
    else
        fprintf(stderr, "heat.cfg: ignoring the line that begins '%s'\n", name);
}

/* Rank 0 reads the file for all, so that they cannot disagree. */
static void read_settings(const struct plate *plate, struct settings *settings)
{
    FILE *file = plate->rank == 0 ? fopen("heat.cfg", "r") : NULL;
    if (file) {
        char line[256];
        while (fgets(line, sizeof(line), file))
            read_setting(line, settings);
        fclose(file);
    }
    MPI_Bcast(settings, sizeof(*settings), MPI_BYTE, 0, MPI_COMM_WORLD);
}

/* The physics */

static int first_row_of(const struct plate *plate, int rank)
{
    return plate->size * rank / plate->ranks;
}

static void swap_edges(const struct plate *plate)
{
    int size = plate->size;
    int above = plate->rank > 0 ? plate->rank - 1 : MPI_PROC_NULL;
    int below = plate->rank < plate->ranks - 1 ? plate->rank + 1 : MPI_PROC_NULL;
    double *top = &plate->now[size];
    double *bottom = &plate->now[plate->rows * size];
    MPI_Sendrecv(top, size, MPI_DOUBLE, above, 0, bottom + size, size, MPI_DOUBLE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(bottom, size, MPI_DOUBLE, below, 0, top - size, size, MPI_DOUBLE, above, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static bool on_burner(int size, int row, int column)
{
    static const struct {
        double x, y, radius;
    } burners[] = {{0.30, 0.32, 0.09}, {0.72, 0.42, 0.05}, {0.48, 0.74, 0.07}};
    for (size_t i = 0; i < sizeof(burners) / sizeof(burners[0]); i++) {
        double x = (double)column / size - burners[i].x;
        double y = (double)row / size - burners[i].y;
        if (x * x + y * y <= burners[i].radius * burners[i].radius)
            return true;
    }
    return false;
}

/* Each cell moves toward the mean of its four neighbours. Returns the largest change. */
static double sweep(struct plate *plate, double burner)
{
    swap_edges(plate);
    int size = plate->size;
    double *now = plate->now;
    double largest = 0;
    for (int row = 1; row <= plate->rows; row++) {
        for (int column = 1; column < size - 1; column++) {
            int at = row * size + column;
            double mean = (now[at - size] + now[at + size] + now[at - 1] + now[at + 1]) / 4;
            plate->next[at] = on_burner(size, plate->first_row + row - 1, column)
                                  ? burner
                                  : now[at] + 0.9 * (mean - now[at]);
            largest = fmax(largest, fabs(plate->next[at] - now[at]));
        }
    }
    plate->now = plate->next;
    plate->next = now;
    return largest;
}

static double mean_temperature(const struct plate *plate)
{
    double sum = 0;
    for (int at = 0; at < plate->rows * plate->size; at++)
        sum += plate->now[plate->size + at];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum / plate->size / plate->size;
}

/* The picture */

static void put_u32(FILE *file, int value)
{
    for (int shift = 0; shift < 32; shift += 8)
        fputc(value >> shift & 0xff, file);
}

/* From black through purple and orange to pale yellow, as blue, green and red. */
static void put_colour(FILE *file, double warmth)
{
    static const double stops[][3] = {
        {4, 0, 0}, {110, 16, 87}, {84, 55, 188}, {9, 142, 249}, {164, 255, 252}};
    double place = fmin(fmax(warmth, 0), 0.999) * 4;
    int stop = (int)place;
    for (int i = 0; i < 3; i++)
        fputc((int)(stops[stop][i] + (place - stop) * (stops[stop + 1][i] - stops[stop][i])), file);
}

/* Written under another name first, so that nobody sees half a picture. */
static void write_bitmap(const double *whole, int size, double hottest)
{
    enum { HEADER_BYTES = 54, INFO_BYTES = 40, ONE_PLANE_OF_24_BITS = 1 | 24 << 16 };
    FILE *file = fopen("heat.bmp.new", "wb");
    if (!file)
        give_up("cannot write heat.bmp.new");
    int padding = size % 4; /* a row takes a multiple of four bytes */
    int pixel_bytes = (3 * size + padding) * size;
    const int header[13] = {HEADER_BYTES + pixel_bytes, 0, HEADER_BYTES, INFO_BYTES, size, size,
                            ONE_PLANE_OF_24_BITS,       0, pixel_bytes};
    fputs("BM", file);
    for (int i = 0; i < 13; i++)
        put_u32(file, header[i]);
    for (int row = size - 1; row >= 0; row--) {
        for (int column = 0; column < size; column++)
            put_colour(file, sqrt(whole[row * size + column] / hottest));
        fwrite("\0\0\0", 1, (size_t)padding, file);
    }
    if (fclose(file) != 0 || rename("heat.bmp.new", "heat.bmp") != 0)
        give_up("cannot write heat.bmp");
}

static void draw(const struct plate *plate, double hottest)
{
    int size = plate->size;
    if (plate->rank != 0) {
        MPI_Send(&plate->now[size], plate->rows * size, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD);
        return;
    }
    double *whole = cells(size * size);
    memcpy(whole, &plate->now[size], (size_t)(plate->rows * size) * sizeof(*whole));
    for (int rank = 1; rank < plate->ranks; rank++) {
        int first = first_row_of(plate, rank) * size;
        MPI_Recv(&whole[first], size * size - first, MPI_DOUBLE, rank, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
    write_bitmap(whole, size, fmax(hottest, 1));
    free(whole);
}

/* The run */

static void rest(double ms)
{
    struct timespec pause = {(time_t)(ms / 1000), (long)(fmod(ms, 1000) * 1e6)};
    nanosleep(&pause, NULL);
}

/* A signal reaches the ranks at different moments, or only one of them, so rank 0 decides. */
static bool agree_to_reread(void)
{
    int wanted = reread_wanted;
    MPI_Bcast(&wanted, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (wanted)
        reread_wanted = 0;
    return wanted;
}

static void simulate(struct plate *plate, struct settings *settings, FILE *log)
{
    double start = MPI_Wtime();
    for (long step = 1; (double)step <= settings->steps; step++) {
        double residual = 0;
        for (int i = 0; i < SWEEPS_PER_STEP; i++)
            residual = sweep(plate, settings->burner);
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        double mean = mean_temperature(plate);
        if (log)
            fprintf(log, "%ld %.6e %.6f %.3f\n", step, residual, mean, MPI_Wtime() - start);
        if (step % STEPS_PER_PICTURE == 1) {
            draw(plate, settings->burner);
            if (log)
                printf("step %ld: residual %.3e, mean temperature %.2f\n", step, residual, mean);
        }
        rest(settings->pause_ms);
        if (agree_to_reread())
            read_settings(plate, settings);
    }
    draw(plate, settings->burner);
}

static FILE *open_log(const struct plate *plate)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("heat: %d x %d cells on %d rank%s\n", plate->size, plate->size, plate->ranks,
           plate->ranks == 1 ? "" : "s");
    FILE *log = fopen("residual.log", "w");
    if (!log)
        give_up("cannot write residual.log");
    setvbuf(log, NULL, _IOLBF, 0);
    fputs("step residual mean seconds\n", log);
    return log;
}

int main(int argc, char **argv)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_usr1, .sa_flags = SA_RESTART}, NULL);
    MPI_Init(&argc, &argv);
    struct plate plate = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &plate.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &plate.ranks);

    double size = 200;
    struct settings settings = {.burner = 100, .pause_ms = 0, .steps = 200};
    if (argc > 4 || (argc > 1 && !parse_number(argv[1], &size)) ||
        (argc > 2 && !parse_number(argv[2], &settings.steps)) ||
        (argc > 3 && !parse_number(argv[3], &settings.pause_ms)) || size < plate.ranks ||
        size > MAX_SIZE) {
        if (plate.rank == 0)
            fprintf(stderr, "usage: heat [SIZE [STEPS [PAUSE_MS]]], with a SIZE from %d to %d\n",
                    plate.ranks, MAX_SIZE);
        MPI_Finalize();
        return 2;
    }
    plate.size = (int)size;
    plate.first_row = first_row_of(&plate, plate.rank);
    plate.rows = first_row_of(&plate, plate.rank + 1) - plate.first_row;
    plate.now = cells((plate.rows + 2) * plate.size);
    plate.next = cells((plate.rows + 2) * plate.size);

    FILE *log = plate.rank == 0 ? open_log(&plate) : NULL;
    read_settings(&plate, &settings);
    simulate(&plate, &settings, log);
    if (log && fclose(log) != 0)
        give_up("cannot write residual.log");
    if (plate.rank == 0)
        puts("heat: finished");
    free(plate.now);
    free(plate.next);
    MPI_Finalize();
    return 0;
}
