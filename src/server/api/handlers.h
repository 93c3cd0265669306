/* handlers.h - the step function of each route, by the file that has it. */
#ifndef COX_HANDLERS_H
#define COX_HANDLERS_H

#include "server/api/exchange.h"

typedef void cox_handler(struct cox_exchange *exchange);

/* console.c */
const char *cox_console_file(const struct cox_exchange *exchange); /* that the URL names, or NULL */
void cox_reply_embedded(struct cox_exchange *exchange, const char *name);
cox_handler cox_get_openapi;

cox_handler cox_post_job;                                                        /* submit.c */
cox_handler cox_get_jobs, cox_get_job, cox_get_wait, cox_get_tasks;              /* jobs.c */
cox_handler cox_get_why;                                                         /* why.c */
cox_handler cox_post_cancel, cox_post_hold, cox_post_release, cox_post_retry;    /* control.c */
cox_handler cox_post_signal, cox_post_renice, cox_post_resize, cox_get_usage;    /* ranks.c */
cox_handler cox_post_stdin;                                                      /* stdin.c */
cox_handler cox_get_logs;                                                        /* logs.c */
cox_handler cox_get_events;                                                      /* events.c */
cox_handler cox_get_stack;                                                       /* stack.c */
cox_handler cox_get_panel;                                                       /* panel.c */
cox_handler cox_probe;                                                           /* probe.c */
cox_handler cox_get_hosts, cox_post_drain, cox_post_resume;                      /* hosts.c */
cox_handler cox_post_label;                                                      /* labels.c */
cox_handler cox_post_remove_hosts, cox_delete_pool;                              /* removal.c */
cox_handler cox_get_checks;                                                      /* checks.c */
cox_handler cox_get_pools, cox_post_pool, cox_patch_pool, cox_get_pool_progress; /* pools.c */
/* fanout.c */
cox_handler cox_post_exec, cox_post_copy, cox_post_gather;
/* system.c */
cox_handler cox_get_health, cox_get_server, cox_post_listen, cox_post_stop, cox_post_gc,
    cox_post_ticket;

#endif
