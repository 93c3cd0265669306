#include "agent/via/book_file.h"
#include "unit.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { JOB = 7, SECOND_US = 1000000 };

static void enter(struct cox_book_file *file, uint32_t type, int64_t id, struct cox_buf payload)
{
    cox_book_file_enter(file, &(struct cox_frame){type, id, payload.data, payload.size});
    cox_buf_free(&payload);
}

static struct cox_buf number(int64_t value)
{
    struct cox_buf payload = {0};
    cox_put_i64(&payload, value);
    return payload;
}

static void order_job(struct cox_book_file *file, int64_t width)
{
    enter(file, COX_MSG_JOB, JOB, number(1));
    enter(file, COX_MSG_WIDTH, JOB, number(width));
}

static void order_run(struct cox_book_file *file, int64_t id)
{
    json_t *terms = json_pack("{s:{s:i}}", "cargo", "manner", 3);
    struct cox_buf payload = {0};
    cox_run_order_encode(&(struct cox_run_order){.job = JOB, .cpus = 1, .terms = terms}, &payload);
    enter(file, COX_MSG_RUN, id, payload);
    json_decref(terms);
}

static void end_run(struct cox_book_file *file, int64_t id, int64_t took_us)
{
    struct cox_buf payload = {0};
    cox_result_encode(
        &(struct cox_result){.state = COX_DONE, .started_us = 1, .ended_us = 1 + took_us},
        &payload);
    enter(file, COX_MSG_ENDED, id, payload);
}

/* Such as "16:1 16:2", for the type and id of each frame. Empties `frames`. */
static const char *summary(struct cox_buf *frames)
{
    static char text[256];
    size_t length = 0;
    struct cox_frame frame;
    text[0] = '\0';
    for (size_t at = 0; at < frames->size; at += COX_FRAME_HEADER_BYTES + frame.size) {
        assert_true(cox_frame_decode(frames->data + at, frames->size - at, SIZE_MAX, &frame) > 0);
        length += (size_t)snprintf(text + length, sizeof(text) - length, "%s%u:%d", at ? " " : "",
                                   frame.type, (int)frame.id);
    }
    cox_buf_free(frames);
    return text;
}

static const char *feed(struct cox_book_file *file)
{
    struct cox_buf due = {0};
    cox_book_due(&file->book, &due);
    assert_int_equal(cox_book_file_save(file, &due, false, &(struct cox_error){0}), 0);
    return summary(&due);
}

static void take_up(struct cox_book_file *file, const char *dir, const char *key, const char *boot)
{
    char *path = cox_path_join(dir, "book");
    json_t *facts = json_pack("{s:s}", "key", key);
    cox_book_file_take_up(file, path, facts, boot);
    json_decref(facts);
    free(path);
}

static void open_in(struct cox_book_file *file, const char *dir)
{
    take_up(file, dir, "key", "first boot");
}

static void reopen(struct cox_book_file *file, const char *dir)
{
    cox_book_file_close(file);
    open_in(file, dir);
}

static void a_node_gets_long_tasks_only_as_lanes_come_free(void **state)
{
    struct cox_book_file file;
    open_in(&file, *state);
    order_job(&file, 2);
    for (int64_t id = 1; id <= 6; id++)
        order_run(&file, id);
    assert_string_equal(feed(&file), "16:1 16:2");
    assert_string_equal(feed(&file), "");
    end_run(&file, 2, 60 * (int64_t)SECOND_US);
    assert_string_equal(feed(&file), "16:3");
    enter(&file, COX_MSG_RETURNED, 1, (struct cox_buf){0});
    assert_string_equal(feed(&file), "16:4");
    cox_book_file_close(&file);
}

static void brief_tasks_are_sent_ahead(void **state)
{
    struct cox_book_file file;
    open_in(&file, *state);
    order_job(&file, 1);
    for (int64_t id = 1; id <= 4; id++)
        order_run(&file, id);
    assert_string_equal(feed(&file), "16:1");
    end_run(&file, 1, 1000);
    assert_string_equal(feed(&file), "16:2 16:3 16:4");
    cox_book_file_close(&file);
}

static void a_run_that_cannot_be_recorded_is_not_handed_over(void **state)
{
    struct cox_book_file file;
    open_in(&file, *state);
    order_job(&file, 1);
    assert_string_equal(feed(&file), "");
    order_run(&file, 1);
    assert_int_equal(unlink(file.path), 0);
    struct cox_buf due = {0};
    cox_book_due(&file.book, &due);
    assert_int_equal(cox_book_file_save(&file, &due, false, &(struct cox_error){0}), -1);
    cox_buf_free(&due);
    assert_string_equal(feed(&file), "16:1");
    reopen(&file, *state);
    assert_int_equal(file.book.runs.count, 1);
    assert_string_equal(feed(&file), "");
    cox_book_file_close(&file);
}

static void what_a_node_lacks_is_returned_only_if_it_remembers(void **state)
{
    struct cox_book_file file;
    open_in(&file, *state);
    order_job(&file, 1);
    order_run(&file, 1);
    order_run(&file, 2);
    feed(&file);
    struct cox_buf entries = {0};
    cox_book_reconcile(&file.book, NULL, true, "", 9, &entries);
    assert_string_equal(summary(&entries), "24:1");
    cox_book_reconcile(&file.book, NULL, false, "", 9, &entries);
    assert_string_equal(summary(&entries), "23:1");

    enter(&file, COX_MSG_STARTED, 1, number(5));
    cox_book_reconcile(&file.book, NULL, true, "was pre-empted", 9, &entries);
    cox_book_give_back(&file.book, 0, &entries);
    cox_book_file_enter_all(&file, &entries);
    assert_string_equal(summary(&entries), "23:1 24:2");
    assert_false(cox_book_is_busy(&file.book));

    const struct cox_book_run *run = cox_map_get(&file.book.runs, 1);
    struct cox_result result;
    assert_true(
        cox_result_decode(&(struct cox_frame){0, 1, run->result.data, run->result.size}, &result));
    assert_int_equal(result.state, COX_LOST);
    assert_int_equal(result.started_us, 5);
    assert_string_equal(result.reason, "was pre-empted");
    cox_book_reports(&file.book, &entries);
    assert_string_equal(summary(&entries), "22:1 23:1");
    cox_book_file_close(&file);
}

static void after_a_crash_any_run_may_be_with_the_node(void **state)
{
    static const struct {
        bool joined, sealed;
        const char *key, *fed;
        size_t runs;
    } cases[] = {{true, false, "key", "", 1},
                 {true, true, "key", "16:1", 1},
                 {false, false, "key", "16:1", 1},
                 {false, true, "another", "", 0}};
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_book_file file;
        open_in(&file, *state);
        order_job(&file, 1);
        order_run(&file, 1);
        if (cases[i].joined)
            cox_book_file_note(&file, json_pack("{s:{}}", "hello"));
        assert_int_equal(cox_book_file_save(&file, NULL, false, &(struct cox_error){0}), 0);
        if (cases[i].sealed)
            cox_book_file_seal(&file);
        json_t *instance = json_incref(json_object_get(file.book.facts, "instance"));
        cox_book_file_close(&file);

        take_up(&file, *state, cases[i].key, "second boot");
        assert_int_equal(file.book.runs.count, cases[i].runs);
        assert_string_equal(feed(&file), cases[i].fed);
        assert_int_equal(json_equal(instance, json_object_get(file.book.facts, "instance")),
                         *cases[i].fed != '\0');
        json_decref(instance);
        unlink(file.path);
        cox_book_file_close(&file);
    }
}

static void tear(const char *path)
{
    struct cox_buf text = {0};
    struct cox_error err;
    assert_int_equal(cox_file_read(path, SIZE_MAX / 2, &text, &err), 0);
    cox_buf_add(&text, "\x40\0\0\0\x0c\0\0\0half", 12);
    assert_int_equal(cox_file_replace(path, text.data, text.size, 0600, false, &err), 0);
    cox_buf_free(&text);
}

static void however_often_the_relay_dies_no_run_is_handed_over_twice(void **state)
{
    enum { RUNS = 6000 };
    static bool handed[RUNS + 1];
    uint64_t seed = 6;
    struct cox_book_file file;
    open_in(&file, *state);
    order_job(&file, 3);
    int64_t ordered = 0;
    for (int64_t ended = 0; ended < RUNS;) {
        for (size_t n = random_below(&seed, 5); n && ordered < RUNS; n--)
            order_run(&file, ++ordered);
        struct cox_buf due = {0};
        struct cox_frame entry;
        cox_book_due(&file.book, &due);
        assert_int_equal(cox_book_file_save(&file, &due, false, &(struct cox_error){0}), 0);
        if (ordered < RUNS / 10 && !random_below(&seed, 20)) {
            tear(file.path);
            reopen(&file, *state);
        }
        for (size_t at = 0; at < due.size; at += COX_FRAME_HEADER_BYTES, ended++) {
            cox_frame_decode(due.data + at, due.size - at, 0, &entry);
            assert_false(handed[entry.id]);
            handed[entry.id] = true;
            end_run(&file, entry.id, SECOND_US);
            if (entry.id % 100)
                enter(&file, COX_MSG_STORED, entry.id, (struct cox_buf){0});
        }
        cox_buf_free(&due);
    }
    feed(&file);
    reopen(&file, *state);
    assert_int_equal(file.book.runs.count, RUNS / 100);
    assert_false(cox_book_is_busy(&file.book));
    struct stat status;
    assert_int_equal(stat(file.path, &status), 0);
    assert_in_range(status.st_size, 1, 400 << 10);
    cox_book_file_close(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_node_gets_long_tasks_only_as_lanes_come_free),
        scratch_test(brief_tasks_are_sent_ahead),
        scratch_test(a_run_that_cannot_be_recorded_is_not_handed_over),
        scratch_test(what_a_node_lacks_is_returned_only_if_it_remembers),
        scratch_test(after_a_crash_any_run_may_be_with_the_node),
        scratch_test(however_often_the_relay_dies_no_run_is_handed_over_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
