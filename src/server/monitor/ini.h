/* ini.h - the sections [monitor] and [probe NAME] of cox.ini. */
#ifndef COX_MONITOR_INI_H
#define COX_MONITOR_INI_H

#include "server/monitor/settings.h"

/* Fill in `probes` and `pcp_source`, and change `defaults`. */
void cox_collection_read_ini(struct cox_collection *collection, const struct cox_config *config,
                             struct cox_strv *problems);

#endif
