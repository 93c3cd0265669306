#include "model/live.h"

#include "base/text.h"

json_t *cox_live_blank(const char *state)
{
    return json_pack(
        "{s:s, s:i, s:i, s:i, s:i, s:i, s:n, s:n, s:n, s:[], s:{s:[], s:[], s:[], s:[]}}", "state",
        state, "revision", 0, "launch", 0, "ranks", 0, "step", 0, "lowest_step", 0, "origin",
        "progress", "status", "problems", "names", "series", "fields", "particles", "tags");
}

bool cox_live_lists(const json_t *request, const char *list, const char *name)
{
    const json_t *names = json_object_get(request, list);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *listed = json_string_value(json_array_get(names, i));
        if (cox_streq(listed, name) || cox_streq(listed, "*"))
            return true;
    }
    return false;
}
