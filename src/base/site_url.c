#include "base/site_url.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool skip_scheme(const char **text, const char *scheme)
{
    if (strncasecmp(*text, scheme, strlen(scheme)) != 0)
        return false;
    *text += strlen(scheme);
    return true;
}

static bool read_authority(const char *text, size_t size, struct cox_site_url *url)
{
    char *authority = cox_memdup(text, size);
    for (char *at = authority; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    bool valid = cox_endpoint_parse(authority, &url->endpoint, &(struct cox_error){0}) == 0 &&
                 url->endpoint.port != 0;
    free(authority);
    int usual_port = url->https ? 443 : 80;
    if (url->endpoint.port < 0)
        url->endpoint.port = usual_port;
    char *full = cox_endpoint_format(&url->endpoint);
    if (url->endpoint.port == usual_port)
        *strrchr(full, ':') = '\0';
    snprintf(url->authority, sizeof(url->authority), "%s", full);
    free(full);
    return valid;
}

static bool read_prefix(const char *text, struct cox_site_url *url)
{
    size_t size = strcspn(text, "#");
    while (size && text[size - 1] == '/')
        size--;
    if (size >= sizeof(url->prefix))
        return false;
    for (size_t i = 0; i < size; i++) {
        if (!isalnum((unsigned char)text[i]) && !strchr("/-._~%@+=,:", text[i]))
            return false;
    }
    memcpy(url->prefix, text, size);
    return true;
}

int cox_site_url_parse(const char *text, struct cox_site_url *url, struct cox_error *err)
{
    const char *rest = text;
    *url = (struct cox_site_url){0};
    url->https = skip_scheme(&rest, "https://") || !skip_scheme(&rest, "http://");
    size_t size = strcspn(rest, "/#");
    if (memchr(rest, '@', size))
        return cox_fail(err, EINVAL, "a name or a password cannot be part of the URL");
    if (read_authority(rest, size, url) && read_prefix(rest + size, url))
        return 0;
    return cox_fail(err, EINVAL, "'%.*s' is not a URL such as https://lab.example.org:8750/",
                    (int)COX_MIN(strcspn(text, "?#"), 300), text);
}

char *cox_site_url_format(const struct cox_site_url *url)
{
    return cox_strdupf("%s://%s%s/", url->https ? "https" : "http", url->authority, url->prefix);
}
