#include "model/notice.h"
#include "server/notify/webhook.h"
#include "submitter.h"

#include <errno.h>

static void test_a_target_is_told_by_its_form(void **state)
{
    (void)state;
    static const struct {
        const char *target;
        enum cox_target_kind kind;
        const char *shown; /* NULL if it is refused */
    } cases[] = {{"a.b+c@example.org", COX_TO_MAIL, "a.b+c@example.org"},
                 {"mailto:member", COX_TO_MAIL, "member"},
                 {"-oQ@example.org", COX_TO_MAIL, NULL},
                 {"|sh@example.org", COX_TO_MAIL, NULL},
                 {"a@b\nBcc:c@d", COX_TO_MAIL, NULL},
                 {"mailto:/tmp/file", COX_TO_MAIL, NULL},
                 {"a@", COX_TO_MAIL, NULL},
                 {"https://example.org/SECRET", COX_TO_WEBHOOK, "https://example.org/..."},
                 {"HTTP://[::1]:81?SECRET", COX_TO_WEBHOOK, "HTTP://[::1]:81/..."},
                 {"https://me:SECRET@example.org/", COX_TO_WEBHOOK, NULL},
                 {"https://example.org/SECRET\r\nX:y", COX_TO_WEBHOOK, NULL},
                 {"https://SECRET:0/", COX_TO_WEBHOOK, NULL},
                 {"https:///SECRET", COX_TO_WEBHOOK, NULL},
                 {"ftp://example.org/SECRET", COX_TO_WEBHOOK, NULL},
                 {"mail -s {subject} a@b", COX_TO_COMMAND, "mail -s {subject} a@b"},
                 {"curl https://a:SECRET@b/SECRET -s", COX_TO_COMMAND, "curl https:///... -s"},
                 {"./tell@once", COX_TO_COMMAND, "./tell@once"},
                 {"echo {name}", COX_TO_COMMAND, NULL},
                 {"sh -c 'echo {reason}'", COX_TO_COMMAND, NULL},
                 {"a | b", COX_TO_COMMAND, NULL},
                 {" ", COX_TO_COMMAND, NULL}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_error err = {0};
        assert_int_equal(cox_target_kind_of(cases[i].target), cases[i].kind);
        assert_int_equal(cox_target_check(cases[i].target, &err), cases[i].shown ? 0 : -1);
        assert_null(strstr(err.message, "SECRET"));
        char *shown = cox_target_shown(cases[i].target);
        if (cases[i].shown)
            assert_string_equal(shown, cases[i].shown);
        free(shown);
    }
}

static void test_a_url_is_split_for_the_request(void **state)
{
    (void)state;
    struct cox_webhook_url url;
    struct cox_error err;
    assert_int_equal(cox_webhook_url_parse("https://example.org?a=b#c", &url, &err), 0);
    assert_true(url.is_secure);
    assert_int_equal(url.endpoint.port, 443);
    assert_string_equal(url.path, "/?a=b");
    cox_webhook_url_free(&url);
    assert_int_equal(cox_webhook_url_parse("http://[::1]:81/a", &url, &err), 0);
    assert_string_equal(url.endpoint.host, "::1");
    assert_string_equal(url.authority, "[::1]:81");
    cox_webhook_url_free(&url);
}

static void test_only_a_whole_final_head_gives_a_status(void **state)
{
    (void)state;
    static const char answer[] = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n";
    for (size_t size = 0; size < strlen(answer); size++)
        assert_int_equal(cox_webhook_status(answer, size), 0);
    assert_int_equal(cox_webhook_status(answer, strlen(answer)), 204);
    assert_int_equal(cox_webhook_status("SSH-2.0\r\n", 9), -1);
}

static void test_a_users_text_reaches_a_command_as_data(void **state)
{
    (void)state;
    static const char name[] = "-x\n~!id\n.\n{job}";
    json_t *notice = json_pack("{s:i, s:s, s:s, s:n}", "job", 7, "name", name, "subject",
                               "cox: job 7 is done", "exit_code");
    struct cox_strv argv = {0};
    struct cox_strv env = {0};
    struct cox_buf text = {0};
    struct cox_error err;
    assert_int_equal(cox_notice_argv("m {subject} j{job}{x}${job} {exit_code} {address}", notice,
                                     "a@b", &argv, &err),
                     0);
    const char *const expected[] = {"m", "cox: job 7 is done", "j7{x}${job}", "", "a@b"};
    assert_int_equal(argv.count, COX_COUNT(expected));
    for (size_t i = 0; i < argv.count; i++)
        assert_string_equal(argv.items[i], expected[i]);
    cox_notice_export(notice, NULL, &env);
    assert_string_equal(cox_env_get(&env, "COX_NOTICE_NAME"), name);
    cox_notice_text(notice, &text);
    assert_string_equal(text.data, "cox: job 7 is done.\n\n  name       -x\\n~!id\\n.\\n{job}\n");
    cox_strv_free(&argv);
    cox_strv_free(&env);
    cox_buf_free(&text);
    json_decref(notice);
}

static const struct cox_notice_wishes *wishes_of(struct submitter *user, const char *script)
{
    save(user, "j", script);
    submit(user, WORDS("--notify", "a@b", "j"));
    return &user->submission.notices;
}

static void test_directives_ask_for_mail(void **state)
{
    const struct cox_notice_wishes *wishes = wishes_of(
        *state,
        "#SBATCH --mail-type=begin,FAIL,ARRAY_TASKS --mail-user=c@d,e\n#COX --notify f@g\n");
    assert_int_equal(wishes->mail_occasions, COX_ON_START | COX_ON_FAIL);
    assert_string_equal(wishes->mail_targets.items[1], "mailto:e");
    assert_int_equal(wishes->targets.count, 2);
    assert_int_equal(wishes_of(*state, "#SBATCH --mail-user=c@d\n")->mail_occasions, 0);
    assert_int_equal(wishes_of(*state, "#PBS -M c@d\n")->mail_occasions, COX_ON_FAIL);
    assert_int_equal(wishes_of(*state, "#PBS -m n -M c@d\n")->mail_occasions, 0);
    assert_int_equal(wishes_of(*state, "#PBS -M c@d -m be\n")->mail_occasions,
                     COX_ON_START | COX_ON_END);
    wishes_of(*state, "#!/bin/sh\n#PBS -M <you>\n#SBATCH --mail-type=SOON\n");
    expect_warnings(*state, WORDS("j:2: ignored '-M <you>'", "j:3: ignored '--mail-type=SOON'"));
    expect_refusal(*state, WORDS("--notify-on", "end,", "j"), EINVAL, "start, end and fail");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_target_is_told_by_its_form),
        cmocka_unit_test(test_a_url_is_split_for_the_request),
        cmocka_unit_test(test_only_a_whole_final_head_gives_a_status),
        cmocka_unit_test(test_a_users_text_reaches_a_command_as_data),
        submitter_test(test_directives_ask_for_mail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
