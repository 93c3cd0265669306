#include "libcox/core.h"

void cox_publish_start(void)
{
}

void cox_publish_finish(void)
{
}
