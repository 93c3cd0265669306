#include "model/attribute.h"

#include <errno.h>

int cox_attribute_check_name(const char *name, struct cox_error *err)
{
    size_t length = 0;
    while (name && (unsigned char)name[length] >= ' ' && name[length] != '\x7f')
        length++;
    if (length && !name[length] && length <= COX_MAX_ATTRIBUTE_NAME_BYTES)
        return 0;
    return cox_fail(err, EINVAL, "an attribute's name has 1 to %d bytes, and no control character",
                    COX_MAX_ATTRIBUTE_NAME_BYTES);
}

int cox_attribute_check_size(size_t size, struct cox_error *err)
{
    if (size <= COX_MAX_ATTRIBUTE_BYTES)
        return 0;
    cox_fail(err, EMSGSIZE, "the value is too large: an attribute holds at most %d MiB",
             COX_MAX_ATTRIBUTE_BYTES >> 20);
    return cox_error_hint(err, "put the data in a file, and set its name");
}

json_t *cox_attribute_to_json(const struct cox_attribute *attribute, bool with_value)
{
    json_t *json = json_object();
    cox_json_set_str(json, "name", attribute->name);
    cox_json_set_int(json, "version", attribute->version);
    cox_json_set_int(json, "size", (int64_t)attribute->size);
    json_object_set_new(json, "task",
                        attribute->task < 0 ? json_null() : json_integer(attribute->task));
    cox_json_set_real(json, "time", (double)attribute->time_us / 1e6);
    if (with_value)
        json_object_set_new(json, "value", cox_json_bytes(attribute->value, attribute->value_size));
    return json;
}
