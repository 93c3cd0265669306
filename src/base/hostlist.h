/* hostlist.h - lists of hosts as pdsh writes them: node[01-16,20],login1 */
#ifndef COX_HOSTLIST_H
#define COX_HOSTLIST_H

#include "base/buf.h"
#include "base/strv.h"

enum { COX_MAX_HOSTS = 100000 };

/* Append each name. A list of more than COX_MAX_HOSTS is refused before it is expanded. */
int cox_hostlist_expand(const char *text, struct cox_strv *names, struct cox_error *err);
/* Append the short form of `names`, in their order. */
void cox_hostlist_fold(const struct cox_strv *names, struct cox_buf *out);

#endif
