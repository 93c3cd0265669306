/* usage_csv.h - a report of usage_report.h as one table that a spreadsheet can open safely. */
#ifndef COX_USAGE_CSV_H
#define COX_USAGE_CSV_H

#include "base/json.h"

/* A line for each row, and then one for each gap, which has only its times and its length. */
void cox_usage_csv(const json_t *report, struct cox_buf *out);

#endif
