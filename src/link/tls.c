/* Each direction holds only what its sink would not take, and reads no more until that has gone. */
#include "link/tls.h"

#include "base/buf.h"
#include "base/mem.h"
#include "base/timer.h"
#include "link/secure.h"

#include <errno.h>
#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_BYTES = 96 << 10, FRAMING_BYTES = 256, CHUNKS_A_TURN = 8, LINGER_MS = 60000 };

/* A key is tied to the hash of one suite, and fails with any other. */
static const char suite_name[] = "TLS_AES_128_GCM_SHA256";
static const unsigned char suite_id[] = {0x13, 0x01};

struct socket {
    int fd;
    struct event *readable, *writable;
    struct cox_buf unsent;
    bool ended;  /* nothing more will be read from it */
    bool broken; /* nothing more can be written to it */
};

struct cox_tls {
    struct event_base *base;
    SSL *ssl;
    struct socket wire, plain;
    struct cox_tls_ops ops;
    cox_tls_find_key *find_key;
    void *arg;
    char identity[COX_MAX_IDENTITY_BYTES + 1];
    char secret[COX_HASH_SIZE];
    struct cox_timer *linger; /* once one side has ended */
    struct cox_error why;
};

/* OpenSSL's own state belongs to the process, and so do these. */
static SSL_CTX *shared_context;
static BIO_METHOD *gathering;

static void set_key(struct cox_tls *tls, const char *key)
{
    cox_hmac(key, "tls", tls->secret);
}

static SSL_SESSION *make_session(SSL *ssl, const char *secret)
{
    unsigned char bytes[COX_HASH_SIZE / 2];
    size_t size = 0;
    SSL_SESSION *session = SSL_SESSION_new();
    if (session && OPENSSL_hexstr2buf_ex(bytes, sizeof(bytes), &size, secret, '\0') &&
        SSL_SESSION_set1_master_key(session, bytes, size) &&
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, suite_id)) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int offer_session(SSL *ssl, const EVP_MD *hash, const unsigned char **identity, size_t *size,
                         SSL_SESSION **session)
{
    (void)hash;
    const struct cox_tls *tls = SSL_get_app_data(ssl);
    *identity = (const unsigned char *)tls->identity;
    *size = strlen(tls->identity);
    *session = make_session(ssl, tls->secret);
    return *session != NULL;
}

/* Failing here ends the handshake before it has cost anything, and allows one identity a hello. */
static int find_session(SSL *ssl, const unsigned char *identity, size_t size, SSL_SESSION **session)
{
    struct cox_tls *tls = SSL_get_app_data(ssl);
    if (size > COX_MAX_IDENTITY_BYTES || memchr(identity, '\0', size))
        return 0;
    memcpy(tls->identity, identity, size);
    tls->identity[size] = '\0';
    char key[COX_HASH_SIZE];
    if (!tls->find_key(tls->arg, tls->identity, key))
        return 0;
    set_key(tls, key);
    *session = make_session(ssl, tls->secret);
    return *session != NULL;
}

/* Records are gathered in a buffer, so that a whole chunk leaves in one system call. */
static int gather(BIO *output, const char *data, int size)
{
    cox_buf_add(BIO_get_data(output), data, (size_t)size);
    return size;
}

static long control_gathering(BIO *output, int order, long number, void *pointer)
{
    (void)output;
    (void)number;
    (void)pointer;
    return order == BIO_CTRL_FLUSH;
}

static SSL_CTX *context(void)
{
    if (shared_context)
        return shared_context;
    cox_openssl_start();
    SSL_CTX *made = SSL_CTX_new(TLS_method());
    gathering = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "gathering");
    if (!made || !gathering || !SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(made, suite_name) || !SSL_CTX_set1_groups_list(made, "X25519"))
        abort(); /* only for want of memory, since the library is linked in */
    BIO_meth_set_write(gathering, gather);
    BIO_meth_set_ctrl(gathering, control_gathering);
    SSL_CTX_set_num_tickets(made, 0);
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(made, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(made, 1);
    SSL_CTX_set_default_read_buffer_len(made, CHUNK_BYTES);
    SSL_CTX_set_psk_use_session_callback(made, offer_session);
    SSL_CTX_set_psk_find_session_callback(made, find_session);
    return shared_context = made;
}

/* 0 if the call only has to wait, and otherwise why the connection is over. */
static int failure_of(struct cox_tls *tls, int result)
{
    int code = errno;
    int kind = SSL_get_error(tls->ssl, result);
    int reason = ERR_GET_REASON(ERR_peek_error());
    ERR_clear_error();
    if (kind == SSL_ERROR_WANT_READ)
        return 0;
    if (kind == SSL_ERROR_SYSCALL && code)
        return code;
    if (kind != SSL_ERROR_SSL || reason == SSL_R_UNEXPECTED_EOF_WHILE_READING)
        return ECONNRESET;
    bool over_the_key = reason == SSL_R_TLSV1_ALERT_INTERNAL_ERROR ||
                        reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
                        reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER;
    return over_the_key ? EKEYREJECTED : EPROTO;
}

static void note_failure(struct cox_tls *tls, int code)
{
    if (tls->why.code)
        return;
    if (code == EKEYREJECTED)
        cox_fail(&tls->why, code, "it does not accept the key");
    else if (code == EPROTO)
        cox_fail(&tls->why, code, "what answers there is not a cox that has the key");
    else if (code == ECONNRESET)
        cox_fail(&tls->why, code, "the other side closed the connection");
    else
        cox_fail(&tls->why, code, "%s", strerror(code));
}

static void conclude(void *arg)
{
    struct cox_tls *tls = arg;
    note_failure(tls, ECONNRESET);
    struct cox_error why = tls->why;
    tls->ops.closed(tls->arg, &why);
}

static void watch(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

/* What is meant for a broken socket is dropped. Returns whether all is disposed of. */
static bool flush(struct socket *socket)
{
    struct cox_buf *unsent = &socket->unsent;
    ssize_t count = 0;
    if (unsent->size && !socket->broken) {
        count = send(socket->fd, unsent->data, unsent->size, MSG_NOSIGNAL);
        socket->broken = count < 0 && errno != EAGAIN && errno != EINTR;
    }
    cox_buf_consume(unsent, socket->broken ? unsent->size : (size_t)COX_MAX(count, 0));
    watch(socket->writable, unsent->size > 0);
    return !unsent->size;
}

/* These two add up to a chunk to what the other socket is to send, and return whether there may be
 * more to read at once. */
static bool decrypt_chunk(struct cox_tls *tls)
{
    struct cox_buf *out = &tls->plain.unsent;
    while (out->size < CHUNK_BYTES) {
        size_t room = CHUNK_BYTES - out->size;
        int count = SSL_read(tls->ssl, cox_buf_reserve(out, room), (int)room);
        if (count <= 0) {
            int code = failure_of(tls, count);
            tls->wire.ended = code != 0;
            if (code)
                note_failure(tls, code);
            return false;
        }
        cox_buf_commit(out, (size_t)count);
    }
    return true;
}

static bool encrypt_chunk(struct cox_tls *tls)
{
    char chunk[CHUNK_BYTES];
    ssize_t count = read(tls->plain.fd, chunk, sizeof(chunk));
    tls->plain.ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    if (count > 0) /* in one piece, and not record by record */
        cox_buf_reserve(&tls->wire.unsent, (size_t)count + FRAMING_BYTES);
    if (count > 0 && !tls->wire.broken && SSL_write(tls->ssl, chunk, (int)count) <= 0)
        tls->wire.broken = true;
    if (tls->plain.ended && !tls->wire.broken)
        SSL_shutdown(tls->ssl);
    ERR_clear_error();
    return count == CHUNK_BYTES;
}

static void flow(struct cox_tls *tls, struct socket *from, struct socket *to)
{
    bool clear = flush(to);
    bool more = !from->ended;
    for (int i = 0; i < CHUNKS_A_TURN && clear && more; i++) {
        more = from == &tls->wire ? decrypt_chunk(tls) : encrypt_chunk(tls);
        clear = flush(to);
    }
    watch(from->readable, clear && !from->ended);
    if (clear && more) /* the socket says nothing of bytes that OpenSSL has taken from it already */
        event_active(from->readable, EV_READ, 0);
    else if (clear)
        cox_buf_free(&to->unsent);
}

static void after_flow(struct cox_tls *tls)
{
    if (tls->wire.ended && !tls->plain.unsent.size) {
        conclude(tls);
        return;
    }
    /* Closing with input unread would reset the connection, and lose what is still on its way. */
    if (tls->plain.ended && !tls->wire.unsent.size && !tls->wire.broken) {
        shutdown(tls->wire.fd, SHUT_WR);
        tls->wire.broken = true;
    }
    if (tls->wire.ended || tls->plain.ended)
        cox_timer_ensure(tls->linger, LINGER_MS);
}

static void shake_hands(struct cox_tls *tls)
{
    int result = SSL_do_handshake(tls->ssl);
    int code = result == 1 ? 0 : failure_of(tls, result);
    if (result == 1 && !SSL_session_reused(tls->ssl))
        code = EPROTO; /* it was not the key that the other side proved */
    bool waiting = result != 1 && !code;
    flush(&tls->wire);
    watch(tls->wire.readable, waiting);
    if (code) {
        note_failure(tls, code);
        conclude(tls);
    } else if (!waiting) {
        tls->ops.ready(tls->arg);
    }
}

static void on_event(evutil_socket_t fd, short what, void *arg)
{
    struct cox_tls *tls = arg;
    if (tls->plain.fd < 0) {
        shake_hands(tls);
        return;
    }
    if ((fd == tls->wire.fd) == ((what & EV_READ) != 0))
        flow(tls, &tls->wire, &tls->plain);
    else
        flow(tls, &tls->plain, &tls->wire);
    after_flow(tls);
}

static void open_socket(struct cox_tls *tls, struct socket *socket, int fd)
{
    evutil_make_socket_nonblocking(fd);
    socket->fd = fd;
    socket->readable = event_new(tls->base, fd, EV_READ | EV_PERSIST, on_event, tls);
    socket->writable = event_new(tls->base, fd, EV_WRITE | EV_PERSIST, on_event, tls);
}

static void close_socket(struct socket *socket)
{
    if (socket->fd < 0)
        return;
    event_free(socket->readable);
    event_free(socket->writable);
    close(socket->fd);
    cox_buf_free(&socket->unsent);
}

static struct cox_tls *create(struct event_base *base, int fd, const struct cox_tls_ops *ops,
                              void *arg)
{
    struct cox_tls *tls = cox_alloc(1, sizeof(*tls));
    *tls = (struct cox_tls){.base = base, .plain = {.fd = -1}, .ops = *ops, .arg = arg};
    cox_tcp_tune(fd);
    open_socket(tls, &tls->wire, fd);
    tls->linger = cox_timer_create(base, conclude, tls);
    tls->ssl = SSL_new(context());
    BIO *output = BIO_new(gathering);
    if (!tls->ssl || !output || !SSL_set_rfd(tls->ssl, fd) || !SSL_set_app_data(tls->ssl, tls))
        abort();
    BIO_set_data(output, &tls->wire.unsent);
    BIO_set_init(output, 1);
    SSL_set0_wbio(tls->ssl, output);
    return tls;
}

struct cox_tls *cox_tls_connect(struct event_base *base, int fd, const char *identity,
                                const char *key, const struct cox_tls_ops *ops, void *arg)
{
    struct cox_tls *tls = create(base, fd, ops, arg);
    snprintf(tls->identity, sizeof(tls->identity), "%s", identity);
    set_key(tls, key);
    /* With no roots, no certificate passes; by default any would, in place of the key. */
    SSL_set_verify(tls->ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_connect_state(tls->ssl);
    watch(tls->wire.writable, true);
    return tls;
}

struct cox_tls *cox_tls_accept(struct event_base *base, int fd, cox_tls_find_key *find_key,
                               const struct cox_tls_ops *ops, void *arg)
{
    struct cox_tls *tls = create(base, fd, ops, arg);
    tls->find_key = find_key;
    SSL_set_accept_state(tls->ssl);
    watch(tls->wire.readable, true);
    return tls;
}

void cox_tls_destroy(struct cox_tls *tls)
{
    if (!tls)
        return;
    /* What its user wrote just before closing, such as a last order, may not have left yet. */
    if (tls->plain.fd >= 0)
        flow(tls, &tls->plain, &tls->wire);
    SSL_free(tls->ssl);
    close_socket(&tls->wire);
    close_socket(&tls->plain);
    cox_timer_destroy(tls->linger);
    free(tls);
}

const char *cox_tls_identity(const struct cox_tls *tls)
{
    return tls->identity;
}

bool cox_tls_own_address(const struct cox_tls *tls, union cox_address *address)
{
    socklen_t size = sizeof(*address);
    return getsockname(tls->wire.fd, &address->any, &size) == 0;
}

void cox_tls_carry(struct cox_tls *tls, int fd,
                   void (*closed)(void *arg, const struct cox_error *why), void *arg)
{
    tls->ops = (struct cox_tls_ops){.closed = closed};
    tls->arg = arg;
    open_socket(tls, &tls->plain, fd);
    watch(tls->plain.readable, true);
    event_active(tls->wire.readable, EV_READ, 0); /* data may have come with the handshake */
}
