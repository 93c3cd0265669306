#include "server/serving/certificate.h"

#include "base/address.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Every user's pin goes when the certificate does, so it is made to last. */
enum { MAX_FILE_BYTES = 1 << 20, DAY_S = 86400, LIFE_DAYS = 3650 };

/* Takes the place of a prompt for a key's passphrase. */
static char no_passphrase[] = "";

static BIO *read_pem(const char *path, struct cox_error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        cox_fail(err, EINVAL, "'%s' is not a regular file", path);
        return NULL;
    }
    struct cox_buf text = {0};
    BIO *bio = cox_file_read(path, MAX_FILE_BYTES, &text, err) < 0 ? NULL : BIO_new(BIO_s_mem());
    if (bio)
        BIO_write(bio, cox_buf_str(&text), (int)text.size);
    cox_buf_free(&text);
    return bio;
}

static void note_facts(struct cox_certificate *certificate, const X509 *leaf)
{
    cox_fingerprint_of(leaf, certificate->fingerprint);
    struct tm expiry = {0};
    ASN1_TIME_to_tm(X509_get0_notAfter(leaf), &expiry);
    certificate->expiry_s = timegm(&expiry);
    GENERAL_NAMES *names = X509_get_ext_d2i(leaf, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        if (name->type == GEN_DNS)
            cox_strv_take(&certificate->names,
                          cox_memdup(ASN1_STRING_get0_data(name->d.dNSName),
                                     (size_t)ASN1_STRING_length(name->d.dNSName)));
    }
    GENERAL_NAMES_free(names);
    char common[256];
    if (!certificate->names.count &&
        X509_NAME_get_text_by_NID(X509_get_subject_name(leaf), NID_commonName, common,
                                  sizeof(common)) > 0)
        cox_strv_add(&certificate->names, common);
}

static int use_chain(struct cox_certificate *certificate, const char *path, struct cox_error *err)
{
    BIO *pem = read_pem(path, err);
    if (!pem)
        return -1;
    int count = 0;
    bool strong = true;
    for (X509 *next; strong && (next = PEM_read_bio_X509(pem, NULL, NULL, no_passphrase));) {
        if (!count)
            note_facts(certificate, next);
        strong = count++ ? SSL_CTX_add1_chain_cert(certificate->context, next) == 1
                         : SSL_CTX_use_certificate(certificate->context, next) == 1;
        X509_free(next);
    }
    BIO_free(pem);
    if (!strong)
        return cox_fail(err, EINVAL,
                        "a certificate in '%s' is too weak: it needs SHA-256, and 2048 bits of RSA",
                        path);
    if (!count || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return cox_fail(err, EINVAL, "'%s' is not a whole certificate in PEM form", path);
    return 0;
}

static int use_key(SSL_CTX *context, const char *path, const char *key_path, struct cox_error *err)
{
    BIO *pem = read_pem(key_path, err);
    if (!pem)
        return -1;
    EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, NULL, no_passphrase);
    BIO_free(pem);
    if (!key)
        return cox_fail(err, EINVAL, "'%s' holds no private key in PEM form without a passphrase",
                        key_path);
    bool fits = X509_check_private_key(SSL_CTX_get0_certificate(context), key) == 1 &&
                SSL_CTX_use_PrivateKey(context, key) == 1;
    EVP_PKEY_free(key);
    return fits ? 0
                : cox_fail(err, EINVAL, "'%s' is not the key of the first certificate in '%s'",
                           key_path, path);
}

struct cox_certificate *cox_certificate_load(const char *path, const char *key_path,
                                             struct cox_error *err)
{
    struct cox_certificate *certificate = cox_alloc(1, sizeof(*certificate));
    certificate->context = cox_secure_context();
    bool sound = use_chain(certificate, path, err) == 0 &&
                 use_key(certificate->context, path, key_path, err) == 0;
    ERR_clear_error();
    if (sound)
        return certificate;
    err->code = EINVAL;
    cox_certificate_destroy(certificate);
    return NULL;
}

void cox_certificate_destroy(struct cox_certificate *certificate)
{
    if (!certificate)
        return;
    SSL_CTX_free(certificate->context);
    cox_strv_free(&certificate->names);
    free(certificate);
}

static bool extend(X509 *certificate, int kind, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, kind, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_hosts(X509 *certificate, const struct cox_strv *hosts)
{
    struct cox_buf list = {0};
    cox_buf_add_str(&list, "DNS:localhost,IP:127.0.0.1,IP:::1");
    for (size_t i = 0; i < hosts->count; i++) {
        union cox_address address;
        if (!cox_address_parse(hosts->items[i], 0, &address))
            cox_buf_addf(&list, ",DNS:%s", hosts->items[i]);
        else if (!cox_address_is_wildcard(&address) && !cox_streq(hosts->items[i], "localhost"))
            cox_buf_addf(&list, ",IP:%s", hosts->items[i]);
    }
    bool added = extend(certificate, NID_subject_alt_name, list.data);
    cox_buf_free(&list);
    return added;
}

/* It is no authority, so whoever trusts it has trusted this server alone. */
static bool describe(X509 *certificate, EVP_PKEY *key, const struct cox_strv *hosts)
{
    char random[COX_KEY_SIZE];
    cox_key_generate(random);
    random[15] = '\0';
    char *title = cox_strdupf("Coxswain %.8s", random);
    X509_NAME *name = X509_get_subject_name(certificate);
    bool named = X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC,
                                            (unsigned char *)title, -1, -1, 0);
    free(title);
    return named && X509_set_version(certificate, X509_VERSION_3) &&
           X509_set_issuer_name(certificate, name) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate),
                                   strtoull(random, NULL, 16) + 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), LIFE_DAYS, 0, NULL) &&
           X509_set_pubkey(certificate, key) &&
           extend(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
           extend(certificate, NID_ext_key_usage, "serverAuth") &&
           extend(certificate, NID_subject_key_identifier, "hash") && add_hosts(certificate, hosts);
}

/* Empties `pem`. */
static int write_pem(BIO *pem, const char *path, mode_t mode, struct cox_error *err)
{
    char *data = NULL;
    long size = BIO_get_mem_data(pem, &data);
    int result = cox_file_replace(path, data, (size_t)size, mode, true, err);
    BIO_reset(pem);
    return result;
}

/* The key goes first, so that a certificate is never there without it. */
static int make(const char *path, const char *key_path, const struct cox_strv *hosts,
                struct cox_error *err)
{
    cox_openssl_start();
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    BIO *pem = BIO_new(BIO_s_mem());
    cox_fail(err, EIO, "cannot make a certificate");
    bool made = key && certificate && pem && describe(certificate, key, hosts) &&
                X509_sign(certificate, key, EVP_sha256()) &&
                PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) &&
                write_pem(pem, key_path, 0600, err) == 0 && PEM_write_bio_X509(pem, certificate) &&
                write_pem(pem, path, 0644, err) == 0;
    BIO_free(pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    ERR_clear_error();
    return made ? 0 : -1;
}

int cox_certificate_ensure(const char *path, const char *key_path, const struct cox_strv *hosts,
                           struct cox_error *err)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    int result = access(path, F_OK) < 0 && errno == ENOENT ? make(path, key_path, hosts, err) : 0;
    pthread_mutex_unlock(&one_at_a_time);
    return result;
}
