/* Our side of a collection, against a host that says whatever it likes. */
#include "base/text.h"
#include "stage/consignment.h"
#include "stage/landing.h"
#include "stage/receipt.h"
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct scene {
    struct cox_spec spec;
    struct cox_program program;
    struct cox_strv values;
    struct cox_task task;
    struct cox_talk host;
    int our_fd;
    bool trusted;
    struct cox_error failure; /* of the run, or of the whole conversation */
};

/* The directory `work` has the state in `work/home`, and `outside` lies beside it. */
static void set_up(struct scene *scene, const char *top)
{
    struct cox_error err;
    assert_int_equal(chdir(top), 0);
    assert_int_equal(cox_dir_make("work/home/jobs", 0700, &err), 0);
    assert_int_equal(cox_dir_make("outside", 0700, &err), 0);
    *scene = (struct scene){.program.ranks = 1, .trusted = true};
    cox_strv_add(&scene->program.argv, "true");
    scene->spec = (struct cox_spec){.name = "job",
                                    .programs = &scene->program,
                                    .program_count = 1,
                                    .cpus_per_rank = 1,
                                    .submit_dir = cox_strdupf("%s/work", top),
                                    .inherited.umask = 022};
    scene->spec.workdir = scene->spec.submit_dir;
    scene->task = (struct cox_task){.spec = &scene->spec,
                                    .job = 1,
                                    .attempt = 1,
                                    .values = &scene->values,
                                    .host = "far",
                                    .job_dir = cox_strdupf("%s/work/home/jobs/1", top)};
}

static void tear_down(struct scene *scene)
{
    cox_strv_free(&scene->program.argv);
    cox_strv_free(&scene->spec.out_globs);
    free(scene->spec.submit_dir);
    free((char *)scene->task.job_dir);
    assert_int_equal(rmdir("outside"), 0); /* so it is empty */
}

static void begin_run(struct scene *scene)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    scene->host = (struct cox_talk){.fd = pair[0]};
    scene->our_fd = pair[1];
    scene->task.run++;
}

static void send_entry(struct scene *scene, const char *path, mode_t mode, const char *contents)
{
    json_t *note = json_pack("{s:s, s:i, s:I}", "path", path, "mode", (int)mode, "size",
                             (json_int_t)(S_ISREG(mode) ? strlen(contents) : 0));
    cox_json_set_str(note, "target", S_ISLNK(mode) ? contents : NULL);
    cox_talk_say(&scene->host, note);
    if (S_ISREG(mode))
        cox_talk_send(&scene->host, contents, strlen(contents));
}

/* Returns the code of the failure, or 0. */
static int end_run(struct scene *scene)
{
    cox_talk_say(&scene->host, json_pack("{s:{}}", "end"));
    cox_talk_flush(&scene->host);
    shutdown(scene->host.fd, SHUT_WR);
    char *home = cox_path_join(scene->spec.workdir, "home");
    json_t *request = cox_consignment_create("collect", &scene->task, home, scene->trusted);
    json_t *order = cox_consignment_add(request, &scene->task);
    cox_json_set_bool(order, "last", true);
    cox_json_set_bool(order, "staged", true);
    struct cox_consignment consignment;
    struct cox_talk talk = {.fd = scene->our_fd};
    json_t *answer = json_object();
    assert_int_equal(cox_consignment_read(&consignment, request, &scene->failure), 0);
    bool failed =
        cox_stage_collect(&talk, &consignment, answer, &scene->failure) < 0 ||
        cox_json_to_error(json_array_get(json_object_get(answer, "runs"), 0), &scene->failure) < 0;
    cox_consignment_free(&consignment);
    json_decref(answer);
    json_decref(request);
    cox_talk_free(&talk);
    cox_talk_free(&scene->host);
    close(scene->our_fd);
    close(scene->host.fd);
    free(home);
    return failed ? scene->failure.code : 0;
}

static void assert_holds(const char *path, const char *expected)
{
    struct cox_buf text = {0};
    struct cox_error err;
    assert_int_equal(cox_file_read(path, 1 << 20, &text, &err), 0);
    assert_string_equal(cox_buf_str(&text), expected);
    cox_buf_free(&text);
}

static void no_path_leaves_the_working_directory(void **state)
{
    struct scene scene;
    set_up(&scene, *state);
    assert_int_equal(symlink("../outside", "work/door"), 0);
    assert_int_equal(symlink("home", "work/state"), 0);
    char *absolute = cox_strdupf("%s/outside/a", (char *)*state);
    const char *paths[] = {"../outside/a",
                           absolute,
                           "a/../../outside/a",
                           "door/a",
                           "door/b/c",
                           "home/token",
                           "home/a/b",
                           "state/a/b",
                           "home",
                           "",
                           ".",
                           "a//b"};
    for (size_t i = 0; i < COX_COUNT(paths); i++) {
        begin_run(&scene);
        send_entry(&scene, paths[i], S_IFREG | 0644, "evil");
        send_entry(&scene, "good", S_IFREG | 0644, paths[i]);
        assert_int_equal(end_run(&scene), EACCES);
        assert_holds("work/good", paths[i]);
    }
    assert_int_equal(access("work/home/a", F_OK), -1);
    assert_int_equal(access("work/home/token", F_OK), -1);
    free(absolute);
    tear_down(&scene);
}

static void no_chain_of_links_leads_out(void **state)
{
    static const char *const names[] = {"a", "b", "c", "..", ".", "outside"};
    struct scene scene;
    set_up(&scene, *state);
    uint64_t seed = 3;
    size_t links = 0;
    for (int round = 0; round < 600; round++) {
        struct cox_buf words[2] = {{0}};
        for (size_t word = 0; word < 2; word++) {
            for (size_t parts = 1 + random_below(&seed, 3); parts; parts--)
                cox_buf_addf(&words[word], "%s%s", names[random_below(&seed, word ? 6 : 3)],
                             parts > 1 ? "/" : "");
        }
        begin_run(&scene);
        send_entry(&scene, words[0].data, S_IFLNK | 0777, words[1].data);
        end_run(&scene);
        char *link = cox_path_join("work", words[0].data);
        char *real = realpath(link, NULL);
        assert_true(!real || cox_starts_with(real, scene.spec.workdir));
        links += real != NULL;
        if (!real) /* or a dangling one would block all below it */
            unlink(link);
        free(real);
        free(link);
        cox_buf_free(&words[0]);
        cox_buf_free(&words[1]);
    }
    assert_true(links > 20);
    tear_down(&scene);
}

static void a_volunteer_reaches_only_what_out_selects(void **state)
{
    struct scene scene;
    set_up(&scene, *state);
    scene.trusted = false;
    cox_strv_add(&scene.spec.out_globs, "out");
    begin_run(&scene);
    send_entry(&scene, "out/a", S_IFREG | 0666, "a");
    send_entry(&scene, "b", S_IFREG | 0666, "b");
    send_entry(&scene, "out/../c", S_IFREG | 0666, "c");
    assert_int_equal(end_run(&scene), EACCES);
    assert_holds("work/out/a", "a");
    assert_holds("work/home/jobs/1/0.files/b", "b");
    assert_int_equal(access("work/b", F_OK), -1);
    assert_int_equal(access("work/c", F_OK), -1);
    tear_down(&scene);
}

static void nonsense_ends_the_conversation(void **state)
{
    static const char *const notes[] = {
        "{\"path\":\"a\",\"mode\":33188,\"size\":2}",
        "{\"path\":\"a\",\"mode\":33188,\"size\":-1}",
        "{\"path\":\"a\",\"mode\":8612,\"size\":4}",
        "{\"spool\":0,\"size\":2}",
        "{\"spool\":2,\"size\":4}",
        "{\"path\":7}",
        "{\"path\":\"a\",\"mode\":33188,\"size\":9223372036854775807}"};
    struct scene scene;
    set_up(&scene, *state);
    for (size_t i = 0; i < COX_COUNT(notes); i++) {
        begin_run(&scene);
        cox_talk_say(&scene.host, json_loads(notes[i], 0, NULL));
        cox_talk_send(&scene.host, "more", 4);
        assert_int_equal(end_run(&scene), EPROTO);
        assert_int_equal(access("work/a", F_OK), -1);
    }
    tear_down(&scene);
}

/* The record on disk is always from before the latest write, as it is when a process is killed.
 * That write is cut short at random, and the next process is given pieces of other sizes. */
static void output_is_written_once_whenever_the_writer_dies(void **state)
{
    struct scene scene;
    set_up(&scene, *state);
    scene.spec.output = "log";
    scene.spec.append = true;
    struct cox_error err;
    struct cox_buf all = {0};
    for (int i = 0; i < 3000; i++)
        cox_buf_addf(&all, "%d\n", i);
    uint64_t seed = 1;
    for (bool whole = false; !whole;) {
        struct cox_receipt receipt;
        assert_int_equal(cox_receipt_open(&receipt, &scene.task, &err), 0);
        assert_int_equal(cox_receipt_begin_output(&receipt, &err), 0);
        size_t at = (size_t)receipt.record.own[0].taken_bytes;
        size_t size = 0;
        for (size_t writes = 1 + random_below(&seed, 4); writes && at < all.size; writes--) {
            size = 1 + random_below(&seed, 200);
            size = COX_MIN(size, all.size - at);
            assert_int_equal(cox_receipt_add_output(&receipt, 0, all.data + at, size, &err), 0);
            at += size;
        }
        whole = at == all.size;
        if (whole)
            assert_int_equal(cox_receipt_end_output(&receipt, true, &err), 0);
        cox_receipt_close(&receipt);
        assert_int_equal(cox_receipt_open(&receipt, &scene.task, &err), 0);
        const struct cox_receipt_file *noted = &receipt.record.own[0];
        if (noted->unsure_bytes && random_below(&seed, 2))
            assert_int_equal(
                truncate("work/log", noted->unsure_at +
                                         (off_t)random_below(&seed, (size_t)noted->unsure_bytes)),
                0);
        cox_receipt_close(&receipt);
    }
    assert_holds("work/log", all.data);
    cox_buf_free(&all);
    tear_down(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(no_path_leaves_the_working_directory),
        scratch_test(no_chain_of_links_leads_out),
        scratch_test(a_volunteer_reaches_only_what_out_selects),
        scratch_test(nonsense_ends_the_conversation),
        scratch_test(output_is_written_once_whenever_the_writer_dies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
