#include "store/audit.h"

#include "base/mem.h"
#include "store/sql.h"

void cox_store_add_audit(struct cox_store *store, const struct cox_audit_line *line, bool idly)
{
    cox_sql_write_idly(store, "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       "iitiiittinsi", line->time_us, line->book, line->name, line->role,
                       line->proof, line->credential, line->address, line->kind, line->job,
                       line->task, line->detail, (int64_t)line->outcome);
    if (!idly)
        cox_store_commit_soon(store);
}

void cox_store_trim_audit(struct cox_store *store, int64_t book, const char *kind, int64_t count)
{
    cox_sql_write_idly(store,
                       "DELETE FROM audit WHERE book = ?1 AND kind = ?2 AND id <= (SELECT id FROM"
                       " audit WHERE book = ?1 AND kind = ?2 ORDER BY id DESC LIMIT 1 OFFSET ?3)",
                       "iti", book, kind, count);
}

void cox_store_move_audit(struct cox_store *store, int64_t book, int64_t new_book,
                          const char *new_name, int64_t count)
{
    cox_sql_write(store, "UPDATE audit SET book = ?, name = coalesce(?, name) WHERE book = ?",
                  "iti", new_book, new_name, book);
    cox_sql_write(store,
                  "DELETE FROM audit WHERE id IN (SELECT id FROM (SELECT id, row_number() OVER"
                  " (PARTITION BY kind ORDER BY id DESC) AS age FROM audit WHERE book = ?)"
                  " WHERE age > ?)",
                  "ii", new_book, count);
}

static struct cox_audit_line read_line(struct cox_row *row)
{
    struct cox_audit_line line = {.id = cox_row_int(row)};
    line.time_us = cox_row_int(row);
    line.book = cox_row_int(row);
    line.name = cox_row_text(row);
    line.role = cox_row_int(row);
    line.proof = cox_row_int(row);
    line.credential = cox_row_int(row);
    line.address = cox_row_text(row);
    line.kind = cox_row_text(row);
    line.job = cox_row_int(row);
    line.task = cox_row_optional(row);
    line.detail = cox_row_text(row);
    int64_t outcome = cox_row_int(row);
    line.outcome =
        outcome >= 0 && outcome < COX_OUTCOMES ? (enum cox_outcome)outcome : COX_OUTCOME_UNKNOWN;
    return line;
}

size_t cox_store_scan_audit(struct cox_store *store, const struct cox_audit_filter *filter,
                            int64_t *before, int64_t span, size_t limit,
                            void (*visit)(void *arg, const struct cox_audit_line *line), void *arg)
{
    int64_t last = cox_sql_number(
        cox_sql_query(store, "SELECT max(id) FROM audit WHERE id < ?", "i", *before));
    int64_t first = COX_MAX(last - span, 0) + 1;
    struct cox_row row = cox_sql_query(
        store,
        "SELECT * FROM audit NOT INDEXED WHERE id BETWEEN ?1 AND ?2"
        " AND (?3 IS NULL OR name = ?3 COLLATE NOCASE)"
        " AND (?4 IS NULL OR instr(',' || ?4 || ',', ',' || kind || ','))"
        " AND ?5 IN (0, job) AND time >= ?6 AND (?7 = 0 OR time < ?7) ORDER BY id DESC LIMIT ?8",
        "iittiiii", first, last, filter->name, filter->kinds, filter->job, filter->since_us,
        filter->until_us, (int64_t)limit);
    size_t count = 0;
    for (; cox_row_next(&row); count++) {
        struct cox_audit_line line = read_line(&row);
        *before = line.id;
        visit(arg, &line);
    }
    if (count < limit)
        *before = first;
    return count;
}
