/* tls.h - TLS 1.3 between two holders of one key, with no certificates.
 *
 * A tunnel joins the encrypted socket to a plain one, so that whatever speaks on a socket can speak
 * through it. When one end closes, what it had written is delivered and the other end is closed.
 * OpenSSL is set up when the first tunnel is made. */
#ifndef COX_TLS_H
#define COX_TLS_H

#include "base/address.h"
#include "base/secret.h"

enum { COX_MAX_IDENTITY_BYTES = 400 };

struct event_base;
struct cox_tls;

/* Neither is called from inside a call to the tunnel, and both may destroy it. */
struct cox_tls_ops {
    void (*ready)(void *arg); /* both sides have proved the key */
    /* The owner destroys it. The code is EKEYREJECTED if the handshake failed over the key. */
    void (*closed)(void *arg, const struct cox_error *why);
};

/* Fill in the key that goes with an identity, which a stranger may have made up, or return false.
 */
typedef bool cox_tls_find_key(void *arg, const char *identity, char key[COX_HASH_SIZE]);

/* Both take `fd`, which is connected, and leave the handshake's deadline to the caller. `identity`
 * says which key is meant, and crosses the network in the clear. */
struct cox_tls *cox_tls_connect(struct event_base *base, int fd, const char *identity,
                                const char *key, const struct cox_tls_ops *ops, void *arg);
struct cox_tls *cox_tls_accept(struct event_base *base, int fd, cox_tls_find_key *find_key,
                               const struct cox_tls_ops *ops, void *arg);
void cox_tls_destroy(struct cox_tls *tls); /* accepts NULL */

const char *cox_tls_identity(const struct cox_tls *tls);
bool cox_tls_own_address(const struct cox_tls *tls, union cox_address *address);

/* Once it is ready: carry `fd`, which it takes. From now on only `closed` is called. */
void cox_tls_carry(struct cox_tls *tls, int fd,
                   void (*closed)(void *arg, const struct cox_error *why), void *arg);

#endif
