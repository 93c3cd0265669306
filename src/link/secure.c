#include "link/secure.h"

#include "base/address.h"
#include "base/mem.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RECORD_BYTES = 16 << 10, DIGEST_BYTES = 32 };

struct cox_secure {
    SSL *ssl;
    struct cox_buf *received, *to_send; /* only during a call */
    size_t taken;
};

/* OpenSSL's own state belongs to the process, and so does this. */
static BIO_METHOD *buffers;

static int take_received(BIO *bio, char *data, int size)
{
    struct cox_secure *secure = BIO_get_data(bio);
    size_t left = secure->received ? secure->received->size - secure->taken : 0;
    BIO_clear_retry_flags(bio);
    if (!left) {
        BIO_set_retry_read(bio);
        return -1;
    }
    size_t count = COX_MIN(left, (size_t)size);
    memcpy(data, secure->received->data + secure->taken, count);
    secure->taken += count;
    return (int)count;
}

static int add_to_send(BIO *bio, const char *data, int size)
{
    const struct cox_secure *secure = BIO_get_data(bio);
    cox_buf_add(secure->to_send, data, (size_t)size);
    return size;
}

static long control_buffers(BIO *bio, int order, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return order == BIO_CTRL_FLUSH;
}

static void start_once(void)
{
    /* The host's openssl.cnf is meant for another build of the library. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_SSL_STRINGS |
                         OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS,
                     NULL);
    buffers = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "buffers");
    if (!buffers)
        abort(); /* here and below, only for want of memory */
    BIO_meth_set_read(buffers, take_received);
    BIO_meth_set_write(buffers, add_to_send);
    BIO_meth_set_ctrl(buffers, control_buffers);
}

void cox_openssl_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
}

SSL_CTX *cox_secure_context(void)
{
    cox_openssl_start();
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") ||
        !SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384:P-521"))
        abort();
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return context;
}

static void format_fingerprint(const unsigned char *digest, char fingerprint[COX_FINGERPRINT_SIZE])
{
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        snprintf(fingerprint + 3 * i, 3, "%02X", digest[i]);
        fingerprint[3 * i + 2] = i + 1 < DIGEST_BYTES ? ':' : '\0';
    }
}

void cox_fingerprint_of(const X509 *certificate, char fingerprint[COX_FINGERPRINT_SIZE])
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    *fingerprint = '\0';
    if (certificate && X509_digest(certificate, EVP_sha256(), digest, NULL))
        format_fingerprint(digest, fingerprint);
}

bool cox_fingerprint_parse(const char *text, char fingerprint[COX_FINGERPRINT_SIZE])
{
    unsigned char digest[DIGEST_BYTES];
    const char *at = text + strlen(text);
    for (size_t i = DIGEST_BYTES; i--;) {
        if (at - text < 2 || !isxdigit((unsigned char)at[-1]) || !isxdigit((unsigned char)at[-2]))
            return false;
        at -= 2;
        digest[i] = (unsigned char)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16);
        at -= i && at > text && at[-1] == ':';
    }
    if (at > text && (tolower((unsigned char)*text) != 's' || !strchr(":= ", at[-1])))
        return false;
    format_fingerprint(digest, fingerprint);
    return true;
}

static struct cox_secure *create(SSL_CTX *context)
{
    struct cox_secure *secure = cox_alloc(1, sizeof(*secure));
    secure->ssl = SSL_new(context);
    BIO *bio = BIO_new(buffers);
    if (!secure->ssl || !bio)
        abort();
    BIO_set_data(bio, secure);
    BIO_set_init(bio, 1);
    SSL_set_bio(secure->ssl, bio, bio);
    return secure;
}

struct cox_secure *cox_secure_accept(SSL_CTX *context)
{
    struct cox_secure *secure = create(context);
    SSL_set_accept_state(secure->ssl);
    return secure;
}

static bool is_numeric(const char *host)
{
    return strcmp(host, "localhost") != 0 && cox_address_parse(host, 0, &(union cox_address){0});
}

struct cox_secure *cox_secure_connect(const char *host)
{
    SSL_CTX *context = cox_secure_context();
    struct cox_secure *secure = create(context);
    SSL_CTX_free(context);
    if (!is_numeric(host))
        SSL_set_tlsext_host_name(secure->ssl, host);
    SSL_set_connect_state(secure->ssl);
    return secure;
}

void cox_secure_destroy(struct cox_secure *secure)
{
    if (secure)
        SSL_free(secure->ssl);
    free(secure);
}

static void begin_call(struct cox_secure *secure, struct cox_buf *received, struct cox_buf *to_send)
{
    ERR_clear_error();
    *secure = (struct cox_secure){.ssl = secure->ssl, .received = received, .to_send = to_send};
}

/* Whether the connection is still of use. */
static bool end_call(struct cox_secure *secure, int result)
{
    bool sound = result > 0 || SSL_get_error(secure->ssl, result) == SSL_ERROR_WANT_READ;
    if (secure->taken)
        cox_buf_consume(secure->received, secure->taken);
    begin_call(secure, NULL, NULL);
    return sound;
}

int cox_secure_shake(struct cox_secure *secure, struct cox_buf *received, struct cox_buf *to_send)
{
    begin_call(secure, received, to_send);
    int result = SSL_do_handshake(secure->ssl);
    return end_call(secure, result) ? result == 1 : -1;
}

bool cox_secure_read(struct cox_secure *secure, struct cox_buf *received, struct cox_buf *plain,
                     struct cox_buf *to_send)
{
    begin_call(secure, received, to_send);
    int count = 0;
    do {
        count = SSL_read(secure->ssl, cox_buf_reserve(plain, RECORD_BYTES), RECORD_BYTES);
        cox_buf_commit(plain, (size_t)COX_MAX(count, 0));
    } while (count > 0);
    return end_call(secure, count);
}

/* A failure here follows one that reading has reported. */
void cox_secure_write(struct cox_secure *secure, const void *data, size_t size,
                      struct cox_buf *to_send)
{
    size_t written = 0;
    begin_call(secure, NULL, to_send);
    end_call(secure, SSL_write_ex(secure->ssl, data, size, &written));
}

void cox_secure_end(struct cox_secure *secure, struct cox_buf *to_send)
{
    begin_call(secure, NULL, to_send);
    end_call(secure, SSL_shutdown(secure->ssl));
}

void cox_secure_peer(const struct cox_secure *secure, char fingerprint[COX_FINGERPRINT_SIZE])
{
    cox_fingerprint_of(SSL_get0_peer_certificate(secure->ssl), fingerprint);
}

/* X509_V_OK, or what is wrong. */
static int check_chain(const struct cox_secure *secure, const char *host, X509_STORE *roots)
{
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    if (!check || !X509_STORE_CTX_init(check, roots, SSL_get0_peer_certificate(secure->ssl),
                                       SSL_get_peer_cert_chain(secure->ssl)))
        abort();
    X509_STORE_CTX_set_default(check, "ssl_server");
    X509_VERIFY_PARAM *terms = X509_STORE_CTX_get0_param(check);
    X509_VERIFY_PARAM_set_auth_level(terms, 2);
    X509_VERIFY_PARAM_set_hostflags(terms, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    bool named = is_numeric(host) ? X509_VERIFY_PARAM_set1_ip_asc(terms, host)
                                  : X509_VERIFY_PARAM_set1_host(terms, host, 0);
    bool passed = named && X509_verify_cert(check) == 1;
    int fault = X509_STORE_CTX_get_error(check);
    X509_STORE_CTX_free(check);
    return passed ? X509_V_OK : fault == X509_V_OK ? X509_V_ERR_UNSPECIFIED : fault;
}

/* A directory is searched by name, where a bundle takes tens of milliseconds to read. */
static int check_by_machine(const struct cox_secure *secure, const char *host, X509_STORE *roots)
{
    static const char *const bundles[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *dir = getenv("SSL_CERT_DIR");
    const char *file = getenv("SSL_CERT_FILE");
    X509_STORE_load_path(roots, dir && *dir ? dir : "/etc/ssl/certs");
    int fault = check_chain(secure, host, roots);
    bool loaded = fault != X509_V_OK && file && X509_STORE_load_file(roots, file);
    for (size_t i = 0; i < COX_COUNT(bundles) && fault != X509_V_OK && !loaded; i++)
        loaded = X509_STORE_load_file(roots, bundles[i]);
    return loaded ? check_chain(secure, host, roots) : fault;
}

int cox_secure_verify(const struct cox_secure *secure, const char *host, const char *ca_file,
                      struct cox_error *err)
{
    X509_STORE *roots = X509_STORE_new();
    if (!roots)
        abort();
    int result = 0;
    int fault = X509_V_OK;
    if (!ca_file)
        fault = check_by_machine(secure, host, roots);
    else if (X509_STORE_load_file(roots, ca_file))
        fault = check_chain(secure, host, roots);
    else
        result = cox_fail(err, EINVAL, "cannot read certificates in PEM form from '%s'", ca_file);
    X509_STORE_free(roots);
    ERR_clear_error();
    if (fault != X509_V_OK)
        result = cox_fail(err, EKEYREJECTED, "%s", X509_verify_cert_error_string(fault));
    return result;
}
