#include "model/csv.h"
#include "submitter.h"

#include <errno.h>

/* With '|' after each value. */
static void expect_rows(const struct submitter *user, const char *expected)
{
    const struct cox_buf *rows = &user->submission.rows;
    char *text = cox_memdup(rows->data, rows->size);
    for (char *end = text; (end = memchr(end, '\0', rows->size - (size_t)(end - text)));)
        *end = '|';
    expect_text(text, expected);
}

static void expect_table(struct submitter *user, const char *text, const char *rows)
{
    save(user, "s", text);
    submit(user, WORDS("--sweep=s", "echo", "{a}"));
    expect_rows(user, rows);
}

static void expect_bad_table(struct submitter *user, const char *text, const char *message)
{
    save(user, "s", text);
    expect_refusal(user, WORDS("--sweep=s", "echo", "{a}"), EINVAL, message);
}

static void test_every_way_of_saving_gives_the_same_rows(void **state)
{
    static const char *const forms[] = {
        "a,b\n007,\"1,5\"\nx y,1e5\n",
        "\357\273\277a;b\r\n007;1,5\r\nx y;1e5",
        "a\tb\r007\t1,5\rx y\t1e5\r\x1a",
        "sep=;\na;b\n007;1,5\nx y;1e5\n",
        "\n,,\n\"a\",\"b\",\n\n\"007\",\"1,5\",\n\"\",\"\",\nx y,1e5\n,,\n",
        "a , b\xc2\xa0\n 007 , \"1,5\" \nx y,\t1e5\n",
        ";a;b\n;007;1,5\n;x y;1e5\n",
        "a|b\n007|1,5\nx y|1e5\n",
        "# a   b\n007 1,5\n\"x y\"\t1e5 \n",
        "a,b\r\r\n007,\"1,5\"\r\r\nx y,1e5\r\r\n",
    };
    for (size_t i = 0; i < COX_COUNT(forms); i++) {
        expect_table(*state, forms[i], "007|1,5|x y|1e5|");
        expect_warnings(*state, NO_WARNINGS);
    }
    expect_table(*state, "a,b\n\" \"\"q\"\"\r\n\",5\"\n", " \"q\"\n|5\"|");
}

static void test_the_command_shows_where_the_header_is(void **state)
{
    static const char *const titles[] = {
        "Runs of May\n\n", "Runs, May;;\n;\n",         "a\n\n",
        "\"Runs\n\n",      "Made by;me\nDate;today\n", "Runs of a day\n\n"};
    for (size_t i = 0; i < COX_COUNT(titles); i++) {
        char *text = cox_strdupf("%sa;b\n1;2\n", titles[i]);
        expect_table(*state, text, "1|2|");
        expect_warnings(*state, WORDS("s:3: this is the header"));
        free(text);
    }
    submit(*state, WORDS("--sweep=s", "--wrap", "echo $COX_VALUE_b"));
    expect_rows(*state, "1|2|");
    expect_refusal(*state, WORDS("--sweep=s", "true"), EINVAL, "s:1: cannot tell");
}

static void test_doubtful_rows_are_reported(void **state)
{
    expect_table(*state, "a\n1,5\n2,5\n", "1,5|2,5|");
    expect_warnings(*state, WORDS("s:2: the header has one column"));
    expect_table(*state, ",a,b\n0,1,2\n,a,b\n1,3,\n", "1|2|3||");
    expect_warnings(*state, WORDS("s:3: this line repeats", "s:2: a value is left out", "s:4: "));
    expect_table(*state, "```\n| a | b |\n|---|:---|\n| 1 | 2 |\n```\n", "1|2|");
    expect_warnings(*state, WORDS("s:2: this is the header", "s:3: this line is Markdown"));
    expect_table(*state, "a,b\n#1,\xe9\n", "#1|\xe9|");
    expect_warnings(*state, WORDS("s:2: this is not UTF-8", "s:2: this row starts with '#'"));
}

static void test_bad_tables_are_refused_by_line(void **state)
{
    expect_bad_table(*state, "a,b\n\"x\ny\",2\n1,5,2\n",
                     "s:4: the row has 3 values, but the header in line 1 has 2");
    expect_bad_table(*state, "a,b\n1,2\n\nTotal\n", "s:4: the row has 1 value,");
    expect_bad_table(*state, "a,b\n1,\"2\n3,4\n", "s:2: a quote is never closed");
    expect_bad_table(*state, "a,b\n\"1\"x,2\n", "s:2: text follows");
    expect_bad_table(*state, "a,b,a\n1,2,3\n", "two columns are named 'a'");
    expect_bad_table(*state, "1,2\n3,4\n", "not the names of columns");
    expect_bad_table(*state, "a,b\n\n", "no rows");
    expect_bad_table(*state, "\n,\n", "is empty");
    expect_bad_table(*state, "PK\3\4", ".xlsx");

    char *text = cox_strdupf("a\n%0*d\n", COX_MAX_ROW_BYTES + 5, 0);
    save(*state, "s", text);
    free(text);
    expect_refusal(*state, WORDS("--sweep=s", "echo", "{a}"), E2BIG, "s:2: the row is over");
    expect_refusal(*state, WORDS("--each-line=s", "echo"), E2BIG, "s:2: the line is over");
}

static void test_mistyped_columns_are_told_from_other_braces(void **state)
{
    save(*state, "s", "alpha,time step\n1,2\n");
    expect_refusal(*state, WORDS("--sweep=s", "echo", "-a={alhpa}"), EINVAL, "mean {alpha}?");
    expect_refusal(*state, WORDS("--sweep=s", "echo", "{time_step}"), EINVAL, "mean {time step}?");
    expect_refusal(*state, WORDS("--sweep=s", "echo", "{alpha}", "{x}"), EINVAL, "names {alpha}");
    expect_refusal(*state, WORDS("--sweep=s", "echo", "{}"), EINVAL, "no column {}");
    submit(*state, WORDS("--sweep=s", "echo", "{alpha}", "${HOME}", "{print}", "{print $1}", "x{2}",
                         "{a,b}", "{1..3}", "{\"k\":1}", "{}", "print(f'{x}')"));
    expect_warnings(*state, NO_WARNINGS);
    submit(*state, WORDS("--sweep=s", "echo", "{alpha}", "echo {alpah}"));
    expect_warnings(*state, WORDS("no column {alpah}"));
    submit(*state, WORDS("--sweep=s", "true"));
    expect_warnings(*state, WORDS("COX_VALUE_alpha"));
}

static void test_a_header_may_have_other_capitals_than_the_command(void **state)
{
    save(*state, "s", "ALPHA,Beta,n,N\n1,2,3,4\n");
    const struct cox_spec *spec = submit(
        *state, WORDS("--sweep=s", "echo", "{alpha}", "{N}", "$COX_VALUE_beta $COX_VALUE_x"));
    assert_string_equal(spec->columns.items[0], "alpha");
    assert_string_equal(spec->columns.items[1], "beta");
    assert_string_equal(spec->columns.items[2], "n");
    expect_warnings(*state, WORDS("taken for 'beta'", "taken for 'alpha'", "sets COX_VALUE_x"));
    expect_refusal(*state, WORDS("--sweep=s", "echo", "{Beta}", "{beta}"), EINVAL, "mean {Beta}?");
}

static void expect_command(struct submitter *user, const char *const words[], const char *expected)
{
    struct cox_buf command = {0};
    cox_spec_command(submit(user, words), &command);
    expect_text(cox_buf_take(&command), expected);
}

static void test_a_line_is_appended_unless_it_is_placed(void **state)
{
    save(*state, "l", "\xef\xbb\xbf a,\"b\" \r\n \r\n#c");
    expect_command(*state, WORDS("--each-line=l", "-o{}.log", "echo"), "echo '{}'");
    expect_rows(*state, " a,\"b\" |#c|");
    expect_command(*state, WORDS("--each-line=l", "echo", "{line}", "x"), "echo '{line}' x");
    expect_command(*state, WORDS("--each-line=l", "--wrap=ls"),
                   "/bin/bash -c 'ls \"${1}\"' wrap '{}'");
    expect_command(*state, WORDS("--each-line=l", "{}"), "'{}'");
    submit(*state, WORDS("--each-line=l", "--export=ALL,CASE={}", "echo"));
    expect_warnings(*state, WORDS("in --export stays as it is"));
    expect_refusal(*state, WORDS("--each-line=l", "echo", "{file}"), EINVAL, "{} or {line}");
    submit(*state, WORDS("--each-line=l", "sh", "-c", "echo {}"));
    expect_warnings(*state, WORDS("as code"));
}

static void test_an_array_selects_rows(void **state)
{
    save(*state, "s", "a,b\n1,p\n2,q\n3,r\n4,s\n");
    const struct cox_spec *spec =
        submit(*state, WORDS("--sweep=s", "-a4,2", "--max-running=1", "echo", "{a}"));
    expect_rows(*state, "2|q|4|s|");
    assert_int_equal(cox_array_number(&spec->array, 1), 4);
    assert_int_equal(spec->array.throttle, 1);
    expect_refusal(*state, WORDS("--sweep=s", "-a0-3", "echo", "{a}"), EINVAL, "row 0");
    expect_refusal(*state, WORDS("--sweep=s", "-a5", "echo", "{a}"), EINVAL, "are 1 to 4");
}

static void add_random_cell(uint64_t *seed, struct cox_buf *file, struct cox_buf *values)
{
    static const char letters[] = "0b ,;\t\"\n";
    cox_buf_add_str(file, "\"x");
    cox_buf_add_char(values, 'x');
    for (size_t length = random_below(seed, 5); length; length--) {
        char letter = letters[random_below(seed, sizeof(letters) - 1)];
        cox_buf_add(file, letter == '"' ? "\"\"" : &letter, letter == '"' ? 2 : 1);
        cox_buf_add_char(values, letter);
    }
    cox_buf_add_char(file, '"');
    cox_buf_add_char(values, '|');
}

static void test_any_quoted_values_come_back_as_they_were(void **state)
{
    uint64_t seed = 4;
    for (int round = 0; round < 500; round++) {
        char delimiter = ",;\t"[random_below(&seed, 3)];
        size_t width = 1 + random_below(&seed, 3);
        struct cox_buf file = {0};
        struct cox_buf values = {0};
        for (size_t i = 0; i < width * 4; i++) {
            if (i < width)
                cox_buf_add(&file, &"abc"[i], 1);
            else
                add_random_cell(&seed, &file, &values);
            cox_buf_add(&file, (i + 1) % width ? &delimiter : "\n", 1);
        }
        expect_table(*state, file.data, values.data);
        cox_buf_free(&file);
        cox_buf_free(&values);
    }
}

static void test_any_bytes_give_whole_rows_or_an_error(void **state)
{
    static const char letters[] = "aab,,;\t\"\n\n\r #\0\xff\xfe";
    struct submitter *user = *state;
    uint64_t seed = 5;
    for (int round = 0; round < 3000; round++) {
        char bytes[16];
        size_t size = random_below(&seed, sizeof(bytes));
        for (size_t i = 0; i < size; i++)
            bytes[i] = letters[random_below(&seed, sizeof(letters) - 1)];
        save_bytes(user, "s", bytes, size, 0644);
        if (try_submit(user, WORDS("--sweep=s", "echo", round % 2 ? "{a}" : "x")) < 0) {
            assert_int_equal(user->err.code, EINVAL);
            continue;
        }
        const struct cox_submission *made = &user->submission;
        size_t values = 0;
        for (size_t i = 0; i < made->rows.size; i++)
            values += !made->rows.data[i];
        assert_int_equal(values, made->spec->array.count * made->spec->columns.count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        submitter_test(test_every_way_of_saving_gives_the_same_rows),
        submitter_test(test_the_command_shows_where_the_header_is),
        submitter_test(test_doubtful_rows_are_reported),
        submitter_test(test_bad_tables_are_refused_by_line),
        submitter_test(test_mistyped_columns_are_told_from_other_braces),
        submitter_test(test_a_header_may_have_other_capitals_than_the_command),
        submitter_test(test_a_line_is_appended_unless_it_is_placed),
        submitter_test(test_an_array_selects_rows),
        submitter_test(test_any_quoted_values_come_back_as_they_were),
        submitter_test(test_any_bytes_give_whole_rows_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
