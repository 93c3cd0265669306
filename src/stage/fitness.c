/* Only the program's own loader knows where it would look for libraries, so that is asked, as ldd
 * does. It maps them, and runs nothing of theirs or of the program's. */
#include "stage/fitness.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/launch_env.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_SEGMENTS = 64, MAX_LISTING_BYTES = 1 << 20, LOADER_TIMEOUT_S = 60 };

static const char *machine_name(unsigned machine)
{
    static const struct {
        unsigned machine;
        const char *name;
    } names[] = {{EM_X86_64, "x86_64"}, {EM_AARCH64, "aarch64"}, {EM_386, "i386"}, {EM_ARM, "arm"},
                 {EM_PPC64, "ppc64"},   {EM_RISCV, "riscv"},     {EM_S390, "s390"}};
    for (size_t i = 0; i < COX_COUNT(names); i++) {
        if (names[i].machine == machine)
            return names[i].name;
    }
    return "another architecture";
}

static bool read_header(int fd, ElfW(Ehdr) * header)
{
    return pread(fd, header, sizeof(*header), 0) == sizeof(*header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0;
}

static int check_machine(const struct cox_fitness_case *program, const ElfW(Ehdr) * header,
                         struct cox_error *err)
{
    ElfW(Ehdr) own;
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read_header(fd, &own);
    if (fd >= 0)
        close(fd);
    if (!known)
        return 0;
    unsigned machine = header->e_ident[EI_DATA] == own.e_ident[EI_DATA]
                           ? header->e_machine
                           : __builtin_bswap16(header->e_machine);
    if (machine == own.e_machine || (machine == EM_386 && own.e_machine == EM_X86_64) ||
        (machine == EM_ARM && own.e_machine == EM_AARCH64))
        return 0;
    cox_fail(err, ENOEXEC,
             "cannot run '%s' on %s: it is built for %s, and that host's "
             "architecture is %s",
             program->shown, program->host, machine_name(machine), machine_name(own.e_machine));
    return cox_error_hint(err, "build it for that host, or choose others with -w");
}

/* The path of its loader, or NULL if it is static or not of our own kind. */
static char *loader_of(int fd, const ElfW(Ehdr) * header)
{
    if (header->e_phentsize != sizeof(ElfW(Phdr)))
        return NULL;
    for (size_t i = 0; i < COX_MIN(header->e_phnum, MAX_SEGMENTS); i++) {
        ElfW(Phdr) segment;
        char path[PATH_MAX] = {0};
        if (pread(fd, &segment, sizeof(segment), (off_t)(header->e_phoff + i * sizeof(segment))) ==
                sizeof(segment) &&
            segment.p_type == PT_INTERP &&
            pread(fd, path, sizeof(path) - 1, (off_t)segment.p_offset) > 0 && *path == '/')
            return cox_strdup(path);
    }
    return NULL;
}

static void list_libraries(const struct cox_fitness_case *program, const char *loader,
                           struct cox_buf *listing)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    char *path = cox_path_join(program->dir, program->path);
    char *real = realpath(path, NULL); /* which is what $ORIGIN is taken from */
    char *search =
        cox_strdupf("LD_LIBRARY_PATH=%s", program->library_path ? program->library_path : "");
    /* With the variable, glibc lists every missing library and not only the first. */
    char *env[] = {"LD_TRACE_LOADED_OBJECTS=1", search, NULL};
    pid_t pid = real ? fork() : -1;
    if (pid == 0) {
        alarm(LOADER_TIMEOUT_S);
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0 &&
            chdir(program->dir) == 0)
            execle(loader, loader, "--list", real, NULL, env);
        _exit(1);
    }
    close(ends[1]);
    ssize_t count =
        cox_read_all(ends[0], cox_buf_reserve(listing, MAX_LISTING_BYTES), MAX_LISTING_BYTES);
    cox_buf_commit(listing, (size_t)COX_MAX(count, 0));
    close(ends[0]);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    free(search);
    free(real);
    free(path);
}

/* What lies between two marks in `line`, as a new string, or NULL. */
static char *between(const char *line, const char *before, const char *after)
{
    const char *start = strstr(line, before);
    const char *end = start ? strstr(start += strlen(before), after) : NULL;
    return end ? cox_memdup(start, (size_t)(end - start)) : NULL;
}

static char *missing_in(const char *line)
{
    char *version = between(line, ": version `", "' not found");
    if (version) {
        char *text = cox_strdupf("version %s", version);
        free(version);
        return text;
    }
    char *name = between(line, "\t", " => not found");
    if (!name)
        name = between(line, "error while loading shared libraries: ", ": cannot open shared");
    return name ? name
                : between(line, "Error loading shared library ", ": No such file"); /* musl */
}

int cox_fitness_judge(const struct cox_fitness_case *program, const char *listing,
                      struct cox_error *err)
{
    struct cox_buf missing = {0};
    char *copy = cox_strdup(listing);
    for (char *rest = copy, *line; (line = strtok_r(rest, "\n", &rest));) {
        char *name = missing_in(line);
        bool will_be_lent = cox_streq(name, COX_LIBRARY_NAME);
        if (name && !will_be_lent && !strstr(cox_buf_str(&missing), name))
            cox_buf_addf(&missing, "%s%s", missing.size ? ", " : "", name);
        free(name);
    }
    free(copy);
    if (!missing.size)
        return 0;
    cox_fail(err, ENOEXEC, "cannot run '%s' on %s: its libraries there lack %.300s", program->shown,
             program->host, missing.data);
    cox_buf_free(&missing);
    return cox_error_hint(err, "link it statically, or send them with --in and LD_LIBRARY_PATH");
}

int cox_fitness_check(const struct cox_fitness_case *program, struct cox_error *err)
{
    char *path = cox_path_join(program->dir, program->path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    free(path);
    if (fd < 0)
        return 0;
    ElfW(Ehdr) header;
    bool is_elf = read_header(fd, &header);
    int result = is_elf ? check_machine(program, &header, err) : 0;
    char *loader = is_elf && result == 0 ? loader_of(fd, &header) : NULL;
    close(fd);
    if (loader && access(loader, X_OK) < 0) {
        cox_fail(err, ENOEXEC, "cannot run '%s' on %s: its loader '%s' is missing there",
                 program->shown, program->host, loader);
        result = cox_error_hint(err, "link it statically, or build it on that host");
    } else if (loader && cox_starts_with(cox_path_base(loader), "ld")) {
        struct cox_buf listing = {0};
        list_libraries(program, loader, &listing);
        result = cox_fitness_judge(program, listing.data ? listing.data : "", err);
        cox_buf_free(&listing);
    }
    free(loader);
    return result;
}
