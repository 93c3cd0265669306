#include "store/users.h"

#include "base/mem.h"
#include "store/sql.h"

#include <stdio.h>
#include <stdlib.h>

void cox_user_record_free(struct cox_user_record *user)
{
    free(user->name);
    free(user->password);
    free(user->address);
}

void cox_credential_record_free(struct cox_credential_record *credential)
{
    free(credential->name);
    free(credential->address);
    free(credential->agent);
    free(credential->maker);
}

void cox_store_save_user(struct cox_store *store, const struct cox_user_record *user)
{
    cox_sql_write(store, "INSERT OR REPLACE INTO users VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "ititiitnnnn", user->id, user->name, user->role, user->password, user->created_us,
                  user->login_us, user->address, user->limits[COX_MAX_CPUS],
                  user->limits[COX_MAX_JOBS], user->limits[COX_CPU_MS],
                  user->limits[COX_DISK_BYTES]);
}

void cox_store_remove_user(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM users WHERE id = ?", "i", id);
}

void cox_store_scan_users(struct cox_store *store,
                          void (*visit)(void *arg, struct cox_user_record *user), void *arg)
{
    struct cox_row row = cox_sql_query(store, "SELECT * FROM users ORDER BY id", "");
    while (cox_row_next(&row)) {
        struct cox_user_record user = {.id = cox_row_int(&row)};
        user.name = cox_strdup(cox_row_text(&row));
        user.role = cox_row_int(&row);
        user.password = cox_row_dup(&row);
        user.created_us = cox_row_int(&row);
        user.login_us = cox_row_int(&row);
        user.address = cox_row_dup(&row);
        for (int i = 0; i < COX_USER_LIMITS; i++)
            user.limits[i] = cox_row_optional(&row);
        visit(arg, &user);
    }
}

void cox_store_save_credential(struct cox_store *store,
                               const struct cox_credential_record *credential)
{
    cox_sql_write(store,
                  "INSERT OR REPLACE INTO credentials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "iiitstssiiii", credential->id, credential->user, (int64_t)credential->kind,
                  credential->hash, credential->name, credential->address, credential->agent,
                  credential->maker, credential->created_us, credential->used_us,
                  credential->expires_us, credential->idle_us);
}

void cox_store_remove_credential(struct cox_store *store, int64_t id)
{
    cox_sql_write(store, "DELETE FROM credentials WHERE id = ?", "i", id);
}

void cox_store_scan_credentials(struct cox_store *store,
                                void (*visit)(void *arg, struct cox_credential_record *credential),
                                void *arg)
{
    struct cox_row row =
        cox_sql_query(store, "SELECT * FROM credentials WHERE kind >= 0 AND kind < ? ORDER BY id",
                      "i", (int64_t)COX_CREDENTIAL_KINDS);
    while (cox_row_next(&row)) {
        struct cox_credential_record credential = {.id = cox_row_int(&row)};
        credential.user = cox_row_int(&row);
        credential.kind = (enum cox_credential_kind)cox_row_int(&row);
        snprintf(credential.hash, sizeof(credential.hash), "%s", cox_row_text(&row));
        credential.name = cox_row_dup(&row);
        credential.address = cox_row_dup(&row);
        credential.agent = cox_row_dup(&row);
        credential.maker = cox_row_dup(&row);
        credential.created_us = cox_row_int(&row);
        credential.used_us = cox_row_int(&row);
        credential.expires_us = cox_row_int(&row);
        credential.idle_us = cox_row_int(&row);
        visit(arg, &credential);
    }
}

static int64_t next_id(struct cox_store *store, const char *setting, const char *highest,
                       int64_t *last)
{
    if (!*last) {
        int64_t in_rows = cox_sql_number(cox_sql_query(store, highest, ""));
        int64_t saved = cox_sql_number(
            cox_sql_query(store, "SELECT value FROM settings WHERE name = ?", "t", setting));
        *last = COX_MAX(in_rows, saved);
    }
    cox_sql_write(store, "INSERT OR REPLACE INTO settings (name, value) VALUES (?, ?)", "ti",
                  setting, ++*last);
    return *last;
}

int64_t cox_store_next_user_id(struct cox_store *store, int64_t *last)
{
    return next_id(store, "last_user",
                   "SELECT max(id) FROM (SELECT id FROM users UNION ALL SELECT max(owner) FROM jobs"
                   " WHERE owner > 0 UNION ALL SELECT max(user) FROM shares"
                   " UNION ALL SELECT max(user) FROM subscriptions"
                   " UNION ALL SELECT max(user) FROM credentials"
                   " UNION ALL SELECT max(book) FROM audit)",
                   last);
}

int64_t cox_store_next_credential_id(struct cox_store *store, int64_t *last)
{
    return next_id(store, "last_credential", "SELECT max(id) FROM credentials", last);
}

void cox_store_rename_usage(struct cox_store *store, const char *name, const char *new_name)
{
    cox_sql_write(store, "UPDATE usage SET user = ? WHERE user = ?", "ss", new_name, name);
}

/* Here and below: a statement that failed on a damaged spec would hold up every later commit. */
void cox_store_rename_jobs(struct cox_store *store, int64_t user, const char *new_name)
{
    cox_sql_write(store,
                  "UPDATE jobs SET spec = json_set(spec, '$.user', ?)"
                  " WHERE owner = ? AND owner > 0 AND json_valid(spec)",
                  "ti", new_name, user);
}

void cox_store_take_unconfined_jobs(struct cox_store *store, int64_t user)
{
    cox_sql_write(store,
                  "UPDATE jobs SET owner = 0 WHERE owner = ? AND owner > 0 AND"
                  " CASE WHEN json_valid(spec) THEN json_extract(spec, '$.confined') END IS NOT 1",
                  "i", user);
}

void cox_store_list_jobs_of(struct cox_store *store, int64_t user, struct cox_buf *ids)
{
    struct cox_row row = cox_sql_query(
        store, "SELECT id FROM jobs WHERE owner = ? AND owner > 0 AND id < 1 << 32", "i", user);
    while (cox_row_next(&row))
        cox_buf_add(ids, &(int64_t){cox_row_int(&row)}, sizeof(int64_t));
}

void cox_store_sum_usage(struct cox_store *store, int64_t since_us,
                         void (*visit)(void *arg, const char *name, int64_t cpu_ms), void *arg)
{
    struct cox_row row = cox_sql_query(store,
                                       "SELECT user, total(granted / 1000.0 * min(1.0 * (ended - "
                                       "?1) / max(ended - started, 1), 1))"
                                       " FROM usage WHERE ended > ?1 GROUP BY user",
                                       "i", since_us);
    while (cox_row_next(&row)) {
        const char *name = cox_row_text(&row);
        visit(arg, name, cox_row_int(&row));
    }
}
