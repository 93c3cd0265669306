#include "pool/batch/errand.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COMPLAINT_BYTES = 600 };

void cox_errand_add_words(struct cox_errand *errand, ...)
{
    va_list words;
    va_start(words, errand);
    for (const char *word; (word = va_arg(words, const char *));)
        cox_strv_add(&errand->argv, word);
    va_end(words);
}

struct cox_errand_file *cox_errand_add_file(struct cox_errand *errand, const char *dir,
                                            const char *name, const char *text)
{
    errand->files = cox_realloc(errand->files, errand->file_count + 1, sizeof(*errand->files));
    struct cox_errand_file *file = &errand->files[errand->file_count++];
    *file = (struct cox_errand_file){.path = cox_path_join(dir, name), .text = cox_strdup(text)};
    return file;
}

void cox_errand_free(struct cox_errand *errand)
{
    for (size_t i = 0; i < errand->file_count; i++) {
        free(errand->files[i].path);
        free(errand->files[i].text);
    }
    free(errand->files);
    free(errand->install);
    free(errand->dir);
    free(errand->tail);
    cox_strv_free(&errand->argv);
    cox_strv_free(&errand->env);
    cox_strv_free(&errand->read);
    cox_strv_free(&errand->remove);
    *errand = (struct cox_errand){0};
}

void cox_errand_show(const struct cox_errand *errand, struct cox_buf *out)
{
    for (size_t i = 0; i < errand->argv.count; i++) {
        cox_text_shell_quote(out, errand->argv.items[i]);
        cox_buf_add_char(out, i + 1 < errand->argv.count ? ' ' : '\n');
    }
    for (size_t i = 0; i < errand->file_count; i++) {
        if (!errand->files[i].secret)
            cox_buf_addf(out, "\n# %s\n%s", errand->files[i].path, errand->files[i].text);
    }
}

json_t *cox_errand_to_json(const struct cox_errand *errand)
{
    json_t *files = json_array();
    for (size_t i = 0; i < errand->file_count; i++) {
        const struct cox_errand_file *file = &errand->files[i];
        json_array_append_new(files,
                              json_pack("{s:o, s:o, s:b}", "path", cox_json_str(file->path), "text",
                                        cox_json_str(file->text), "executable", file->executable));
    }
    json_t *json =
        json_pack("{s:o, s:o, s:o, s:o}", "files", files, "argv", cox_json_strv(&errand->argv),
                  "env", cox_json_strv(&errand->env), "remove", cox_json_strv(&errand->remove));
    json_object_set_new(json, "read", cox_json_strv(&errand->read));
    cox_json_set_str(json, "install", errand->install);
    cox_json_set_str(json, "dir", errand->dir);
    cox_json_set_str(json, "tail", errand->tail);
    cox_json_set_int(json, "timeout_ms", errand->timeout_ms);
    return json;
}

static char *text_of(const json_t *json, const char *key)
{
    struct cox_buf text = {0};
    cox_json_to_buf(json_object_get(json, key), &text);
    for (size_t i = 0; i < text.size; i++) {
        if (!text.data[i])
            text.data[i] = ' ';
    }
    char *copy = cox_strdup(cox_buf_str(&text));
    cox_buf_free(&text);
    return copy;
}

void cox_answer_from_json(const json_t *json, struct cox_answer *answer)
{
    *answer = (struct cox_answer){.started = !json_is_false(json_object_get(json, "started")),
                                  .status = (int)cox_json_int(json, "status", -1),
                                  .out = text_of(json, "out"),
                                  .err = text_of(json, "err"),
                                  .tail = text_of(json, "tail")};
    if (cox_json_to_error(json, &answer->failure) < 0 && !answer->failure.code)
        answer->failure.code = EIO;
}

void cox_answer_free(struct cox_answer *answer)
{
    free((char *)answer->out);
    free((char *)answer->err);
    free((char *)answer->tail);
}

/* A refusal often takes several lines, of which the first has the cause and the last is general. */
int cox_answer_complaint(const struct cox_answer *answer, const char *program,
                         struct cox_error *err)
{
    struct cox_buf text = {0};
    char *lines =
        cox_strdup(answer->err[strspn(answer->err, " \t\r\n")] ? answer->err : answer->out);
    char *prefix = cox_strdupf("%s: ", program);
    for (char *rest = lines, *line;
         text.size < MAX_COMPLAINT_BYTES && (line = strsep(&rest, "\r\n"));) {
        line += cox_starts_with(line, prefix) ? strlen(prefix) : 0;
        line += cox_starts_with(line, "error: ") ? strlen("error: ") : 0;
        while (isspace((unsigned char)*line))
            line++;
        if (*line)
            cox_buf_addf(&text, "%s%s", text.size ? "; " : "", line);
    }
    if (text.size)
        cox_fail(err, EIO, "%s%.*s", prefix, MAX_COMPLAINT_BYTES, text.data);
    else
        cox_fail(err, EIO, "%s exited with %d and said nothing", program, answer->status);
    cox_buf_free(&text);
    free(prefix);
    free(lines);
    return -1;
}
