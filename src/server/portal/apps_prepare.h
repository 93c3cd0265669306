/* apps_prepare.h - what the catalogue must ask of the file system. All of it blocks. */
#ifndef COX_PORTAL_APPS_PREPARE_H
#define COX_PORTAL_APPS_PREPARE_H

#include "model/app_order.h"
#include "server/portal/apps.h"

/* As cox_prepare. The error names the owner's files. */
int cox_apps_prepare(const struct cox_app_order *order, struct cox_submission *submission,
                     struct cox_error *err);

/* Whether a new entry's program and files are there, and keep its jobs out of `own_dirs`. */
int cox_apps_check_files(const struct cox_entry *entry, const struct cox_strv *queues,
                         const struct cox_strv *own_dirs, struct cox_strv *warnings,
                         struct cox_error *err);

/* Unpack a demo below `home_dir`, and fill in the entry's file and text. Returns its directory. */
char *cox_apps_unpack_demo(const char *name, const char *home_dir, struct cox_entry *entry,
                           struct cox_error *err);

#endif
