/* submitter.h - a fixture that turns command lines into submissions, in a directory of its own. */
#ifndef COX_TESTS_SUBMITTER_H
#define COX_TESTS_SUBMITTER_H

#include "base/text.h"
#include "model/options.h"
#include "server/prepare.h"
#include "unit.h"

#include <string.h>

struct submitter {
    void *dir;
    const char *mode;
    struct cox_strv env;
    struct cox_submission submission; /* the latest */
    struct cox_error err;
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline int submitter_setup(void **state)
{
    struct submitter *user = cox_alloc(1, sizeof(*user));
    *state = user;
    user->mode = "submit";
    cox_strv_add(&user->env, "PATH=/usr/bin:/bin");
    return scratch_setup(&user->dir);
}

static inline int submitter_teardown(void **state)
{
    struct submitter *user = *state;
    int result = scratch_teardown(&user->dir);
    cox_submission_free(&user->submission);
    cox_strv_free(&user->env);
    free(user);
    return result;
}

#define submitter_test(test)                                                                       \
    cmocka_unit_test_setup_teardown(test, submitter_setup, submitter_teardown)

static inline void save_bytes(struct submitter *user, const char *name, const char *bytes,
                              size_t size, mode_t mode)
{
    char *path = cox_path_join(user->dir, name);
    char *dir = cox_path_dir(path);
    assert_int_equal(cox_dir_make(dir, 0700, &user->err), 0);
    assert_int_equal(cox_file_replace(path, bytes, size, mode, false, &user->err), 0);
    free(dir);
    free(path);
}

static inline void save(struct submitter *user, const char *name, const char *text)
{
    save_bytes(user, name, text, strlen(text), 0644);
}

static inline json_t *parse_words(const char *const words[], struct cox_error *err)
{
    size_t count = 0;
    while (words[count])
        count++;
    return cox_options_parse((char *const *)words, count, NULL, err);
}

static inline int try_submit(struct submitter *user, const char *const words[])
{
    cox_submission_free(&user->submission);
    json_t *request = parse_words(words, &user->err);
    if (!request)
        return -1;
    cox_json_set_str(request, "cwd", user->dir);
    cox_json_set_str(request, "mode", user->mode);
    cox_json_set_str(request, "user", "ada");
    json_object_set_new(request, "env", cox_json_strv(&user->env));
    int result = cox_prepare(request, &user->submission, &user->err);
    json_decref(request);
    return result;
}

static inline struct cox_spec *submit(struct submitter *user, const char *const words[])
{
    if (try_submit(user, words) < 0) {
        fail_msg("refused: %s", user->err.message);
        abort(); /* not reached, which the analyzer cannot know */
    }
    return user->submission.spec;
}

/* `text` is part of the message or the hint. */
static inline void expect_refusal(struct submitter *user, const char *const words[], int code,
                                  const char *text)
{
    if (try_submit(user, words) == 0)
        fail_msg("accepted, instead of: %s", text);
    if (!strstr(user->err.message, text) && !strstr(user->err.hint, text))
        fail_msg("'%s' is not in: %s (%s)", text, user->err.message, user->err.hint);
    assert_int_equal(user->err.code, code);
}

/* The warnings are just these, in order; each text is a part of one. */
static inline void expect_warnings(const struct submitter *user, const char *const texts[])
{
    const struct cox_strv *warnings = &user->submission.warnings;
    size_t i = 0;
    for (; i < warnings->count && texts[i]; i++) {
        if (!strstr(warnings->items[i], texts[i]))
            fail_msg("'%s' is not in: %s", texts[i], warnings->items[i]);
    }
    if (i < warnings->count || texts[i])
        fail_msg("the warnings differ at: %s", texts[i] ? texts[i] : warnings->items[i]);
}

#define NO_WARNINGS WORDS(NULL)

/* Takes `text`. */
static inline void expect_text(char *text, const char *expected)
{
    assert_non_null(text);
    assert_string_equal(text, expected);
    free(text);
}

#endif
