#include "base/words.h"

#include "base/buf.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

/* Its size, or 0. A command that was pasted from a web page has no-break spaces. */
static size_t blank_at(const char *at)
{
    return *at == ' ' || *at == '\t' ? 1 : cox_starts_with(at, "\xc2\xa0") ? 2 : 0;
}

static const char *skip_blanks(const char *at)
{
    while (blank_at(at))
        at += blank_at(at);
    return at;
}

static int read_word(const char **text, struct cox_buf *word, struct cox_error *err)
{
    const char *at = *text;
    char quote = '\0';
    for (; *at && (quote || !blank_at(at)); at++) {
        if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = (char)(quote ? '\0' : *at);
            continue;
        }
        if (!quote && strchr("|&;<>`", *at))
            return cox_fail(err, EINVAL,
                            "no shell runs this command, so '%c' means nothing; quote it, or write "
                            "sh -c '...'",
                            *at);
        if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
            at++;
        cox_buf_add_char(word, *at);
    }
    *text = at;
    if (quote)
        return cox_fail(err, EINVAL,
                        "the quote %c is not closed; a ; or # after a blank begins a comment",
                        quote);
    return 0;
}

int cox_words_split(const char *text, struct cox_strv *words, struct cox_error *err)
{
    struct cox_buf word = {0};
    int result = 0;
    while (result == 0 && *(text = skip_blanks(text))) {
        cox_buf_truncate(&word, 0);
        result = read_word(&text, &word, err);
        cox_strv_add(words, cox_buf_str(&word));
    }
    cox_buf_free(&word);
    return result;
}
