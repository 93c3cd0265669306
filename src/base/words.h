/* words.h - a command as it is written in a setting. */
#ifndef COX_WORDS_H
#define COX_WORDS_H

#include "base/error.h"
#include "base/strv.h"

/* Append the words of `text`. Blanks part them, and quotes and backslashes work as in a shell, but
 * nothing is expanded. What only a shell could mean, such as a bare | or >, is an error. */
int cox_words_split(const char *text, struct cox_strv *words, struct cox_error *err);

#endif
