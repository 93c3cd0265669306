/* pattern.h - lists of globs with host ranges, paths and ids. */
#ifndef COX_FILTER_PATTERN_H
#define COX_FILTER_PATTERN_H

#include "timeline/catalog.h"
#include "timeline/filter/scan.h"

enum { COX_MOST_PATTERNS = 1000 };

enum cox_pattern_subject { COX_OF_CONTAINERS, COX_OF_TYPES, COX_OF_VALUES };

struct cox_patterns;

struct cox_patterns *cox_patterns_create(enum cox_pattern_subject subject);
void cox_patterns_destroy(struct cox_patterns *patterns); /* accepts NULL */
/* Add the next word. */
int cox_patterns_scan(struct cox_patterns *patterns, struct cox_scan *scan,
                      enum cox_word_style style);

/* NULL matches everything. */
bool cox_patterns_match(const struct cox_patterns *patterns, const char *name);
bool cox_patterns_match_container(const struct cox_patterns *patterns,
                                  const struct cox_catalog *catalog, uint32_t container);

/* Fail with ENOENT for the first that matches nothing in the catalog. Accepts NULL. */
int cox_patterns_check(const struct cox_patterns *patterns, const struct cox_catalog *catalog,
                       struct cox_error *err);

#endif
