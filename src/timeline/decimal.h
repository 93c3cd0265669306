/* decimal.h - numbers to and from text, exactly as the C library would and several times faster. */
#ifndef COX_DECIMAL_H
#define COX_DECIMAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { COX_MOST_DECIMALS = 22, COX_DECIMAL_BYTES = 352 };

extern const double cox_powers_of_ten[COX_MOST_DECIMALS + 1]; /* each is exact */

/* True if all of it is a number that strtod reads, which may be infinite or NAN. */
bool cox_decimal_parse(const char *text, size_t size, double *number);

/* These write up to COX_DECIMAL_BYTES, with no NUL, and return the end. */
char *cox_decimal_fixed(char *out, double number, int decimals); /* as %.*f */
char *cox_decimal_exact(char *out, double number); /* short, and reads back the same */
char *cox_decimal_whole(char *out, uint64_t number);

#endif
