#include "tracer/library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "an int is the first half of its word");

struct cox_abi cox_abi;

/* Python loads its modules, and so their libraries, out of everyone else's sight. */
static void *_Atomic hidden_scope;

static const struct cox_abi mpich = {.int_handles = true,
                                     .world = 0x44000000,
                                     .null_comm = 0x04000000,
                                     .null_type = 0x0c000000,
                                     .any_source = -2,
                                     .truncated = 14,
                                     .pending = 18,
                                     .ignored_status = 1,
                                     .status_ints = 5,
                                     .status = {.cancelled = 1, .source = 2, .tag = 3, .error = 4}};

static const struct cox_abi open_mpi = {
    .any_source = -1,
    .truncated = 15,
    .pending = 19,
    .status_ints = 6,
    .status = {.source = 0, .tag = 1, .error = 2, .cancelled = 3}};

static const char *file_of(const void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

/* The scope of the program itself leads back to us. */
static void *find_in(void *scope, const char *name)
{
    void *address = scope ? dlsym(scope, name) : NULL;
    return address && strcmp(file_of(address), file_of(&cox_abi)) != 0 ? address : NULL;
}

static void *find_hidden(const char *name, const void *caller)
{
    const char *const files[] = {file_of(caller), "libmpi.so.40", "libmpich.so.12", "libmpi.so.12"};
    void *address = find_in(hidden_scope, name);
    for (size_t i = 0; !address && i < sizeof(files) / sizeof(files[0]); i++) {
        void *scope = *files[i] ? dlopen(files[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        address = find_in(scope, name);
        if (address)
            hidden_scope = scope;
        else if (scope)
            dlclose(scope);
    }
    return address;
}

void *cox_library_find(const char *name, const void *caller)
{
    void *address = dlsym(RTLD_NEXT, name);
    if (!address) {
        address = find_hidden(name, caller);
        dlerror(); /* the program must not take it for its own */
    }
    return address;
}

/* A program may hold the one copy of a library's variable that counts. */
static uintptr_t find_variable(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    return (uintptr_t)(address ? address : cox_library_find(name, NULL));
}

static bool find_helpers(struct cox_abi *abi)
{
    const struct {
        const char *name;
        void *function;
    } helpers[] = {{"PMPI_Comm_rank", (void *)&abi->comm_rank},
                   {"PMPI_Comm_test_inter", (void *)&abi->comm_is_inter},
                   {"PMPI_Comm_group", (void *)&abi->comm_group},
                   {"PMPI_Comm_remote_group", (void *)&abi->comm_remote_group},
                   {"PMPI_Group_size", (void *)&abi->group_size},
                   {"PMPI_Group_translate_ranks", (void *)&abi->group_translate},
                   {"PMPI_Group_free", (void *)&abi->group_free},
                   {"PMPI_Type_size_x", (void *)&abi->type_size},
                   {"PMPI_Error_class", (void *)&abi->error_class}};
    for (size_t i = 0; i < sizeof(helpers) / sizeof(helpers[0]); i++) {
        void *address = cox_library_find(helpers[i].name, NULL);
        if (!address)
            return false;
        memcpy(helpers[i].function, (const void *)&address, sizeof(address));
    }
    return true;
}

static uint32_t number_in(const char *variable, uint32_t otherwise)
{
    const char *text = getenv(variable);
    if (!text)
        return otherwise;
    uint32_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (uint32_t)(*text - '0');
    return number;
}

bool cox_library_examine(const void *caller, uint32_t *rank, uint32_t *ranks)
{
    const void *init = cox_library_find("PMPI_Init", caller);
    if (!init)
        return false;
    /* Both make a library of the standard's ABI too, which has other constants. */
    bool is_native = !strstr(file_of(init), "libmpi_abi");
    bool is_open_mpi = find_variable("ompi_mpi_comm_world") != 0;
    struct cox_abi abi = is_open_mpi ? open_mpi : mpich;
    if (is_open_mpi) {
        abi.world = find_variable("ompi_mpi_comm_world");
        abi.null_comm = find_variable("ompi_mpi_comm_null");
        abi.null_type = find_variable("ompi_mpi_datatype_null");
    }
    abi.known =
        is_native && (is_open_mpi || cox_library_find("MPIR_Dup_fn", caller)) && find_helpers(&abi);
    if (abi.known)
        cox_abi = abi;
    *rank = number_in(is_open_mpi ? "OMPI_COMM_WORLD_RANK" : "PMI_RANK", 0);
    *ranks = number_in(is_open_mpi ? "OMPI_COMM_WORLD_SIZE" : "PMI_SIZE", 1);
    return true;
}
