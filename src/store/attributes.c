#include "store/attributes.h"

#include "store/sql.h"

#define FACTS "SELECT name, version, task, time, length(value), "

void cox_store_put_attribute(struct cox_store *store, int64_t context,
                             const struct cox_attribute *attribute)
{
    cox_sql_write(store,
                  "INSERT INTO attributes (context, name, version, task, time, value)"
                  " VALUES (?, ?, ?3, ?4, ?5, ?6) ON CONFLICT (context, name)"
                  " DO UPDATE SET version = ?3, task = ?4, time = ?5, value = ?6",
                  "isinib", context, attribute->name, attribute->version, attribute->task,
                  attribute->time_us, attribute->value, attribute->size);
}

static void scan(struct cox_row row, cox_attribute_visitor *visit, void *arg)
{
    struct cox_buf value = {0};
    while (cox_row_next(&row)) {
        struct cox_attribute attribute = {.name = cox_row_text(&row)};
        attribute.version = cox_row_int(&row);
        attribute.task = cox_row_optional(&row);
        attribute.time_us = cox_row_int(&row);
        attribute.size = (size_t)cox_row_int(&row);
        cox_buf_truncate(&value, 0);
        cox_row_bytes(&row, &value);
        attribute.value = cox_buf_str(&value);
        attribute.value_size = value.size;
        visit(arg, &attribute);
    }
    cox_buf_free(&value);
}

void cox_store_scan_attributes(struct cox_store *store, int64_t context, const char *name,
                               cox_attribute_visitor *visit, void *arg)
{
    static const char all[] = FACTS "value FROM attributes WHERE context = ?";
    static const char one[] = FACTS "value FROM attributes WHERE context = ? AND name = ?";
    scan(cox_sql_query(store, name ? one : all, name ? "is" : "i", context, name), visit, arg);
}

static void add_to_list(void *list, const struct cox_attribute *attribute)
{
    json_array_append_new(list, cox_attribute_to_json(attribute, true));
}

json_t *cox_store_list_attributes(struct cox_store *store, int64_t context, const char *after)
{
    json_t *list = json_array();
    scan(cox_sql_query(store,
                       FACTS "substr(value, 1, ?) FROM attributes WHERE context = ? AND name > ?"
                             " ORDER BY name LIMIT ?",
                       "iisi", (int64_t)COX_ATTRIBUTE_PREVIEW_BYTES, context, after ? after : "",
                       (int64_t)COX_ATTRIBUTES_IN_A_PAGE),
         add_to_list, list);
    return list;
}
