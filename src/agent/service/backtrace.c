/* eu-stack:  #1  0x000055d0c2a0a1b3 relax
 *                /src/heat.c:12:5
 * gdb:       #1  0x000055d0c2a0a1b3 in relax (...) at /src/heat.c:12
 *            #2  main () from /lib/libx.so */
#include "agent/service/backtrace.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *after_word(const char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

static void add_source(struct cox_strv *frames, const char *source)
{
    const char *file = cox_path_base(source + strspn(source, " "));
    size_t length = strcspn(file, ":");
    if (file[length])
        length += 1 + strspn(file + length + 1, "0123456789");
    char **frame = &frames->items[frames->count - 1];
    char *whole = cox_strdupf("%s at %.*s", *frame, (int)length, file);
    free(*frame);
    *frame = whole;
}

static void add_frame(struct cox_strv *frames, const char *line)
{
    const char *name = after_word(line);
    if (cox_starts_with(name, "0x"))
        name = after_word(name);
    if (cox_starts_with(name, "in "))
        name = after_word(name);
    const char *end = strstr(name, " (");
    size_t length = end ? (size_t)(end - name) : strcspn(name, "@");
    cox_strv_take(frames, length ? cox_memdup(name, length) : cox_strdup("??"));
    const char *source = strstr(name, ") at ");
    if (source)
        add_source(frames, source + strlen(") at "));
}

static void drop_inside_mpi(struct cox_strv *frames)
{
    size_t outermost = 0;
    for (size_t i = 0; i < frames->count; i++) {
        const char *frame = frames->items[i];
        if (cox_starts_with(frame, "PMPI_") || cox_starts_with(frame, "MPI_"))
            outermost = i;
    }
    for (; outermost; outermost--)
        cox_strv_remove(frames, 0);
    char *call = frames->count ? frames->items[0] : NULL;
    if (call && cox_starts_with(call, "PMPI_"))
        memmove(call, call + 1, strlen(call));
    if (call && cox_starts_with(call, "MPI_"))
        call[strcspn(call, " ")] = '\0';
}

void cox_backtrace_parse(const char *output, struct cox_strv *frames)
{
    char *copy = cox_strdup(output);
    char *rest = copy;
    bool after_frame = false;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        bool is_frame = line[0] == '#' && isdigit((unsigned char)line[1]);
        if (is_frame)
            add_frame(frames, line);
        else if (after_frame && cox_starts_with(line, "    "))
            add_source(frames, line);
        after_frame = is_frame;
    }
    free(copy);
    drop_inside_mpi(frames);
}
