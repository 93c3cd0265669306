#include "base/secret.h"

/* The EVP interface loads providers and the host's openssl.cnf, which takes longer than a whole
 * `cox run true`. The 1.1.1 interface only hashes. */
#define OPENSSL_API_COMPAT 10101
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static void to_hex(const unsigned char *bytes, size_t size, char *out)
{
    for (size_t i = 0; i < size; i++) {
        out[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        out[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    out[2 * size] = '\0';
}

void cox_key_generate(char key[COX_KEY_SIZE])
{
    unsigned char bytes[COX_KEY_SIZE / 2];
    while (getrandom(bytes, sizeof(bytes), 0) < 0) {
        if (errno != EINTR)
            abort(); /* a guessable key must never be used */
    }
    to_hex(bytes, sizeof(bytes), key);
}

bool cox_key_equal(const char *a, const char *b)
{
    return a && b && *a && strlen(a) == strlen(b) && CRYPTO_memcmp(a, b, strlen(a)) == 0;
}

static void digest_of(const void *data, size_t size, unsigned char *digest)
{
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, data, size);
    SHA256_Final(digest, &context);
}

void cox_hash(const void *data, size_t size, char hash[COX_HASH_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    digest_of(data, size, digest);
    to_hex(digest, sizeof(digest), hash);
}

static void hash_after_key(const unsigned char key[SHA256_CBLOCK], unsigned char mask,
                           const void *data, size_t size, unsigned char *digest)
{
    unsigned char block[SHA256_CBLOCK];
    for (size_t i = 0; i < sizeof(block); i++)
        block[i] = key[i] ^ mask;
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, block, sizeof(block));
    SHA256_Update(&context, data, size);
    SHA256_Final(digest, &context);
}

/* RFC 2104, spelled out because OpenSSL's HMAC() goes through EVP. */
void cox_hmac(const char *key, const char *purpose, char mac[COX_HASH_SIZE])
{
    unsigned char padded[SHA256_CBLOCK + 1] = {0};
    size_t size = strlen(key);
    if (size > SHA256_CBLOCK)
        digest_of(key, size, padded);
    else
        memcpy(padded, key, size + 1);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    hash_after_key(padded, 0x36, purpose, strlen(purpose), digest);
    hash_after_key(padded, 0x5c, digest, sizeof(digest), digest);
    to_hex(digest, sizeof(digest), mac);
}
