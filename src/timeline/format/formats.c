#include "timeline/format/formats.h"

#include "base/clock.h"
#include "base/mem.h"
#include "timeline/format/others.h"
#include "timeline/format/paje.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_LAG_MS = 1000 };

const struct cox_import_format *const cox_import_formats[] = {&cox_otf2_import,
                                                              &cox_xml_import,
                                                              &cox_pbs_import,
                                                              &cox_pmrep_import,
                                                              &cox_sacct_import,
                                                              &cox_paje_import,
                                                              NULL};
const struct cox_export_format *const cox_export_formats[] = {&cox_paje_export, &cox_chrome_export,
                                                              &cox_csv_export, NULL};

void cox_import_warn(struct cox_import *import, const char *fmt, ...)
{
    char message[1024];
    va_list args;
    va_start(args, fmt);
    vsnprintf(message, sizeof(message), fmt, args);
    va_end(args);
    if (import->warn)
        import->warn(import->warn_arg, message);
}

int cox_import_pace(struct cox_import *import, int64_t *since_ms, struct cox_error *err)
{
    if (cox_source_is_file(import->source))
        return 0;
    int64_t now_ms = cox_monotonic_ms();
    *since_ms = *since_ms ? *since_ms : now_ms;
    if (now_ms - *since_ms < LONGEST_LAG_MS && !cox_source_is_quiet(import->source))
        return 0;
    *since_ms = 0;
    return cox_recorder_flush(import->recorder, err);
}

static const struct cox_import_format *choose(struct cox_source *source, const char *named,
                                              struct cox_error *err)
{
    const char *name = cox_source_name(source);
    const char *head = NULL;
    size_t size = 0;
    if (cox_source_peek(source, &head, &size, err) < 0)
        return NULL;
    if (size >= 2 && (!memcmp(head, "\xff\xfe", 2) || !memcmp(head, "\xfe\xff", 2))) {
        cox_fail(err, EINVAL, "'%s' is in UTF-16", name);
        cox_error_hint(err, "pipe it through `iconv -f UTF-16 -t UTF-8`, and name the file as -");
        return NULL;
    }
    struct cox_buf known = {0};
    for (const struct cox_import_format *const *format = cox_import_formats; *format; format++) {
        if (named ? strcmp(named, (*format)->name) == 0
                  : size && (*format)->sniff(name, head, size)) {
            cox_buf_free(&known);
            return *format;
        }
        cox_buf_addf(&known, "%s%s", known.size ? ", " : "", (*format)->name);
    }
    if (named)
        cox_fail(err, EINVAL, "there is no format '%s'", named);
    else
        cox_fail(err, EINVAL, size ? "'%s' is in no format that cox knows" : "'%s' is empty", name);
    if (named || size)
        cox_error_hint(err, "--format takes %s", known.data);
    cox_buf_free(&known);
    return NULL;
}

int cox_import_run(struct cox_import *import, const char *format, struct cox_error *err)
{
    const struct cox_import_format *chosen = choose(import->source, format, err);
    if (!chosen || chosen->read(import, err) < 0 || cox_recorder_finish(import->recorder, err) < 0)
        return -1;
    const char *name = cox_source_name(import->source);
    if (cox_source_was_cut(import->source))
        cox_import_warn(import, "%s: its compressed data is cut short; what comes before is used",
                        name);
    unsigned long long halves = cox_recorder_oddities(import->recorder)[COX_ODD_UNPAIRED];
    if (halves && !import->expects_unpaired)
        cox_import_warn(import, "%s: %llu %s a start or an end, and %s left out", name, halves,
                        halves == 1 ? "link lacks" : "links lack", halves == 1 ? "is" : "are");
    return 0;
}
