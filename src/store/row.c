#include "store/sql.h"

#include "base/mem.h"

#include <string.h>

void cox_row_end(struct cox_row *row)
{
    sqlite3_reset(row->statement);
}

int64_t cox_sql_number(struct cox_row row)
{
    int64_t number = cox_row_next(&row) ? cox_row_int(&row) : 0;
    cox_row_end(&row);
    return number;
}

int64_t cox_row_int(struct cox_row *row)
{
    return sqlite3_column_int64(row->statement, row->column++);
}

int64_t cox_row_optional(struct cox_row *row)
{
    bool missing = sqlite3_column_type(row->statement, row->column) == SQLITE_NULL;
    int64_t number = cox_row_int(row);
    return missing ? -1 : number;
}

enum cox_state cox_row_state(struct cox_row *row)
{
    int64_t number = cox_row_int(row);
    return number >= 0 && number < COX_STATE_COUNT ? (enum cox_state)number : COX_LOST;
}

const char *cox_row_text(struct cox_row *row)
{
    const char *text = (const char *)sqlite3_column_text(row->statement, row->column++);
    return text ? text : "";
}

char *cox_row_dup(struct cox_row *row)
{
    return cox_strdup((const char *)sqlite3_column_text(row->statement, row->column++));
}

void cox_row_bytes(struct cox_row *row, struct cox_buf *out)
{
    const void *data = sqlite3_column_blob(row->statement, row->column);
    cox_buf_add(out, data, (size_t)sqlite3_column_bytes(row->statement, row->column++));
}

json_t *cox_row_object(struct cox_row *row)
{
    struct cox_error ignored;
    const char *text = cox_row_text(row);
    json_t *value = cox_json_parse(text, strlen(text), &ignored);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return json_object();
}
