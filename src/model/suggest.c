#include "model/suggest.h"

#include "base/mem.h"

#include <ctype.h>
#include <string.h>

enum { MAX_WORD = 63 };

/* Copy the letters that matter, and count them. More than MAX_WORD are cut off. */
static size_t fold(const char *word, char folded[MAX_WORD])
{
    size_t length = 0;
    for (; *word && length < MAX_WORD; word++) {
        if (!strchr(" -_", *word))
            folded[length++] = (char)tolower((unsigned char)*word);
    }
    return length;
}

/* Levenshtein's distance, with a swap of neighbours as one edit. */
static size_t edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[MAX_WORD + 1][MAX_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t k = 0; k <= b_length; k++) {
            if (!i || !k) {
                cost[i][k] = i + k;
                continue;
            }
            size_t best = COX_MIN(cost[i - 1][k], cost[i][k - 1]) + 1;
            best = COX_MIN(best, cost[i - 1][k - 1] + (a[i - 1] != b[k - 1]));
            if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1])
                best = COX_MIN(best, cost[i - 2][k - 2] + 1);
            cost[i][k] = best;
        }
    }
    return cost[a_length][b_length];
}

void cox_suggestion_offer(struct cox_suggestion *suggestion, const char *candidate)
{
    char typed[MAX_WORD] = {0};
    char known[MAX_WORD] = {0};
    size_t typed_length = fold(suggestion->typed, typed);
    size_t known_length = fold(candidate, known);
    size_t shorter = COX_MIN(typed_length, known_length);
    size_t allowed = COX_MIN(COX_MAX(typed_length, known_length) / 3, 2);
    size_t distance = edits(typed, typed_length, known, known_length);
    /* "cpus" for "cpus-per-task", and "memory" for "mem". */
    if (distance > allowed && shorter >= 3 && memcmp(typed, known, shorter) == 0)
        distance = allowed = 1;
    if (distance <= allowed && (!suggestion->nearest || distance < suggestion->distance)) {
        suggestion->nearest = candidate;
        suggestion->distance = distance;
    }
}
