/* We start the interpreter ourselves, so neither an execute bit nor a noexec mount matters. */
#include "keeper/saved_script.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "keeper/spawn.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char blanks[] = " \t";

/* As the kernel reads a #! line: a program, and all the rest as one argument. */
static void add_interpreter(const char *script, struct cox_strv *argv)
{
    const char *line = cox_starts_with(script, "#!") ? script + 2 : "";
    line += strspn(line, blanks);
    size_t length = strcspn(line, " \t\n");
    cox_strv_take(argv, length ? cox_memdup(line, length) : cox_strdup("/bin/sh"));
    line += length + strspn(line + length, blanks);
    length = strcspn(line, "\n");
    while (length && strchr(blanks, line[length - 1]))
        length--;
    if (length)
        cox_strv_take(argv, cox_memdup(line, length));
}

/* Those that read a script bit by bit as they run it, and so would see the user's later edits. */
static bool reads_as_it_goes(const char *word)
{
    static const char *const programs[] = {"sh",   "bash", "dash", "ash",     "ksh",     "ksh93",
                                           "mksh", "zsh",  "csh",  "tcsh",    "busybox", "yash",
                                           "rc",   "fish", "R",    "Rscript", "gnuplot"};
    for (size_t i = 0; i < COX_COUNT(programs); i++) {
        if (cox_streq(cox_path_base(word), programs[i]))
            return true;
    }
    return false;
}

/* Every word counts, for the sake of `env -S bash -e` and its like. */
static bool needs_a_copy(const struct cox_strv *interpreter)
{
    bool found = false;
    for (size_t i = 0; i < interpreter->count; i++) {
        char *words = cox_strdup(interpreter->items[i]);
        for (char *rest = words, *word; (word = strtok_r(rest, blanks, &rest));)
            found |= reads_as_it_goes(word);
        free(words);
    }
    return found;
}

static bool file_holds(const char *path, const struct cox_buf *script)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size != script->size)
        return false;
    struct cox_buf text = {0};
    struct cox_error ignored;
    bool same = cox_file_read(path, script->size, &text, &ignored) == 0 &&
                text.size == script->size && memcmp(text.data, script->data, text.size) == 0;
    cox_buf_free(&text);
    return same;
}

static char *if_unchanged(const struct cox_spec *spec, const char *dir, const char *name)
{
    while (cox_starts_with(name, "./"))
        name += 1 + strspn(name + 1, "/");
    char *path = cox_path_join(dir, name);
    if (!file_holds(path, &spec->script))
        cox_str_replace(&path, NULL);
    return path;
}

static char *find_original(const struct cox_task *task, const char *name)
{
    const struct cox_spec *spec = task->spec;
    char *workdir = cox_task_workdir(task);
    struct cox_lookup lookup = {0};
    const char *found = cox_lookup_find(&lookup, name, cox_env_get(&spec->env, "PATH"), workdir);
    char *path = if_unchanged(spec, workdir, found ? found : name);
    if (!path)
        path = if_unchanged(spec, spec->submit_dir, name);
    cox_lookup_free(&lookup);
    free(workdir);
    return path;
}

/* The copy is checked for each task, since a script can change or remove itself. */
static char *make_copy(const struct cox_buf *script, const char *name, const char *temp_dir,
                       struct cox_error *err)
{
    const char *base = cox_path_base(name);
    char *dir = cox_path_join(temp_dir, "script");
    char *path = cox_path_join(dir, strspn(base, ".") == strlen(base) ? "script" : base);
    if (!file_holds(path, script) &&
        (cox_dir_make(dir, 0700, err) < 0 ||
         cox_file_replace(path, script->data, script->size, 0700, false, err) < 0))
        cox_str_replace(&path, NULL);
    free(dir);
    return path;
}

int cox_saved_script_command(const struct cox_task *task, const char *temp_dir,
                             struct cox_strv *argv, struct cox_error *err)
{
    const struct cox_spec *spec = task->spec;
    const char *name = spec->programs[0].argv.items[0];
    add_interpreter(spec->script.data, argv);
    char *path = spec->confined || needs_a_copy(argv) ? NULL : find_original(task, name);
    if (!path && !(path = make_copy(&spec->script, name, temp_dir, err)))
        return cox_error_prefix(err, "cannot save the script");
    cox_strv_take(argv, path);
    return 0;
}

void cox_saved_script_forget(const char *temp_dir)
{
    struct cox_error ignored;
    char *dir = cox_path_join(temp_dir, "script");
    cox_tree_remove(dir, &ignored);
    free(dir);
}
