#include "base/secret.h"
#include "base/text.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

static void expect(void (*encode)(struct cox_buf *, const char *), const char *text,
                   const char *expected)
{
    struct cox_buf out = {0};
    encode(&out, text);
    assert_string_equal(cox_buf_str(&out), expected);
    cox_buf_free(&out);
}

static void test_only_valid_utf8_decodes(void **state)
{
    (void)state;
    static const char *const invalid[] = {"\x80",         "\xc1\xbf",         "\xe0\x9f\xbf",
                                          "\xed\xa0\x80", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80",
                                          "\xe2\x82",     "\xe2(\xac",        "\xff"};
    uint32_t code_point = 0;
    for (size_t i = 0; i < COX_COUNT(invalid); i++)
        assert_int_equal(cox_utf8_decode(invalid[i], strlen(invalid[i]), &code_point), 0);
    assert_int_equal(cox_utf8_decode("\xe2\x82\xac!", 4, &code_point), 3);
    assert_int_equal(code_point, 0x20ac);
}

static void test_escaped_text_cannot_drive_a_terminal(void **state)
{
    (void)state;
    static const char right_to_left_override[] = {'\xe2', '\x80', '\xae', '\0'};
    expect(cox_text_escape, "caf\xc3\xa9 1", "caf\xc3\xa9 1");
    expect(cox_text_escape, "\x1b[2J\r\n\t\x7f", "\\x1b[2J\\x0d\\n\\t\\x7f");
    expect(cox_text_escape, "\xc2\x9b\xff", "\\xc2\\x9b\\xff");
    expect(cox_text_escape, right_to_left_override, "\\xe2\\x80\\xae");
}

static void test_a_real_shell_reads_quoted_words_back(void **state)
{
    (void)state;
    static const char alphabet[] = "ab-=/ \t\n'\"\\$`*?[]{}~#;&|<>()!\xe9";
    uint64_t seed = 1;
    struct cox_buf command = {0};
    struct cox_buf expected = {0};
    cox_buf_add_str(&command, "printf '<%s>'");
    for (int i = 0; i < 1000; i++) {
        char word[6] = {0};
        for (size_t at = random_below(&seed, sizeof(word)); at--;)
            word[at] = alphabet[random_below(&seed, sizeof(alphabet) - 1)];
        cox_buf_add_char(&command, ' ');
        cox_text_shell_quote(&command, word);
        cox_buf_addf(&expected, "<%s>", word);
    }
    FILE *shell = popen(command.data, "r"); // NOLINT(cert-env33-c): the shell is the judge
    char *output = cox_alloc(expected.size + 2, 1);
    assert_int_equal(fread(output, 1, expected.size + 1, shell), expected.size);
    assert_int_equal(pclose(shell), 0);
    assert_string_equal(output, expected.data);
    free(output);
    cox_buf_free(&command);
    cox_buf_free(&expected);
}

static void test_a_csv_field_is_never_a_formula_but_numbers_stay_numbers(void **state)
{
    (void)state;
    expect(cox_text_csv_field, "plain text", "plain text");
    expect(cox_text_csv_field, "-1.5e3", "-1.5e3");
    expect(cox_text_csv_field, "a,\"b\"\n", "\"a,\"\"b\"\"\n\"");
    expect(cox_text_csv_field, "=A1", "\"'=A1\"");
    expect(cox_text_csv_field, "-1+A1", "\"'-1+A1\"");
    expect(cox_text_csv_field, "@x", "\"'@x\"");
    expect(cox_text_csv_field, " =A1", "\"' =A1\"");
    expect(cox_text_csv_field, "a;=A1;-2", "\"a;'=A1;-2\"");
    expect(cox_text_csv_field, "a\n+A1\t\"@x", "\"a\n'+A1\t'\"\"@x\"");
}

static void test_url_encoding_leaves_only_unreserved_characters(void **state)
{
    (void)state;
    expect(cox_text_url_encode, "a-._~/ +&%\xe9", "a-._~%2F%20%2B%26%25%E9");
}

static void test_an_integer_is_all_of_the_text_and_within_its_range(void **state)
{
    (void)state;
    static const char *const refused[] = {NULL, "",    "-",   " 1", "1 ",
                                          "1x", "0x1", "1.0", "11", "-11"};
    int64_t value = 0;
    for (size_t i = 0; i < COX_COUNT(refused); i++)
        assert_false(cox_parse_int(refused[i], -10, 10, &value));
    assert_false(cox_parse_int("9223372036854775808", 0, INT64_MAX, &value));
    assert_true(cox_parse_int("-010", -10, 10, &value));
    assert_true(value == -10);
}

static void test_keys_differ_and_an_empty_one_opens_nothing(void **state)
{
    (void)state;
    char first[COX_KEY_SIZE];
    char second[COX_KEY_SIZE];
    cox_key_generate(first);
    cox_key_generate(second);
    assert_int_equal(strspn(first, "0123456789abcdef"), COX_KEY_SIZE - 1);
    assert_true(cox_key_equal(first, first));
    assert_false(cox_key_equal(first, second));
    assert_false(cox_key_equal("ab", "abc"));
    assert_false(cox_key_equal("", ""));
    assert_false(cox_key_equal(NULL, NULL));
}

static void test_the_hash_is_sha256(void **state)
{
    (void)state;
    char hash[COX_HASH_SIZE];
    cox_hash("abc", 3, hash);
    assert_string_equal(hash, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_valid_utf8_decodes),
        cmocka_unit_test(test_escaped_text_cannot_drive_a_terminal),
        cmocka_unit_test(test_a_real_shell_reads_quoted_words_back),
        cmocka_unit_test(test_a_csv_field_is_never_a_formula_but_numbers_stay_numbers),
        cmocka_unit_test(test_url_encoding_leaves_only_unreserved_characters),
        cmocka_unit_test(test_an_integer_is_all_of_the_text_and_within_its_range),
        cmocka_unit_test(test_keys_differ_and_an_empty_one_opens_nothing),
        cmocka_unit_test(test_the_hash_is_sha256),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
