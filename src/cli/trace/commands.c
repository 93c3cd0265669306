#include "cli/trace/commands.h"

#define GROUP "Timelines"

/* clang-format off */
#define SOURCE_OPTIONS                                                                             \
    {.name = "from", .value = "TIME", .help = "cut off what is earlier: 1.5, 2h, a date, 7d ago"}, \
    {.name = "to", .value = "TIME", .help = "cut off what is later"},                              \
    {.name = "filter", .value = "SPEC", .help = "apply a filter; repeat it for a chain"},          \
    {.name = "input-format", .value = "NAME", .help = "what a file is, if its first lines do not say"}
/* clang-format on */

#define ABOUT_SOURCES                                                                              \
    "SOURCE is a trace or a store, which may be compressed; - for standard input; a job; or "      \
    "`hosts`.\nA SPEC is `select|hide container|type|value PATTERN...`, `window from T to T`, "    \
    "`group by TYPE`, `sum|mean|min|max FORMULA by TYPE as NAME`, `count where FORMULA by TYPE "   \
    "as NAME`, `derive NAME = FORMULA` or `pipe PROGRAM ARG...`."

static const struct cox_option dump_options[] = {
    SOURCE_OPTIONS,
    {.name = "start",
     .letter = 's',
     .value = "TIME",
     .help = "leave out rows that end before this"},
    {.name = "end", .letter = 'e', .value = "TIME", .help = "leave out rows that start after this"},
    {.name = "stop-at", .letter = 'a', .value = "TIME", .help = "the same as --to"},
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

static const struct cox_option stats_options[] = {
    SOURCE_OPTIONS,
    {.name = "by", .value = "TYPE", .help = "rows for each container of a type, or `container`"},
    {.name = "all", .help = "show every row, not only the largest"},
    {.name = "csv", .help = "print every row as CSV"},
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
     .description = "The rows and the options are those of pj_dump, and by default it reads "
                    "standard input. " ABOUT_SOURCES,
     .options = dump_options,
     .example = "cox trace dump run.paje.gz | grep ^State\ncox trace dump -u -l 9 run.cox\n"
                "cox trace dump hosts --from '1h ago' --filter 'sum network.out by switch'\n"
                "cox trace dump pbs.log --filter 'count where pbs-task != nobody by cluster'",
     .max_words = 1,
     .offline = true,
     .run = cox_command_trace_dump},
    {.name = "trace stats",
     .group = GROUP,
     .summary = "say where the time went, and how evenly",
     .usage = "SOURCE",
     .description =
         "Exclusive time leaves out the states within a state, and SHARE is that time "
         "over the containers' lives. IMBALANCE is how far the container with the most "
         "is above the mean. In an MPI job, the time in no state is computation.\n" ABOUT_SOURCES,
     .options = stats_options,
     .example = "cox trace stats last\ncox trace stats run.paje --from 2 --to 5 --by container\n"
                "cox trace stats hosts --from '7d ago' --filter 'select container node07'",
     .min_words = 1,
     .max_words = 1,
     .json = true,
     .offline = true,
     .run = cox_command_trace_stats},
    {.name = "trace export",
     .group = GROUP,
     .summary = "write a timeline for another tool",
     .usage = "SOURCE",
     .description = ABOUT_SOURCES,
     .options = export_options,
     .example = "cox trace export run.cox -o run.paje\n"
                "cox trace export 7 --filter 'group by host' -o hosts.json",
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
