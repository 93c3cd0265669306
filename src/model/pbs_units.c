#include "model/pbs_units.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_BYTES = 8 };

int cox_pbs_size_parse(const char *text, int64_t *size_bytes, struct cox_error *err)
{
    size_t length = strlen(text);
    bool words = length && tolower((unsigned char)text[length - 1]) == 'w';
    bool bare = length && isdigit((unsigned char)text[length - 1]);
    char *spelled = cox_strdupf("%.*s%s", (int)(length - words), text, words || bare ? "b" : "");
    int result = cox_size_parse(spelled, size_bytes, err);
    free(spelled);
    if (result < 0 || *size_bytes > INT64_MAX / WORD_BYTES)
        return cox_fail(err, EINVAL, "'%.80s' is not a size such as 500mb or 4gb", text);
    *size_bytes *= words ? WORD_BYTES : 1;
    return 0;
}

int cox_pbs_time_parse(const char *text, int64_t *duration_ms, struct cox_error *err)
{
    static const int64_t field_ms[] = {1000, 60000, 3600000, 86400000};
    char *copy = cox_strdup(text);
    char *fraction = strchr(copy, '.');
    bool valid = !fraction || !fraction[1 + strspn(fraction + 1, "0123456789")];
    copy[strcspn(copy, ".")] = '\0';
    *duration_ms = 0;
    for (size_t i = 0; valid; i++) {
        char *colon = strrchr(copy, ':');
        int64_t field = 0;
        valid = i < COX_COUNT(field_ms) &&
                cox_parse_int(colon ? colon + 1 : copy, 0, INT32_MAX, &field);
        *duration_ms += valid ? field * field_ms[i] : 0;
        if (!colon)
            break;
        *colon = '\0';
    }
    free(copy);
    return valid ? 0 : cox_fail(err, EINVAL, "'%.80s' is not a time such as 01:30:00", text);
}
