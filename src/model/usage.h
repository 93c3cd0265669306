/* usage.h - the entries of the accounts, from which `cox usage` is summed.
 *
 * An entry says how much was used between two times, and is read as if that was spread evenly. A
 * run is cut where its first hour ends and where its last begins, so the runs of a sweep can share
 * entries and every whole hour still has its exact sum. */
#ifndef COX_USAGE_H
#define COX_USAGE_H

#include "base/buf.h"
#include "base/strv.h"

#include <stdbool.h>
#include <stdint.h>

#define COX_HOUR_US INT64_C(3600000000)

/* The numbers are stored. */
enum cox_usage_kind {
    COX_USAGE_TASKS,       /* of one job on one host */
    COX_USAGE_PILOT_TASKS, /* the same on a pilot's host */
    COX_USAGE_HOST,        /* a host was up; `granted` is all that it had */
    COX_USAGE_PILOT,       /* a pilot held a host, likewise */
    COX_USAGE_SERVER,      /* the server was running */
    COX_USAGE_KIND_COUNT
};

/* Strings are borrowed, and empty where they do not apply or have been folded away. */
struct cox_usage {
    int64_t id;
    enum cox_usage_kind kind;
    int64_t start_us, end_us; /* an end of 0 is open: it lasts, with `cpus` */
    int64_t cpus;
    int64_t job;
    const char *name, *user, *queue, *pool, *host;
    double granted, used; /* in core-seconds */
    /* The tasks that first started between `start_us` and `last_start_us`, and how many seconds
     * they had waited. */
    int64_t tasks, last_start_us;
    double waited, longest_wait;
};

bool cox_usage_is_tasks(const struct cox_usage *entry);
/* Give an open entry its end. */
void cox_usage_close(struct cox_usage *entry, int64_t end_us);
/* Cut it into a part of an hour, whole hours and a part of an hour. Returns how many it has. */
size_t cox_usage_split(const struct cox_usage *whole, struct cox_usage pieces[3]);
void cox_usage_merge(struct cox_usage *into, const struct cox_usage *other);
/* Equal for the entries that may be merged: they have the same names, and the same bounds once
 * those are rounded outwards to `grain_us`. */
int64_t cox_usage_key(const struct cox_usage *entry, int64_t grain_us);

/* A zeroed struct is an empty list. It owns its entries' strings. */
struct cox_usage_list {
    struct cox_usage *items;
    size_t count, capacity;
    struct cox_strv strings;
};

struct cox_usage *cox_usage_add(struct cox_usage_list *list, const struct cox_usage *entry);
void cox_usage_list_free(struct cox_usage_list *list); /* it is left empty and usable */

/* How old entries are made fewer. Each goes further than the last, and none changes a total. */
enum cox_usage_fold {
    COX_FOLDING_HOURS, /* into days */
    COX_FOLDING_JOBS,  /* of one user and queue */
    COX_FOLDING_HOSTS, /* of one pool */
    COX_FOLDING_DAYS,  /* into 30 */
    COX_FOLDING_USERS, /* and queues */
    COX_FOLDING_COUNT
};

/* Merge entries into the first of their like. Those that are to go have their id made negative. */
void cox_usage_fold(struct cox_usage_list *list, enum cox_usage_fold fold);

#endif
