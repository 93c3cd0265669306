/* url.h - the path and parameters of a request, decoded to bytes. */
#ifndef COX_URL_H
#define COX_URL_H

#include "base/strv.h"

#include <stdbool.h>

struct cox_url {
    struct cox_strv segments; /* "/a/b/" has three, the last empty */
    struct cox_strv params;   /* names and values in turn */
};

/* False for a bad escape or a NUL. Free it in either case. */
bool cox_url_parse(const char *target, struct cox_url *url);
void cox_url_free(struct cox_url *url);
const char *cox_url_param(const struct cox_url *url, const char *name); /* or NULL */

#endif
