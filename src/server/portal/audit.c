#include "server/portal/audit.h"

void cox_audit(struct cox_exchange *exchange, const char *kind, int64_t job, const char *fmt, ...)
{
    (void)exchange, (void)kind, (void)job, (void)fmt;
}
