/* Files, unix sockets and processes. */
#include "base/proc.h"
#include "base/sock.h"
#include "unit.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void write_file(const char *path, const char *text)
{
    struct cox_error err;
    assert_int_equal(cox_file_replace(path, text, strlen(text), 0640, true, &err), 0);
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & 0777;
}

static void test_a_file_is_replaced_and_read_up_to_a_limit(void **state)
{
    assert_int_equal(chdir(*state), 0);
    struct cox_error err;
    struct cox_buf text = {0};
    write_file("a", "something longer");
    write_file("a", "one\r\ntwo");
    assert_int_equal(mode_of("a"), 0640);
    assert_int_equal(cox_file_read("a", 8, &text, &err), 0);
    assert_string_equal(text.data, "one\r\ntwo");
    assert_int_equal(cox_file_read("a", 7, &text, &err), -1);
    assert_int_equal(err.code, EFBIG);
    assert_int_equal(cox_file_read("/dev/zero", 100000, &text, &err), -1);
    assert_non_null(strstr(err.message, "'/dev/zero'"));
    cox_buf_free(&text);

    char *line = cox_file_first_line("a");
    assert_string_equal(line, "one");
    free(line);
    assert_null(cox_file_first_line("b"));
    assert_int_equal(errno, ENOENT);
}

static void test_a_failed_replacement_leaves_nothing_behind(void **state)
{
    assert_int_equal(chdir(*state), 0);
    struct cox_error err;
    assert_int_equal(cox_dir_make("outer/taken", 0700, &err), 0);
    assert_int_equal(cox_file_replace("outer/taken", "x", 1, 0600, false, &err), -1);
    assert_int_equal(err.code, EISDIR);
    assert_int_equal(rmdir("outer/taken"), 0);
    assert_int_equal(rmdir("outer"), 0);
}

static void test_a_private_directory_is_never_a_link_or_open_to_others(void **state)
{
    assert_int_equal(chdir(*state), 0);
    struct cox_error err;
    assert_int_equal(cox_dir_make("open", 0755, &err), 0);
    assert_int_equal(symlink("open", "link"), 0);
    assert_int_equal(cox_dir_make_private("link", &err), -1);
    assert_int_equal(cox_dir_make_private("open", &err), 0);
    assert_int_equal(mode_of("open"), 0700);
}

static void test_removing_a_tree_follows_no_link_and_minds_no_mode(void **state)
{
    assert_int_equal(chdir(*state), 0);
    struct cox_error err;
    assert_int_equal(cox_dir_make("tree/locked", 0700, &err), 0);
    assert_int_equal(cox_dir_make("kept", 0700, &err), 0);
    write_file("tree/locked/a", "");
    write_file("kept/a", "");
    assert_int_equal(symlink("../kept", "tree/link"), 0);
    assert_int_equal(chmod("tree/locked", 0), 0);
    assert_int_equal(cox_tree_remove("tree", &err), 0);
    assert_int_equal(access("tree", F_OK), -1);
    assert_int_equal(access("kept/a", F_OK), 0);
    assert_int_equal(cox_tree_remove("tree", &err), 0);
}

static void expect_path(char *path, const char *expected)
{
    assert_string_equal(path, expected);
    free(path);
}

static void test_paths_join_and_split(void **state)
{
    (void)state;
    expect_path(cox_path_join("/", "a"), "/a");
    expect_path(cox_path_join("a", "b"), "a/b");
    expect_path(cox_path_join("a", "/b"), "/b");
    expect_path(cox_path_dir("/a"), "/");
    expect_path(cox_path_dir("a/b/c"), "a/b");
    expect_path(cox_path_dir("a"), ".");
    assert_string_equal(cox_path_base("a/b/c"), "c");
}

static void test_a_listener_takes_the_place_of_a_dead_one(void **state)
{
    assert_int_equal(chdir(*state), 0);
    struct cox_error err;
    close(cox_unix_listen("socket", &err));
    assert_int_equal(cox_unix_connect("socket", &err), -1);
    assert_int_equal(err.code, ECONNREFUSED);
    int listener = cox_unix_listen("socket", &err);
    assert_int_equal(close(cox_unix_connect("socket", &err)), 0);
    close(listener);

    char *long_path = cox_strdupf("%0108d", 0);
    assert_int_equal(cox_unix_listen(long_path, &err), -1);
    assert_int_equal(err.code, ENAMETOOLONG);
    free(long_path);
}

/* Makes a grandchild in a session of its own, with a name that mimics the fields of /proc/PID/stat.
 * It writes to `fd` when ready, and both end when the pipe `hold` closes. */
static pid_t start_family(int fd, const int hold[2])
{
    pid_t child = fork();
    if (child)
        return child;
    char byte = 0;
    close(hold[1]);
    if (fork() == 0 && setsid() > 0 && prctl(PR_SET_NAME, "a) Z 1 (b") == 0)
        _exit(write(fd, &byte, 1) != 1 || read(hold[0], &byte, 1) != 0);
    close(fd);
    _exit(wait(NULL) < 0);
}

static void test_descendants_are_found_whatever_their_session_or_name(void **state)
{
    (void)state;
    int ready[2];
    int hold[2];
    char byte = 0;
    assert_int_equal(pipe(ready) | pipe(hold), 0);
    pid_t child = start_family(ready[1], hold);
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 1);
    struct cox_proc_list found = cox_proc_descendants(getpid());
    close(hold[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);

    assert_int_equal(found.count, 2);
    assert_int_equal(found.items[0].pid, child);
    assert_int_equal(found.items[1].parent, child);
    assert_int_equal(found.items[1].session, found.items[1].pid);
    assert_string_equal(found.items[1].name, "a) Z 1 (b");
    assert_false(cox_proc_read(child, &found.items[0]));
    free(found.items);
    close(ready[0]);
    close(hold[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_file_is_replaced_and_read_up_to_a_limit),
        scratch_test(test_a_failed_replacement_leaves_nothing_behind),
        scratch_test(test_a_private_directory_is_never_a_link_or_open_to_others),
        scratch_test(test_removing_a_tree_follows_no_link_and_minds_no_mode),
        cmocka_unit_test(test_paths_join_and_split),
        scratch_test(test_a_listener_takes_the_place_of_a_dead_one),
        cmocka_unit_test(test_descendants_are_found_whatever_their_session_or_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
