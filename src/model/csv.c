#include "model/csv.h"

#include <errno.h>
#include <string.h>

static bool is_padding(const struct cox_csv *csv, char byte)
{
    return byte == ' ' || (byte == '\t' && csv->delimiter != '\t');
}

static bool ends_cell(const struct cox_csv *csv, char byte)
{
    return byte == csv->delimiter || byte == '\n' || !byte ||
           (csv->delimiter == ' ' && byte == '\t');
}

static void skip_padding(struct cox_csv *csv)
{
    while (is_padding(csv, *csv->at))
        csv->at++;
}

static int read_quoted(struct cox_csv *csv, struct cox_buf *cells, struct cox_error *err)
{
    bool closed = false;
    for (csv->at++; *csv->at && cells->size <= COX_MAX_ROW_BYTES; csv->at++) {
        closed = *csv->at == '"' && *++csv->at != '"';
        if (closed)
            break;
        csv->line += *csv->at == '\n';
        cox_buf_add_char(cells, *csv->at);
    }
    if (csv->delimiter != ' ')
        skip_padding(csv);
    if (closed && ends_cell(csv, *csv->at))
        return 0;
    if (closed)
        cox_fail(err, EINVAL, "text follows a closing quote");
    else if (*csv->at)
        cox_fail(err, E2BIG, "a quote is not closed within the row's limit of %d bytes",
                 COX_MAX_ROW_BYTES);
    else
        cox_fail(err, EINVAL, "a quote is never closed");
    return cox_error_hint(err, "put the whole value in quotes, and write a quote inside it twice");
}

static void read_plain(struct cox_csv *csv, struct cox_buf *cells)
{
    const char *start = csv->at;
    while (!ends_cell(csv, *csv->at) && csv->at - start <= COX_MAX_ROW_BYTES)
        csv->at++;
    const char *end = csv->at;
    while (end > start && is_padding(csv, end[-1]) && ends_cell(csv, *csv->at))
        end--;
    cox_buf_add(cells, start, (size_t)(end - start));
}

static int read_record(struct cox_csv *csv, struct cox_record *record, struct cox_error *err)
{
    cox_buf_truncate(&record->cells, 0);
    record->count = record->filled = 0;
    record->line = csv->line;
    for (;; csv->at++) {
        size_t start = record->cells.size;
        skip_padding(csv);
        if (*csv->at != '"')
            read_plain(csv, &record->cells);
        else if (read_quoted(csv, &record->cells, err) < 0)
            return -1;
        if (record->cells.size > COX_MAX_ROW_BYTES)
            return cox_fail(err, E2BIG, "the row is over the limit of %d bytes", COX_MAX_ROW_BYTES);
        record->count++;
        if (record->cells.size > start)
            record->filled = record->count;
        cox_buf_add_char(&record->cells, '\0');
        if (*csv->at == '\n' || !*csv->at)
            break;
    }
    csv->at += *csv->at == '\n';
    csv->line++;
    return 0;
}

int cox_csv_next(struct cox_csv *csv, struct cox_record *record, struct cox_error *err)
{
    while (*csv->at) {
        if (read_record(csv, record, err) < 0)
            return -1;
        if (record->filled)
            return 1;
    }
    return 0;
}
