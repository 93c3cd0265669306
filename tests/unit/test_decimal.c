#include "timeline/decimal.h"
#include "timeline/names.h"
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Short decimals, ties, and any bits at all. */
static double some_number(uint64_t *seed)
{
    uint64_t bits = random_next(seed);
    double number = 0;
    memcpy(&number, &bits, sizeof(number));
    double digits = (double)((int64_t)bits >> (11 + random_below(seed, 52)));
    switch (random_below(seed, 4)) {
    case 0:
        return isnan(number) ? -0.0 : number;
    case 1:
        return ldexp(digits, -(int)random_below(seed, 30));
    default:
        return digits / cox_powers_of_ten[random_below(seed, 16)];
    }
}

static void numbers_are_written_and_read_as_the_c_library_does(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        double number = some_number(&seed);
        int decimals = (int)random_below(&seed, COX_MOST_DECIMALS + 1);
        char ours[COX_DECIMAL_BYTES + 1];
        char theirs[COX_DECIMAL_BYTES + 1];
        *cox_decimal_fixed(ours, number, decimals) = '\0';
        snprintf(theirs, sizeof(theirs), "%.*f", decimals, number);
        assert_string_equal(ours, theirs);
        double read = NAN;
        assert_true(cox_decimal_parse(ours, strlen(ours), &read));
        assert_true(read == strtod(ours, NULL));
        *cox_decimal_exact(ours, number) = '\0';
        assert_true(strtod(ours, NULL) == number);
    }
    const char *const wrong[] = {"", "-", ".", "1.2.3", "1e", " 1", "1,5", "12s"};
    for (size_t i = 0; i < COX_COUNT(wrong); i++)
        assert_false(cox_decimal_parse(wrong[i], strlen(wrong[i]), &(double){0}));
}

static void a_table_of_names_holds_what_was_put(void **state)
{
    (void)state;
    enum { KEYS = 3000 };
    static uint32_t model[KEYS];
    struct cox_names names = {0};
    uint64_t seed = 2;
    for (uint32_t i = 1; i < 100000; i++) {
        size_t key = random_below(&seed, KEYS);
        char name[32];
        size_t size = (size_t)snprintf(name, sizeof(name), "%0*zu", (int)(key / 2 % 20), key / 2);
        assert_int_equal(cox_names_get(&names, key % 2, name, size), model[key]);
        if (random_below(&seed, 2)) {
            cox_names_put(&names, key % 2, name, size, model[key] = i);
        } else {
            assert_int_equal(cox_names_remove(&names, key % 2, name, size), model[key]);
            model[key] = 0;
        }
    }
    cox_names_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_written_and_read_as_the_c_library_does),
        cmocka_unit_test(a_table_of_names_holds_what_was_put)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
