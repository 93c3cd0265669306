#include "cli/trace/commands.h"

#define GROUP "Timelines"

/* clang-format off */
#define SOURCE_OPTIONS                                                                             \
    {.name = "from", .value = "TIME", .help = "leave out what ends before this"},                  \
    {.name = "to", .value = "TIME", .help = "leave out what starts after this"},                   \
    {.name = "input-format", .value = "NAME", .help = "what a file is, if its first lines do not say"}
/* clang-format on */

static const struct cox_option dump_options[] = {
    SOURCE_OPTIONS,
    {.name = "start", .letter = 's', .value = "TIME", .help = "the same as --from"},
    {.name = "end", .letter = 'e', .value = "TIME", .help = "the same as --to"},
    {.name = "stop-at",
     .letter = 'a',
     .value = "TIME",
     .help = "end the trace, and all in it, there"},
    {.name = "float-precision", .letter = 'l', .value = "N", .help = "print N decimals, not 6"},
    {.name = "user-defined", .letter = 'u', .help = "add user-defined fields to each row"},
    {.name = "no-imbrication", .letter = 'i', .help = "turn nested states into consecutive ones"},
    {.name = "header", .letter = 'h', .help = "name the columns first"},
    {.name = "quiet", .letter = 'q', .help = "only check the trace"},
    {.name = "ignore-incomplete-links", .letter = 'z', .help = "do not warn of half links"},
    {.name = "container", .letter = 'c', .help = "print the tree of containers instead"},
    {.name = "dot", .letter = 'd', .help = "print the tree of types instead, for Graphviz"},
    {.name = "type-hierarchy", .value = "FILE", .help = "also write a table of the types"},
    {.name = "entity-hierarchy", .value = "FILE", .help = "also write a table of the containers"},
    {.name = "no-strict", .letter = 'n', .help = "accept old field names; always so"},
    {.name = "out-of-core", .letter = 'o', .help = "print rows as they complete; always so"},
    {0}};

static const struct cox_option export_options[] = {
    SOURCE_OPTIONS,
    {.name = "output", .letter = 'o', .value = "FILE", .help = "write this, not standard output"},
    {.name = "format", .value = "NAME", .help = "paje, chrome or csv; by default, as FILE ends"},
    {0}};

static const struct cox_option import_options[] = {
    SOURCE_OPTIONS,
    {.name = "output", .letter = 'o', .value = "STORE", .help = "the store to write"},
    {0}};

const struct cox_command cox_trace_commands[] = {
    {.name = "trace dump",
     .group = GROUP,
     .summary = "print a timeline's states, variables, events and links as rows",
     .usage = "[SOURCE]",
     .description = "The rows and the options are those of pj_dump. SOURCE is a trace, a store, a "
                    "job or `hosts`, and by default standard input.",
     .options = dump_options,
     .example = "cox trace dump run.paje.gz | grep ^State\ncox trace dump -u -l 9 run.cox",
     .max_words = 1,
     .offline = true,
     .run = cox_command_trace_dump},
    {.name = "trace export",
     .group = GROUP,
     .summary = "write a timeline for another tool",
     .usage = "SOURCE",
     .options = export_options,
     .example = "cox trace export run.cox -o run.paje",
     .min_words = 1,
     .max_words = 1,
     .offline = true,
     .run = cox_command_trace_export},
    {.name = "trace import",
     .group = GROUP,
     .summary = "make a store of a trace, for quick views and queries",
     .usage = "FILE -o STORE",
     .description = "FILE may be compressed by gzip or zstd, or be - for standard input. The store "
                    "of a pipe can be read while it is written.",
     .options = import_options,
     .example = "cox trace import run.paje.gz -o run.cox",
     .min_words = 1,
     .max_words = 1,
     .offline = true,
     .run = cox_command_trace_import},
    {0}};
