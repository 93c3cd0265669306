/* secret.h - random keys and content hashes, as lower-case hex. */
#ifndef COX_SECRET_H
#define COX_SECRET_H

#include <stdbool.h>
#include <stddef.h>

enum { COX_KEY_SIZE = 33, COX_HASH_SIZE = 65 }; /* with the NUL */

void cox_key_generate(char key[COX_KEY_SIZE]);
/* Compare in constant time. False if either is NULL or empty. */
bool cox_key_equal(const char *a, const char *b);
void cox_hash(const void *data, size_t size, char hash[COX_HASH_SIZE]); /* SHA-256 */
/* HMAC-SHA-256: a key for one purpose, which tells nothing of the key that it comes from. */
void cox_hmac(const char *key, const char *purpose, char mac[COX_HASH_SIZE]);

#endif
