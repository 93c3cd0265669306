/* presence.h - signs that somebody is using this host, as far as they can be seen without root. */
#ifndef COX_PRESENCE_H
#define COX_PRESENCE_H

#include "base/map.h"
#include "sched/courtesy.h"

struct cox_sensors;

/* `root` stands for "/" in the paths of devices and counters, so that tests can record a machine.
 */
struct cox_sensors *cox_sensors_create(const char *root);
void cox_sensors_destroy(struct cox_sensors *sensors); /* accepts NULL */

/* The keys of `own` are our processes, and their descendants are added to it. What these use and
 * the terminals that they have are no sign of the owner. */
struct cox_presence cox_sensors_look(struct cox_sensors *sensors, struct cox_map *own);

#endif
