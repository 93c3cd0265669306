/* site_url.h - the address of a console, as in https://lab.example.org/cox/#link=SECRET. */
#ifndef COX_SITE_URL_H
#define COX_SITE_URL_H

#include "base/address.h"

struct cox_site_url {
    bool https;
    struct cox_endpoint endpoint; /* with the scheme's port if the text had none */
    char authority[272];          /* for a Host header */
    char prefix[512];             /* "" or as in "/cox" */
};

/* With no scheme it is https. The fragment may hold a secret, and is neither read nor quoted. */
int cox_site_url_parse(const char *text, struct cox_site_url *url, struct cox_error *err);
char *
cox_site_url_format(const struct cox_site_url *url); /* ends in a slash; the caller frees it */

#endif
