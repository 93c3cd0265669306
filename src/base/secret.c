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

void cox_hash(const void *data, size_t size, char hash[COX_HASH_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, data, size);
    SHA256_Final(digest, &context);
    to_hex(digest, sizeof(digest), hash);
}
