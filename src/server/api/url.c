#include "server/api/url.h"

#include "base/buf.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Decode up to one of `stops`, and leave `*at` there. */
static bool take_part(const char **at, const char *stops, bool plus_is_blank, struct cox_strv *list)
{
    struct cox_buf part = {0};
    bool valid = true;
    const char *c = *at;
    for (; *c && !strchr(stops, *c); c++) {
        char byte = *c;
        if (byte == '+' && plus_is_blank) {
            byte = ' ';
        } else if (byte == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2])) {
            byte = (char)strtol((char[]){c[1], c[2], '\0'}, NULL, 16);
            valid &= byte != '\0';
            c += 2;
        } else if (byte == '%') {
            valid = false;
        }
        cox_buf_add_char(&part, byte);
    }
    *at = c;
    cox_strv_take(list, cox_buf_take(&part));
    return valid;
}

bool cox_url_parse(const char *target, struct cox_url *url)
{
    *url = (struct cox_url){0};
    bool valid = *target == '/';
    while (*target == '/') {
        target++;
        valid &= take_part(&target, "/?", false, &url->segments);
    }
    while (*target == '?' || *target == '&') {
        target++;
        valid &= take_part(&target, "=&", true, &url->params);
        target += *target == '=';
        valid &= take_part(&target, "&", true, &url->params);
    }
    return valid;
}

void cox_url_free(struct cox_url *url)
{
    cox_strv_free(&url->segments);
    cox_strv_free(&url->params);
}

const char *cox_url_param(const struct cox_url *url, const char *name)
{
    for (size_t i = 0; i < url->params.count; i += 2) {
        if (cox_streq(url->params.items[i], name))
            return url->params.items[i + 1];
    }
    return NULL;
}
