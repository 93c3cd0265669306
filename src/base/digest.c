#include "base/digest.h"

#include "base/mem.h"

#define OPENSSL_API_COMPAT 10101 /* for the reason given in secret.c */
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct cox_digest {
    SHA256_CTX context;
};

struct cox_digest *cox_digest_create(void)
{
    struct cox_digest *digest = cox_alloc(1, sizeof(*digest));
    SHA256_Init(&digest->context);
    return digest;
}

void cox_digest_add(struct cox_digest *digest, const void *data, size_t size)
{
    SHA256_Update(&digest->context, data, size);
}

void cox_digest_read(const struct cox_digest *digest, char hash[COX_HASH_SIZE])
{
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    SHA256_CTX context = digest->context;
    SHA256_Final(bytes, &context);
    for (size_t i = 0; i < sizeof(bytes); i++)
        snprintf(hash + 2 * i, 3, "%02x", bytes[i]);
}

bool cox_digest_prefix(int fd, int64_t size_bytes, char hash[COX_HASH_SIZE])
{
    char chunk[64 << 10];
    struct cox_digest *digest = cox_digest_create();
    int64_t done = 0;
    while (done < size_bytes) {
        size_t wanted = (size_t)COX_MIN(size_bytes - done, (int64_t)sizeof(chunk));
        ssize_t count = pread(fd, chunk, wanted, done);
        if (count <= 0)
            break;
        cox_digest_add(digest, chunk, (size_t)count);
        done += count;
    }
    cox_digest_read(digest, hash);
    free(digest);
    return done == size_bytes;
}
