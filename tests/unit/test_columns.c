/* Finding the numbers to plot in what programs write. */
#include "agent/service/columns.h"
#include "agent/service/lines.h"
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static struct cox_columns *create(const char *x, const char *y)
{
    struct cox_strv wanted = {0};
    char *copy = cox_strdup(y);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, ","));)
        cox_strv_add(&wanted, name);
    struct cox_columns *columns = cox_columns_create(x, &wanted);
    cox_strv_free(&wanted);
    free(copy);
    return columns;
}

/* "x y1 y2: 1 2 3, 4 5 6", or the problem. */
static char *describe(const struct cox_columns *columns)
{
    struct cox_error problem;
    const struct cox_column_table *table = cox_columns_best(columns, &problem);
    if (problem.code)
        return cox_strdupf("%s (%s)", problem.message, problem.hint);
    struct cox_buf text = {0};
    const struct cox_points *series = &table->series;
    for (size_t i = 0; i < series->width; i++)
        cox_buf_addf(&text, "%s%s", i ? " " : "",
                     table->sources[i] < 0 ? "row" : table->names.items[table->sources[i]]);
    for (size_t i = 0; i < series->count * series->width; i++) {
        if (i % series->width == 0)
            cox_buf_add_char(&text, i ? ',' : ':');
        cox_buf_addf(&text, " %g", series->values[i]);
    }
    return cox_buf_take(&text);
}

static char *read_in_pieces(const char *data, size_t size, size_t piece, const char *x,
                            const char *y)
{
    struct cox_columns *columns = create(x, y);
    for (size_t at = 0; at < size; at += piece)
        cox_columns_feed(columns, data + at, COX_MIN(piece, size - at));
    char *text = describe(columns);
    cox_columns_destroy(columns);
    return text;
}

static void expect_bytes(const char *data, size_t size, const char *x, const char *y,
                         const char *expected)
{
    size_t pieces[] = {1, 3, size};
    for (size_t i = 0; i < COX_COUNT(pieces); i++) {
        char *text = read_in_pieces(data, size, pieces[i], x, y);
        assert_string_equal(text, expected);
        free(text);
    }
}

static void expect(const char *text, const char *x, const char *y, const char *expected)
{
    expect_bytes(text, strlen(text), x, y, expected);
}

static void one_table_in_many_spellings(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "step res\n1 0.5\n2 0.25\n",
        "# step res\n  1   5.0D-1\n  2   2.5d-01\n",
        "#step,res\n1,0.5\n2,0.25\n",
        "# columns: step res\n1 .5\n2 +.25\n",
        "\xef\xbb\xbf\"step\",\"res\"\r\n\"1\",\"0.5\"\r\n\"2\",\"0.25\"\r\n",
        "step;res\r1;0,5\r2;0,25\r",
        "step\tres\t\n1\t0.5\t\n\n2\t0.25\t\n",
        "step, res\n1, 0.5\n,\n2, 0.25\n",
        "| step | res |\n|---|---|\n| 1 | 0.5 |\n| 2 | 0.25 |\n",
        "Heat solver\nstep res\n---- ---\n1 0.5\n2 0.25\n",
        "step res\n[-] [K]\n1 0.5\n2 0.25\n",
        "step res\n1 0.5\ncheckpoint written\nstep res\n2 0.25\nall done\n",
        "grid 10 by 20\n10 20 30\nstep res\nusing 4 threads\n1 0.5\n# remark 7\n2 0.25\n",
        "step res\n1 \x1b[31m0.5\x1b[0m\n2 0.25\n3 0.12",
        "step=1 res=0.5\nstep=2 res=0.25\n",
        "nx=100\nstep = 1, res = 5e-1\nstep =  2, res = 0.25s\n",
        "{\"step\": 1, \"res\": 0.5}\n{\"step\": 2, \"res\": 0.25}\n",
        "step 1 res 0.5\nsaved 1 bytes 100\nstep 2 res 0.25\n",
        "step: 1, res: 0.5\nstep: 2, res: 0.25\n",
    };
    for (size_t i = 0; i < COX_COUNT(spellings); i++) {
        expect(spellings[i], NULL, NULL, "step res: 1 0.5, 2 0.25");
        expect(spellings[i], "step", "res", "step res: 1 0.5, 2 0.25");
    }
    static const char utf16[] = "\xff\xfe"
                                "a\0 \0\xb5\0\n\0"
                                "1\0 \0\x12\x22"
                                "2\0\n\0";
    expect_bytes(utf16, sizeof(utf16) - 1, NULL, NULL, "a µ: 1 -2");
}

static void columns_are_chosen(void **state)
{
    (void)state;
    const char *table = "t  Temp (K)  p\n1 2 3\n4 5 6\n";
    expect("7\n8\n", NULL, NULL, "row 1: 1 7, 2 8");
    expect(table, NULL, NULL, "t Temp (K) p: 1 2 3, 4 5 6");
    expect(table, "3", "temp,1", "p Temp (K) t: 3 2 1, 6 5 4");
    expect(table, "0", "p", "row p: 1 3, 2 6");
    expect(table, NULL, "t", "row t: 1 1, 2 4");
    expect(table, NULL, "q", "there is no column 'q' (the columns are t, Temp (K), p)");
    expect(table, "4", NULL, "there is no column '4' (the columns are t, Temp (K), p)");
    expect("Iteration 1 residual 0.5\n", "2", "4", "Iteration residual: 1 0.5");
    expect("only words\n", NULL, NULL, "there is no whole line with a number ()");

    const char *dated = "day,a,b\n2024-01-01,5,6\n2024-01-02,7,8\n";
    expect(dated, NULL, NULL, "row a b: 1 5 6, 2 7 8");
    expect(dated, "day", "a", "column 'day' holds no numbers (the columns are day, a, b)");
}

static void gaps_keep_their_place(void **state)
{
    (void)state;
    expect("1 NaN 2\n2 -inf 3\n3 ****** 4\n4 1.5-100 NA\n", NULL, NULL,
           "1 2 3: 1 nan 2, 2 nan 3, 3 nan 4, 4 1.5e-100 nan");
    expect("a,b,c\n1,,\n2,,3\n3,oops,4\n4,5\n", NULL, NULL,
           "a b c: 1 nan nan, 2 nan 3, 3 nan 4, 4 5 nan");
    expect("a,b,c\n1,#DIV/0!,2\n2,3,4\n", NULL, NULL, "a c b: 1 2 nan, 2 4 3");
    expect("i=1 loss=4\ni=2 val=9 loss=3\ni=3 loss=nan\n", NULL, "loss,val",
           "i loss val: 1 4 nan, 2 3 9, 3 nan nan");
}

static void the_table_with_the_wanted_columns_is_taken(void **state)
{
    (void)state;
    const char *log = "Step Temp\n1 5\n2 6\n3 7\nStep Press\n4 8\nStep Temp\n5 9\n";
    expect(log, NULL, NULL, "Step Temp: 1 5, 2 6, 3 7, 5 9");
    expect(log, NULL, "Press", "Step Press: 4 8");
}

static void a_table_outlasts_any_amount_of_other_text(void **state)
{
    (void)state;
    struct cox_buf log = {0};
    cox_buf_add_str(&log, "a b\n1 2\n3 4\n");
    for (int i = 0; i < 200; i++)
        cox_buf_addf(&log, "warning%d 1\n", i);
    for (int i = 0; i < COX_MAX_LINE_BYTES; i++)
        cox_buf_add_str(&log, "9 ");
    cox_buf_add_str(&log, "\n5 6\n");
    expect(log.data, NULL, NULL, "a b: 1 2, 3 4, 5 6");
    cox_buf_free(&log);
}

static void any_bytes_read_the_same_however_they_are_cut(void **state)
{
    (void)state;
    static const char alphabet[] = "0123456789..,,;;  \t\n\n\n\r\"'=:|#-+eDab()[]*%\x1b\xe2\xff";
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char data[200];
        for (size_t i = 0; i < sizeof(data); i++)
            data[i] = alphabet[random_below(&seed, sizeof(alphabet))];
        const char *y = round % 2 ? "2,a" : NULL;
        char *whole = read_in_pieces(data, sizeof(data), sizeof(data), NULL, y);
        char *cut = read_in_pieces(data, sizeof(data), 1 + random_below(&seed, 9), NULL, y);
        assert_string_equal(whole, cut);
        free(whole);
        free(cut);
    }
}

static void thinning_is_bounded_and_keeps_every_spike(void **state)
{
    (void)state;
    enum { ROWS = 500000, SPIKE_EVERY = 7919 };
    struct cox_points series = {.width = 3};
    uint64_t seed = 2;
    for (int row = 0; row < ROWS; row++) {
        double noise = (double)random_below(&seed, 100);
        bool spike = row % SPIKE_EVERY == 0;
        cox_points_add(
            &series, (double[]){row, spike ? 1000 : noise, row % SPIKE_EVERY == 500 ? -1000 : NAN});
        assert_true(series.count <= cox_points_limit(3));
    }
    int spikes = 0;
    for (size_t i = 0; i < series.count; i++) {
        const double *point = series.values + 3 * i;
        spikes += (point[1] == 1000) + (point[2] == -1000);
        assert_true(i == 0 ? point[0] == 0 : point[0] > point[-3]);
    }
    assert_int_equal(spikes, 2 * (ROWS / SPIKE_EVERY + 1));
    assert_true(series.values[3 * (series.count - 1)] == ROWS - 1);
    cox_points_free(&series);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_table_in_many_spellings),
        cmocka_unit_test(columns_are_chosen),
        cmocka_unit_test(gaps_keep_their_place),
        cmocka_unit_test(the_table_with_the_wanted_columns_is_taken),
        cmocka_unit_test(a_table_outlasts_any_amount_of_other_text),
        cmocka_unit_test(any_bytes_read_the_same_however_they_are_cut),
        cmocka_unit_test(thinning_is_bounded_and_keeps_every_spike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
