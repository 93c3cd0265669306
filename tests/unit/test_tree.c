/* Confined paths, globs and tar streams. */
#include "base/tar.h"
#include "base/tar_format.h"
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct tape {
    struct cox_buf bytes;
    size_t at;
};

static void save(const char *path, const char *text)
{
    struct cox_error err;
    assert_int_equal(cox_file_replace(path, text, strlen(text), 0640, false, &err), 0);
}

/* The directory "root", with "secret" beside it. */
static struct cox_root make_root(void **state)
{
    struct cox_error err;
    struct cox_root root;
    char *path = cox_path_join(*state, "root");
    assert_int_equal(chdir(*state), 0);
    assert_int_equal(cox_dir_make("root/sub", 0755, &err), 0);
    assert_int_equal(cox_root_open(&root, path, &err), 0);
    save("secret", "outside");
    save("root/sub/file", "inside");
    free(path);
    return root;
}

/* 0 if `path` leads to root/sub/file, or the error's code. */
static int reach(const struct cox_root *root, const char *path)
{
    struct cox_error err;
    struct cox_place place;
    struct stat file;
    if (cox_root_locate(root, path, COX_FOLLOW | COX_EXISTING, &place, &err) < 0)
        return err.code;
    close(place.dir);
    assert_int_equal(stat("root/sub/file", &file), 0);
    assert_true(cox_same_file(&place.status, &file));
    return 0;
}

static void paths_stay_inside_the_root(void **state)
{
    struct cox_root root = make_root(state);
    char *inside = cox_path_join(root.path, "sub/file");
    char *outside = cox_path_join(*state, "secret");
    char *lookalike = cox_strdupf("%ssub/file", root.path);
    const char *links[][2] = {{"sub", "root/near"},  {inside, "root/sub/absolute"},
                              {"..", "root/up"},     {"../sub/file", "root/sub/round"},
                              {outside, "root/out"}, {"loop", "root/loop"}};
    for (size_t i = 0; i < COX_COUNT(links); i++)
        assert_int_equal(symlink(links[i][0], links[i][1]), 0);

    const char *allowed[] = {"sub/file",  "./sub//file",  "sub/../sub/file", inside,
                             "near/file", "sub/absolute", "near/round"};
    for (size_t i = 0; i < COX_COUNT(allowed); i++)
        assert_int_equal(reach(&root, allowed[i]), 0);
    const char *refused[] = {"..",  "../secret", "sub/../../secret", outside,
                             "out", "up/secret", lookalike};
    for (size_t i = 0; i < COX_COUNT(refused); i++)
        assert_int_equal(reach(&root, refused[i]), EACCES);
    assert_int_equal(reach(&root, "loop"), ELOOP);
    assert_int_equal(reach(&root, "sub/none"), ENOENT);
    assert_int_equal(reach(&root, "sub/file/more"), ENOTDIR);
    free(lookalike);
    free(outside);
    free(inside);
    cox_root_close(&root);
}

static void globs_select_paths(void **state)
{
    (void)state;
    assert_int_equal(cox_glob_match("*.dat", "a.dat"), COX_GLOB_YES);
    assert_int_equal(cox_glob_match("*.dat", ".a.dat"), COX_GLOB_NO);
    assert_int_equal(cox_glob_match("*.dat", "out/a.dat"), COX_GLOB_NO);
    assert_int_equal(cox_glob_match("./out/", "out/deep/.a"), COX_GLOB_YES);
    assert_int_equal(cox_glob_match("out/*.dat", "out"), COX_GLOB_PERHAPS_BELOW);
    assert_int_equal(cox_glob_match("**/*.dat", "a.dat"), COX_GLOB_YES);
    assert_int_equal(cox_glob_match("**/b/*.dat", "b/b/c/b/a.dat"), COX_GLOB_YES);
    assert_int_equal(cox_glob_match("**/*.dat", "a/b"), COX_GLOB_PERHAPS_BELOW);
    assert_int_equal(cox_glob_match("run[1].dat", "run[1].dat"), COX_GLOB_YES);
}

/* Refuses more than a few chunks, so that a huge file's header can be had without its contents. */
static int record(void *arg, const void *data, size_t size, struct cox_error *err)
{
    struct tape *tape = arg;
    cox_buf_add(&tape->bytes, data, size);
    return tape->bytes.size > 4 * (size_t)COX_TAR_CHUNK ? cox_fail(err, ENOSPC, "full") : 0;
}

static ssize_t play(void *arg, void *data, size_t size, struct cox_error *err)
{
    (void)err;
    struct tape *tape = arg;
    size_t count = COX_MIN(COX_MIN(size, (size_t)333), tape->bytes.size - tape->at);
    memcpy(data, tape->bytes.data + tape->at, count);
    tape->at += count;
    return (ssize_t)count;
}

/* Each pair is a file and its name in the stream. */
static struct tape pack(const char *const pairs[][2], size_t count)
{
    struct tape tape = {0};
    struct cox_error err;
    struct cox_tar_writer *writer = cox_tar_writer_create(false, record, &tape);
    for (size_t i = 0; i < count; i++) {
        struct cox_walk_entry entry = {.dir = AT_FDCWD, .name = pairs[i][0], .path = pairs[i][1]};
        assert_int_equal(lstat(entry.name, &entry.status), 0);
        cox_tar_add(writer, &entry, &err);
    }
    cox_tar_finish(writer, &err);
    cox_tar_writer_destroy(writer);
    return tape;
}

/* Frees the tape. Returns 0 or the error's code. */
static int unpack(struct tape tape, const struct cox_root *root)
{
    struct cox_error err;
    struct cox_tar_entry entry;
    struct cox_tar_reader *reader = cox_tar_reader_create(play, &tape);
    int result = 0;
    while (result >= 0 && (result = cox_tar_next(reader, &entry, &err)) > 0)
        result = cox_tar_extract(reader, &entry, root, &err);
    cox_tar_reader_destroy(reader);
    cox_buf_free(&tape.bytes);
    return result < 0 ? err.code : 0;
}

static void expect_contents(const char *path, const char *expected)
{
    char *text = cox_file_first_line(path);
    assert_non_null(text);
    assert_string_equal(text, expected);
    free(text);
}

static void long_names_and_links_come_through(void **state)
{
    struct cox_root root = make_root(state);
    char *name = cox_strdupf("%0200d/%0200d\xff", 1, 2);
    assert_int_equal(symlink(name, "link"), 0);
    const char *const pairs[][2] = {{"secret", name}, {"link", "link"}};
    assert_int_equal(unpack(pack(pairs, 2), &root), 0);
    expect_contents("root/link", "outside");
    free(name);
    cox_root_close(&root);
}

static void a_size_past_the_octal_field_comes_through(void **state)
{
    struct cox_root root = make_root(state);
    const int64_t size = ((int64_t)9 << 30) + 1;
    assert_int_equal(truncate("secret", size), 0);
    struct tape tape = pack((const char *const[][2]){{"secret", "huge"}}, 1);
    struct cox_tar_reader *reader = cox_tar_reader_create(play, &tape);
    struct cox_tar_entry entry;
    struct cox_error err;
    assert_int_equal(cox_tar_next(reader, &entry, &err), 1);
    assert_int_equal(entry.size_bytes, size);
    cox_tar_reader_destroy(reader);
    cox_buf_free(&tape.bytes);
    cox_root_close(&root);
}

static void nothing_is_extracted_outside(void **state)
{
    struct cox_root root = make_root(state);
    assert_int_equal(symlink("..", "up"), 0);
    const char *const climbing[][2] = {{"root/sub/file", "../secret"}};
    const char *const linked[][2] = {{"up", "up"}, {"root/sub/file", "up/secret"}};
    assert_int_equal(unpack(pack(climbing, 1), &root), EACCES);
    assert_int_equal(unpack(pack(linked, 2), &root), EACCES);
    expect_contents("secret", "outside");
    cox_root_close(&root);
}

static void a_cut_or_damaged_stream_leaves_no_file(void **state)
{
    struct cox_root root = make_root(state);
    const char *const pairs[][2] = {{"secret", "copy"}};
    struct tape cut = pack(pairs, 1);
    cox_buf_truncate(&cut.bytes, COX_TAR_BLOCK + 3);
    assert_int_equal(unpack(cut, &root), EBADMSG);
    struct tape damaged = pack(pairs, 1);
    cox_buf_consume(&damaged.bytes, 1);
    assert_int_equal(unpack(damaged, &root), EBADMSG);
    assert_int_equal(access("root/copy", F_OK), -1);
    cox_root_close(&root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(paths_stay_inside_the_root),
        cmocka_unit_test(globs_select_paths),
        scratch_test(long_names_and_links_come_through),
        scratch_test(a_size_past_the_octal_field_comes_through),
        scratch_test(nothing_is_extracted_outside),
        scratch_test(a_cut_or_damaged_stream_leaves_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
