/* tool_text.h - readings in what probes and PCP's tools print. */
#ifndef COX_TOOL_TEXT_H
#define COX_TOOL_TEXT_H

#include "agent/sample/gauges.h"

/* Lines of NUMBER or KEY NUMBER, which give the metrics PROBE and PROBE.KEY. The good lines are
 * given even if there is a bad one, which is the error. */
int cox_probe_parse(const char *probe, const char *unit, const char *text,
                    struct cox_reading_sink sink, struct cox_error *err);

/* From `pminfo -d`: an object with the unit in which pmrep gives each metric that is a number. */
json_t *cox_pcp_parse_units(const char *text);
/* From the first line of `pmrep -o csv`: the name and then the unit of each column but the time. */
void cox_pcp_parse_heading(const char *line, const json_t *units, struct cox_strv *columns);
void cox_pcp_parse_row(const char *line, const struct cox_strv *columns,
                       struct cox_reading_sink sink);

#endif
