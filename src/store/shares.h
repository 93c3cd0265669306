/* shares.h - stored grants of rights on jobs. */
#ifndef COX_STORE_SHARES_H
#define COX_STORE_SHARES_H

#include "base/secret.h"
#include "store/store.h"

enum { COX_SHARE_LABEL_SIZE = 101 };

struct cox_share_record {
    int64_t id;
    int64_t job;
    int64_t job_owner; /* who may share it even as a member: for a job not confined, the owner */
    int64_t user;      /* -1 for a link */
    char hash[COX_HASH_SIZE]; /* of a link's secret */
    unsigned rights;
    char label[COX_SHARE_LABEL_SIZE];
    int64_t created_by, created_us;
    int64_t expires_us; /* 0 for never */
};

void cox_store_add_share(struct cox_store *store, const struct cox_share_record *share);
void cox_store_remove_share(struct cox_store *store, int64_t id);
/* Oldest first. */
void cox_store_scan_shares(struct cox_store *store,
                           void (*visit)(void *arg, const struct cox_share_record *share),
                           void *arg);

#endif
