/* Each line of the file is `RANKS PROGRAM [ARG...]`. RANKS is like 0,2-5, or * for all that are
 * left. In the other words %t is the rank, and %o its place among the ranks of the line. */
#include "cli/launcher.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char blanks[] = " \t\r";

/* Single quotes group, and a backslash protects the next byte. */
static void split_words(const char *at, struct cox_strv *words)
{
    while (*(at += strspn(at, blanks)) && *at != '#') {
        struct cox_buf word = {0};
        for (bool quoted = false; *at && (quoted || !strchr(blanks, *at)); at++) {
            if (*at == '\'')
                quoted = !quoted;
            else if (*at == '\\' && at[1] && !quoted)
                cox_buf_add_char(&word, *++at);
            else
                cox_buf_add_char(&word, *at);
        }
        cox_strv_add(words, cox_buf_str(&word));
        cox_buf_free(&word);
    }
}

static void set_command(struct cox_strv *command, const struct cox_strv *words, uint32_t rank,
                        uint32_t place)
{
    for (size_t i = 1; i < words->count; i++) {
        struct cox_buf word = {0};
        for (const char *at = words->items[i]; *at; at++) {
            if (at[0] == '%' && (at[1] == 't' || at[1] == 'o'))
                cox_buf_addf(&word, "%u", *++at == 't' ? rank : place);
            else
                cox_buf_add_char(&word, *at);
        }
        cox_strv_add(command, cox_buf_str(&word));
        cox_buf_free(&word);
    }
}

static bool parse_range(char *range, uint32_t ranks, int64_t *first, int64_t *last)
{
    if (cox_streq(range, "*")) {
        *first = 0;
        *last = ranks - 1;
        return true;
    }
    char *dash = strchr(range, '-');
    if (dash)
        *dash = '\0';
    return cox_parse_int(range, 0, ranks - 1, first) &&
           cox_parse_int(dash ? dash + 1 : range, *first, ranks - 1, last);
}

/* A rank keeps the first command that it is given. */
static int assign(const struct cox_strv *words, struct cox_strv *commands, uint32_t ranks,
                  struct cox_error *err)
{
    if (words->count < 2)
        return cox_fail(err, EINVAL, "a program must follow the ranks");
    uint32_t place = 0;
    char *rest = NULL;
    for (char *range = strtok_r(words->items[0], ",", &rest); range;
         range = strtok_r(NULL, ",", &rest)) {
        int64_t first = 0;
        int64_t last = 0;
        if (!parse_range(range, ranks, &first, &last))
            return cox_fail(err, EINVAL, "the ranks must be like 0,2-3 or *, and below %u", ranks);
        for (uint32_t rank = (uint32_t)first; rank <= last; rank++) {
            if (!commands[rank].count)
                set_command(&commands[rank], words, rank, place++);
        }
    }
    return 0;
}

static int read_lines(const char *text, struct cox_strv *commands, uint32_t ranks,
                      struct cox_error *err)
{
    for (unsigned number = 1; *text; number++) {
        size_t size = strcspn(text, "\n");
        char *line = cox_memdup(text, size);
        struct cox_strv words = {0};
        split_words(line, &words);
        int result = words.count ? assign(&words, commands, ranks, err) : 0;
        cox_strv_free(&words);
        free(line);
        if (result < 0)
            return cox_error_prefix(err, "line %u", number);
        text += size + (text[size] == '\n');
    }
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (!commands[rank].count)
            return cox_fail(err, EINVAL, "no line names rank %u", rank);
    }
    return 0;
}

static bool same_command(const struct cox_strv *a, const struct cox_strv *b)
{
    size_t i = 0;
    while (i < a->count && i < b->count && cox_streq(a->items[i], b->items[i]))
        i++;
    return i == a->count && i == b->count;
}

int cox_multi_prog_parse(const char *text, uint32_t ranks, char *const *extra,
                         struct cox_step_request *request, struct cox_error *err)
{
    struct cox_strv *commands = cox_alloc(ranks, sizeof(*commands));
    int result = read_lines(text, commands, ranks, err);
    for (uint32_t rank = 0; rank < ranks && result == 0; rank++) {
        cox_strv_add_all(&commands[rank], extra);
        if (rank == 0 || !same_command(&commands[rank - 1], &commands[rank])) {
            request->next.ranks = 0;
            cox_step_request_add_program(request, commands[rank].items, commands[rank].count);
        }
        request->programs[request->program_count - 1].ranks++;
    }
    for (uint32_t rank = 0; rank < ranks; rank++)
        cox_strv_free(&commands[rank]);
    free(commands);
    return result;
}
