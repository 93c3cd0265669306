/* fuzz.h - what a target, tests/fuzz/fuzz_NAME.c, defines and may use. */
#ifndef COX_TESTS_FUZZ_H
#define COX_TESTS_FUZZ_H

#include "base/buf.h"
#include "base/mem.h"

#include <assert.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Try one input, and assert what must hold of any. No NUL follows it. */
void fuzz_try(const char *data, size_t size);
/* Give some sound inputs to start from. Made by the real encoders, they cannot grow stale. */
void fuzz_sow(void);

void fuzz_seed(struct cox_buf *input); /* empties it */
void fuzz_seed_text(const char *text);

bool fuzz_same(const struct cox_buf *a, const struct cox_buf *b);

#endif
