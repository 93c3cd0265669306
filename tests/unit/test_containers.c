/* The buffer, the map and the list of strings. */
#include "base/buf.h"
#include "base/map.h"
#include "base/strv.h"
#include "unit.h"

#include <string.h>

static void test_formatting_fits_at_every_length(void **state)
{
    (void)state;
    for (int width = 1; width < 400; width++) {
        struct cox_buf buf = {0};
        cox_buf_add_char(&buf, '>');
        cox_buf_addf(&buf, "%*d", width, 7);
        assert_int_equal(buf.size, width + 1);
        assert_string_equal(buf.data + width, "7");
        cox_buf_free(&buf);
    }
}

static void test_a_buffer_matches_an_array_and_always_ends_in_a_nul(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct cox_buf buf = {0};
    char model[2000];
    size_t size = 0;
    for (int step = 0; step < 3000; step++) {
        size_t count = random_below(&seed, size + 1);
        if (step % 3 == 0) {
            count = random_below(&seed, sizeof(model) - size + 1);
            memset(model + size, step, count);
            cox_buf_add(&buf, model + size, count);
            size += count;
        } else if (step % 3 == 1) {
            size -= count;
            memmove(model, model + count, size);
            cox_buf_consume(&buf, count);
        } else {
            size = count;
            cox_buf_truncate(&buf, size);
        }
        assert_int_equal(buf.size, size);
        assert_memory_equal(buf.data, model, size);
        assert_int_equal(buf.data[size], 0);
    }
    free(cox_buf_take(&buf));
    assert_string_equal(cox_buf_str(&buf), "");
}

enum { KEYS = 60 }; /* few, so that runs of entries collide and wrap around the table's end */

static void expect_map(const struct cox_map *map, const int64_t *keys, void *const *model)
{
    size_t count = 0;
    for (size_t i = 0; i < KEYS; i++) {
        assert_ptr_equal(cox_map_get(map, keys[i]), model[i]);
        count += model[i] != NULL;
    }
    assert_int_equal(map->count, count);
    for (size_t cursor = 0; cox_map_next(map, &cursor);)
        count--;
    assert_int_equal(count, 0);
}

static void test_a_map_matches_an_array(void **state)
{
    (void)state;
    char values[500];
    for (uint64_t round = 0; round < 50; round++) {
        uint64_t seed = round;
        struct cox_map map = {0};
        int64_t keys[KEYS] = {0, -1, INT64_MIN, INT64_MAX};
        void *model[KEYS] = {0};
        for (size_t i = 4; i < KEYS; i++)
            keys[i] = (int64_t)random_next(&seed);
        for (size_t step = 0; step < sizeof(values); step++) {
            size_t i = random_below(&seed, KEYS);
            if (random_below(&seed, 2)) {
                model[i] = &values[step];
                cox_map_put(&map, keys[i], model[i]);
            } else {
                assert_ptr_equal(cox_map_remove(&map, keys[i]), model[i]);
                model[i] = NULL;
            }
            expect_map(&map, keys, model);
        }
        cox_map_free(&map);
    }
}

static void test_a_variable_is_matched_by_its_whole_name(void **state)
{
    (void)state;
    struct cox_strv env = {0};
    cox_strv_add_all(&env, (char *[]){"PATHS=1", "PATH=a=b", "PAT", "PATH=again", NULL});
    assert_string_equal(cox_env_get(&env, "PATH"), "a=b");
    assert_null(cox_env_get(&env, "PAT"));
    cox_env_unset(&env, "PATH");
    assert_null(cox_env_get(&env, "PATH"));
    cox_env_set(&env, "PATHS", "");
    cox_env_set(&env, "NEW", "2");
    assert_int_equal(env.count, 3);
    assert_string_equal(env.items[0], "PATHS=");
    assert_string_equal(env.items[2], "NEW=2");
    assert_null(env.items[3]);
    cox_strv_free(&env);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_formatting_fits_at_every_length),
        cmocka_unit_test(test_a_buffer_matches_an_array_and_always_ends_in_a_nul),
        cmocka_unit_test(test_a_map_matches_an_array),
        cmocka_unit_test(test_a_variable_is_matched_by_its_whole_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
