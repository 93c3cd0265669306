#include "unit.h"

#include "link/parcel.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum { FILE_BYTES = 2 * COX_PARCEL_CHUNK_BYTES + 1000 };

static void add_frame(struct cox_buf *parcel, uint32_t type, int64_t number, const void *data,
                      size_t size)
{
    char packed[1024];
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    size_t packed_size = ZSTD_compress2(compressor, packed, sizeof(packed), data, size);
    ZSTD_freeCCtx(compressor);
    cox_put_u32(parcel, (uint32_t)packed_size);
    cox_put_u32(parcel, type);
    cox_put_i64(parcel, number);
    cox_buf_add(parcel, packed, packed_size);
}

static void add_entry(struct cox_buf *parcel, uint32_t type, int64_t number, const char *path,
                      const char *target)
{
    struct cox_buf entry = {0};
    cox_put_u32(&entry, 06755);
    cox_put_i64(&entry, 0);
    cox_put_u32(&entry, 0);
    cox_put_bytes(&entry, path, strlen(path));
    cox_put_bytes(&entry, target, strlen(target));
    add_frame(parcel, type, number, entry.data, entry.size);
    cox_buf_free(&entry);
}

/* In pieces of random sizes. */
static int unpack(const char *dir, const struct cox_buf *parcel, uint64_t *seed,
                  struct cox_error *err)
{
    struct cox_unpacker *unpacker = cox_unpacker_create(dir, NULL, err);
    assert_non_null(unpacker);
    struct cox_buf input = {0};
    int result = 1;
    for (size_t at = 0; at < parcel->size && result >= 0;) {
        size_t size = 1 + random_below(seed, 100000);
        size = COX_MIN(size, parcel->size - at);
        cox_buf_add(&input, parcel->data + at, size);
        at += size;
        result = cox_unpacker_take(unpacker, &input, err);
    }
    cox_buf_free(&input);
    cox_unpacker_destroy(unpacker);
    return result;
}

static void enter(const char *scratch)
{
    assert_int_equal(chdir(scratch), 0);
    assert_int_equal(mkdir("place", 0700), 0);
}

static void pack_a_file(struct cox_buf *contents, struct cox_buf *parcel, uint64_t *seed)
{
    struct cox_error err;
    while (contents->size < FILE_BYTES)
        cox_buf_add_char(contents, (char)random_next(seed));
    assert_int_equal(cox_file_replace("file", contents->data, contents->size, 0600, false, &err),
                     0);
    struct cox_strv sources = {0}, left_out = {0};
    cox_strv_add(&sources, "file");
    struct cox_packer *packer = cox_packer_create(&sources, &left_out, &err);
    int more = 1;
    while (more > 0)
        more = cox_packer_next(packer, parcel, &err);
    assert_int_equal(more, 0);
    cox_packer_destroy(packer);
    cox_strv_free(&sources);
}

static void damage(struct cox_buf *parcel, const struct cox_buf *whole, uint64_t *seed)
{
    size_t at = random_below(seed, random_below(seed, 2) ? whole->size : 100);
    size_t span = random_below(seed, 2) ? 1 + random_below(seed, 50) : whole->size / 3;
    size_t how = random_below(seed, 3);
    size_t resume = how == 0 ? at : how == 1 ? at + span : at - COX_MIN(at, span);
    resume = COX_MIN(resume, whole->size);
    cox_buf_add(parcel, whole->data, at);
    cox_buf_add(parcel, whole->data + resume, whole->size - resume);
    if (how == 0)
        parcel->data[at] = (char)(parcel->data[at] ^ 1 << random_below(seed, 8));
}

static void a_damaged_file_never_gets_its_name(void **state)
{
    enter(*state);
    uint64_t seed = 1;
    struct cox_buf contents = {0}, whole = {0};
    pack_a_file(&contents, &whole, &seed);
    int refused = 0;
    for (int round = 0; round < 200; round++) {
        struct cox_buf parcel = {0}, arrived = {0};
        struct cox_error err;
        if (round)
            damage(&parcel, &whole, &seed);
        int result = unpack("place", round ? &parcel : &whole, &seed, &err);
        assert_true(round || result == 0);
        if (cox_file_read("place/file", 1 << 20, &arrived, &err) == 0 || result == 0) {
            assert_int_equal(arrived.size, contents.size);
            assert_memory_equal(arrived.data, contents.data, contents.size);
        }
        refused += result != 0;
        cox_tree_remove("place/file", &err);
        cox_buf_free(&parcel);
        cox_buf_free(&arrived);
    }
    assert_true(refused > 180);
    cox_buf_free(&contents);
    cox_buf_free(&whole);
}

static void nothing_is_written_outside_the_place(void **state)
{
    enter(*state);
    char *absolute = cox_path_join(*state, "escaped");
    const char *paths[] = {"../escaped", absolute, "up/escaped", "top/escaped"};
    uint64_t seed = 2;
    for (uint32_t i = 0; i < 3 * COX_COUNT(paths); i++) {
        struct cox_buf parcel = {0};
        struct cox_error err;
        add_entry(&parcel, COX_PARCEL_LINK, 0, "up", "..");
        add_entry(&parcel, COX_PARCEL_LINK, 1, "top", *state);
        add_entry(&parcel, COX_PARCEL_DIRECTORY + i % 3, 2, paths[i / 3], "target");
        add_frame(&parcel, COX_PARCEL_CLOSE, 3, "", 0);
        assert_int_equal(unpack("place", &parcel, &seed, &err), -1);
        assert_int_equal(err.code, EACCES);
        assert_int_equal(lstat("escaped", &(struct stat){0}), -1);
        cox_buf_free(&parcel);
    }
    free(absolute);
}

static void a_file_replaces_a_link_and_loses_its_set_id_bits(void **state)
{
    enter(*state);
    struct cox_buf parcel = {0};
    struct cox_error err;
    add_entry(&parcel, COX_PARCEL_LINK, 0, "file", "../escaped");
    add_entry(&parcel, COX_PARCEL_FILE, 1, "file", "");
    add_frame(&parcel, COX_PARCEL_CLOSE, 2, "", 0);
    add_frame(&parcel, COX_PARCEL_END, 3, "", 0);
    assert_int_equal(unpack("place", &parcel, &(uint64_t){3}, &err), 0);
    struct stat status;
    assert_int_equal(lstat("escaped", &status), -1);
    assert_int_equal(lstat("place/file", &status), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0755);
    cox_buf_free(&parcel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_damaged_file_never_gets_its_name),
        scratch_test(nothing_is_written_outside_the_place),
        scratch_test(a_file_replaces_a_link_and_loses_its_set_id_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
