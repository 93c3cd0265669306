/* ledger.h - the agent's memory of its runs, which survives kill -9.
 *
 * It is a mapped file of fixed entries whose space is allocated ahead, so recording a task costs no
 * system call and cannot fail on a full disk. It is never synced: after a reboot the instance
 * changes, and the server no longer takes a missing run for one that never started. */
#ifndef COX_LEDGER_H
#define COX_LEDGER_H

#include "link/message.h"
#include "sched/slots.h"

enum cox_entry_state {
    COX_ENTRY_FREE,
    COX_ENTRY_LAUNCHING, /* the keeper may or may not have the order */
    COX_ENTRY_LAUNCHED,
    COX_ENTRY_ENDED
};

struct cox_entry {
    _Atomic uint32_t state; /* set last, so that a kill never leaves half a change */
    int32_t keeper_pid;
    uint64_t keeper_born;
    int64_t run, job;
    char key[COX_KEY_SIZE];
    struct cox_claim claim;
    uint32_t result_size, result_checksum;
    char result[COX_MAX_RESULT_BYTES]; /* the payload of ENDED */
    uint32_t manner;                   /* enum cox_manner, which a new server must be told */
};

struct cox_ledger;

/* After a reboot only whole results are kept. */
struct cox_ledger *cox_ledger_open(const char *path, struct cox_error *err);
void cox_ledger_close(struct cox_ledger *ledger); /* accepts NULL */
const char *cox_ledger_instance(const struct cox_ledger *ledger);

/* With runs in the ledger, go back to the CPUs of the agent that started them, whatever process has
 * restarted us. Otherwise note ours for the next one. */
void cox_ledger_keep_affinity(struct cox_ledger *ledger);

/* The next entry in use, or NULL. `*cursor` starts at 0. */
struct cox_entry *cox_ledger_next(struct cox_ledger *ledger, size_t *cursor);

/* A free entry, which stays at its address, or NULL if the file cannot grow. */
struct cox_entry *cox_ledger_take(struct cox_ledger *ledger, struct cox_error *err);
void cox_ledger_release(struct cox_ledger *ledger, struct cox_entry *entry);
void cox_entry_set_result(struct cox_entry *entry, const void *payload, size_t size);

#endif
