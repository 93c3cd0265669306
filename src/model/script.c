#include "model/script.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/encoding.h"
#include "model/warning.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLE_BYTES = 512 };

static bool nul_in_first_line(const struct cox_buf *text)
{
    size_t line = strcspn(cox_buf_str(text), "\n");
    return line < text->size && text->data[line] == '\0';
}

bool cox_script_is_binary(const struct cox_buf *start)
{
    if (cox_starts_with(cox_buf_str(start), "\177ELF"))
        return true;
    if (!nul_in_first_line(start) || cox_encoding_document(start))
        return false;
    struct cox_buf sample = {0};
    struct cox_error ignored;
    cox_buf_add(&sample, start->data, COX_MIN(start->size, SAMPLE_BYTES));
    cox_encoding_to_utf8(&sample, &ignored); /* a character may be cut in two */
    bool binary = nul_in_first_line(&sample);
    cox_buf_free(&sample);
    return binary;
}

static bool repair_line_ends(const char *name, struct cox_buf *text, struct cox_strv *warnings)
{
    const char *start = cox_buf_str(text);
    const char *first_end = start + strcspn(start, "\r\n");
    if (*first_end == '\r')
        return cox_encoding_unix_lines(text, first_end[strspn(first_end, "\r")] != '\n');
    /* A Unix file with some lines pasted from Windows. A payload and other languages are safe. */
    const char *pasted = strstr(start, "\r\n");
    if (!pasted || strlen(start) < text->size ||
        (cox_starts_with(start, "#!") && !cox_script_is_shell(start)))
        return false;
    bool may_be_data = strstr(start, "<<");
    cox_warn(warnings, "%s:%zu: some lines end as on Windows, and %s", name,
             cox_line_number(start, pasted),
             may_be_data ? "keep their CR in case it is part of a here-document"
                         : "are run without their CR");
    return !may_be_data && cox_encoding_unix_lines(text, false);
}

int cox_script_repair(const char *name, struct cox_buf *text, struct cox_strv *warnings,
                      struct cox_error *err)
{
    const char *document = cox_encoding_document(text);
    if (document) {
        cox_fail(err, ENOEXEC, "cannot run '%s': it is %s", name, document);
        return cox_error_hint(err, "a script must be saved as plain text");
    }
    /* After a clean #! the encoding is right, and a mark further on is the script's data. */
    bool clean = cox_starts_with(cox_buf_str(text), "#!");
    int changed = clean ? 0 : cox_encoding_to_utf8(text, err);
    if (changed < 0) {
        err->code = ENOEXEC;
        return cox_error_prefix(err, "cannot run '%s'", name);
    }
    if (nul_in_first_line(text))
        return cox_fail(err, ENOEXEC, "cannot run '%s': it is not text", name);
    return repair_line_ends(name, text, warnings) || changed;
}

static const char *interpreter_for(const char *name)
{
    static const char *const languages[][2] = {{".py", "python3"}, {".R", "Rscript"},
                                               {".r", "Rscript"},  {".pl", "perl"},
                                               {".jl", "julia"},   {".csh", "csh"}};
    for (size_t i = 0; i < COX_COUNT(languages); i++) {
        if (cox_ends_with(name, languages[i][0]))
            return languages[i][1];
    }
    return NULL;
}

bool cox_script_add_interpreter(const char *name, const char *shell, struct cox_buf *text)
{
    const char *start = cox_buf_str(text);
    const char *first = start + strspn(start, " \t\n");
    if (first == start && cox_starts_with(first, "#!"))
        return false;
    struct cox_buf whole = {0};
    const char *rest = start;
    if (cox_starts_with(first, "#!")) { /* it trades places with the blanks before it */
        rest = first + strcspn(first, "\n");
        cox_buf_add(&whole, first, (size_t)(rest - first));
        cox_buf_add(&whole, start, (size_t)(first - start));
    } else if (interpreter_for(name)) {
        cox_buf_addf(&whole, "#!/usr/bin/env %s\n", interpreter_for(name));
    } else {
        cox_buf_addf(&whole, "#!%s\n", shell);
    }
    cox_buf_add(&whole, rest, text->size - (size_t)(rest - start));
    cox_buf_free(text);
    *text = whole;
    return true;
}

/* The next word of the line as a new string, or NULL at its end. */
static char *next_word(const char **at, const char *separators)
{
    *at += strspn(*at, separators);
    size_t length = 0;
    while ((*at)[length] && (*at)[length] != '\n' && !strchr(separators, (*at)[length]))
        length++;
    *at += length;
    return length ? cox_memdup(*at - length, length) : NULL;
}

char *cox_script_interpreter(const char *text)
{
    if (!cox_starts_with(text, "#!"))
        return NULL;
    text += 2;
    return next_word(&text, " \t");
}

static bool is_one_of(const char *word, const char *const words[])
{
    while (*words && !cox_streq(word, *words))
        words++;
    return *words;
}

bool cox_is_shell(const char *program)
{
    static const char *const shells[] = {"sh",  "bash", "dash", "ash",  "ksh", "mksh",
                                         "zsh", "csh",  "tcsh", "fish", NULL};
    return is_one_of(cox_path_base(program), shells);
}

bool cox_is_launcher(const char *program)
{
    static const char *const launchers[] = {
        "srun",          "mpirun",         "mpiexec",         "mpirun.mpich", "mpiexec.mpich",
        "mpiexec.hydra", "mpirun.openmpi", "mpiexec.openmpi", "orterun",      NULL};
    return is_one_of(cox_path_base(program), launchers);
}

bool cox_script_is_shell(const char *text)
{
    if (!cox_starts_with(text, "#!"))
        return false;
    text += 2;
    bool shell = false;
    for (char *word; !shell && (word = next_word(&text, " \t")); free(word))
        shell = cox_is_shell(word); /* perhaps after env and its options */
    return shell;
}

/* No parser of shell: a launcher counts wherever it is, but in a comment or a message. */
static bool line_launches(const char *at)
{
    bool launches = false;
    bool after_cox = false;
    for (char *word; !launches && (word = next_word(&at, " \t;&|()`\"'={}"));) {
        bool comment = *word == '#';
        if (cox_streq(word, "echo") || cox_streq(word, "printf"))
            at += strcspn(at, ";&|\n");
        const char *fallback = strstr(word, ":-"); /* ${MPIRUN:-mpirun} */
        launches = !comment && (cox_is_launcher(fallback ? fallback + 2 : word) ||
                                (after_cox && cox_streq(word, "run")));
        after_cox = cox_streq(cox_path_base(word), "cox");
        free(word);
        if (comment)
            break;
    }
    return launches;
}

bool cox_script_launches(const char *text)
{
    if (!strstr(text, "run") && !strstr(text, "mpiexec"))
        return false;
    for (const char *line = text; *line; line += *line == '\n') {
        if (line_launches(line))
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}
