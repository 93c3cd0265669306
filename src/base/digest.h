/* digest.h - SHA-256 of bytes that come in pieces. */
#ifndef COX_DIGEST_H
#define COX_DIGEST_H

#include "base/secret.h"

#include <stdint.h>

struct cox_digest;

struct cox_digest *cox_digest_create(void); /* released with free() */
void cox_digest_add(struct cox_digest *digest, const void *data, size_t size);
/* The hash of what has been added so far; more may follow. */
void cox_digest_read(const struct cox_digest *digest, char hash[COX_HASH_SIZE]);

/* The hash of a file's first bytes. False if it has fewer, or cannot be read. */
bool cox_digest_prefix(int fd, int64_t size_bytes, char hash[COX_HASH_SIZE]);

#endif
