/* facts.h - what an agent tells the server about the place where it runs. */
#ifndef COX_AGENT_FACTS_H
#define COX_AGENT_FACTS_H

#include "base/json.h"

/* Set `arch`, `hash`, `time_us`, `user`, `home`, `address` and `network` in `hello`. The last two
 * are also set in `settings`. One that is unknown is null. */
void cox_facts_add(json_t *hello, json_t *settings);

#endif
