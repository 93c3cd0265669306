/* A binary says what it needs in its headers. What a script will run cannot be known, so it is lent
 * the package if it speaks of Python, and the library wherever the user's own copy may be missing.
 */
#include "keeper/loan.h"

#include "base/embed.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "keeper/mpi_elf.h"
#include "keeper/trace/meter.h"
#include "model/launch_env.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_WORDS_EXAMINED = 16, SCRIPT_BYTES = 64 << 10 };
enum need {
    LIBRARY = 1,
    PYTHON = 2,
    ANY_PROGRAM = 4,
    METER = 8,
    SPAWNING = 16, /* by MPI_Comm_spawn */
    PERHAPS_SPAWNING = 32,
    MPICH_EXCUSE = 64
};

static unsigned need_of_text(const char *text)
{
    static const char *const signs[] = {"python", "PYTHON", ".py", "pytest", "jupyter"};
    unsigned need = 0;
    if (strstr(text, "mpi4py") && (strstr(text, ".Spawn") || strstr(text, "MPIPoolExecutor")))
        need = SPAWNING;
    if (strstr(text, "import coxswain") || strstr(text, "from coxswain"))
        return need | PYTHON | METER;
    for (size_t i = 0; i < COX_COUNT(signs); i++) {
        if (strstr(text, signs[i]))
            return need | PYTHON;
    }
    return need;
}

static bool is_shell(const char *word)
{
    return cox_ends_with(word, "sh") && strlen(cox_path_base(word)) <= strlen("bash");
}

static unsigned need_of_binary(const char *path, bool has_peers)
{
    enum cox_mpi_need spawner = cox_mpi_spawner(path);
    unsigned need = spawner == COX_MPI_NEEDS_PMI1 ? MPICH_EXCUSE : 0;
    if (spawner == COX_MPI_NEEDS_PMIX) /* whose C++ header names every call */
        need = cox_elf_needs(path, "libmpi_cxx.") ? PERHAPS_SPAWNING : SPAWNING;
    if (cox_elf_needs(path, COX_LIBRARY_NAME))
        return need | LIBRARY | METER;
    /* It may have the static library. */
    return has_peers && cox_elf_names(path, "cox_tracer_meter") ? need | METER : need;
}

/* A file that is not executable is data, unless a shell or Python is to read it. */
static unsigned need_of_file(const char *path, bool for_shell, bool has_peers)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        !(for_shell || cox_ends_with(path, ".py") || status.st_mode & S_IXUSR))
        return 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return 0;
    char text[SCRIPT_BYTES];
    bool is_binary = pread(fd, text, SELFMAG, 0) == SELFMAG && memcmp(text, ELFMAG, SELFMAG) == 0;
    ssize_t size = is_binary ? 0 : read(fd, text, sizeof(text) - 1);
    close(fd);
    if (is_binary)
        return need_of_binary(path, has_peers);
    text[COX_MAX(size, 0)] = '\0';
    return ANY_PROGRAM | need_of_text(text);
}

static const char *variable(const struct cox_group_plan *plan,
                            const struct cox_group_program *program, const char *name)
{
    const char *own = cox_env_get(&program->env, name);
    return own ? own : cox_env_get(plan->env, name);
}

/* The arguments too, since the program may be a wrapper such as env or valgrind. */
static unsigned need_of_files(const struct cox_group_plan *plan,
                              const struct cox_group_program *program)
{
    char *const *words = program->argv.items;
    const char *dir = program->dir ? program->dir : plan->dir;
    unsigned need = 0;
    for (size_t i = 0; i < COX_MIN(program->argv.count, MOST_WORDS_EXAMINED); i++) {
        const char *name =
            i ? words[i]
              : cox_lookup_find(program->lookup, words[0], variable(plan, program, "PATH"), dir);
        char *path = name && *name != '-' ? cox_path_join(dir, name) : NULL;
        unsigned found =
            path ? need_of_file(path, i && is_shell(words[i - 1]), plan->ranks > 1) : 0;
        need |= i ? found & ~(unsigned)PERHAPS_SPAWNING : found; /* xargs may start many copies */
        free(path);
    }
    return need;
}

/* A sweep reads its program's files once. */
static unsigned need_of(const struct cox_group_plan *plan, const struct cox_group_program *program)
{
    struct cox_lookup *lookup = program->lookup;
    uint64_t hash = cox_text_hash(program->argv.items[0]);
    if (lookup->examined != hash)
        lookup->needs = need_of_files(plan, program);
    lookup->examined = hash;
    unsigned need = lookup->needs | (is_shell(program->argv.items[0]) ? ANY_PROGRAM : 0);
    for (size_t i = 0; i < program->argv.count; i++)
        need |= need_of_text(program->argv.items[i]);
    return need;
}

/* Last, so that the user's own comes first. */
static void append(const struct cox_group_plan *plan, struct cox_group_program *program,
                   const char *name, const char *path)
{
    const char *others = variable(plan, program, name);
    if (strchr(path, ':') || (others && strstr(others, path)))
        return;
    char *all = others && *others ? cox_strdupf("%s:%s", others, path) : cox_strdup(path);
    cox_env_set(&program->env, name, all);
    free(all);
}

/* The tracer, only counting, tells how much of a rank's time goes on waiting in MPI. */
static void lend_meter(const struct cox_site *site, const struct cox_group_plan *plan,
                       struct cox_group_program *program, bool is_needed)
{
    const char *wish = variable(plan, program, COX_METER_VARIABLE);
    if (plan->spec->trace || !(wish ? cox_streq(wish, "1") : is_needed && plan->ranks > 1))
        return;
    struct cox_error ignored;
    char *tracer = cox_embedded_unpack(COX_TRACER_PRELOAD, site->cache_dir, &ignored);
    if (tracer && !strchr(tracer, ' ')) {
        append(plan, program, "LD_PRELOAD", tracer);
        cox_env_set(&program->env, COX_METER_VARIABLE, "1");
    }
    free(tracer);
}

static void lend_excuse(const struct cox_site *site, const struct cox_group_plan *plan,
                        struct cox_group_program *program)
{
    struct cox_error ignored;
    char *library = cox_embedded_unpack(COX_MPICH_SPAWN_PRELOAD, site->cache_dir, &ignored);
    if (library && !strchr(library, ' '))
        append(plan, program, "LD_PRELOAD", library);
    free(library);
}

void cox_loan_arrange(const struct cox_site *site, const struct cox_group_plan *plan,
                      struct cox_group_program *program)
{
    unsigned need = need_of(plan, program);
    lend_meter(site, plan, program, need & METER);
    if (need & MPICH_EXCUSE && !cox_streq(variable(plan, program, "COX_MPICH_PRELOAD"), "0"))
        lend_excuse(site, plan, program);
    const char *wish = variable(plan, program, "COX_MPI_SPAWN");
    program->spawns = wish ? cox_streq(wish, "1") : (need & SPAWNING) != 0;
    program->may_spawn = program->spawns || (!wish && need & PERHAPS_SPAWNING);
    need &= LIBRARY | PYTHON | ANY_PROGRAM;
    bool for_loader = need & LIBRARY || (need && site->far_from_home);
    if (!for_loader && !(need & PYTHON))
        return;
    struct cox_error ignored;
    char *library = cox_embedded_unpack(COX_LIBRARY_NAME, site->cache_dir, &ignored);
    if (library && for_loader) {
        char *dir = cox_path_dir(library);
        append(plan, program, "LD_LIBRARY_PATH", dir);
        free(dir);
    }
    char *package = library && need & PYTHON
                        ? cox_embedded_unpack("coxswain.zip", site->cache_dir, &ignored)
                        : NULL;
    if (package) {
        cox_env_set(&program->env, "COX_LIBRARY", library);
        append(plan, program, "PYTHONPATH", package);
    }
    free(package);
    free(library);
}
