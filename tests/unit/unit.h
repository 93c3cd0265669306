/* unit.h - cmocka with the headers that it needs, seeded randomness and scratch directories. */
#ifndef COX_TESTS_UNIT_H
#define COX_TESTS_UNIT_H

#include "base/fs.h"
#include "base/mem.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

/* SplitMix64: the same numbers from the same seed on every machine. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static inline size_t random_below(uint64_t *seed, size_t limit)
{
    return (size_t)(random_next(seed) % limit);
}

/* A fixture whose state is the path of an empty directory. */
static inline int scratch_setup(void **state)
{
    *state = cox_strdup("/tmp/coxt-XXXXXX");
    return mkdtemp(*state) ? 0 : -1;
}

static inline int scratch_teardown(void **state)
{
    struct cox_error err;
    int result = cox_tree_remove(*state, &err);
    free(*state);
    return result;
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

#endif
