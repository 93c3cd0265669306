#include "server/portal/password.h"

#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LEAST_CHARACTERS = 8, BLOCK_SIZE = 8, PASSES = 3, MOST_PASSES = 16, KEY_BYTES = 32 };

struct recipe {
    int64_t cost, block_size, passes;
    char salt[COX_KEY_SIZE];
};

int cox_password_check(const char *password, const char *name, struct cox_error *err)
{
    size_t characters = 0;
    for (const char *at = password; at && *at; at++)
        characters += (*at & 0xc0) != 0x80;
    if (characters < LEAST_CHARACTERS)
        return cox_fail(err, EINVAL, "a password needs at least %d characters", LEAST_CHARACTERS);
    if (strlen(password) > COX_MOST_PASSWORD_BYTES)
        return cox_fail(err, EINVAL, "a password has at most %d bytes", COX_MOST_PASSWORD_BYTES);
    if (strcasecmp(password, name) == 0)
        return cox_fail(err, EINVAL, "a password cannot be the user's name");
    return 0;
}

static char *derive(const char *password, const struct recipe *recipe)
{
    unsigned char key[KEY_BYTES];
    /* The host's openssl.cnf is meant for another build of the library. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    if (!EVP_PBE_scrypt(password, strlen(password), (const unsigned char *)recipe->salt,
                        strlen(recipe->salt), UINT64_C(1) << recipe->cost,
                        (uint64_t)recipe->block_size, (uint64_t)recipe->passes, UINT32_MAX, key,
                        sizeof(key)))
        return NULL;
    struct cox_buf hash = {0};
    cox_buf_addf(&hash, "scrypt$%d$%d$%d$%s$", (int)recipe->cost, (int)recipe->block_size,
                 (int)recipe->passes, recipe->salt);
    for (size_t i = 0; i < sizeof(key); i++)
        cox_buf_addf(&hash, "%02x", key[i]);
    return cox_buf_take(&hash);
}

static bool read_recipe(const char *hash, struct recipe *recipe)
{
    char cost[4];
    char block_size[4];
    char passes[4];
    return hash &&
           sscanf(hash, "scrypt$%3[0-9]$%3[0-9]$%3[0-9]$%32[^$]", cost, block_size, passes,
                  recipe->salt) == 4 &&
           cox_parse_int(cost, 1, COX_MOST_PASSWORD_COST, &recipe->cost) &&
           cox_parse_int(block_size, 1, BLOCK_SIZE, &recipe->block_size) &&
           cox_parse_int(passes, 1, MOST_PASSES, &recipe->passes);
}

char *cox_password_hash(const char *password, int cost)
{
    struct recipe recipe = {cost, BLOCK_SIZE, PASSES, ""};
    cox_key_generate(recipe.salt);
    return derive(password, &recipe);
}

bool cox_password_matches(const char *password, const char *hash, int cost)
{
    struct recipe recipe;
    char *derived =
        read_recipe(hash, &recipe) ? derive(password, &recipe) : cox_password_hash(password, cost);
    bool matches = cox_key_equal(derived, hash);
    free(derived);
    return matches;
}

bool cox_password_has_cost(const char *hash, int cost)
{
    struct recipe recipe;
    return read_recipe(hash, &recipe) && recipe.cost == cost && recipe.block_size == BLOCK_SIZE &&
           recipe.passes == PASSES;
}
