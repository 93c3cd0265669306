/* md - molecular dynamics of a drop of Lennard-Jones liquid in two dimensions, to be pushed about.
 *
 *     mpicc -O2 md.c -o md $(pkg-config --cflags --libs cox) -lm
 *     cox submit -n 2 ./md [--atoms 400] [--steps 0] [--pause-ms 5]
 *
 * The job's page shows the atoms and their energies. Choose some atoms and drag them, or:
 *
 *     cox steer JOB push atoms=0-19 fx=3 steps=500
 *
 * Every rank has all the positions, and moves its own share of the atoms. The box wraps around, and
 * the units are those of the potential. It runs for STEPS steps, or with 0 until that parameter is
 * steered.
 */
#include <cox.h>
#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_ATOMS = 10000, MOST_STEPS = 1000000000 };
enum { SPEED_BINS = 32, STEPS_PER_REPORT = 10, MOST_PUSHES_SHOWN = 500 };

static const double time_step = 0.004, cutoff = 2.5, spacing = 1.15, top_speed = 4;

/* The panel is built into the program, so that it goes wherever that does. With a shared file
 * system, cox_panel_file("md-panel.js") would do. */
extern const char panel_source[];
__asm__(".pushsection .rodata\n"
        "panel_source: .incbin \"md-panel.js\"\n"
        ".byte 0\n"
        ".popsection");

struct vector {
    double x, y;
};

struct atom {
    int64_t id;
    struct vector place;
    double speed;
    struct vector velocity, force;
    struct vector push; /* the user's */
    int64_t push_steps; /* for which that still acts */
};

static struct {
    int rank, ranks;
    int count, first, end; /* atoms in all, and this rank's share */
    double side;
    struct atom *atoms;
    struct vector *places; /* of all atoms, as the ranks exchange them */
    int *counts, *starts;  /* of each rank's share of that, in doubles */

    double temperature; /* these four can be steered */
    bool thermostat;
    int pause_ms;
    int64_t steps;
} box = {.count = 400, .temperature = 0.4, .thermostat = true, .pause_ms = 5};

static void *allocate(int count, size_t size)
{
    void *memory = calloc((size_t)count, size);
    if (!memory) {
        perror("md");
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
    return memory;
}

/* The physics */

static double nearest_image(double distance)
{
    return distance > box.side / 2    ? distance - box.side
           : distance < -box.side / 2 ? distance + box.side
                                      : distance;
}

static double wrap(double place)
{
    return place - box.side * floor(place / box.side);
}

static double pair_energy(double inverse_sixth)
{
    return 4 * inverse_sixth * (inverse_sixth - 1);
}

/* Returns the potential energy of this rank's atoms. */
static double find_forces(void)
{
    for (int i = box.first; i < box.end; i++)
        box.places[i] = box.atoms[i].place;
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, box.places, box.counts, box.starts,
                   MPI_DOUBLE, MPI_COMM_WORLD);
    double energy = 0, energy_at_cutoff = pair_energy(pow(cutoff, -6));
    for (int i = box.first; i < box.end; i++) {
        struct atom *atom = &box.atoms[i];
        struct vector force = atom->push_steps ? atom->push : (struct vector){0, 0};
        for (int j = 0; j < box.count; j++) {
            double dx = nearest_image(atom->place.x - box.places[j].x);
            double dy = nearest_image(atom->place.y - box.places[j].y);
            double square = dx * dx + dy * dy;
            if (square >= cutoff * cutoff || j == i)
                continue;
            double inverse_sixth = 1 / (square * square * square);
            double strength = 24 * inverse_sixth * (2 * inverse_sixth - 1) / square;
            force.x += strength * dx;
            force.y += strength * dy;
            energy += (pair_energy(inverse_sixth) - energy_at_cutoff) / 2;
        }
        atom->force = force;
    }
    return energy;
}

/* Half a step's change of velocity. Returns the kinetic energy of this rank's atoms. */
static double kick(void)
{
    double energy = 0, speed_limit = 0.1 / time_step; /* so that no push blows the drop up */
    for (int i = box.first; i < box.end; i++) {
        struct atom *atom = &box.atoms[i];
        struct vector v = {atom->velocity.x + atom->force.x * time_step / 2,
                           atom->velocity.y + atom->force.y * time_step / 2};
        double speed = hypot(v.x, v.y), scale = speed > speed_limit ? speed_limit / speed : 1;
        atom->velocity = (struct vector){v.x * scale, v.y * scale};
        atom->speed = speed * scale;
        energy += atom->speed * atom->speed / 2;
    }
    return energy;
}

static void drift(void)
{
    for (int i = box.first; i < box.end; i++) {
        struct atom *atom = &box.atoms[i];
        atom->place.x = wrap(atom->place.x + atom->velocity.x * time_step);
        atom->place.y = wrap(atom->place.y + atom->velocity.y * time_step);
    }
}

/* Berendsen's thermostat: scale all velocities a little towards the wanted temperature. */
static void hold_temperature(double our_kinetic)
{
    double kinetic = 0;
    MPI_Allreduce(&our_kinetic, &kinetic, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    double ratio = kinetic > 0 ? fmin(box.temperature * box.count / kinetic, 10) : 1;
    double scale = sqrt(1 + 0.01 * (ratio - 1));
    for (int i = box.first; i < box.end; i++) {
        box.atoms[i].velocity.x *= scale;
        box.atoms[i].velocity.y *= scale;
    }
}

/* Watching and steering */

static void draw(void *user)
{
    (void)user;
    const struct atom *first = &box.atoms[box.first];
    cox_particles("atoms", (size_t)(box.end - box.first), &first->id, &first->place.x,
                  &first->place.y, &first->speed, sizeof(*first));
}

/* For the panel: a histogram from every rank, and from rank 0 the pushes that act, as JSON. */
static void report(void)
{
    uint32_t bins[SPEED_BINS] = {0};
    for (int i = box.first; i < box.end; i++)
        bins[(int)fmin(box.atoms[i].speed / top_speed * SPEED_BINS, SPEED_BINS - 1)]++;
    cox_publish_gathered("speeds", bins, sizeof(bins));
    if (box.rank != 0)
        return;
    static char json[100 + 64 * MOST_PUSHES_SHOWN];
    char *end = json + sprintf(json, "{\"step\":%" PRId64 ",\"box\":%g,\"pushed\":[",
                               cox_step_count(), box.side);
    for (int i = 0, shown = 0; i < box.count && shown < MOST_PUSHES_SHOWN; i++) {
        const struct atom *atom = &box.atoms[i];
        if (atom->push_steps)
            end += sprintf(end, "%s[%d,%g,%g,%" PRId64 "]", shown++ ? "," : "", i, atom->push.x,
                           atom->push.y, atom->push_steps);
    }
    end += sprintf(end, "]}");
    cox_publish("forces", json, (size_t)(end - json));
}

static void push(void *user)
{
    (void)user;
    const int64_t *ids;
    size_t count = cox_arg_ints("atoms", &ids);
    char reply[100];
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= box.count) {
            snprintf(reply, sizeof(reply), "there is no atom %" PRId64 ": they are 0 to %d", ids[i],
                     box.count - 1);
            if (box.rank == 0)
                cox_refuse(reply);
            return;
        }
    }
    for (size_t i = 0; i < count; i++) {
        box.atoms[ids[i]].push = (struct vector){cox_arg_double("fx"), cox_arg_double("fy")};
        box.atoms[ids[i]].push_steps = cox_arg_int("steps");
    }
    snprintf(reply, sizeof(reply), "pushing %zu atom%s for %" PRId64 " steps", count,
             count == 1 ? "" : "s", cox_arg_int("steps"));
    if (box.rank == 0)
        cox_reply(reply);
}

static void release(void *user)
{
    (void)user;
    for (int i = 0; i < box.count; i++)
        box.atoms[i].push_steps = 0;
}

static void offer_steering(void)
{
    cox_init();
    cox_param_double("temperature", &box.temperature, 0, 5);
    cox_describe("temperature", "what the thermostat aims at; the drop boils above about 0.5");
    cox_param_bool("thermostat", &box.thermostat);
    cox_describe("thermostat", "without it, only pushes change the total energy");
    cox_param_int("pause_ms", &box.pause_ms, 0, 10000);
    cox_describe("pause_ms", "how long to rest after each step");
    cox_param_int64("steps", &box.steps, 0, MOST_STEPS);
    cox_describe("steps", "the step after which to stop, or 0 for none");
    cox_action("push",
               "all ranks; atoms: particles(atoms), fx: double -100..100 = 0, "
               "fy: double -100..100 = 0, steps: int 1..1000000 = 200",
               push, NULL);
    cox_describe("push", "apply a force to the chosen atoms");
    cox_action("release", "all ranks;", release, NULL);
    cox_describe("release", "end every push");
    cox_on_redraw(draw, NULL);
    cox_panel(panel_source);
}

/* Starting and ending */

static bool read_options(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        char *end = NULL;
        long long value = strtoll(argv[i + 1], &end, 10);
        value = end == argv[i + 1] || *end ? -1 : value;
        if (strcmp(argv[i], "--atoms") == 0 && value >= 2 && value <= MOST_ATOMS)
            box.count = (int)value;
        else if (strcmp(argv[i], "--pause-ms") == 0 && value >= 0 && value <= 10000)
            box.pause_ms = (int)value;
        else if (strcmp(argv[i], "--steps") == 0 && value >= 0 && value <= MOST_STEPS)
            box.steps = value;
        else
            return false;
    }
    return argc % 2 == 1;
}

/* A square of atoms in the middle of a box twice as wide, each heading its own way. */
static void lay_out(void)
{
    int across = (int)ceil(sqrt(box.count));
    box.side = fmax(2 * across * spacing, 2 * cutoff);
    box.atoms = allocate(box.count, sizeof(*box.atoms));
    box.places = allocate(box.count, sizeof(*box.places));
    for (int i = 0; i < box.count; i++) {
        int column = i % across, row = i / across;
        double corner = (box.side - (across - 1) * spacing) / 2;
        double angle = (double)i * i, speed = sqrt(2 * box.temperature);
        box.atoms[i] = (struct atom){.id = i,
                                     .place = {corner + column * spacing, corner + row * spacing},
                                     .velocity = {speed * cos(angle), speed * sin(angle)}};
    }
    box.counts = allocate(box.ranks, sizeof(int));
    box.starts = allocate(box.ranks, sizeof(int));
    for (int rank = 0; rank < box.ranks; rank++) {
        box.starts[rank] = 2 * (rank * box.count / box.ranks);
        box.counts[rank] = 2 * ((rank + 1) * box.count / box.ranks) - box.starts[rank];
    }
    box.first = box.starts[box.rank] / 2;
    box.end = box.first + box.counts[box.rank] / 2;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &box.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &box.ranks);
    if (!read_options(argc, argv)) {
        if (box.rank == 0)
            fputs("usage: md [--atoms 2..10000] [--steps N] [--pause-ms 0..10000]\n", stderr);
        MPI_Finalize();
        return 2;
    }
    lay_out();
    offer_steering();

    double energy = find_forces(), total = 0;
    int64_t step = 0;
    for (; !box.steps || step < box.steps; step++) {
        kick();
        drift();
        double potential = find_forces(), kinetic = kick();
        energy = kinetic + potential;
        if (box.thermostat)
            hold_temperature(kinetic);
        for (int i = 0; i < box.count; i++)
            box.atoms[i].push_steps -= box.atoms[i].push_steps > 0;

        cox_series("kinetic", kinetic, COX_SUM);
        cox_series("potential", potential, COX_SUM);
        cox_series("total", energy, COX_SUM);
        draw(NULL);
        if (step % STEPS_PER_REPORT == 0)
            report();
        cox_step();
        if (box.pause_ms)
            nanosleep(&(struct timespec){box.pause_ms / 1000, box.pause_ms % 1000 * 1000000L},
                      NULL);
    }

    MPI_Reduce(&energy, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (box.rank == 0)
        printf("total energy %.17g after %" PRId64 " steps\n", total, step);
    cox_finish();
    MPI_Finalize();
    return 0;
}
