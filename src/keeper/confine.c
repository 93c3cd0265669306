#include "keeper/confine.h"

#include "base/account.h"
#include "base/cell.h"
#include "base/embed.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "keeper/mpi.h"
#include "keeper/pmix_message.h"
#include "model/launch_env.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct cox_confinement {
    struct cox_site *site;
    const struct cox_task *task;
    struct cox_cell_plan plan; /* its ABI is 0 if it is waived */
    struct cox_cell *cell;
    char *dir; /* holds the private places; the task itself cannot write in it */
    char *home_dir, *helper_dir;
    int memory_lock;
};

void cox_confinement_clean_env(struct cox_strv *env)
{
    static const char *const names[] = {"HOME",          "TMPDIR",     "TMP",
                                        "TEMP",          "COX_HOME",   "COX_RUNTIME_DIR",
                                        "SSH_AUTH_SOCK", "KRB5CCNAME", "XDG_RUNTIME_DIR",
                                        "DISPLAY",       "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS"};
    for (size_t i = 0; i < COX_COUNT(names); i++)
        cox_env_unset(env, names[i]);
}

/* A helper serves one cell, or none. */
static void dismiss_helper(struct cox_site *site)
{
    cox_mpi_host_destroy(site->family.mpi_host);
    site->family.mpi_host = NULL;
}

struct cox_confinement *cox_confinement_create(struct cox_site *site, const struct cox_task *task,
                                               bool waived, struct cox_error *err)
{
    if (!task->spec->scratch) {
        cox_fail(err, EINVAL, "a confined job needs a scratch directory");
        return NULL;
    }
    int abi = cox_cell_abi(err);
    if (abi < 0 && !waived) {
        cox_error_prefix(err, "%s cannot confine the job", site->host);
        return NULL;
    }
    dismiss_helper(site);
    struct cox_confinement *confinement = cox_alloc(1, sizeof(*confinement));
    *confinement = (struct cox_confinement){
        .site = site, .task = task, .plan.abi = COX_MAX(abi, 0), .memory_lock = -1};
    return confinement;
}

static int make_places(struct cox_confinement *confinement, const char *run_dir,
                       struct cox_error *err)
{
    struct cox_cell_plan *plan = &confinement->plan;
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    const char *dir = confinement->dir =
        cox_strdupf("%s/%" PRId64, confinement->site->temp_dir, confinement->task->run);
    bool has_memory = access(COX_PMIX_MEMORY_PARENT, W_OK | X_OK) == 0;
    confinement->home_dir = cox_path_join(dir, "home");
    confinement->helper_dir = cox_path_join(dir, "pmix");
    plan->temp_dir = cox_path_join(dir, "tmp");
    plan->memory_dir = cox_strdupf("%s/" COX_MPI_MEMORY_PREFIX "%s",
                                   has_memory ? COX_PMIX_MEMORY_PARENT : dir, key);
    cox_strv_add_all(&plan->writable, (char *[]){confinement->home_dir, confinement->helper_dir,
                                                 plan->temp_dir, plan->memory_dir, NULL});
    for (size_t i = 0; i < plan->writable.count; i++) {
        if (cox_dir_make(plan->writable.items[i], 0700, err) < 0)
            return -1;
    }
    cox_strv_add(&plan->writable, run_dir);
    /* Should we die, a later PMIx helper finds it unlocked, and removes it. */
    confinement->memory_lock = open(plan->memory_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (confinement->memory_lock >= 0)
        flock(confinement->memory_lock, LOCK_EX | LOCK_NB);
    return 0;
}

/* Each rank is a Landlock domain of its own, so none can read another's memory or descriptors. */
static void set_variables(const struct cox_confinement *confinement, struct cox_strv *env)
{
    bool network = confinement->plan.network;
    const char *const settings[][2] = {
        {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
        {"OMPI_MCA_smsc", "^cma"},
        {"OMPI_MCA_pml", network ? NULL : "ob1"},
        {"OMPI_MCA_btl", network ? NULL : "^tcp,openib,ofi,uct,usnic"},
        {"MPIR_CVAR_CH4_CMA_ENABLE", "0"},
        {"FI_SHM_DISABLE_CMA", "1"},
        {"UCX_TLS", network ? "^cma,sysv" : "posix,self"},
        {"UCX_POSIX_USE_PROC_LINK", "n"},
        {"UCX_ALLOC_PRIO", "md:posix,thp,mmap,heap"},
        {"UCX_VFS_ENABLE", "n"}};
    for (size_t i = 0; confinement->plan.abi && i < COX_COUNT(settings); i++) {
        if (settings[i][1] && !cox_env_get(&confinement->task->spec->env, settings[i][0]))
            cox_env_set(env, settings[i][0], settings[i][1]);
    }
    cox_env_set(env, "HOME", confinement->home_dir);
    cox_env_set(env, "TMPDIR", confinement->plan.temp_dir);
}

/* Takes `path`, which may be NULL. */
static void add_path(struct cox_strv *list, char *path)
{
    if (path && *path == '/')
        cox_strv_take(list, path);
    else
        free(path);
}

static void list_hidden(const struct cox_confinement *confinement, struct cox_strv *hidden)
{
    const struct cox_site *site = confinement->site;
    const struct cox_task *task = confinement->task;
    const char *const places[] = {getenv("HOME"),
                                  cox_account_home(),
                                  site->agent_dir,
                                  site->scratch_dir,
                                  task->scratch_dir,
                                  site->cache_dir,
                                  "/tmp",
                                  "/var/tmp",
                                  "/dev",
                                  "/run"};
    for (size_t i = 0; i < COX_COUNT(places); i++)
        add_path(hidden, cox_strdup(places[i]));
    add_path(hidden, cox_path_dir(site->agent_dir)); /* which has the server's sockets */
    char *jobs_dir = task->job_dir ? cox_path_dir(task->job_dir) : NULL;
    add_path(hidden, jobs_dir ? cox_path_dir(jobs_dir) : NULL);
    free(jobs_dir);
}

/* Of the keeper's temporary files, only those that were just written for this task. */
static void list_lent(const struct cox_confinement *confinement, bool has_gang,
                      struct cox_strv *readable)
{
    static const char *const embedded[] = {COX_LIBRARY_NAME,  "coxswain.zip",
                                           COX_MPICH_PRELOAD, COX_TRACER_PRELOAD,
                                           "cox-pmix",        "libcox_unbuffer.so"};
    const struct cox_site *site = confinement->site;
    const struct cox_spec *spec = confinement->task->spec;
    for (size_t i = 0; i < COX_COUNT(embedded); i++)
        add_path(readable,
                 cox_embedded_unpack(embedded[i], site->cache_dir, &(struct cox_error){0}));
    add_path(readable, site->bin_dir ? cox_path_join(site->bin_dir, "cox") : NULL);
    add_path(readable, has_gang ? cox_path_join(site->temp_dir, "hosts") : NULL);
    add_path(readable, spec->pbs ? cox_path_join(site->temp_dir, "nodes") : NULL);
    add_path(readable, spec->script.size ? cox_path_join(site->temp_dir, "script") : NULL);
}

static void list_programs(const struct cox_group_plan *plan, struct cox_strv *readable)
{
    for (size_t i = 0; i < plan->program_count; i++) {
        const struct cox_group_program *program = &plan->programs[i];
        const char *path = cox_lookup_find(program->lookup, program->argv.items[0],
                                           cox_env_get(plan->env, "PATH"), plan->dir);
        struct stat status;
        if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            add_path(readable, cox_strdup(path));
    }
}

int cox_confinement_open(struct cox_confinement *confinement, const struct cox_group_plan *plan,
                         const struct cox_gang *gang, struct cox_strv *env, struct cox_error *err)
{
    struct cox_cell_plan *cell = &confinement->plan;
    const struct cox_spec *spec = confinement->task->spec;
    if (make_places(confinement, plan->dir, err) < 0)
        return -1;
    cell->network = spec->network || gang;
    cell->gpus = spec->gpus > 0;
    set_variables(confinement, env);
    if (!cell->abi)
        return 0;
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    cox_hmac(gang ? gang->key : key, "ports", cell->key);
    cell->door = cox_strdup(confinement->site->socket_path);
    for (size_t i = 0; i < spec->readable.count; i++)
        add_path(&cell->readable, cox_strdup(spec->readable.items[i]));
    list_programs(plan, &cell->readable);
    list_lent(confinement, gang, &cell->readable);
    list_hidden(confinement, &cell->hidden);
    confinement->cell = cox_cell_create(cell, err);
    return confinement->cell ? 0 : cox_error_prefix(err, "cannot confine the job");
}

void cox_confinement_close(struct cox_confinement *confinement)
{
    if (!confinement)
        return;
    dismiss_helper(confinement->site);
    cox_cell_destroy(confinement->cell);
    confinement->cell = NULL;
}

void cox_confinement_remove_files(const struct cox_confinement *confinement)
{
    struct cox_error err;
    if (!confinement || !confinement->dir)
        return;
    if (cox_tree_remove(confinement->plan.memory_dir, &err) < 0)
        cox_log("%s", err.message);
    if (cox_tree_remove(confinement->dir, &err) < 0)
        cox_log("%s", err.message);
}

void cox_confinement_destroy(struct cox_confinement *confinement)
{
    if (!confinement)
        return;
    cox_confinement_remove_files(confinement);
    if (confinement->memory_lock >= 0)
        close(confinement->memory_lock);
    cox_cell_plan_free(&confinement->plan);
    free(confinement->dir);
    free(confinement->home_dir);
    free(confinement->helper_dir);
    free(confinement);
}

struct cox_cell *cox_confinement_cell(const struct cox_confinement *confinement)
{
    return confinement ? confinement->cell : NULL;
}

void cox_confinement_take_helper(const struct cox_confinement *confinement,
                                 struct cox_mpi_host *host)
{
    if (!cox_confinement_cell(confinement))
        return;
    struct cox_mpi_quarters quarters = {
        .cell = confinement->cell,
        .dir = confinement->helper_dir,
        .memory_dir = confinement->plan.memory_dir,
        .library_path = cox_env_get(&confinement->task->spec->env, "LD_LIBRARY_PATH")};
    cox_mpi_host_confine(host, &quarters);
}

json_t *cox_confinement_describe(const struct cox_confinement *confinement)
{
    if (cox_confinement_cell(confinement))
        return cox_cell_plan_to_json(&confinement->plan);
    return confinement && !confinement->plan.abi ? json_false() : json_null();
}
