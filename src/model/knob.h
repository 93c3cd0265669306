/* knob.h - a parameter of a steered program, or an argument of one of its actions.
 *
 * A knob is the JSON object that docs/protocol/steering.md describes: a `name`, a `type`, and the
 * limits that go with that. */
#ifndef COX_KNOB_H
#define COX_KNOB_H

#include "base/json.h"

enum { COX_MAX_KNOB_ITEMS = 100000, COX_MAX_KNOB_TEXT_BYTES = 65536 };

/* `value`, which may be text as a user types it, as a new value of the knob's own type. */
json_t *cox_knob_take(const json_t *knob, const json_t *value, struct cox_error *err);
/* Append what it takes, as in "a number from 0.1 to 1.9". */
void cox_knob_explain(const json_t *knob, struct cox_buf *out);
/* Append a value as a user would type it. */
void cox_knob_spell(const json_t *value, struct cox_buf *out);

bool cox_is_knob_name(const char *name);
/* The words of "a|b|c", as a new array. */
json_t *cox_choices_parse(const char *text, struct cox_error *err);
/* An action's arguments as cox.h describes them, as a new array of knobs. */
json_t *cox_signature_parse(const char *text, bool *all_ranks, struct cox_error *err);
/* A new object with a value for each of `knobs`, from `given` (which may be NULL) or by default. */
json_t *cox_knobs_fill(const json_t *knobs, const json_t *given, struct cox_error *err);

#endif
