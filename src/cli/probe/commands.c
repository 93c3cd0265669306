#include "cli/probe/commands.h"

#define GROUP "Reaching into a job"

static const struct cox_option ls_options[] = {
    {.name = "names", .help = "print only the names, one on each line"},
    {.name = "long", .letter = 'l', .help = "print modes, sizes and times too; the default"},
    {0}};

static const struct cox_option rm_options[] = {
    {.name = "recursive", .letter = 'r', .help = "remove a directory with all that is in it"}, {0}};

static const struct cox_option probe_options[] = {
    {.name = "status", .help = "print the job's state"},
    {.name = "host", .help = "print where it runs"},
    {.name = "pwd", .help = "print its working directory, or where --chdir has led"},
    {.name = "list", .help = "list the files there"},
    {.name = "stat", .value = "FILE", .help = "print a file's size, mode and time"},
    {.name = "get", .value = "FILE", .help = "copy a file or directory from there to here"},
    {.name = "put", .value = "FILE", .help = "copy a file or directory from here to there"},
    {.name = "delete", .value = "FILE", .help = "remove a file"},
    {.name = "chdir", .value = "DIR", .help = "do the later operations there; the job stays put"},
    {.name = "signal", .value = "SIGNAL", .help = "send the job a signal, such as USR1"},
    {.name = "renice", .value = "N", .help = "change its priority"},
    {.name = "kill", .help = "cancel it; nothing is done after this"},
    {0}};

static const struct cox_option plot_options[] = {
    {.name = "x", .letter = 'x', .value = "COLUMN", .help = "the horizontal axis; 0 is the row"},
    {.name = "y",
     .letter = 'y',
     .value = "COLUMN",
     .repeats = true,
     .help = "what to draw; repeat it or use commas for several"},
    {.name = "log", .help = "use a logarithmic vertical axis"},
    {.name = "follow", .letter = 'f', .help = "draw again as the file grows, until the job ends"},
    {0}};

static const struct cox_option shell_options[] = {
    {.name = "rank", .value = "R", .help = "the rank to stand beside; the first by default"}, {0}};

const struct cox_command cox_probe_commands[] = {
    {.name = "ls",
     .group = GROUP,
     .summary = "list a job's files",
     .usage = "JOB[:PATH]",
     .description = "Paths are relative to the job's working directory and cannot leave it.",
     .options = ls_options,
     .example = "cox ls 7:\ncox ls last:out --names",
     .min_words = 1,
     .max_words = 1,
     .json = true,
     .run = cox_command_ls},
    {.name = "stat",
     .group = GROUP,
     .summary = "show a file's size, mode and time",
     .usage = "JOB:PATH",
     .example = "cox stat 7:residual.log",
     .min_words = 1,
     .max_words = 1,
     .json = true,
     .run = cox_command_stat},
    {.name = "get",
     .group = GROUP,
     .summary = "copy a file or directory from a job",
     .usage = "JOB:PATH [DEST|-]",
     .description = "A file gets its name only once it is whole. After an interruption, the same "
                    "command goes on from where it stopped.\n"
                    "With - a file goes to standard output, and a directory as a tar file.",
     .example = "cox get 7:slice_0400.vtk\ncox get 7:out results\ncox get 7:run.log - | tail",
     .min_words = 1,
     .max_words = 2,
     .run = cox_command_get},
    {.name = "put",
     .group = GROUP,
     .summary = "copy files or directories to a job",
     .usage = "SOURCE... JOB:PATH",
     .description = "Each file is replaced in one step, so the program never reads half of it. "
                    "Missing directories are made. A SOURCE of - is standard input.",
     .example = "cox put wing.cfg 7:\necho stop | cox put - 7:control",
     .min_words = 2,
     .max_words = COX_ANY_COUNT,
     .run = cox_command_put},
    {.name = "rm",
     .group = GROUP,
     .summary = "remove a job's files",
     .usage = "JOB:PATH...",
     .options = rm_options,
     .example = "cox rm 7:core\ncox rm -r 7:old_checkpoints",
     .min_words = 1,
     .max_words = COX_ANY_COUNT,
     .run = cox_command_rm},
    {.name = "probe",
     .group = GROUP,
     .summary = "do several things to a job, in order",
     .usage = "JOB",
     .description = "Operations are done in the order given, and may be repeated. The first that "
                    "fails ends the command. With none, it is --status --host --pwd.",
     .options = probe_options,
     .example = "cox probe 7 --status --host --list\n"
                "cox probe 7 --put wing.cfg --signal USR1\n"
                "cox probe 7 --chdir out --get checkpoint.dat --kill",
     .min_words = 1,
     .max_words = 1,
     .json = true,
     .run = cox_command_probe},
    {.name = "archive",
     .group = GROUP,
     .summary = "pack a job's files, output and record",
     .usage = "JOB [FILE.tar.zst|-]",
     .description = "The archive holds the working directory, or only the --out files if the job "
                    "named any, all output, and job.json and tasks.csv, which say what ran where. "
                    "Unpack it with `tar -xf`.",
     .example = "cox wait 7 && cox archive 7 sweep.tar.zst",
     .min_words = 1,
     .max_words = 2,
     .run = cox_command_archive},
    {.name = "plot",
     .group = GROUP,
     .summary = "draw columns of a job's file or output",
     .usage = "JOB[:FILE]",
     .description = "With no FILE it draws what the job prints. A COLUMN is a name from the "
                    "header, or a number from 1. By default the other "
                    "columns are drawn against the first. Tables with blanks, commas, semicolons "
                    "or tabs are read, and so are lines such as `step=3 residual=1e-4`. Other "
                    "text and a half-written last line are passed over.",
     .options = plot_options,
     .example =
         "cox plot 7:residual.log --x 1 --y 4 --log\ncox plot -f last:train.csv --y loss,error",
     .min_words = 1,
     .max_words = 1,
     .json = true,
     .run = cox_command_plot},
    {.name = "shell",
     .group = GROUP,
     .summary = "open a shell beside a rank",
     .usage = "JOB [-- COMMAND [ARG...]]",
     .description = "The shell has the rank's directory, environment and CPUs; for a finished job, "
                    "the job's. It exits with the code of the shell or COMMAND, and all that was "
                    "started in it ends with it.",
     .options = shell_options,
     .example = "cox shell 7 --rank 2\ncox shell 7 -- du -sh .",
     .min_words = 1,
     .max_words = COX_ANY_COUNT,
     .run = cox_command_shell},
    {.name = "stack",
     .group = GROUP,
     .summary = "show where a job's ranks are",
     .usage = "JOB",
     .description = "Each rank is stopped for a moment while eu-stack or gdb reads the stack of "
                    "its main thread. Ranks in the same place are shown once.",
     .example = "cox stack 7",
     .min_words = 1,
     .max_words = 1,
     .json = true,
     .run = cox_command_stack},
    {0}};
