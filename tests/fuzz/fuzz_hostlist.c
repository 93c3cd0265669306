/* A list of hosts is refused with a reason, or gives names that fold into a list of the same. */
#include "base/hostlist.h"
#include "fuzz.h"

enum { MOST_TO_FOLD = 2000 }; /* more would only be slow */

static void check_folding(const struct cox_strv *names)
{
    struct cox_buf folded = {0};
    struct cox_strv again = {0};
    struct cox_error err;
    cox_hostlist_fold(names, &folded);
    int result = cox_hostlist_expand(cox_buf_str(&folded), &again, &err);
    assert(result == 0 && again.count == names->count);
    for (size_t i = 0; i < names->count; i++)
        assert(strcmp(names->items[i], again.items[i]) == 0);
    cox_strv_free(&again);
    cox_buf_free(&folded);
}

void fuzz_try(const char *data, size_t size)
{
    char *text = cox_memdup(data, size);
    struct cox_strv names = {0};
    struct cox_error err;
    if (cox_hostlist_expand(text, &names, &err) < 0) {
        assert(*err.message && !names.count);
    } else {
        assert(names.count > 0 && names.count <= COX_MAX_HOSTS);
        if (names.count <= MOST_TO_FOLD)
            check_folding(&names);
    }
    cox_strv_free(&names);
    free(text);
}

void fuzz_sow(void)
{
    fuzz_seed_text("node[01-16,20],login1");
    fuzz_seed_text("r[1-2]n[8-11].lab a9 a10\nb007");
    fuzz_seed_text("node[1-999999999]");
}
