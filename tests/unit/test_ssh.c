#include "base/build.h"
#include "pool/ssh/complaint.h"
#include "pool/ssh/retry.h"
#include "unit.h"

#include <errno.h>
#include <string.h>

static void test_the_line_that_names_the_cause_is_chosen(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int code;
        const char *message, *hint;
    } cases[] = {
        {"ssh: Could not resolve hostname lab07: Name or service not known\r\n", EHOSTUNREACH,
         "ssh: Could not resolve hostname lab07: Name or service not known", "`LOGIN true`"},
        {"me@gate: Permission denied (keyboard-interactive).\r\n"
         "kex_exchange_identification: Connection closed by remote host\r\n"
         "Connection closed by UNKNOWN port 65535\r\n",
         EACCES, "ssh: me@gate: Permission denied (keyboard-interactive).", "`SHARING`"},
        {"channel 0: open failed: connect failed: No route to host\r\nstdio forwarding failed\r\n"
         "kex_exchange_identification: Connection closed by remote host\r\n",
         EHOSTUNREACH, "ssh: channel 0: open failed: connect failed: No route to host", "LOGIN"},
        {"@@@\n@ WARNING @\nHost key for a has changed and you have requested strict checking.\n"
         "Host key verification failed.\n",
         EACCES, "ssh: Host key for a has changed and you have requested strict checking.",
         "why it has changed"},
        {"kex_exchange_identification: read: Connection reset by peer\r\n"
         "Connection reset by 10.0.0.1 port 22\r\n",
         EAGAIN, "ssh: kex_exchange_identification: read: Connection reset by peer", "LOGIN"},
        {"Connection closed by 10.0.0.1 port 22\n", EAGAIN,
         "ssh: Connection closed by 10.0.0.1 port 22", "LOGIN"},
        {"sh: 1: corkscrew: not found\nkex_exchange_identification: Connection closed\n",
         EHOSTUNREACH, "ssh: sh: 1: corkscrew: not found", "LOGIN"},
        {"/home/me/.bashrc: line 3: /x: Permission denied\nYour password has expired.\n",
         EHOSTUNREACH, "ssh: Your password has expired.", "LOGIN"},
        {" \r\n\n", EHOSTUNREACH, "ssh ended without saying why", "LOGIN"},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_error err;
        assert_int_equal(cox_ssh_explain(cases[i].text, "LOGIN", "SHARING", &err), -1);
        assert_string_equal(err.message, cases[i].message);
        assert_int_equal(err.code, cases[i].code);
        assert_non_null(strstr(err.hint, cases[i].hint));
    }
}

static void test_any_complaint_becomes_one_short_line(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        char text[3000] = "";
        for (size_t i = random_below(&seed, sizeof(text)); i-- > 0;)
            text[i] = (char)(1 + random_below(&seed, round % 2 ? 255 : 8));
        struct cox_error err;
        cox_ssh_explain(text, "", "", &err);
        assert_in_range(strlen(err.message), 4, 410);
        assert_null(strpbrk(err.message, "\r\n"));
    }
}

static int attempts_within(int64_t span_ms, int code, bool has_tasks, int64_t *last_delay_ms)
{
    uint64_t seed = 2;
    int count = 0;
    for (int64_t now = 0; now < span_ms; now += *last_delay_ms, count++)
        *last_delay_ms = cox_ssh_retry_delay_ms(code, now, has_tasks, (uint32_t)random_next(&seed));
    return count;
}

static void test_retries_slow_down_and_refusals_most(void **state)
{
    (void)state;
    const int64_t hour_ms = 3600000;
    int64_t delay_ms = 0;
    assert_in_range(attempts_within(5000, EHOSTUNREACH, false, &delay_ms), 4, 7);
    attempts_within(hour_ms, ETIMEDOUT, false, &delay_ms);
    assert_in_range(delay_ms, 45000, 60000);
    attempts_within(hour_ms, ETIMEDOUT, true, &delay_ms);
    assert_in_range(delay_ms, 7500, 10000);
    assert_in_range(attempts_within(hour_ms, EACCES, true, &delay_ms), 8, 14);
}

static void test_the_executable_knows_its_hash(void **state)
{
    (void)state;
    assert_int_equal(strspn(cox_build_hash(), "0123456789abcdef"), COX_BUILD_HASH_DIGITS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_line_that_names_the_cause_is_chosen),
        cmocka_unit_test(test_any_complaint_becomes_one_short_line),
        cmocka_unit_test(test_retries_slow_down_and_refusals_most),
        cmocka_unit_test(test_the_executable_knows_its_hash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
