/* courtesy.h - when a host's owner counts as being there, and what tasks then do (--when-idle). */
#ifndef COX_COURTESY_H
#define COX_COURTESY_H

#include "base/json.h"

struct cox_courtesy_terms {
    int64_t cpu_percent;    /* of one CPU, that others may use; 0 if their use does not count */
    int64_t idle_after_ms;  /* from the owner's last sign until tasks go on */
    int64_t leave_after_ms; /* from their suspension until they leave */
};

/* Apply a request's `when_idle`, `idle_cpu`, `idle_after` and `leave_after`, all as typed, to the
 * `when_idle` of `settings`, which is an object or absent. On failure nothing has changed. */
int cox_courtesy_configure(json_t *settings, const json_t *request, struct cox_error *err);
/* Read such an object. False if `json` is not one. */
bool cox_courtesy_from_json(const json_t *json, struct cox_courtesy_terms *terms);

enum cox_owner_sign { COX_NO_SIGN, COX_SIGN_TERMINAL, COX_SIGN_DEVICE, COX_SIGN_CPU };

/* One look at a host. The three counters only mean something beside those of the look before. */
struct cox_presence {
    int64_t time_ms;
    int64_t typed_ms; /* when a terminal that is not ours last had input, or INT64_MIN */
    uint64_t device_events;
    int64_t all_cpu_us, own_cpu_us;
};

enum cox_courtesy_verdict { COX_CARRY_ON, COX_SUSPEND, COX_LEAVE };

/* Zeroed at first. */
struct cox_courtesy {
    bool has_looked, was_busy;
    struct cox_presence last;
    enum cox_owner_sign sign; /* the latest; COX_NO_SIGN while the owner is away */
    int64_t sign_ms, arrived_ms;
};

enum cox_courtesy_verdict cox_courtesy_judge(struct cox_courtesy *state,
                                             const struct cox_courtesy_terms *terms,
                                             const struct cox_presence *look);
const char *cox_owner_sign_text(enum cox_owner_sign sign); /* "its owner is typing at a terminal" */

#endif
