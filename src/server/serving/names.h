/* names.h - what this machine is called. */
#ifndef COX_SERVING_NAMES_H
#define COX_SERVING_NAMES_H

#include "base/strv.h"

#include <stdbool.h>

/* Append the names that follow from the host name and the texts of /etc/hosts and /etc/resolv.conf,
 * the likeliest to be known elsewhere first. */
void cox_host_names_derive(const char *host_name, const char *hosts, const char *resolver,
                           struct cox_strv *names);
void cox_host_names_of_machine(struct cox_strv *names); /* blocks, but asks no name server */

/* In either case, and with or without a final dot. A "*." stands for one label. */
bool cox_host_names_include(const struct cox_strv *names, const char *name);

#endif
