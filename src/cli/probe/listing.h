/* listing.h - showing a job's files as ls and stat do. */
#ifndef COX_PROBE_LISTING_H
#define COX_PROBE_LISTING_H

#include "cli/probe/job_path.h"

enum cox_listing_style { COX_LIST_NAMES, COX_LIST_LONG };

/* Both go through all pages of a large directory. */
int cox_listing_print(const struct cox_job_path *remote, enum cox_listing_style style,
                      struct cox_error *err);
json_t *cox_listing_fetch(const struct cox_job_path *remote, struct cox_error *err);

void cox_entry_print(const json_t *entry);

#endif
