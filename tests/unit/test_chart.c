/* The terminal's chart. */
#include "cli/probe/chart.h"
#include "cli/terminal.h"
#include "unit.h"

#include <math.h>
#include <string.h>

static char *draw(json_t *points, struct cox_chart_style style)
{
    json_t *plot = json_pack("{s:s,s:[s],s:I,s:o}", "x", "step", "y", "err\x1b", "rows",
                             (json_int_t)json_array_size(points), "points", points);
    struct cox_buf text = {0};
    cox_chart_draw(plot, "7:log", style, &text);
    json_decref(plot);
    return cox_buf_take(&text);
}

static void a_decay_is_straight_on_a_logarithmic_scale(void **state)
{
    (void)state;
    char *text = draw(json_pack("[[i,f],[i,f],[i,f]]", 0, 1.0, 10, 1e-2, 20, 1e-4),
                      (struct cox_chart_style){.rows = 13, .columns = 28, .log = true});
    assert_string_equal(text, "7:log  3 rows\n"
                              " 1e0 +**\n"
                              "     |  ***\n"
                              "     |     ****\n"
                              "1e-2 +         ***\n"
                              "     |            ***\n"
                              "     |               ****\n"
                              "1e-4 +                   **\n"
                              "     ++---------+---------+\n"
                              "      0        10        20\n"
                              "              step\n"
                              "      * err\\x1b = 0.0001\n");
    free(text);
}

static void any_values_fit_the_room(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        json_t *points = json_array();
        double scale = pow(10, (double)random_below(&seed, 628) - 320);
        for (size_t i = random_below(&seed, 5); i > 0; i--)
            json_array_append_new(points,
                                  json_pack("[f,f]", ((double)random_below(&seed, 9) - 4) * scale,
                                            ((double)random_below(&seed, 33) - 16) * scale));
        struct cox_chart_style style = {.rows = 14 + (unsigned)random_below(&seed, 20),
                                        .columns = 50 + (unsigned)random_below(&seed, 100),
                                        .log = round % 2,
                                        .braille = round % 3};
        char *text = draw(points, style);
        char *rest = text;
        unsigned lines = 0;
        for (const char *line; (line = strsep(&rest, "\n")) && rest; lines++)
            assert_in_range(cox_terminal_width(line), 0, style.columns);
        assert_in_range(lines, 2, style.rows);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_decay_is_straight_on_a_logarithmic_scale),
                                       cmocka_unit_test(any_values_fit_the_room)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
