/* secure.h - TLS with certificates, as HTTPS has it. It turns bytes into bytes, and does no I/O. */
#ifndef COX_SECURE_H
#define COX_SECURE_H

#include "base/buf.h"

#include <stdbool.h>

struct cox_secure;
struct ssl_ctx_st;
struct x509_st;

enum { COX_FINGERPRINT_SIZE = 96 }; /* SHA-256 as browsers show it, "AB:CD:...", with the NUL */

/* Before any other use of OpenSSL's TLS. Any thread may call it, any number of times. */
void cox_openssl_start(void);
struct ssl_ctx_st *cox_secure_context(void); /* TLS 1.2 and 1.3; released with SSL_CTX_free */

void cox_fingerprint_of(const struct x509_st *certificate, char fingerprint[COX_FINGERPRINT_SIZE]);
/* In either case, with or without colons, and after any label such as "SHA256:". */
bool cox_fingerprint_parse(const char *text, char fingerprint[COX_FINGERPRINT_SIZE]);

struct cox_secure *cox_secure_accept(struct ssl_ctx_st *context);
/* The server proves only that it has its certificate's key. Judge that certificate, by one of the
 * two functions at the end, before sending anything. */
struct cox_secure *cox_secure_connect(const char *host);
void cox_secure_destroy(struct cox_secure *secure); /* accepts NULL */

/* These consume from `received`, and append what is to be sent to `to_send`. */

/* 1 once the handshake is done, 0 if it needs more, and -1 if it has failed. */
int cox_secure_shake(struct cox_secure *secure, struct cox_buf *received, struct cox_buf *to_send);
/* Append all that can be decrypted. False once the other side has ended, or has sent nonsense. */
bool cox_secure_read(struct cox_secure *secure, struct cox_buf *received, struct cox_buf *plain,
                     struct cox_buf *to_send);
void cox_secure_write(struct cox_secure *secure, const void *data, size_t size,
                      struct cox_buf *to_send);
void cox_secure_end(struct cox_secure *secure, struct cox_buf *to_send);

/* "" if it showed no certificate. */
void cox_secure_peer(const struct cox_secure *secure, char fingerprint[COX_FINGERPRINT_SIZE]);
/* Blocks. Whether an authority vouches that the peer is `host`: one in `ca_file`, or with NULL one
 * that this machine trusts. If not, the code is EKEYREJECTED. */
int cox_secure_verify(const struct cox_secure *secure, const char *host, const char *ca_file,
                      struct cox_error *err);

#endif
