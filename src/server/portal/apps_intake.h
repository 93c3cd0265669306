/* apps_intake.h - writing an order's input files as their bytes come. All of it blocks. */
#ifndef COX_PORTAL_APPS_INTAKE_H
#define COX_PORTAL_APPS_INTAKE_H

#include "model/app_order.h"

/* Zeroed apart from the first two, which are borrowed. */
struct cox_intake {
    const struct cox_app_order *order;
    const char *dir;
    size_t next;        /* of the order's inputs */
    int64_t left_bytes; /* of the one that is open */
    bool is_open;
    int fd;
};

/* The bytes of the inputs that have no text, one after another. After those that are `last`, all
 * the files are on disk. */
int cox_intake_write(struct cox_intake *intake, const char *data, size_t size, bool last,
                     struct cox_error *err);
void cox_intake_close(struct cox_intake *intake);

#endif
