/* setup.h - a plan for serving, with all that has to be read from files to carry it out. */
#ifndef COX_SERVING_SETUP_H
#define COX_SERVING_SETUP_H

#include "base/secret.h"
#include "server/serving/certificate.h"
#include "server/serving/plan.h"

struct cox_setup {
    struct cox_serving_plan asked; /* by a command, which is what is stored */
    struct cox_serving_plan plan;  /* with cox.ini's part */
    bool chosen;                   /* the address is the user's */
    char *home_dir;

    /* Once it is prepared: */
    union cox_address address;
    struct cox_certificate *certificate; /* NULL for plain HTTP */
    struct cox_strv names;               /* of this machine, if there is a certificate */
    char *link_host;                     /* what others are likeliest to reach it by */
    char *trouble;                       /* why a renewed certificate is not in use, or NULL */
};

/* Takes the contents of `asked`. `config` fills in what it leaves open. */
struct cox_setup *cox_setup_create(struct cox_serving_plan *asked,
                                   const struct cox_serving_plan *config, const char *home_dir);
void cox_setup_destroy(struct cox_setup *setup); /* accepts NULL */
/* Blocks, if there is to be a certificate. One is made if it is needed and none is named. */
int cox_setup_prepare(struct cox_setup *setup, struct cox_error *err);

const char *cox_setup_key_path(const struct cox_setup *setup); /* of the owner's certificate */
bool cox_setup_has_name(const struct cox_setup *setup, const char *name);

#endif
