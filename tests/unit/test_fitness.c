/* What a host makes of a program's libraries, and of the submitter's environment. */
#include "model/host_env.h"
#include "stage/fitness.h"
#include "unit.h"

#include <string.h>

static void what_the_loader_misses_is_named(void **state)
{
    (void)state;
    static const struct {
        const char *listing, *missing;
    } cases[] = {
        {"\tlinux-vdso.so.1 (0x00007ffc)\n\tlibc.so.6 => /lib/libc.so.6 (0x00007f5b)\n", NULL},
        {"./a: error while loading shared libraries: ./a: failed to map segment\n", NULL},
        {"\tliba.so => not found\n\tlibc.so.6 => /lib/libc.so.6 (0x7f)\n\tlibb.so.2 => not found\n"
         "\tliba.so => not found\n",
         "lack liba.so, libb.so.2"},
        {"./a: error while loading shared libraries: liba.so: cannot open shared object file\n",
         "lack liba.so"},
        {"./a: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by ./a)\n",
         "lack version GLIBC_2.34"},
        {"./a: /lib64/libc.so.6: weak version `GLIBC_2.39' not found (required by ./a)\n", NULL},
    };
    struct cox_fitness_case program = {.shown = "./a", .host = "far"};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_error err = {0};
        assert_int_equal(cox_fitness_judge(&program, cases[i].listing, &err),
                         cases[i].missing ? -1 : 0);
        if (cases[i].missing)
            assert_string_equal(strstr(err.message, "lack"), cases[i].missing);
    }
}

static void assert_env(const struct cox_spec *spec, const struct cox_host_account *host,
                       const char *expected)
{
    struct cox_strv env = {0};
    struct cox_buf text = {0};
    cox_env_for_host(spec, host, &env);
    for (size_t i = 0; i < env.count; i++)
        cox_buf_addf(&text, "%s ", env.items[i]);
    assert_string_equal(cox_buf_str(&text), expected);
    cox_buf_free(&text);
    cox_strv_free(&env);
}

static void the_environment_suits_the_host(void **state)
{
    (void)state;
    char *env[] = {"A=1", "AB=2", "DISPLAY=:0", "SSH_AUTH_SOCK=/s", "TMPDIR=/t", "HOME=/h"};
    char *exported[] = {"A", "DISPLAY"};
    char *lacking[] = {"TMPDIR", "HOME"};
    struct cox_spec spec = {.env = {env, COX_COUNT(env), 0}, .exported = {exported, 2, 0}};
    struct cox_host_account host = {true, "ann", "/ann", &(struct cox_strv){0}};
    assert_env(&spec, &host, "A=1 AB=2 DISPLAY=:0 TMPDIR=/t HOME=/h USER=ann LOGNAME=ann ");
    host.lacking = &(struct cox_strv){lacking, 2, 0};
    assert_env(&spec, &host, "A=1 AB=2 DISPLAY=:0 HOME=/ann USER=ann LOGNAME=ann ");
    host.trusted = false;
    assert_env(&spec, &host, "A=1 DISPLAY=:0 HOME=/ann USER=ann LOGNAME=ann ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_the_loader_misses_is_named),
                                       cmocka_unit_test(the_environment_suits_the_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
