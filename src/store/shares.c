#include "store/shares.h"

#include "store/sql.h"

#include <stdio.h>

#define COLUMNS "id, job, job_owner, user, hash, rights, label, created_by, created, expires"

void cox_store_add_share(struct cox_store *store, const struct cox_share_record *share)
{
    cox_sql_write(store,
                  "INSERT OR REPLACE INTO shares (" COLUMNS ")"
                  " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "iiintisiii", share->id, share->job, share->job_owner, share->user, share->hash,
                  (int64_t)share->rights, share->label, share->created_by, share->created_us,
                  share->expires_us);
}

void cox_store_remove_share(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM shares WHERE id = ?", "i", id);
}

void cox_store_scan_shares(struct cox_store *store,
                           void (*visit)(void *arg, const struct cox_share_record *share),
                           void *arg)
{
    struct cox_row row = cox_sql_query(store, "SELECT " COLUMNS " FROM shares ORDER BY id", "");
    while (cox_row_next(&row)) {
        struct cox_share_record share = {.id = cox_row_int(&row)};
        share.job = cox_row_int(&row);
        share.job_owner = cox_row_int(&row);
        share.user = cox_row_optional(&row);
        snprintf(share.hash, sizeof(share.hash), "%s", cox_row_text(&row));
        share.rights = (unsigned)cox_row_int(&row);
        snprintf(share.label, sizeof(share.label), "%s", cox_row_text(&row));
        share.created_by = cox_row_int(&row);
        share.created_us = cox_row_int(&row);
        share.expires_us = cox_row_int(&row);
        visit(arg, &share);
    }
}
