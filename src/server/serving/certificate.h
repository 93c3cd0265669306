/* certificate.h - the certificate that the server shows, with its key. */
#ifndef COX_SERVING_CERTIFICATE_H
#define COX_SERVING_CERTIFICATE_H

#include "base/strv.h"
#include "link/secure.h"

#include <stdint.h>

struct cox_certificate {
    struct ssl_ctx_st *context;
    char fingerprint[COX_FINGERPRINT_SIZE];
    struct cox_strv names; /* in the DNS; one may begin with "*." */
    int64_t expiry_s;
};

/* Blocks. Both are PEM files, and may be the same one. A chain may follow the certificate. */
struct cox_certificate *cox_certificate_load(const char *path, const char *key_path,
                                             struct cox_error *err);
void cox_certificate_destroy(struct cox_certificate *certificate); /* accepts NULL */

/* Blocks. Unless there is one at `path`, write a self-signed one for `hosts`, which are names and
 * addresses. */
int cox_certificate_ensure(const char *path, const char *key_path, const struct cox_strv *hosts,
                           struct cox_error *err);

#endif
