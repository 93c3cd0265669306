/* password.h - hashing passwords with scrypt. Both of those functions take long, by design.
 *
 * A hash is the text scrypt$COST$R$P$SALT$KEY, where N is 2 to the power of COST. */
#ifndef COX_PORTAL_PASSWORD_H
#define COX_PORTAL_PASSWORD_H

#include "base/error.h"

#include <stdbool.h>

enum { COX_LEAST_PASSWORD_COST = 10, COX_USUAL_PASSWORD_COST = 15, COX_MOST_PASSWORD_COST = 20 };
enum { COX_MOST_PASSWORD_BYTES = 1024 };

/* Whether it may be chosen by the user of that name. It may be NULL. */
int cox_password_check(const char *password, const char *name, struct cox_error *err);
/* A new string, or NULL if there is too little memory. */
char *cox_password_hash(const char *password, int cost);
/* A `hash` that is NULL or damaged matches nothing, and takes as long as one of `cost` would. */
bool cox_password_matches(const char *password, const char *hash, int cost);
bool cox_password_has_cost(const char *hash, int cost);

#endif
