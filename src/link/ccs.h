/* ccs.h - requests and replies of the Converse Client-Server protocol, version 2. docs/ccs.md has
 * the format. */
#ifndef COX_LINK_CCS_H
#define COX_LINK_CCS_H

#include "base/json.h"

enum {
    COX_CCS_HEADER_BYTES = 40,
    COX_CCS_NAME_BYTES = 32,
    COX_CCS_MAX_DATA_BYTES = 1 << 20,
    COX_CCS_MAX_PES = 1 << 16
};

/* Pointers are into the bytes that were decoded. */
struct cox_ccs_request {
    char handler[COX_CCS_NAME_BYTES]; /* printable ASCII */
    const char *pes;                  /* read with cox_ccs_request_pe */
    size_t pe_count;                  /* 0 for all */
    const char *data;
    size_t size;
};

/* Returns 1 once the bytes begin with a whole request, and 0 if more must come. What is wrong is
 * refused as soon as it shows. */
int cox_ccs_decode(const char *data, size_t size, struct cox_ccs_request *request,
                   struct cox_error *err);
int32_t cox_ccs_request_pe(const struct cox_ccs_request *request, size_t index);

void cox_ccs_put_int(struct cox_buf *out, uint32_t value);

/* Make the `replies` of a steer into one, in the empty `out`. `merge` is named as in an offer. */
int cox_ccs_merge(const char *merge, const json_t *replies, struct cox_buf *out,
                  struct cox_error *err);

#endif
