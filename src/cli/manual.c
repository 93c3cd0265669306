/* Manual pages, in the man macros of roff. */
#include "cli/help.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

/* Text as it is: what roff would take for a request, an escape or typography is spelled out. */
static void print_roff(const char *text, const char *line_break)
{
    for (bool line_start = true; *text; line_start = *text++ == '\n') {
        if (line_start && *text == '.')
            fputs("\\&", stdout);
        if (*text == '\n')
            fputs(line_break, stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else if (*text == '`')
            fputs("\\(ga", stdout);
        else
            putchar(*text);
    }
}

static void print_paragraphs(const char *text)
{
    puts(".PP");
    print_roff(text, "\n.PP\n");
    putchar('\n');
}

static void print_synopsis(const struct cox_command *command)
{
    printf("\\fBcox %s\\fR [OPTIONS] ", command->name);
    print_roff(command->usage ? command->usage : "", " ");
    putchar('\n');
}

static void print_description(const struct cox_command *command)
{
    printf(".PP\n%c", toupper((unsigned char)*command->summary));
    print_roff(command->summary + 1, " ");
    puts(".");
    if (command->description)
        print_paragraphs(command->description);
}

static void print_option(const struct cox_option *option)
{
    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    fputs("\\fB\\-\\-", stdout);
    print_roff(option->name, " ");
    fputs(option->value ? "\\fR \\fI" : "", stdout);
    print_roff(option->value ? option->value : "", " ");
    puts("\\fR");
    print_roff(option->help, " ");
    putchar('\n');
}

static void print_examples(const struct cox_command *command)
{
    puts(".PP\n.RS 4\n.nf");
    print_roff(command->example, "\n");
    puts("\n.fi\n.RE");
}

static void print_page(const struct cox_command *command)
{
    fputs(".TH COX-", stdout);
    for (const char *c = command->name; *c; c++)
        putchar(*c == ' ' ? '-' : toupper((unsigned char)*c));
    fputs(" 1 \"\" \"Coxswain " COX_VERSION "\" \"Coxswain manual\"\n.SH NAME\ncox-", stdout);
    for (const char *c = command->name; *c; c++)
        putchar(*c == ' ' ? '-' : *c);
    fputs(" \\- ", stdout);
    print_roff(command->summary, " ");
    puts("\n.SH SYNOPSIS");
    print_synopsis(command);
    puts(".SH DESCRIPTION");
    print_description(command);
    puts(".SH OPTIONS");
    const struct cox_option *option = NULL;
    for (size_t i = 0; (option = cox_command_option(command, i)); i++)
        print_option(option);
    puts(".SH EXAMPLES");
    print_examples(command);
    puts(".SH SEE ALSO\n\\fBcox\\fR(1)");
}

static void print_commands(void)
{
    puts(".SH COMMANDS");
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        printf(".SS cox %s\n", command->name);
        print_synopsis(command);
        print_description(command);
        if (command->job_options)
            print_paragraphs("It takes the job options below.");
        for (const struct cox_option *option = command->options; option && option->name; option++)
            print_option(option);
        print_examples(command);
    }
}

static void print_job_options(void)
{
    puts(".SH JOB OPTIONS");
    const char *group = NULL;
    for (const struct cox_option *option = cox_job_options; option->name; option++) {
        if (option->group && !cox_streq(option->group, group))
            printf(".SS %s\n", option->group);
        group = option->group;
        print_option(option);
    }
}

static void print_environment(void)
{
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B COX_HOME\nThe directory of the state and of cox.ini. By default they are in\n"
         "$XDG_STATE_HOME/cox and $XDG_CONFIG_HOME/cox.\n"
         ".TP\n.B COX_RUNTIME_DIR\nA short, local directory for sockets; /tmp by default.\n"
         ".TP\n.B NO_COLOR\nTurns colour off.\n"
         ".PP\nA rank sees COX_JOB, COX_TASK, COX_RANK, COX_RANKS and COX_HOST.");
}

void cox_manual_print(const struct cox_command *command)
{
    if (command) {
        print_page(command);
        return;
    }
    printf(".TH COX 1 \"\" \"Coxswain " COX_VERSION "\" \"Coxswain manual\"\n"
           ".SH NAME\ncox \\- %s\n"
           ".SH SYNOPSIS\n\\fBcox\\fR COMMAND [OPTIONS] [ARG...]\n.SH DESCRIPTION\n",
           cox_tagline);
    print_paragraphs(
        "Coxswain runs sequential programs, MPI programs and sweeps, and gives one live handle on "
        "each. It needs no root and no set-up: its server starts on first use.\n"
        "A JOB is an id (7), one of its tasks (7.3), a name, or `last`. 7:out/a.dat is a file in "
        "its working directory. Commands that report take --json.");
    print_commands();
    print_job_options();
    print_environment();
    puts(".SH EXIT STATUS");
    print_paragraphs("`cox run` and `cox wait` exit with the job's code: 128+N for signal N, 124 "
                     "for a time limit, and 125 for a refusal or a failure of their own. Other "
                     "commands exit 0, 1 for a failure, and 2 for wrong usage.");
}
