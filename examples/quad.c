/* quad - adaptive quadrature that spawns tasks where its error is large.
 *
 *     cc -O2 quad.c -o quad $(pkg-config --cflags --libs cox) -lm
 *     cox submit -J quad ./quad [TOLERANCE [PAUSE_MS]]
 *     cox show quad; cox attr get --job quad error; cox steer quad tolerance=1e-10
 *
 * It integrates three sharp peaks over [0, 1]. A task applies Simpson's rule to its interval. If
 * the error is above that interval's share of the tolerance, it spawns a task for each half, and
 * adds up what they print. So the tree grows deep only under the peaks. PAUSE_MS stands for the
 * cost of a real integrand, and leaves time to watch.
 *
 * All tasks keep the attribute `error` up to date. The first one takes steers, and passes them on
 * as the attribute `tolerance`. It exits with 1 unless the sum is that close to the exact answer.
 */
#include <cox.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PANELS = 512, NUMBER_BYTES = 32 };

static const double TIGHTEST = 1e-12, LOOSEST = 1e-2;
static const struct {
    double at, width;
} peaks[] = {{0.2, 1e-2}, {0.55, 1e-3}, {0.9, 1e-4}};

struct estimate {
    double value, error;
};

static const char *program, *pause_ms = "0";
static bool is_first;
static double tolerance = 1e-8;

static double integrand(double x)
{
    double sum = 0;
    for (size_t i = 0; i < sizeof(peaks) / sizeof(*peaks); i++)
        sum += peaks[i].width / (pow(x - peaks[i].at, 2) + pow(peaks[i].width, 2));
    return sum;
}

static double antiderivative(double x)
{
    double sum = 0;
    for (size_t i = 0; i < sizeof(peaks) / sizeof(*peaks); i++)
        sum += atan((x - peaks[i].at) / peaks[i].width);
    return sum;
}

static double simpson(double a, double b, int panels)
{
    double step = (b - a) / panels;
    double sum = integrand(a) + integrand(b);
    for (int i = 1; i < panels; i++)
        sum += (i % 2 ? 4 : 2) * integrand(a + i * step);
    return sum * step / 3;
}

static struct estimate estimate(double a, double b)
{
    long ms = strtol(pause_ms, NULL, 10);
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
    double value = simpson(a, b, PANELS);
    return (struct estimate){value, fabs(value - simpson(a, b, PANELS / 2))};
}

static int must(int result)
{
    if (result < 0) {
        fprintf(stderr, "quad: %s\n", cox_last_error());
        exit(1);
    }
    return result;
}

static char *spell(double number, char text[NUMBER_BYTES])
{
    snprintf(text, NUMBER_BYTES, "%g", number);
    if (strtod(text, NULL) != number)
        snprintf(text, NUMBER_BYTES, "%.17g", number);
    return text;
}

static void set_number(const char *name, double number)
{
    char text[NUMBER_BYTES];
    must(cox_attr_set(name, text, strlen(spell(number, text))));
}

static double get_number(const char *name)
{
    char text[NUMBER_BYTES] = "";
    must(cox_attr_get(name, text, sizeof(text) - 1));
    return strtod(text, NULL);
}

/* Other tasks add at the same time, so try until none has come between the get and the swap. */
static void add_to_error(double change)
{
    char before[NUMBER_BYTES] = "";
    char after[NUMBER_BYTES];
    do {
        must(cox_attr_get("error", before, sizeof(before) - 1));
        spell(strtod(before, NULL) + change, after);
    } while (!must(cox_attr_swap("error", before, strlen(before), after, strlen(after))));
}

/* The first task looks up from its wait now and then, to take steers. */
static struct estimate await_half(int task)
{
    struct cox_task_info ended;
    int exit_code = 0;
    while ((exit_code = cox_wait(task, is_first ? 0.25 : COX_FOREVER, &ended)) < 0 &&
           errno == ETIMEDOUT) {
        cox_series("error", get_number("error"), COX_MAX);
        if (cox_step())
            set_number("tolerance", tolerance);
    }
    if (must(exit_code) != 0) {
        fprintf(stderr, "quad: task %d has failed: %s\n", task, ended.reason);
        exit(1);
    }
    char *output = cox_task_stdout(task, NULL);
    must(output ? 0 : -1);
    char *rest = NULL;
    struct estimate half = {.value = strtod(output, &rest)};
    half.error = strtod(rest, NULL);
    free(output);
    return half;
}

static int spawn_half(double a, double b, double counted)
{
    char options[80];
    char numbers[3][NUMBER_BYTES];
    snprintf(options, sizeof(options), "--capture -J '%g to %g'", a, b);
    const char *argv[] = {program,
                          "--half",
                          pause_ms,
                          spell(a, numbers[0]),
                          spell(b, numbers[1]),
                          spell(counted, numbers[2]),
                          NULL};
    return must(cox_spawn(options, argv));
}

/* `counted` is what the attribute `error` has for this interval so far. */
static struct estimate integrate(double a, double b, double counted)
{
    struct estimate whole = estimate(a, b);
    add_to_error(whole.error - counted);
    double rounding = 1e-14 * whole.value;
    if (whole.error <= fmax(get_number("tolerance") * (b - a), rounding))
        return whole;
    int halves[] = {spawn_half(a, (a + b) / 2, whole.error / 2),
                    spawn_half((a + b) / 2, b, whole.error / 2)};
    struct estimate left = await_half(halves[0]);
    struct estimate right = await_half(halves[1]);
    return (struct estimate){left.value + right.value, left.error + right.error};
}

static int lead(void)
{
    cox_init();
    cox_param_double("tolerance", &tolerance, TIGHTEST, LOOSEST);
    cox_describe("tolerance", "how far the integral may be off");
    cox_step();
    set_number("tolerance", tolerance);
    set_number("error", 0);
    struct estimate sum = {0};
    do { /* again if a steer has come too late for some intervals */
        sum = integrate(0, 1, sum.error);
    } while (sum.error > tolerance);
    set_number("error", sum.error);
    set_number("integral", sum.value);

    struct cox_context_info context;
    must(cox_get_context(&context));
    double off = fabs(sum.value - (antiderivative(1) - antiderivative(0)));
    printf("integral %.15f from %d tasks: estimated error %.1e, true error %.1e, tolerance %g\n",
           sum.value, context.size, sum.error, off, tolerance);
    return off > tolerance;
}

int main(int argc, char **argv)
{
    program = argv[0];
    if (argc == 6 && strcmp(argv[1], "--half") == 0) {
        pause_ms = argv[2];
        struct estimate half =
            integrate(strtod(argv[3], NULL), strtod(argv[4], NULL), strtod(argv[5], NULL));
        printf("%.17g %.17g\n", half.value, half.error);
        return 0;
    }
    is_first = true;
    tolerance = argc > 1 ? strtod(argv[1], NULL) : tolerance;
    pause_ms = argc > 2 ? argv[2] : pause_ms;
    if (argc > 3 || !(tolerance >= TIGHTEST && tolerance <= LOOSEST)) {
        fprintf(stderr, "usage: quad [TOLERANCE [PAUSE_MS]], with a tolerance from %g to %g\n",
                TIGHTEST, LOOSEST);
        return 2;
    }
    return lead();
}
