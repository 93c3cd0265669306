#include "unit.h"

#include "server/portal/password.h"
#include "server/portal/throttle.h"

#include <stdio.h>

enum { COST = COX_LEAST_PASSWORD_COST, SECOND = 1000, HOUR = 3600 * SECOND };

static void a_hash_is_salted_and_is_read_by_its_own_parameters(void **state)
{
    (void)state;
    char *one = cox_password_hash("correct horse", COST);
    char *other = cox_password_hash("correct horse", COST);
    assert_string_not_equal(one, other);
    assert_true(cox_password_matches("correct horse", one, COST + 5));
    assert_false(cox_password_matches("correct horsf", one, COST));
    assert_true(cox_password_has_cost(one, COST));
    assert_false(cox_password_has_cost(one, COST + 1));
    free(one);
    free(other);
    /* From Python's hashlib.scrypt. */
    assert_true(cox_password_matches(
        "password",
        "scrypt$10$8$16$NaCl$fdbabe1c9d3472007856e7190d01e9fe7c6ad7cbc8237830e77376634b373162",
        COST));
}

static void a_missing_or_damaged_hash_matches_nothing(void **state)
{
    (void)state;
    static const char *const hashes[] = {NULL, "", "scrypt$10$8$3$salt$", "scrypt$99$8$3$salt$00",
                                         "scrypt$10$0$3$salt$00"};
    for (size_t i = 0; i < COX_COUNT(hashes); i++)
        assert_false(cox_password_matches("", hashes[i], COST));
}

static void a_password_is_measured_in_characters(void **state)
{
    (void)state;
    struct cox_error err;
    assert_int_equal(cox_password_check("12345678", "member", &err), 0);
    assert_int_equal(cox_password_check("ééééééé", "member", &err), -1);
    assert_int_equal(cox_password_check("Student1", "student1", &err), -1);
    assert_int_equal(cox_password_check(NULL, "member", &err), -1);
}

static int throttle_setup(void **state)
{
    struct cox_throttle *throttle = *state = cox_alloc(1, sizeof(*throttle));
    snprintf(throttle->key, sizeof(throttle->key), "seed");
    return 0;
}

static int throttle_teardown(void **state)
{
    free(*state);
    return 0;
}

static int64_t wait_ms(const struct cox_throttle *throttle, const char *name, const char *address,
                       bool familiar, int64_t now_ms)
{
    struct cox_try try = cox_throttle_try(throttle, name, address, familiar);
    return cox_throttle_wait_ms(throttle, &try, now_ms);
}

/* Whether the wrong guess was let through. */
static bool guess(struct cox_throttle *throttle, const char *name, const char *address,
                  int64_t now_ms)
{
    struct cox_try try = cox_throttle_try(throttle, name, address, false);
    bool allowed = !cox_throttle_wait_ms(throttle, &try, now_ms);
    if (allowed)
        cox_throttle_charge(throttle, &try, now_ms);
    return allowed;
}

static void one_stranger_gets_few_guesses_and_locks_nobody_out(void **state)
{
    struct cox_throttle *throttle = *state;
    int guesses = 0;
    for (int64_t now_ms = 0; now_ms < HOUR; now_ms += SECOND) {
        for (int i = 0; i < 2; i++) {
            char address[40];
            snprintf(address, sizeof(address), "2001:db8::%x", (unsigned)(now_ms / SECOND));
            guesses += guess(throttle, i ? "member" : "MEMBER", address, now_ms);
        }
        assert_in_range(wait_ms(throttle, "member", "2001:db8::1", false, now_ms), 0, 30 * SECOND);
        assert_int_equal(wait_ms(throttle, "member", "2001:db8:0:1::1", false, now_ms), 0);
        assert_int_equal(wait_ms(throttle, "other", "2001:db8::1", false, now_ms), 0);
    }
    assert_int_equal(guesses, 4 + 120);
}

static void many_addresses_share_a_names_guesses_but_for_the_users_own(void **state)
{
    struct cox_throttle *throttle = *state;
    int guesses = 0;
    for (int64_t now_ms = 0; now_ms < HOUR; now_ms += SECOND) {
        char address[40];
        snprintf(address, sizeof(address), "::ffff:198.51.100.%d", (int)(now_ms / SECOND % 251));
        guesses += guess(throttle, "member", address, now_ms);
        assert_int_equal(wait_ms(throttle, "member", "192.0.2.1", true, now_ms), 0);
        assert_in_range(wait_ms(throttle, "member", "192.0.2.2", false, now_ms), 0, 10 * SECOND);
    }
    assert_int_equal(guesses, 19 + 360);
}

static void an_address_has_few_guesses_over_all_names_and_right_ones_are_free(void **state)
{
    struct cox_throttle *throttle = *state;
    int guesses = 0;
    for (int i = 0; i < 500; i++) {
        char name[32];
        snprintf(name, sizeof(name), "student%d", i);
        struct cox_try right = cox_throttle_try(throttle, name, "192.0.2.1", false);
        assert_int_equal(cox_throttle_wait_ms(throttle, &right, HOUR), 0);
        cox_throttle_charge(throttle, &right, HOUR);
        cox_throttle_refund(throttle, &right);
        guesses += guess(throttle, name, "192.0.2.2", HOUR);
    }
    assert_int_equal(guesses, 60);
    assert_int_equal(wait_ms(throttle, "member", "192.0.2.2", true, HOUR), 2 * SECOND);
}

#define throttle_test(test) cmocka_unit_test_setup_teardown(test, throttle_setup, throttle_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hash_is_salted_and_is_read_by_its_own_parameters),
        cmocka_unit_test(a_missing_or_damaged_hash_matches_nothing),
        cmocka_unit_test(a_password_is_measured_in_characters),
        throttle_test(one_stranger_gets_few_guesses_and_locks_nobody_out),
        throttle_test(many_addresses_share_a_names_guesses_but_for_the_users_own),
        throttle_test(an_address_has_few_guesses_over_all_names_and_right_ones_are_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
