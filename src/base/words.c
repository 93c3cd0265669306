#include "base/words.h"

#include "base/buf.h"
#include "base/mem.h"

#include <errno.h>
#include <string.h>

static const char blanks[] = " \t";

static int read_word(const char **text, struct cox_buf *word, struct cox_error *err)
{
    const char *at = *text;
    char quote = '\0';
    for (; *at && (quote || !strchr(blanks, *at)); at++) {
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
    while (result == 0 && *(text += strspn(text, blanks))) {
        cox_buf_truncate(&word, 0);
        result = read_word(&text, &word, err);
        cox_strv_add(words, cox_buf_str(&word));
    }
    cox_buf_free(&word);
    return result;
}
