/* Real databases, written by SQLite and then damaged. Every row can be checked by itself, since its
 * contents follow from its rowid. */
#include "store/salvage.h"
#include "unit.h"

#include <errno.h>
#include <sqlite3.h>
#include <string.h>

enum { PAGE = 4096, LOG_HEADER = 32, FRAME = PAGE + 24, ROWS = 400, COLUMNS = 6, MAX_BLOB = 20000 };
enum { TABLE_INTERIOR = 5, TABLE_LEAF = 13 };

struct image {
    struct cox_buf file, log;
};

struct found {
    bool rows[ROWS + 1];
    int count; /* of distinct right rows */
    int wrong, repeated;
    struct cox_salvage_report report;
};

/* Every width of integer, with both signs. */
static int64_t integer_of(int64_t id)
{
    int64_t magnitude = INT64_MAX >> id % 64;
    return id % 3 ? magnitude : -magnitude - 1;
}

/* Mostly short, with lengths on both sides of the point where a record leaves its page. */
static size_t blob_of(int64_t id, uint8_t blob[MAX_BLOB])
{
    size_t size = (size_t)id % 100;
    if (id > ROWS - 50)
        size = (size_t)(4005 + ROWS - id);
    else if (id % 20 == 0)
        size = (size_t)(4000 + id * 37);
    for (size_t i = 0; i < size; i++)
        blob[i] = (uint8_t)(i * 7 + (size_t)id);
    return size;
}

static void execute(sqlite3 *db, const char *sql)
{
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
}

static sqlite3 *create(const char *dir, const char *pragmas)
{
    char *path = cox_path_join(dir, "live.db");
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    free(path);
    execute(db, "PRAGMA synchronous=OFF; PRAGMA secure_delete=ON");
    execute(db, pragmas);
    execute(db, "PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=0;"
                "CREATE TABLE t(id INTEGER PRIMARY KEY, i, r, s, b, n); CREATE INDEX x ON t(i)");
    return db;
}

static void insert(sqlite3 *db, int first, int last)
{
    sqlite3_stmt *statement = NULL;
    const char *sql = "INSERT INTO t VALUES(?1, ?2, ?1 + 0.5, 'row', ?3, NULL)";
    assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
    execute(db, "SAVEPOINT rows");
    for (int id = first; id <= last; id++) {
        uint8_t blob[MAX_BLOB];
        sqlite3_bind_int(statement, 1, id);
        sqlite3_bind_int64(statement, 2, integer_of(id));
        sqlite3_bind_blob(statement, 3, blob, (int)blob_of(id, blob), SQLITE_STATIC);
        assert_int_equal(sqlite3_step(statement), SQLITE_DONE);
        sqlite3_reset(statement);
    }
    execute(db, "RELEASE rows");
    sqlite3_finalize(statement);
}

static void checkpoint(sqlite3 *db)
{
    execute(db, "PRAGMA wal_checkpoint(TRUNCATE)");
}

/* The files as a crash would leave them. Closes `db`. */
static struct image crash(sqlite3 *db)
{
    struct image image = {0};
    struct cox_error err;
    const char *path = sqlite3_db_filename(db, "main");
    assert_int_equal(cox_file_read(path, SIZE_MAX, &image.file, &err), 0);
    assert_int_equal(cox_file_read(sqlite3_filename_wal(path), SIZE_MAX, &image.log, &err), 0);
    sqlite3_close(db);
    return image;
}

static struct image all_in_file(const char *dir)
{
    sqlite3 *db = create(dir, "");
    insert(db, 1, ROWS);
    checkpoint(db);
    return crash(db);
}

/* Half of the rows are in the file, and the rest in commits of ten in the log. */
static struct image half_in_log(const char *dir)
{
    sqlite3 *db = create(dir, "");
    insert(db, 1, ROWS / 2);
    checkpoint(db);
    for (int first = ROWS / 2 + 1; first < ROWS; first += 10)
        insert(db, first, first + 9);
    return crash(db);
}

static void image_free(struct image *image)
{
    cox_buf_free(&image->file);
    cox_buf_free(&image->log);
}

static bool holds(const struct cox_salvage_value *value, int type, const void *data, size_t size)
{
    return value->type == type && value->size == size && memcmp(value->data, data, size) == 0;
}

static bool is_right(int64_t id, const struct cox_salvage_value *values)
{
    uint8_t blob[MAX_BLOB];
    return id >= 1 && id <= ROWS && values[0].type == SQLITE_NULL &&
           values[1].type == SQLITE_INTEGER && values[1].integer == integer_of(id) &&
           values[2].type == SQLITE_FLOAT && values[2].real == (double)id + 0.5 &&
           holds(&values[3], SQLITE_TEXT, "row", 3) &&
           holds(&values[4], SQLITE_BLOB, blob, blob_of(id, blob)) && values[5].type == SQLITE_NULL;
}

static void on_row(void *arg, int64_t id, const struct cox_salvage_value *values, size_t count)
{
    struct found *found = arg;
    if (count != COLUMNS)
        return;
    if (!is_right(id, values)) {
        found->wrong++;
    } else if (found->rows[id]) {
        found->repeated++;
    } else {
        found->rows[id] = true;
        found->count++;
    }
}

static struct found salvage(const char *dir, const struct image *image)
{
    struct cox_error err;
    struct found found = {0};
    char *path = cox_path_join(dir, "damaged.db");
    char *log = cox_path_join(dir, "damaged.db-wal");
    assert_int_equal(cox_file_replace(path, image->file.data, image->file.size, 0600, false, &err),
                     0);
    assert_int_equal(cox_tree_remove(log, &err), 0);
    if (image->log.size)
        assert_int_equal(cox_file_replace(log, image->log.data, image->log.size, 0600, false, &err),
                         0);
    assert_int_equal(cox_salvage(path, on_row, &found, &found.report, &err), 0);
    free(path);
    free(log);
    return found;
}

/* Exactly the rows from 1 to `count` are found. Frees the image. */
static struct cox_salvage_report expect_rows(const char *dir, struct image image, int count)
{
    struct found found = salvage(dir, &image);
    image_free(&image);
    assert_int_equal(found.count, count);
    assert_int_equal(found.wrong + found.repeated, 0);
    for (int id = 1; id <= count; id++)
        assert_true(found.rows[id]);
    return found.report;
}

static void test_a_sound_file_gives_every_row_and_reports_no_damage(void **state)
{
    struct image image = all_in_file(*state);
    size_t pages = image.file.size / PAGE;
    struct cox_salvage_report report = expect_rows(*state, image, ROWS);
    assert_int_equal(report.pages, pages);
    assert_int_equal(report.rows, ROWS + 2); /* and the schema's */
    assert_int_equal(report.unreadable_pages, 0);
    assert_int_equal(report.broken_rows, 0);
}

static void test_the_first_page_and_interior_pages_are_not_needed(void **state)
{
    struct image image = all_in_file(*state);
    int lost = 0;
    for (size_t at = 0; at < image.file.size; at += PAGE) {
        if (at == 0 || image.file.data[at] == TABLE_INTERIOR) {
            memset(image.file.data + at, 0, PAGE);
            lost++;
        }
    }
    assert_true(lost >= 2);
    assert_int_equal(expect_rows(*state, image, ROWS).unreadable_pages, lost);
}

static void test_any_zeroed_page_costs_its_own_rows_only_and_is_reported(void **state)
{
    struct image image = all_in_file(*state);
    for (size_t at = PAGE; at < image.file.size; at += PAGE) {
        uint8_t page[PAGE];
        memcpy(page, image.file.data + at, PAGE);
        bool overflow = page[0] == 0;
        int rows = page[0] == TABLE_LEAF ? page[3] << 8 | page[4] : overflow;
        memset(image.file.data + at, 0, PAGE);
        struct found found = salvage(*state, &image);
        memcpy(image.file.data + at, page, PAGE);
        assert_int_equal(found.count, ROWS - rows);
        assert_int_equal(found.wrong, 0);
        assert_int_equal(found.report.broken_rows, overflow);
        assert_true(found.report.unreadable_pages >= 1);
    }
    image_free(&image);
}

static void test_a_file_cut_short_reports_its_missing_pages(void **state)
{
    struct image image = all_in_file(*state);
    cox_buf_truncate(&image.file, image.file.size - 10 * PAGE - 100);
    struct found found = salvage(*state, &image);
    assert_in_range(found.count, ROWS - 11, ROWS - 1);
    assert_in_range(found.report.unreadable_pages, 10, 12);
    image_free(&image);
}

static void test_deleted_rows_on_free_pages_stay_deleted(void **state)
{
    sqlite3 *db = create(*state, "PRAGMA secure_delete=OFF; PRAGMA auto_vacuum=INCREMENTAL");
    insert(db, 1, ROWS);
    checkpoint(db);
    execute(db, "DELETE FROM t WHERE id > 100");
    assert_int_equal(expect_rows(*state, crash(db), 100).unreadable_pages, 0);
}

static void test_commits_in_the_log_count(void **state)
{
    assert_int_equal(expect_rows(*state, half_in_log(*state), ROWS).unreadable_pages, 0);
}

static void test_the_log_alone_is_enough_for_what_it_holds(void **state)
{
    sqlite3 *db = create(*state, "");
    insert(db, 1, ROWS);
    struct image image = crash(db);
    cox_buf_truncate(&image.file, 0);
    expect_rows(*state, image, ROWS);
}

static void test_an_open_transaction_does_not_count(void **state)
{
    sqlite3 *db = create(*state, "");
    insert(db, 1, 100);
    execute(db, "BEGIN");
    insert(db, 101, ROWS);
    assert_int_equal(sqlite3_db_cacheflush(db), SQLITE_OK);
    expect_rows(*state, crash(db), 100);
}

static void test_a_torn_last_commit_is_dropped_whole(void **state)
{
    struct image image = half_in_log(*state);
    image.log.data[image.log.size - 2 * FRAME + 100] ^= 1;
    assert_int_equal(expect_rows(*state, image, ROWS - 10).unreadable_pages, 0);
}

static void test_commits_after_damage_to_the_log_are_kept(void **state)
{
    struct image image = half_in_log(*state);
    memset(image.log.data, 0, LOG_HEADER + FRAME);
    assert_true(expect_rows(*state, image, ROWS).unreadable_pages >= 1);
}

static void test_frames_of_an_earlier_round_of_the_log_are_ignored(void **state)
{
    sqlite3 *db = create(*state, "");
    for (int first = 1; first < ROWS; first += 10)
        insert(db, first, first + 9);
    execute(db, "PRAGMA wal_checkpoint(RESTART); DELETE FROM t WHERE id > 390");
    expect_rows(*state, crash(db), 390);
}

static void scribble(struct cox_buf *bytes, uint64_t *seed)
{
    static const uint8_t telling[] = {0, 1, TABLE_LEAF, 0x7f, 0x80, 0xff};
    for (size_t spots = random_below(seed, 60); spots; spots--) {
        size_t page = random_below(seed, 8) ? random_below(seed, bytes->size / PAGE) : 0;
        size_t at = page * PAGE + random_below(seed, random_below(seed, 2) ? 64 : PAGE);
        size_t end = at + 1 + random_below(seed, 10);
        uint8_t fill = telling[random_below(seed, sizeof(telling))];
        for (bool noise = random_below(seed, 2); at < end && at < bytes->size; at++)
            bytes->data[at] = (char)(noise ? random_next(seed) : fill);
    }
}

static void test_no_damage_upsets_the_reader(void **state)
{
    struct image sound = half_in_log(*state);
    int rounds = 200;
    int total = 0;
    for (int round = 0; round < rounds; round++) {
        uint64_t seed = (uint64_t)round;
        struct image image = {0};
        cox_buf_add(&image.file, sound.file.data, sound.file.size);
        scribble(&image.file, &seed);
        if (round % 4 == 0) {
            cox_buf_add(&image.log, sound.log.data, sound.log.size);
            scribble(&image.log, &seed);
        }
        struct found found = salvage(*state, &image);
        assert_true(found.report.rows >= found.count);
        assert_true(found.report.unreadable_pages >= 0);
        total += found.count;
        image_free(&image);
    }
    assert_true(total > rounds * ROWS / 8);
    image_free(&sound);
}

static void test_an_empty_file_has_no_rows_and_a_missing_one_is_named(void **state)
{
    assert_int_equal(expect_rows(*state, (struct image){0}, 0).pages, 0);
    struct cox_salvage_report report;
    struct cox_error err;
    assert_int_equal(cox_salvage("/no/such.db", on_row, NULL, &report, &err), -1);
    assert_int_equal(err.code, ENOENT);
    assert_non_null(strstr(err.message, "/no/such.db"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_sound_file_gives_every_row_and_reports_no_damage),
        scratch_test(test_the_first_page_and_interior_pages_are_not_needed),
        scratch_test(test_any_zeroed_page_costs_its_own_rows_only_and_is_reported),
        scratch_test(test_a_file_cut_short_reports_its_missing_pages),
        scratch_test(test_deleted_rows_on_free_pages_stay_deleted),
        scratch_test(test_commits_in_the_log_count),
        scratch_test(test_the_log_alone_is_enough_for_what_it_holds),
        scratch_test(test_an_open_transaction_does_not_count),
        scratch_test(test_a_torn_last_commit_is_dropped_whole),
        scratch_test(test_commits_after_damage_to_the_log_are_kept),
        scratch_test(test_frames_of_an_earlier_round_of_the_log_are_ignored),
        scratch_test(test_no_damage_upsets_the_reader),
        scratch_test(test_an_empty_file_has_no_rows_and_a_missing_one_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
