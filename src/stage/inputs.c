/* An input keeps its relative path, so the command line works in scratch as it was typed. One from
 * outside the working directory arrives under its last name. */
#include "stage/inputs.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "stage/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct tree {
    const struct cox_inputs *inputs;
    struct cox_root source;
    const char *name; /* in scratch */
};

bool cox_path_climbs(const char *path)
{
    return cox_streq(path, "..") || cox_starts_with(path, "../") || strstr(path, "/../") ||
           cox_ends_with(path, "/..");
}

/* A link within the tree stays as it is. Any other must still reach its file from scratch. */
static int visit_link(const struct tree *tree, const struct cox_walk_entry *entry,
                      struct cox_input_file file, struct cox_error *err)
{
    const struct cox_inputs *inputs = tree->inputs;
    char *target = cox_link_target(entry->dir, entry->name);
    if (!target)
        return cox_fail_errno(err, "cannot read '%s'", file.source);
    char *real = realpath(file.source, NULL);
    bool leads_out = real && (*target == '/' || !cox_root_relative(&tree->source, real));
    struct stat status;
    if (leads_out && inputs->for_other_host && stat(real, &status) == 0 && S_ISREG(status.st_mode))
        file = (struct cox_input_file){.name = file.name, .source = real, .status = status};
    else
        file.target = leads_out ? real : target;
    int result = inputs->visit(inputs->arg, &file, err);
    free(real);
    free(target);
    return result;
}

static int visit_entry(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    const struct tree *tree = arg;
    mode_t mode = entry->status.st_mode;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        return 0;
    char *name = cox_path_join(tree->name, entry->path);
    char *source = cox_path_join(tree->source.real_path, entry->path);
    struct cox_input_file file = {.name = name, .source = source, .status = entry->status};
    int result = S_ISLNK(mode) ? visit_link(tree, entry, file, err)
                               : tree->inputs->visit(tree->inputs->arg, &file, err);
    free(source);
    free(name);
    return result;
}

static int visit_top(const struct cox_inputs *inputs, const char *source, const char *name,
                     struct cox_error *err)
{
    struct cox_input_file top = {.name = name, .source = source};
    if (stat(source, &top.status) < 0)
        return cox_fail_errno(err, "cannot read '%s'", source);
    if (!S_ISDIR(top.status.st_mode) && !S_ISREG(top.status.st_mode))
        return cox_fail(err, EINVAL, "'%s' is not a regular file", source);
    if (inputs->visit(inputs->arg, &top, err) < 0)
        return -1;
    if (!S_ISDIR(top.status.st_mode))
        return 0;
    struct tree tree = {.inputs = inputs, .name = name};
    struct cox_walk walk = {.visit = visit_entry, .arg = &tree};
    cox_stage_avoid_home(&walk, inputs->task);
    cox_walk_avoid(&walk, inputs->avoided);
    int result = cox_root_open(&tree.source, source, err);
    if (result == 0)
        result = cox_walk_run(&walk, tree.source.fd, ".", err);
    cox_root_close(&tree.source);
    return result;
}

static int add_as(struct cox_inputs *inputs, const char *source, const char *name,
                  struct cox_error *err)
{
    while (cox_starts_with(name, "./") && name[2] && name[2] != '/')
        name += 2;
    for (size_t i = 0; i < inputs->names.count; i++) {
        if (!cox_streq(inputs->names.items[i], name))
            continue;
        if (cox_streq(inputs->sources.items[i], source))
            return 0;
        cox_fail(err, EEXIST, "'%s' and '%s' would both be '%s' in the scratch directory",
                 inputs->sources.items[i], source, name);
        return cox_error_hint(err, "rename one of them, or give its directory to --in");
    }
    cox_strv_add(&inputs->names, name);
    cox_strv_add(&inputs->sources, source);
    return visit_top(inputs, source, name, err);
}

int cox_inputs_add(struct cox_inputs *inputs, const char *path, struct cox_error *err)
{
    char *workdir = cox_task_workdir(inputs->task);
    char *full = cox_path_join(workdir, path);
    for (size_t end = strlen(full); end > 1 && full[end - 1] == '/'; end--)
        full[end - 1] = '\0';
    char *source = realpath(full, NULL);
    int result = 0;
    if (!source) {
        result = cox_fail_errno(err, "cannot read the input '%s'", full);
    } else if (*path && *path != '/' && !cox_path_climbs(path)) {
        result = add_as(inputs, source, path, err);
    } else {
        const char *name = cox_path_base(cox_ends_with(full, "/..") ? source : full);
        result = add_as(inputs, source, *name ? name : ".", err);
    }
    free(source);
    free(full);
    free(workdir);
    return result;
}

int cox_inputs_add_listed(struct cox_inputs *inputs, struct cox_error *err)
{
    const struct cox_strv *listed = &inputs->task->spec->in_files;
    int result = 0;
    for (size_t i = 0; i < listed->count && result == 0; i++) {
        char *path = cox_task_expand_file(inputs->task, listed->items[i]);
        result = *path ? cox_inputs_add(inputs, path, err) : 0; /* a sweep's cell may be empty */
        free(path);
    }
    return result;
}

void cox_inputs_free(struct cox_inputs *inputs)
{
    cox_strv_free(&inputs->names);
    cox_strv_free(&inputs->sources);
}
