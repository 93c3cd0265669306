#include "cli/fanout/commands.h"

#define GROUP "On many hosts at once"

/* clang-format off */
#define SHARED_OPTIONS                                                                             \
    {.name = "nodelist", .letter = 'w', .value = "HOSTS", .repeats = true,                         \
     .help = "these hosts, such as node[01-16,20]"},                                               \
    {.name = "pool", .letter = 'p', .value = "POOL", .help = "every host of this pool"},           \
    {.name = "all", .letter = 'a', .help = "every host but the volunteers"},                       \
    {.name = "exclude", .letter = 'x', .value = "HOSTS", .repeats = true, .help = "but not these"},\
    {.name = "constraint", .letter = 'C', .value = "LABELS",                                       \
     .help = "and only those with these labels, such as switch=s1"},                               \
    {.name = "timeout", .letter = 't', .value = "TIME",                                            \
     .help = "give up after so many seconds, or 5m, 2h..."},                                       \
    {.name = "tree", .value = "SHAPE",                                                             \
     .help = "auto, flat, binomial or N-ary, in place of the pool's"}
/* clang-format on */

static const struct cox_option exec_options[] = {
    SHARED_OPTIONS,
    {.name = "fold", .letter = 'b', .help = "print equal answers once, under their hosts"},
    {.name = "no-prefix", .help = "do not put the host's name before each line"},
    {.name = "no-stdin", .letter = 'n', .help = "leave standard input alone"},
    {0}};

static const struct cox_option copy_options[] = {
    SHARED_OPTIONS,
    {.name = "gather", .help = "copy from each host, to DEST/HOST/ here"},
    {.name = "recursive", .letter = 'r', .help = "copy what is in a directory; the default"},
    {0}};

const struct cox_command cox_fanout_commands[] = {
    {.name = "exec",
     .group = GROUP,
     .summary = "run a command on each of some hosts, at once",
     .usage = "COMMAND...",
     .description =
         "The words are joined by spaces and given to /bin/sh in each host's home, as ssh does. "
         "The command is not a job: it takes no slots, and ends when this does.\n"
         "Each line of output starts with its host. Standard input goes to every host, unless it "
         "is a terminal. The exit code is 1 if any host fails or gives no answer.",
     .options = exec_options,
     .example = "cox exec -w 'node[01-32]' -b uname -r\n"
                "cox exec -p lab -t 10 'df -h /tmp | tail -1'\n"
                "cox exec -p lab bash < setup.sh",
     .min_words = 1,
     .max_words = COX_ANY_COUNT,
     .json = true,
     .options_first = true,
     .run = cox_command_exec},
    {.name = "copy",
     .group = GROUP,
     .summary = "copy files to some hosts, or gather files from them",
     .usage = "SOURCE... DEST",
     .description =
         "As with cp, sources go into DEST if that is a directory or ends in a slash, and "
         "otherwise the one source becomes DEST. A relative path on a host starts at its home.\n"
         "Each file is checked on arrival, keeps its mode and time, and replaces the old one in "
         "one step. The exit code is 1 if any host fails.",
     .options = copy_options,
     .example = "cox copy -w 'node[01-32]' mesh.dat /tmp/\n"
                "cox copy -p lab --gather '/var/log/*.log' logs",
     .min_words = 2,
     .max_words = COX_ANY_COUNT,
     .json = true,
     .run = cox_command_copy},
    {0}};
