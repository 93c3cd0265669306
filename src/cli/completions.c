/* Completion scripts. Each shell gets the commands and their options, and file names otherwise.
 * None of them runs cox, so pressing Tab never starts a server. */
#include "cli/help.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static int first_word_length(const struct cox_command *command)
{
    return (int)strcspn(command->name, " ");
}

static const char *second_word(const struct cox_command *command)
{
    const char *blank = strchr(command->name, ' ');
    return blank ? blank + 1 : NULL;
}

/* False for all but the first of the commands that share a first word. */
static bool brings_new_word(size_t index)
{
    const struct cox_command *command = cox_command_at(index);
    int length = first_word_length(command);
    return index == 0 || first_word_length(cox_command_at(index - 1)) != length ||
           strncmp(cox_command_at(index - 1)->name, command->name, (size_t)length) != 0;
}

static void print_first_words(void)
{
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        if (brings_new_word(i))
            printf("%s%.*s", i ? " " : "", first_word_length(command), command->name);
    }
}

static void print_option_words(const struct cox_command *command)
{
    const struct cox_option *option = NULL;
    for (size_t i = 0; (option = cox_command_option(command, i)); i++)
        printf("%s--%s", i ? " " : "", option->name);
}

/* A function that bash and zsh both read. From the words before the cursor, it sets `commands`
 * and `flags` to what may come next. */
static void print_chooser(void)
{
    fputs("_cox_choose() {\n    case \"$*\" in\n    '' | help) commands='", stdout);
    print_first_words();
    puts("' ;;");
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        if (second_word(command) && brings_new_word(i)) {
            printf("    %.*s) commands='%s", first_word_length(command), command->name,
                   second_word(command));
            /* The word may be a command by itself too, which then comes last. */
            for (size_t j = i + 1; cox_command_at(j) && !brings_new_word(j); j++) {
                const char *word = second_word(cox_command_at(j));
                printf(word ? " %s" : "' flags='%s", word ? word : "");
                if (!word)
                    print_option_words(cox_command_at(j));
            }
            puts("' ;;");
        }
        if (cox_streq(command->name, "help"))
            continue;
        printf("    '%s' | '%s '*) flags='", command->name, command->name);
        print_option_words(command);
        puts("' ;;");
    }
    puts("    esac\n}\n");
}

static void print_bash(void)
{
    puts("# bash completion for cox\n");
    print_chooser();
    puts("_cox() {\n"
         "    local commands='' flags='' word=${COMP_WORDS[COMP_CWORD]}\n"
         "    _cox_choose \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"\n"
         "    [[ $word == -* ]] && commands=$flags\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$commands\" -- \"$word\")\n"
         "}\n\n"
         "complete -o bashdefault -o default -F _cox cox");
}

static void print_zsh(void)
{
    puts("#compdef cox\n");
    print_chooser();
    puts("_cox() {\n"
         "    local commands='' flags=''\n"
         "    _cox_choose \"${(@)words[2,CURRENT-1]}\"\n"
         "    [[ $PREFIX == -* ]] && commands=$flags\n"
         "    if [[ -n $commands ]]; then compadd -- ${=commands}; else _files; fi\n"
         "}\n\n"
         "if [[ $funcstack[1] == _cox ]]; then _cox \"$@\"; else compdef _cox cox; fi");
}

static void print_fish_description(const char *text)
{
    fputs(" -d '", stdout);
    for (; *text; text++)
        printf("%s%c", *text == '\'' || *text == '\\' ? "\\" : "", *text);
    puts("'");
}

static void print_fish_options(const struct cox_command *command)
{
    const struct cox_option *option = NULL;
    for (size_t i = 0; (option = cox_command_option(command, i)); i++) {
        printf("complete -c cox -n '__cox_typed \"%s( .*)?\"' -l %s", command->name, option->name);
        if (option->letter)
            printf(" -s %c", option->letter);
        fputs(option->value ? " -r" : "", stdout);
        print_fish_description(option->help);
    }
}

static void print_fish(void)
{
    puts("# fish completion for cox\n\n"
         "function __cox_typed -a pattern\n"
         "    set -l words (commandline -opc)\n"
         "    set -e words[1]\n"
         "    string match -qr -- \"^$pattern\\$\" \"$words\"\n"
         "end\n");
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        int length = first_word_length(command);
        if (brings_new_word(i))
            printf("complete -c cox -f -n '__cox_typed \"(help)?\"' -a %.*s%s", length,
                   command->name, second_word(command) ? "\n" : "");
        if (second_word(command))
            printf("complete -c cox -f -n '__cox_typed %.*s' -a %s", length, command->name,
                   second_word(command));
        if (brings_new_word(i) || second_word(command))
            print_fish_description(command->summary);
        print_fish_options(command);
    }
}

bool cox_completions_print(const char *shell)
{
    if (cox_streq(shell, "bash"))
        print_bash();
    else if (cox_streq(shell, "zsh"))
        print_zsh();
    else if (cox_streq(shell, "fish"))
        print_fish();
    else
        return false;
    return true;
}
