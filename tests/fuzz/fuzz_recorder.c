/* Any calls of a recorder, however they are cut into slices, survive a store and a Pajé export.
 * Quick runs: 300 */
#include "timelines.h"

enum { MOST_BYTES = 600 }; /* more would only be slow */

void fuzz_try(const char *data, size_t size)
{
    struct cox_buf script = {(char *)data, COX_MIN(size, (size_t)MOST_BYTES), 0};
    fuzz_check_timeline(fuzz_play_script, &script, true);
}

void fuzz_sow(void)
{
    for (unsigned calls = 4; calls <= 64; calls *= 4) {
        struct cox_buf script = {0};
        fuzz_write_script(&script, calls);
        fuzz_seed(&script);
    }
}
