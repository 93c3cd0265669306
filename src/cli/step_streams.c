#include "cli/step_streams.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_PADDING = 10 };

/* A file's name in two forms. The second is a shell word, and is needed if it varies by rank or
 * host. A relative one stays so, since the directory may be elsewhere on another host. */
struct name {
    struct cox_buf path, word;
    bool by_rank, by_host;
};

static void add_literal(struct name *name, const char *text, size_t size)
{
    char *piece = cox_memdup(text, size);
    cox_buf_add_str(&name->path, piece);
    if (size)
        cox_text_shell_quote(&name->word, piece);
    free(piece);
}

/* What one of srun's letters stands for, as a new string, or NULL. */
static char *field(char letter)
{
    static const struct {
        char letter;
        const char *variables[2];
    } fields[] = {{'j', {"SLURM_JOB_ID", "COX_JOB"}},
                  {'A', {"COX_JOB"}},
                  {'a', {"COX_TASK"}},
                  {'x', {"COX_JOB_NAME"}},
                  {'N', {"COX_HOST"}},
                  {'u', {"USER", "LOGNAME"}}};
    for (size_t i = 0; i < COX_COUNT(fields); i++) {
        for (size_t j = 0; j < 2 && fields[i].letter == letter && fields[i].variables[j]; j++) {
            if (getenv(fields[i].variables[j]))
                return cox_strdup(getenv(fields[i].variables[j]));
        }
    }
    /* The file is opened before the keeper numbers the step, so our pid tells steps apart. */
    if (letter == 's')
        return cox_strdupf("%d", getpid());
    if (letter == 'J' && getenv("COX_JOB"))
        return cox_strdupf("%s.%d", getenv("COX_JOB"), getpid());
    return cox_strdup(letter == 'n' ? "0" : letter == '%' ? "%" : NULL);
}

/* Expand the %-field at `at`, and return what follows it. */
static const char *add_field(struct name *name, const char *at)
{
    char *letter = (char *)at + 1;
    unsigned long width = isdigit((unsigned char)*letter) ? strtoul(letter, &letter, 10) : 0;
    width = COX_MIN(width, MAX_PADDING);
    if (*letter == 't') {
        name->by_rank = true;
        cox_buf_add_str(&name->path, "%t");
        cox_buf_addf(&name->word, "\"$(printf %%0%lud \"$COX_RANK\")\"", COX_MAX(width, 1));
        return letter + 1;
    }
    if ((*letter == 'N' || *letter == 'n') && cox_job_host_count() > 1) {
        name->by_host = true;
        if (*letter == 'N')
            cox_buf_add_str(&name->word, "\"$COX_HOST\"");
        else
            cox_buf_addf(&name->word, "\"$(printf %%0%lud \"${SLURM_NODEID:-0}\")\"",
                         COX_MAX(width, 1));
        return letter + 1;
    }
    char *value = field(*letter);
    if (!value) {
        add_literal(name, at, (size_t)(letter - at));
        return letter;
    }
    for (size_t size = strlen(value); isdigit((unsigned char)*value) && size < width; size++)
        add_literal(name, "0", 1);
    add_literal(name, value, strlen(value));
    free(value);
    return letter + 1;
}

static struct name expand(const char *pattern, const char *dir)
{
    struct name name = {0};
    if (cox_streq(pattern, "none"))
        pattern = "/dev/null";
    if (pattern[0] != '/')
        cox_buf_addf(&name.path, "%s/", dir);
    while (*pattern) {
        size_t plain = strcspn(pattern, "%");
        add_literal(&name, pattern, plain);
        pattern += plain;
        if (*pattern)
            pattern = add_field(&name, pattern);
    }
    return name;
}

static int copy_ours(int stream, struct cox_error *err)
{
    int fd = fcntl(stream, F_DUPFD_CLOEXEC, COX_STEP_STREAMS);
    if (fd < 0)
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    return fd < 0 ? cox_fail_errno(err, "cannot open '/dev/null'") : fd;
}

/* A name that varies by rank goes into `redirections`, for the shell that starts each. */
static int open_stream(const struct cox_step_request *request, int stream, const char *pattern,
                       struct cox_buf *redirections, struct cox_error *err)
{
    if (!pattern)
        return copy_ours(stream, err);
    char *here = get_current_dir_name();
    char *dir = cox_path_join(here ? here : ".", request->dir ? request->dir : ".");
    struct name name = expand(pattern, dir);
    int fd = -1;
    if (name.by_rank || name.by_host) {
        bool append = request->append || !name.by_rank; /* a host's ranks share their file */
        const char *arrow = stream == STDIN_FILENO ? "<" : append ? ">>" : ">";
        cox_buf_addf(redirections, " %d%s%s", stream, arrow, name.word.data);
        fd = copy_ours(stream, err);
    } else {
        int writing = O_WRONLY | O_CREAT | O_APPEND | (request->append ? 0 : O_TRUNC);
        const char *path = cox_buf_str(&name.path);
        fd = open(path, (stream == STDIN_FILENO ? O_RDONLY : writing) | O_CLOEXEC, 0666);
        if (fd < 0)
            cox_fail_errno(err, "cannot open '%s'", path);
    }
    cox_buf_free(&name.path);
    cox_buf_free(&name.word);
    free(dir);
    free(here);
    return fd;
}

static void wrap_programs(struct cox_step_request *request, const char *redirections)
{
    char *script = cox_strdupf("exec \"$@\"%s", redirections);
    for (size_t i = 0; i < request->program_count; i++) {
        struct cox_strv argv = {0};
        cox_strv_add_all(&argv, (char *[]){"/bin/sh", "-c", script, "cox", NULL});
        cox_strv_add_all(&argv, request->programs[i].argv.items);
        cox_strv_free(&request->programs[i].argv);
        request->programs[i].argv = argv;
    }
    free(script);
}

int cox_step_streams_open(struct cox_step_request *request, int fds[COX_STEP_STREAMS],
                          struct cox_error *err)
{
    const char *patterns[] = {request->input, request->output, request->error};
    bool merged =
        request->output && (!request->error || cox_streq(request->error, request->output));
    struct cox_buf redirections = {0};
    int result = 0;
    for (int stream = 0; stream < COX_STEP_STREAMS; stream++) {
        if (result < 0)
            fds[stream] = -1;
        else if (stream == STDERR_FILENO && merged)
            fds[stream] = copy_ours(fds[STDOUT_FILENO], err);
        else
            fds[stream] = open_stream(request, stream, patterns[stream], &redirections, err);
        result = fds[stream] < 0 ? -1 : 0;
    }
    if (redirections.size) {
        cox_buf_add_str(&redirections, merged ? " 2>&1" : "");
        wrap_programs(request, redirections.data);
    }
    cox_buf_free(&redirections);
    return result;
}
