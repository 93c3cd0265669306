/* Offers one of everything that a panel shows, with values that a test can foresee.
 *
 *     steered_panel [PANEL.js]
 *
 * Rank R has the strip of the unit square from x = R / RANKS, with 4 << R columns and as many rows.
 * A cell's value is 100 if it is in the upper half, plus 10 R. */
#include <cox.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

enum { MOST_CELLS = 64, BEADS = 3, ODD_RANK = 13 };

static void draw(void *user)
{
    (void)user;
    static double values[MOST_CELLS * MOST_CELLS];
    int rank = cox_rank();
    int cells = 4 << rank % 4;
    double width = 1.0 / cox_rank_count();
    for (int i = 0; i < cells * cells; i++)
        values[i] = (i >= cells * cells / 2 ? 100 : 0) + 10 * rank;
    cox_field("plate", values, cells, cells, 0, rank * width, 0, (rank + 1) * width, 1);

    int64_t ids[BEADS];
    double x[BEADS];
    double y[BEADS];
    for (int i = 0; i < BEADS; i++) {
        ids[i] = 100 * rank + i;
        x[i] = i;
        y[i] = 2 * rank;
    }
    cox_particles("beads", BEADS, ids, x, y, x, 0);
}

static void mark(void *user)
{
    (void)user;
    const struct cox_rect *rects = NULL;
    size_t count = cox_arg_region("area", &rects);
    char text[128];
    snprintf(text, sizeof(text), "%zu from %.1f,%.1f to %.1f,%.1f <b>%s", count, rects->x0,
             rects->y0, rects->x1, rects->y1, cox_arg_text("ink"));
    cox_reply(text);
}

static void pick(void *user)
{
    (void)user;
    const int64_t *ids = NULL;
    size_t count = cox_arg_ints("which", &ids);
    char text[128];
    snprintf(text, sizeof(text), "%zu from %" PRId64 " to %" PRId64, count, ids[0], ids[count - 1]);
    if (cox_arg_double("force") < 0)
        cox_refuse("beads cannot be pulled");
    else
        cox_reply(text);
}

int main(int argc, char **argv)
{
    double gain = 1;
    bool done = false;
    int method = 0;
    char note[32] = "none";
    cox_init();
    int32_t rank = cox_rank();
    cox_param_double("gain", &gain, 0, 10);
    cox_param_choice("method", &method, "slow|fast");
    cox_param_text("note", note, sizeof(note));
    cox_param_bool("done", &done);
    if (rank == ODD_RANK)
        cox_param_bool("odd", &done);
    cox_describe("gain", "Scales <i>level</i>");
    cox_action("mark", "area: region(plate), ink: red|blue = red", mark, NULL);
    cox_action("pick", "all ranks; which: particles(beads), force: double = 1", pick, NULL);
    cox_on_redraw(draw, NULL);
    if (argc > 1 && cox_panel_file(argv[1]) < 0) {
        fprintf(stderr, "%s\n", cox_last_error());
        return 1;
    }
    if (rank == 0)
        cox_publish("greeting", "hello", 5);

    for (int64_t watched_at = -100; !done; cox_step()) {
        int64_t step = cox_step_count();
        if (cox_watched("plate"))
            watched_at = step;
        char status[96];
        snprintf(status, sizeof(status), "%s, method %d, note %s",
                 step - watched_at < 10 ? "watched" : "alone", method, note);
        cox_status(status);
        cox_progress(0.25);
        cox_queue_length(7 * rank);
        cox_series("level", gain, COX_SUM);
        cox_series("wave", rank + sin((double)step / 20), COX_EACH);
        cox_publish_gathered("ranks", &rank, sizeof(rank));
        draw(NULL);
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    }
    printf("gain %g\n", gain);
    cox_finish();
    return 0;
}
