/* others.h - the formats besides Pajé's; docs/trace-formats.md. */
#ifndef COX_OTHERS_H
#define COX_OTHERS_H

#include "timeline/format/formats.h"

extern const struct cox_import_format cox_xml_import, cox_pbs_import, cox_sacct_import,
    cox_pmrep_import, cox_otf2_import;
extern const struct cox_export_format cox_chrome_export, cox_csv_export;

#endif
