/* Ka-admin's XML is refused with a reason, or gives a sound timeline. Quick runs: 2000 */
#include "timelines.h"

void fuzz_try(const char *data, size_t size)
{
    fuzz_check_import("xml", data, size, false);
}

void fuzz_sow(void)
{
    fuzz_seed_sample("snapshots.xml");
    fuzz_seed_text("<!DOCTYPE a SYSTEM 'a.dtd'><snapshots><a><b kind='event'/><c.d>...</a>"
                   "<a id='x'><b>y</b><c.d>1e3</a></snapshots>");
}
