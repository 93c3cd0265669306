/* Finding the program, saving a script, and checking files. */
#include "submitter.h"

#include <errno.h>
#include <sys/stat.h>

#define BYTES(literal) literal, sizeof(literal) - 1

static void save_program(struct submitter *user, const char *name, const char *text)
{
    save_bytes(user, name, text, strlen(text), 0755);
}

static void expect_saved(struct submitter *user, const char *bytes, size_t size, const char *saved)
{
    save_bytes(user, "j", bytes, size, 0644);
    assert_string_equal(cox_buf_str(&submit(user, WORDS("j"))->script), saved);
}

static void test_scripts_are_repaired(void **state)
{
    static const char clean[] = "#!/bin/sh\nx\n";
    expect_saved(*state, BYTES("#!/bin/sh\r\nx\r\n"), clean);
    expect_saved(*state, BYTES("#!/bin/sh\rx\r"), clean);
    expect_saved(*state, BYTES("\xef\xbb\xbf#!/bin/sh\nx\n"), clean);
    expect_saved(*state, BYTES("#!/bin/sh\nx\r\n"), clean);
    expect_warnings(*state, WORDS("j:2: some lines end as on Windows"));
    static const char data[] = "#!/bin/sh\ncat <<E\n\357\273\277a\r\nE\n";
    expect_saved(*state, BYTES(data), data);
    expect_warnings(*state, WORDS("here-document"));
    expect_saved(*state, BYTES("#!/bin/sh\nx\ry\n"), "#!/bin/sh\nx\ry\n");
    expect_saved(*state, BYTES("\n #!/bin/sh\nx\n"), "#!/bin/sh\n \nx\n");
    expect_saved(*state, BYTES("\xff\xfex\0\xe9\0\x3d\xd8\x00\xde\r\0\n\0"),
                 "#!/bin/bash\nx\xc3\xa9\xf0\x9f\x98\x80\n");
    expect_saved(*state, BYTES("\0l\0s\0\n"), "#!/bin/bash\nls\n");
    save(*state, "j.py", "pass\n");
    assert_string_equal(submit(*state, WORDS("j.py"))->script.data,
                        "#!/usr/bin/env python3\npass\n");
}

static void test_what_cannot_run_is_refused_with_the_cause(void **state)
{
    struct submitter *user = *state;
    expect_refusal(user, WORDS("nothing"), ENOENT, "'nothing': command not found");
    expect_refusal(user, WORDS("echo hi"), ENOENT, "--wrap");
    expect_refusal(user, WORDS("OMP_NUM_THREADS=2", "true"), ENOENT, "`env`");
    expect_refusal(user, WORDS("/"), ENOEXEC, "Is a directory");
    expect_refusal(user, WORDS("/dev/zero"), ENOEXEC, "a pipe or a device");
    save_bytes(user, "elf", BYTES("\177ELF\2\1\1\0"), 0644);
    expect_refusal(user, WORDS("./elf"), ENOEXEC, "chmod +x");
    save_bytes(user, "doc", BYTES("PK\3\4\0\0"), 0755);
    expect_refusal(user, WORDS("./doc"), ENOEXEC, "plain text");
    save_bytes(user, "cut", BYTES("\xff\xfex\0\n\0y"), 0644);
    expect_refusal(user, WORDS("./cut"), ENOEXEC, "UTF-16 text, but damaged in line 2");
    save(user, "j", "#!/no/such/shell -e\n");
    expect_refusal(user, WORDS("j"), ENOENT, "'/no/such/shell'");
}

static void test_missing_things_are_only_warnings_for_a_job_that_waits(void **state)
{
    expect_refusal(*state, WORDS("-D", "gone", "true"), EINVAL, "/gone': No such file");
    expect_refusal(*state, WORDS("-i", "gone", "true"), EINVAL, "the input");
    expect_refusal(*state, WORDS("--in", "gone", "true"), EINVAL, "the --in file");
    expect_refusal(*state, WORDS("-o", ".", "true"), EINVAL, "is a directory");
    save(*state, "in1", "");
    expect_refusal(*state, WORDS("-o", "in1/new/%j.out", "true"), EINVAL, "Not a directory");
    expect_refusal(*state, WORDS("-e", "in1/log", "true"), EINVAL, "another with -e");
    submit(*state, WORDS("-o", "new/deeper/%j.out", "true"));
    expect_refusal(*state, WORDS("-a1-2", "-i", "in%a", "true"), EINVAL, "task 2: ");
    submit(*state, WORDS("-dafterok:1", "-i", "later", "./built"));
    expect_warnings(*state, WORDS("'./built'", "/later'"));
}

static void test_a_fifo_is_never_opened(void **state)
{
    struct submitter *user = *state;
    char *path = cox_path_join(user->dir, "fifo");
    assert_int_equal(mkfifo(path, 0755), 0);
    free(path);
    expect_refusal(user, WORDS("./fifo"), ENOEXEC, "a pipe or a device");
    expect_refusal(user, WORDS("--sweep", "fifo", "true"), EINVAL, "a pipe or a device");
    assert_true(submit(user, WORDS("-i", "fifo", "-o", "fifo", "true"))->output_shared);
}

static void test_what_runs_in_place(void **state)
{
    struct submitter *user = *state;
    save_program(user, "bin/tool", "#!/bin/sh\n");
    save_program(user, "crlf", "#!/bin/sh\r\n");
    save(user, "plain", "#!/bin/sh\n");
    assert_true(submit(user, WORDS("bin/tool"))->script.size);
    cox_env_set(&user->env, "PATH", "bin");
    assert_false(submit(user, WORDS("tool"))->script.size);
    user->mode = "run";
    assert_false(submit(user, WORDS("bin/tool"))->script.size);
    assert_true(submit(user, WORDS("./crlf"))->script.size);
    assert_true(submit(user, WORDS("./plain"))->script.size);
}

static void test_a_large_script_runs_in_place_with_its_directives(void **state)
{
    size_t size = COX_MAX_SCRIPT_BYTES + 1;
    char *bytes = cox_alloc(size, 1);
    memcpy(bytes, BYTES("#!/bin/sh\n#COX -c 2\nexit\n"));
    save_bytes(*state, "big", bytes, size, 0755);
    const struct cox_spec *spec = submit(*state, WORDS("big"));
    expect_warnings(*state, WORDS("is not saved"));
    assert_int_equal(spec->script.size, 0);
    assert_int_equal(spec->cpus_per_rank, 2);
    save_bytes(*state, "big", bytes, size, 0644);
    free(bytes);
    expect_refusal(*state, WORDS("big"), E2BIG, "4 MiB");
}

static const char *program_of(struct submitter *user, const char *const words[])
{
    return submit(user, words)->programs->argv.items[0];
}

static void test_the_task_will_find_the_same_program(void **state)
{
    struct submitter *user = *state;
    save_program(user, "bin/tool", "#!/bin/sh\n");
    save_program(user, "here", "#!/bin/sh\n");
    save(user, "true", "");
    assert_string_equal(program_of(user, WORDS("here")), "./here");
    assert_true(cox_starts_with(program_of(user, WORDS("-Dbin", "./here")), user->dir));
    assert_string_equal(program_of(user, WORDS("-Dbin", "./tool")), "./tool");
    assert_string_equal(program_of(user, WORDS("true")), "true");
    expect_warnings(user, WORDS("write ./true"));
    assert_string_equal(program_of(user, WORDS("srun", "x")), "srun");
    cox_env_set(&user->env, "PATH", "bin");
    assert_true(cox_ends_with(program_of(user, WORDS("--export=NONE", "tool")), "/bin/tool"));
}

static void test_once_or_for_each_rank(void **state)
{
    static const struct {
        const char *mode, *text;
        bool once, warns;
    } cases[] = {
        {"submit", "date\n", true, true},
        {"submit", "#!/usr/bin/env -S bash -e\ntime /usr/bin/mpirun ./a\n", true, false},
        {"submit", "#!/usr/bin/env python3\n'use mpiexec -n 2'\n", true, true},
        {"run", "date # srun\necho use mpirun\n", false, false},
        {"run", "#COX -c 1\n", false, false},
        {"run", "#SBATCH -c 1\n", true, true},
        {"run", "echo a && ${RUN:-srun} b\n", true, true},
        {"run", "cox run ./a\n", true, true},
    };
    struct submitter *user = *state;
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        user->mode = cases[i].mode;
        save(user, "j", cases[i].text);
        assert_int_equal(submit(user, WORDS("-n2", "j"))->once, cases[i].once);
        expect_warnings(user, cases[i].warns ? WORDS("--each-rank") : NO_WARNINGS);
        assert_false(submit(user, WORDS("-n2", "--each-rank", "j"))->once);
        expect_warnings(user, NO_WARNINGS);
    }
    assert_true(submit(user, WORDS("-n2", "mpirun", "a"))->once);
    user->mode = "submit";
    assert_false(submit(user, WORDS("-n2", "sh", "j"))->once);
    expect_warnings(user, WORDS("--once"));
}

static void test_a_launcher_or_directives_behind_a_binary_are_reported(void **state)
{
    struct submitter *user = *state;
    user->mode = "run";
    assert_false(submit(user, WORDS("-n2", "sh", "-ec", "cd run && srun ./a"))->once);
    expect_warnings(user, WORDS("each of 2 copies of 'sh' will start ranks"));
    submit(user, WORDS("-n2", "env", "A=1", "mpirun", "./a"));
    expect_warnings(user, WORDS("each of 2 copies of 'env'"));
    submit(user, WORDS("-n2", "sh", "-c", "echo use srun"));
    expect_warnings(user, NO_WARNINGS);
    save(user, "j", "#!/bin/sh\n#SBATCH -t 5\nsrun ./a\n");
    submit(user, WORDS("-n2", "sh", "j"));
    expect_warnings(user, WORDS("the directives in 'j' are ignored", "each of 2 copies"));
    save(user, "j", "##SBATCH -t 5\nsrun ./a\n");
    submit(user, WORDS("sh", "j"));
    expect_warnings(user, NO_WARNINGS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        submitter_test(test_scripts_are_repaired),
        submitter_test(test_what_cannot_run_is_refused_with_the_cause),
        submitter_test(test_missing_things_are_only_warnings_for_a_job_that_waits),
        submitter_test(test_a_fifo_is_never_opened),
        submitter_test(test_what_runs_in_place),
        submitter_test(test_a_large_script_runs_in_place_with_its_directives),
        submitter_test(test_the_task_will_find_the_same_program),
        submitter_test(test_once_or_for_each_rank),
        submitter_test(test_a_launcher_or_directives_behind_a_binary_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
