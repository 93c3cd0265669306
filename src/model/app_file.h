/* app_file.h - the sections and keys of an entry's file, each with its line. */
#ifndef COX_APP_FILE_H
#define COX_APP_FILE_H

#include "base/error.h"
#include "base/strv.h"

#include <stdbool.h>

struct cox_app_key {
    char *name, *value; /* the value has its quotes */
    char *text;         /* and this has lost those that enclosed all of it */
    int line;
    bool known;
};

struct cox_app_section {
    char *kind, *name; /* the name is "" if there is none */
    struct cox_app_key *keys;
    size_t key_count;
    struct cox_strv asked; /* the keys that it could have had */
    int line;
    int *blamed; /* the file's `line` */
};

struct cox_app_file {
    struct cox_app_section *sections;
    size_t section_count;
    int line; /* of what was last looked at, and so of any mistake */
};

/* `file` is zeroed, stays in place, and is to be freed in any case. */
int cox_app_file_read(struct cox_app_file *file, const char *text, size_t size,
                      struct cox_error *err);
void cox_app_file_free(struct cox_app_file *file);

/* These accept a NULL section. For a missing key they give NULL, or leave `*flag` or `words`. */
const char *cox_app_text(struct cox_app_section *section, const char *key);
int cox_app_flag(struct cox_app_section *section, const char *key, bool *flag,
                 struct cox_error *err);
int cox_app_words(struct cox_app_section *section, const char *key, struct cox_strv *words,
                  struct cox_error *err);
/* Words that are parted by commas, or else by blanks. */
int cox_app_list(struct cox_app_section *section, const char *key, struct cox_strv *items,
                 struct cox_error *err);
/* The line of a key, or else of its section. */
int cox_app_line(const struct cox_app_section *section, const char *key);
/* Refuse any key that has not been asked for. */
int cox_app_section_end(struct cox_app_section *section, struct cox_error *err);

#endif
