#include "libcox/core.h"

void cox_objects_finish(void)
{
}

int cox_objects_balance(int64_t number)
{
    (void)number;
    return cox_lib_fail("the program has no objects");
}
