/* libFuzzer's entry points. Seeds are written to the directory that COX_FUZZ_SEEDS names. */
#include "fuzz.h"

#include "base/fs.h"

#include <stdint.h>
#include <stdio.h>

void fuzz_seed(struct cox_buf *input)
{
    static unsigned count;
    char *path = cox_strdupf("%s/seed-%u", getenv("COX_FUZZ_SEEDS"), count++);
    struct cox_error err;
    if (cox_file_replace(path, input->data, input->size, 0644, false, &err) < 0) {
        fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
    free(path);
    cox_buf_free(input);
}

void fuzz_seed_text(const char *text)
{
    struct cox_buf input = {0};
    cox_buf_add_str(&input, text);
    fuzz_seed(&input);
}

bool fuzz_same(const struct cox_buf *a, const struct cox_buf *b)
{
    return a->size == b->size && memcmp(cox_buf_str(a), cox_buf_str(b), a->size) == 0;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    if (getenv("COX_FUZZ_SEEDS"))
        fuzz_sow();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_try((const char *)data, size);
    return 0;
}
