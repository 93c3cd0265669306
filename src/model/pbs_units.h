/* pbs_units.h - sizes and times as PBS Pro and Torque write them. */
#ifndef COX_PBS_UNITS_H
#define COX_PBS_UNITS_H

#include "base/error.h"

#include <stdint.h>

/* 500mb or 4gw; a bare number is bytes. */
int cox_pbs_size_parse(const char *text, int64_t *size_bytes, struct cox_error *err);
/* [[[DD:]HH:]MM:]SS[.FRACTION] */
int cox_pbs_time_parse(const char *text, int64_t *duration_ms, struct cox_error *err);

#endif
