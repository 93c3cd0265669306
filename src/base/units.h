/* units.h - durations, sizes and signals, as people write and read them. */
#ifndef COX_UNITS_H
#define COX_UNITS_H

#include "base/error.h"

#include <stdint.h>

/* Slurm's forms (a bare number is minutes, MM:SS, HH:MM:SS, D-HH...), or with units: 90s, 2h,
 * 1h30m, 7d. "No limit" is 0. */
int cox_duration_parse(const char *text, int64_t *duration_ms, struct cox_error *err);
/* The same, but as for timeout(1) a bare number is seconds. */
int cox_timeout_parse(const char *text, int64_t *duration_ms, struct cox_error *err);
/* A bare number is MiB, as in Slurm; K, M, G and T are powers of 1024. */
int cox_size_parse(const char *text, int64_t *size_bytes, struct cox_error *err);
/* "USR1", "SIGUSR1", "usr1" or "10". */
int cox_signal_parse(const char *text, int *number, struct cox_error *err);

/* Returned by value, so that `cox_size_label(n).text` can stand in a call to printf. */
struct cox_label {
    char text[32];
};

struct cox_label cox_duration_label(int64_t duration_ms); /* "250ms", "42s", "3m05s", "2d04h" */
struct cox_label cox_size_label(int64_t size_bytes);      /* "512 B", "1.5 GiB", "100 MiB" */
struct cox_label cox_signal_label(int number);            /* "SIGTERM" */

#endif
