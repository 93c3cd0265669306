/* Follows the dynamic loader one step: from the program to its MPI library. Whatever is unreadable
 * or odd counts as unknown, which only means that the ranks are offered everything. */
#include "keeper/mpi_elf.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    MAX_SEGMENTS = 64,
    MAX_ENTRIES = 512,
    MAX_STRING_BYTES = 32 << 10,
    MAX_TABLE_BYTES = 4 << 20
};

struct linkage {
    struct cox_strv needed;
    struct cox_strv dirs; /* where those are looked for, before the system's places */
};

/* Add the absolute directories of a list joined by colons. `origin` may be NULL. */
static void add_dirs(struct cox_strv *dirs, const char *list, const char *origin)
{
    char *copy = cox_strdup(list ? list : "");
    char *rest = NULL;
    for (char *dir = strtok_r(copy, ":", &rest); dir; dir = strtok_r(NULL, ":", &rest)) {
        if (dir[0] == '/')
            cox_strv_add(dirs, dir);
        else if (origin && (cox_starts_with(dir, "$ORIGIN") || cox_starts_with(dir, "${ORIGIN}")))
            cox_strv_take(dirs, cox_strdupf("%s%s", origin, dir + strcspn(dir, "/")));
    }
    free(copy);
}

static void add_runpath(struct cox_strv *dirs, const char *runpath, const char *file)
{
    char *real = realpath(file, NULL);
    char *origin = real ? cox_path_dir(real) : NULL;
    add_dirs(dirs, runpath, origin);
    free(origin);
    free(real);
}

static size_t read_items(int fd, void *items, size_t size, size_t count, uint64_t offset)
{
    ssize_t got = pread(fd, items, size * count, (off_t)offset);
    return got < 0 ? 0 : (size_t)got / size;
}

static size_t read_segments(int fd, ElfW(Phdr) segments[MAX_SEGMENTS])
{
    ElfW(Ehdr) header;
    if (!read_items(fd, &header, sizeof(header), 1, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(segments[0]))
        return 0;
    return read_items(fd, segments, sizeof(segments[0]), COX_MIN(header.e_phnum, MAX_SEGMENTS),
                      header.e_phoff);
}

/* Read the dynamic section. Returns its length, and where its strings lie in the file. */
static size_t read_dynamic(int fd, ElfW(Dyn) entries[MAX_ENTRIES], uint64_t *strings_offset)
{
    ElfW(Phdr) segments[MAX_SEGMENTS];
    size_t segment_count = read_segments(fd, segments);
    size_t stored = 0;
    for (size_t i = 0; i < segment_count; i++) {
        if (segments[i].p_type == PT_DYNAMIC)
            stored = read_items(fd, entries, sizeof(entries[0]), MAX_ENTRIES, segments[i].p_offset);
    }
    size_t count = 0;
    uint64_t address = 0;
    for (; count < stored && entries[count].d_tag != DT_NULL; count++) {
        if (entries[count].d_tag == DT_STRTAB)
            address = entries[count].d_un.d_ptr;
    }
    for (size_t i = 0; i < segment_count; i++) {
        if (segments[i].p_type == PT_LOAD && address - segments[i].p_vaddr < segments[i].p_filesz) {
            *strings_offset = segments[i].p_offset + (address - segments[i].p_vaddr);
            return count;
        }
    }
    return 0;
}

static void read_linkage(const char *path, struct linkage *linkage)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return;
    ElfW(Dyn) entries[MAX_ENTRIES];
    uint64_t strings_offset = 0;
    size_t count = read_dynamic(fd, entries, &strings_offset);
    for (size_t i = 0; i < count; i++) {
        bool needed = entries[i].d_tag == DT_NEEDED;
        if (!needed && entries[i].d_tag != DT_RUNPATH && entries[i].d_tag != DT_RPATH)
            continue;
        char text[MAX_STRING_BYTES];
        size_t room = needed ? NAME_MAX : sizeof(text) - 1;
        text[read_items(fd, text, 1, room, strings_offset + entries[i].d_un.d_val)] = '\0';
        if (needed)
            cox_strv_add(&linkage->needed, text);
        else
            add_runpath(&linkage->dirs, text, path);
    }
    close(fd);
}

static char *find_in(const struct cox_strv *dirs, const char *name)
{
    for (size_t i = 0; i < dirs->count; i++) {
        char *path = cox_path_join(dirs->items[i], name);
        if (access(path, R_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static char *find_in_system(const char *name)
{
    struct utsname host = {0};
    uname(&host);
    struct cox_strv dirs = {0};
    cox_strv_add(&dirs, "/usr/local/lib");
    cox_strv_take(&dirs, cox_strdupf("/usr/lib/%s-linux-gnu", host.machine));
    add_dirs(&dirs, "/usr/lib64:/usr/lib", NULL);
    char *path = find_in(&dirs, name);
    cox_strv_free(&dirs);
    return path;
}

static const char *find_needed(const struct linkage *linkage, const char *const *prefixes)
{
    for (; *prefixes; prefixes++) {
        for (size_t i = 0; i < linkage->needed.count; i++) {
            if (cox_starts_with(linkage->needed.items[i], *prefixes))
                return linkage->needed.items[i];
        }
    }
    return NULL;
}

/* Add what the library `name` links to `linkage`. False if it cannot be found. */
static bool follow(struct linkage *linkage, const char *name)
{
    char *path = find_in(&linkage->dirs, name);
    if (!path && !(path = find_in_system(name)))
        return false;
    read_linkage(path, linkage);
    free(path);
    return true;
}

static enum cox_mpi_need classify(struct linkage *linkage)
{
    static const char *const open_mpi[] = {"libmpi.so.40", "libmpi_mpifh.so.40", NULL};
    static const char *const mpich[] = {"libmpich.so.", "libmpi.so.12", NULL};
    static const char *const pmix[] = {"libpmix.so", NULL};

    const char *library = find_needed(linkage, open_mpi);
    if (library) {
        follow(linkage, library);
        return COX_MPI_NEEDS_PMIX;
    }
    /* MPICH can be built for PMIx alone, and would then run as so many copies of rank 0. */
    library = find_needed(linkage, mpich);
    if (library && follow(linkage, library) && !find_needed(linkage, pmix))
        return COX_MPI_NEEDS_PMI1;
    return COX_MPI_MAY_NEED_PMIX;
}

enum cox_mpi_need cox_mpi_examine(const char *path, const struct cox_strv *env, char **libpmix)
{
    struct linkage linkage = {0};
    add_dirs(&linkage.dirs, cox_env_get(env, "LD_LIBRARY_PATH"), NULL);
    if (path)
        read_linkage(path, &linkage);
    enum cox_mpi_need need = classify(&linkage);
    if (need != COX_MPI_NEEDS_PMI1 && !*libpmix)
        *libpmix = find_in(&linkage.dirs, "libpmix.so.2");
    cox_strv_free(&linkage.needed);
    cox_strv_free(&linkage.dirs);
    return need;
}

bool cox_mpi_mpich_is_installed(const struct cox_strv *env)
{
    struct linkage linkage = {0};
    add_dirs(&linkage.dirs, cox_env_get(env, "LD_LIBRARY_PATH"), NULL);
    bool found = follow(&linkage, "libmpich.so.12") || follow(&linkage, "libmpi.so.12");
    cox_strv_free(&linkage.needed);
    cox_strv_free(&linkage.dirs);
    return found;
}

bool cox_elf_needs(const char *path, const char *library)
{
    struct linkage linkage = {0};
    read_linkage(path, &linkage);
    bool found = find_needed(&linkage, (const char *const[]){library, NULL});
    cox_strv_free(&linkage.needed);
    cox_strv_free(&linkage.dirs);
    return found;
}

static bool has_string(const char *path, const char *text, size_t text_size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    ElfW(Dyn) entries[MAX_ENTRIES];
    uint64_t strings_offset = 0;
    size_t size = 0;
    for (size_t i = read_dynamic(fd, entries, &strings_offset); i-- > 0;)
        size =
            entries[i].d_tag == DT_STRSZ ? COX_MIN(entries[i].d_un.d_val, MAX_TABLE_BYTES) : size;
    char *strings = cox_alloc(size + 1, 1);
    size = read_items(fd, strings, 1, size, strings_offset);
    bool found = memmem(strings, size, text, text_size) != NULL;
    free(strings);
    close(fd);
    return found;
}

bool cox_elf_names(const char *path, const char *symbol)
{
    return has_string(path, symbol, strlen(symbol) + 1);
}

enum cox_mpi_need cox_mpi_spawner(const char *path)
{
    static const char *const open_mpi[] = {"libmpi.so.40", "libmpi_mpifh.so.", "libmpi_use", NULL};
    static const char *const mpich[] = {"libmpich", "libmpi.so.12", "libmpifort.so.12", NULL};
    static const char in_c[] = "MPI_Comm_spawn";
    static const char in_fortran[] = "mpi_comm_spawn";
    struct linkage linkage = {0};
    read_linkage(path, &linkage);
    bool is_mpich = find_needed(&linkage, mpich);
    bool spawns =
        (is_mpich || find_needed(&linkage, open_mpi)) &&
        (has_string(path, in_c, strlen(in_c)) || has_string(path, in_fortran, strlen(in_fortran)));
    cox_strv_free(&linkage.needed);
    cox_strv_free(&linkage.dirs);
    if (!spawns)
        return COX_MPI_MAY_NEED_PMIX;
    return is_mpich ? COX_MPI_NEEDS_PMI1 : COX_MPI_NEEDS_PMIX;
}

const char *cox_mpi_preload_obstacle(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    ElfW(Phdr) segments[MAX_SEGMENTS];
    struct stat status = {0};
    size_t count = read_segments(fd, segments);
    fstat(fd, &status);
    close(fd);
    bool is_static = count > 0;
    for (size_t i = 0; i < count; i++)
        is_static &= segments[i].p_type != PT_INTERP;
    if (is_static)
        return "is linked statically";
    return count && status.st_mode & (S_ISUID | S_ISGID) ? "is set-user-ID or set-group-ID" : NULL;
}
