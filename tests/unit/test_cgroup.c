/* Plain files stand in for the kernel's, since a test can count on no delegated cgroup. */
#include "unit.h"

#include "keeper/cgroup.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void put(const char *dir, const char *name, const char *text)
{
    struct cox_error err;
    char *path = cox_path_join(dir, name);
    assert_int_equal(cox_dir_make(dir, 0700, &err), 0);
    assert_int_equal(cox_file_replace(path, text, strlen(text), 0600, false, &err), 0);
    free(path);
}

static void assert_holds(const char *dir, const char *name, const char *expected)
{
    char *path = cox_path_join(dir, name);
    char *text = cox_file_first_line(path);
    assert_string_equal(text, expected);
    free(text);
    free(path);
}

static void only_a_cgroup_that_is_all_ours_is_divided(void **state)
{
    const char *own = *state;
    char *leaf = cox_path_join(own, "cox.self");
    char pid[16];
    snprintf(pid, sizeof(pid), "%d", (int)getpid());
    put(own, "cgroup.subtree_control", "");
    put(leaf, "cgroup.procs", "");
    prctl(PR_SET_NAME, "cox-keeper");

    put(own, "cgroup.controllers", "cpu pids\n");
    put(own, "cgroup.procs", pid);
    assert_null(cox_cgroup_claim(own));

    put(own, "cgroup.controllers", "cpu memory pids\n");
    put(own, "cgroup.procs", "1\n");
    assert_null(cox_cgroup_claim(own));
    assert_holds(leaf, "cgroup.procs", "");
    assert_holds(own, "cgroup.subtree_control", "");

    put(own, "cgroup.procs", pid);
    char *parent = cox_cgroup_claim(own);
    assert_string_equal(parent, own);
    assert_holds(leaf, "cgroup.procs", pid);
    assert_holds(own, "cgroup.subtree_control", "+memory");
    free(parent);

    parent = cox_cgroup_claim(leaf);
    assert_string_equal(parent, own);
    free(parent);
    free(leaf);
}

static void a_runs_cgroup_is_noted_limited_and_read(void **state)
{
    char *dir = cox_strdupf("%s/cox.%d", (char *)*state, (int)getpid());
    char *note = cox_path_join(*state, "note");
    put(dir, "cgroup.procs", "");
    struct cox_cgroup *cgroup = cox_cgroup_create(*state, note);
    assert_holds(*state, "note", dir);

    assert_false(cox_cgroup_limit(cgroup, 4096));
    put(dir, "memory.max", "");
    assert_true(cox_cgroup_limit(cgroup, 4096));
    assert_holds(dir, "memory.max", "4096");

    put(dir, "memory.events", "max 0\noom 0\noom_kill 1\n"); /* for the host's sake, not ours */
    assert_false(cox_cgroup_ran_out(cgroup));
    put(dir, "memory.events", "max 9\noom 1\noom_kill 1\n");
    assert_true(cox_cgroup_ran_out(cgroup));

    cox_cgroup_destroy(cgroup);
    assert_int_equal(access(note, F_OK), -1);
    free(note);
    free(dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(only_a_cgroup_that_is_all_ours_is_divided),
        scratch_test(a_runs_cgroup_is_noted_limited_and_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
