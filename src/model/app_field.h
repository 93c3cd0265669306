/* app_field.h - one thing that a member chooses: a parameter, an input file or a limit. */
#ifndef COX_APP_FIELD_H
#define COX_APP_FIELD_H

#include "base/json.h"
#include "model/app_file.h"

#define COX_MAX_UPLOAD_BYTES (INT64_C(1) << 30) /* that one user may have at a time */

enum cox_app_type {
    COX_APP_INTEGER,
    COX_APP_NUMBER,
    COX_APP_BOOLEAN,
    COX_APP_CHOICE,
    COX_APP_TEXT,
    COX_APP_FILE,
    COX_APP_DURATION,
    COX_APP_SIZE
};

struct cox_app_field {
    char *name, *label;
    char *help; /* or NULL */
    enum cox_app_type type;
    /* Its limits, as in model/knob.h. Those of a file or a size are in bytes, of a duration in
     * milliseconds, and of a text in characters. */
    json_t *knob;
    json_t *fallback; /* NULL if it must be given; for a file that need not, null */

    char *pattern;  /* that all of a text must match, or NULL */
    char *anchored; /* the same, as regcomp is to take it */
    char *words[2]; /* for false and true */
    bool is_signed; /* the program reads a negative number as one, wherever it stands */
    char *file;     /* the name under which an input arrives */

    const char *option; /* the job's option that a limit sets; NULL for any other field */
    bool fixed;         /* a limit that leaves no choice */
};

/* Fill a zeroed field from [parameter NAME] or [input NAME]. It is to be freed in any case. */
int cox_app_field_read(struct cox_app_field *field, struct cox_app_section *section,
                       struct cox_error *err);
/* Fill the next of `fields` for each limit, and count them in. `section` may be NULL. */
enum { COX_APP_LIMIT_COUNT = 5 };
int cox_app_limits_read(struct cox_app_field *fields, size_t *count,
                        struct cox_app_section *section, struct cox_error *err);
void cox_app_field_free(struct cox_app_field *field);

/* `value`, which may be text as a user types it, as a new value of the field's own type. That of a
 * file is its size. The error's message is to stand beside the field, and so does not name it. */
json_t *cox_app_field_take(const struct cox_app_field *field, const json_t *value,
                           struct cox_error *err);
/* Append what it takes, as in "a whole number from 1 to 16". */
void cox_app_field_explain(const struct cox_app_field *field, struct cox_buf *out);
json_t *cox_app_field_describe(const struct cox_app_field *field);

const char *cox_app_type_name(enum cox_app_type type);
/* Whether a program could take an argument that begins so for an option, or for a file of them. */
bool cox_app_looks_like_option(const char *word);
/* ASCII letters, digits and `others`, of which a letter or digit comes first; up to 64 bytes. */
bool cox_app_is_name(const char *text, const char *others);

#endif
