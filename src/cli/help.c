#include "cli/help.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/terminal.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

enum { NAME_COLUMN = 17, OPTION_COLUMN = 30, NARROWEST = 60, WIDEST = 100 };

const char cox_tagline[] = "run parallel jobs, watch them and reach into them";

/* Print from column `indent`, where the cursor is, and end the line. */
static void print_wrapped(const char *text, size_t indent)
{
    struct cox_terminal_size size;
    cox_terminal_size(STDOUT_FILENO, &size);
    size_t width = COX_MIN(COX_MAX(size.columns, (unsigned)NARROWEST), (unsigned)WIDEST);
    for (size_t column = indent; *text;) {
        size_t length = strcspn(text, " \n");
        if (column > indent && column + 1 + length >= width) {
            printf("\n%*s", (int)indent, "");
            column = indent;
        }
        column += (size_t)printf("%s%.*s", column > indent ? " " : "", (int)length, text);
        text += length;
        if (*text == '\n') {
            printf("\n\n%*s", (int)indent, "");
            column = indent;
        }
        text += *text != '\0';
    }
    putchar('\n');
}

void cox_help_paragraph(const char *text)
{
    print_wrapped(text, 0);
}

static void print_heading(const char *text)
{
    putchar('\n');
    cox_print_text(stdout, COX_BOLD, text);
    putchar('\n');
}

static void print_entry(const char *term, const char *meaning, size_t column)
{
    size_t used = (size_t)printf("  %s", term);
    if (used + 2 > column) {
        putchar('\n');
        used = 0;
    }
    printf("%*s", (int)(column - used), "");
    print_wrapped(meaning, column);
}

static void print_options(const struct cox_command *command)
{
    const char *heading = NULL;
    const struct cox_option *option = NULL;
    for (size_t i = 0; (option = cox_command_option(command, i)); i++) {
        const char *group = option->group ? option->group : i ? "Other options" : "Options";
        if (!cox_streq(group, heading) && (option->group || !cox_streq(heading, "Options"))) {
            heading = group;
            print_heading(heading);
        }
        struct cox_buf term = {0};
        if (option->letter)
            cox_buf_addf(&term, "-%c, ", option->letter);
        cox_buf_addf(&term, "%s--%s", option->letter ? "" : "    ", option->name);
        if (option->value)
            cox_buf_addf(&term, " %s", option->value);
        print_entry(term.data, option->help, OPTION_COLUMN);
        cox_buf_free(&term);
    }
}

static void print_examples(const char *lines)
{
    print_heading(strchr(lines, '\n') ? "Examples" : "Example");
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        printf("  %.*s\n", (int)length, lines);
        lines += length + (lines[length] != '\0');
    }
}

void cox_help_print(const struct cox_command *command)
{
    cox_print_text(stdout, COX_BOLD, "Usage:");
    printf(" cox %s [OPTIONS]%s%s\n\n", command->name, command->usage ? " " : "",
           command->usage ? command->usage : "");
    printf("%c%s.\n", toupper((unsigned char)*command->summary), command->summary + 1);
    if (command->description) {
        putchar('\n');
        print_wrapped(command->description, 0);
    }
    print_options(command);
    print_examples(command->example);
}

static void print_overview(void)
{
    printf("Coxswain: %s.\n\n", cox_tagline);
    cox_print_text(stdout, COX_BOLD, "Usage:");
    puts(" cox COMMAND [OPTIONS] [ARG...]");
    const char *group = NULL;
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        if (!cox_streq(group, command->group))
            print_heading(command->group);
        group = command->group;
        print_entry(command->name, command->summary, NAME_COLUMN);
    }
    putchar('\n');
    print_wrapped("A JOB is an id (7), one of its tasks (7.3), a name, or `last`. `cox COMMAND "
                  "--help` explains one command.",
                  0);
    print_examples("cox run -n 4 ./solver wing.cfg\n"
                   "cox submit --sweep points.csv ./model --reynolds {re}\n"
                   "cox logs -f last");
}

/* The commands that begin with `word`, such as "server". False if there are none. */
static bool print_family(const char *word)
{
    struct cox_buf examples = {0};
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        if (!cox_command_under(command, word))
            continue;
        if (!examples.size)
            printf("Usage: cox %s COMMAND [OPTIONS]\n\n", word);
        print_entry(command->name, command->summary, NAME_COLUMN);
        cox_buf_addf(&examples, "%s\n", command->example);
    }
    bool found = examples.size > 0;
    if (found)
        print_examples(examples.data);
    cox_buf_free(&examples);
    return found;
}

static int help(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client, (void)err;
    bool manual = cox_args_flag(args, "man");
    size_t used = 0;
    const struct cox_command *command = cox_command_find(args->words, args->word_count, &used);
    if (args->word_count && !command) {
        if (!manual && args->word_count == 1 && print_family(args->words[0]))
            return 0;
        return cox_command_unknown(args->words, args->word_count);
    }
    if (manual)
        cox_manual_print(command);
    else if (command)
        cox_help_print(command);
    else
        print_overview();
    return 0;
}

static int completions(struct cox_client *client, const struct cox_args *args,
                       struct cox_error *err)
{
    (void)client, (void)err;
    if (cox_completions_print(args->words[0]))
        return 0;
    return cox_usage_error(args, "there are completions for bash, zsh and fish, but not for '%s'",
                           args->words[0]);
}

static int version(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client, (void)err;
    puts(cox_args_flag(args, "json") ? "{\"version\": \"" COX_VERSION "\"}" : "cox " COX_VERSION);
    return 0;
}

const struct cox_command cox_help_commands[] = {
    {
        .name = "help",
        .group = "Getting help",
        .summary = "explain a command",
        .usage = "[COMMAND]",
        .options = (const struct cox_option[]){{.name = "man", .help = "print a manual page"}, {0}},
        .example = "cox help submit\ncox help --man | man -l -",
        .max_words = 2,
        .offline = true,
        .run = help,
    },
    {
        .name = "completions",
        .group = "Getting help",
        .summary = "print a script that lets your shell complete commands",
        .usage = "bash|zsh|fish",
        .example = "source <(cox completions bash)",
        .min_words = 1,
        .max_words = 1,
        .offline = true,
        .run = completions,
    },
    {
        .name = "version",
        .group = "Getting help",
        .summary = "print the version",
        .example = "cox version",
        .json = true,
        .offline = true,
        .run = version,
    },
    {0},
};
