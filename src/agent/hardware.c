#include "agent/hardware.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "sched/slots.h"

#include <hwloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_cpu(struct cox_hardware *hardware, unsigned id)
{
    if (hardware->cpus < COX_MAX_HOST_CPUS)
        hardware->cpu_ids[hardware->cpus++] = id;
}

/* How many allowed threads of the same core come before this one. */
static int thread_number(const struct hwloc_obj *thread, hwloc_const_cpuset_t allowed)
{
    int number = 0;
    if (!thread->parent || thread->parent->type != HWLOC_OBJ_CORE)
        return 0;
    while ((thread = thread->prev_sibling))
        number += hwloc_bitmap_isset(allowed, thread->os_index);
    return number;
}

static void order_cpus(struct cox_hardware *hardware, hwloc_topology_t topology)
{
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_PROCESS) < 0)
        hwloc_bitmap_fill(allowed);
    int64_t before = -1;
    for (int round = 0; hardware->cpus > before; round++) {
        before = hardware->cpus;
        for (hwloc_obj_t thread = NULL;
             (thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread));) {
            if (hwloc_bitmap_isset(allowed, thread->os_index) &&
                thread_number(thread, allowed) == round)
                add_cpu(hardware, thread->os_index);
        }
        if (round == 0)
            hardware->cores = hardware->cpus;
    }
    hwloc_bitmap_free(allowed);
}

static void detect_cpus(struct cox_hardware *hardware)
{
    hardware->cpu_ids = cox_alloc(COX_MAX_HOST_CPUS, sizeof(uint32_t));
    setenv("HWLOC_PLUGINS_PATH", "/nonexistent", 1); /* the host's are not built for us */
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) == 0) {
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
        hwloc_topology_set_icache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
        if (hwloc_topology_load(topology) == 0)
            order_cpus(hardware, topology);
        hwloc_topology_destroy(topology);
    }
    unsetenv("HWLOC_PLUGINS_PATH");
    cpu_set_t allowed;
    if (!hardware->cpus && sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
        for (unsigned id = 0; id < CPU_SETSIZE; id++) {
            if (CPU_ISSET(id, &allowed))
                add_cpu(hardware, id);
        }
        hardware->cores = hardware->cpus;
    }
}

/* The lowest of `limit` and the values in the file `name` of a cgroup and those above it. */
static int64_t lowest_limit(const char *mount, const char *cgroup, const char *name, int64_t limit)
{
    for (int length = (int)strcspn(cgroup, "\n"); length >= 0; length--) {
        if (cgroup[length] && cgroup[length] != '/' && cgroup[length] != '\n')
            continue;
        char *path = cox_strdupf("%s%.*s/%s", mount, length, cgroup, name);
        char *line = cox_file_first_line(path);
        cox_parse_int(line, 1, limit, &limit);
        free(line);
        free(path);
    }
    return limit;
}

static int64_t granted_memory(void)
{
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    struct cox_buf text = {0};
    struct cox_error ignored;
    cox_buf_add_char(&text, '\n');
    cox_file_read("/proc/self/cgroup", 65536, &text, &ignored);
    const char *v1 = strstr(text.data, ":memory:");
    const char *v2 = strstr(text.data, "\n0::");
    if (v1)
        bytes = lowest_limit("/sys/fs/cgroup/memory", v1 + strlen(":memory:"),
                             "memory.limit_in_bytes", bytes);
    else if (v2)
        bytes = lowest_limit("/sys/fs/cgroup", v2 + strlen("\n0::"), "memory.max", bytes);
    cox_buf_free(&text);
    return bytes;
}

static void detect_gpus(struct cox_strv *gpus)
{
    const char *granted = getenv("CUDA_VISIBLE_DEVICES");
    if (!granted)
        granted = getenv("ROCR_VISIBLE_DEVICES");
    if (granted) {
        /* As for CUDA, the list ends at a word such as -1 or NoDevFiles. */
        while (*granted && *granted != '-' && *granted != 'N' && gpus->count < COX_MAX_HOST_GPUS) {
            size_t length = strcspn(granted, ",");
            if (length)
                cox_strv_take(gpus, cox_memdup(granted, length));
            granted += length + (granted[length] == ',');
        }
        return;
    }
    for (int minor = 0; minor < COX_MAX_HOST_GPUS; minor++) {
        char device[32];
        snprintf(device, sizeof(device), "/dev/nvidia%d", minor);
        if (access(device, R_OK | W_OK) == 0)
            cox_strv_take(gpus, cox_strdupf("%zu", gpus->count));
    }
}

void cox_hardware_detect(struct cox_hardware *hardware)
{
    *hardware = (struct cox_hardware){.mem_bytes = granted_memory()};
    detect_cpus(hardware);
    detect_gpus(&hardware->gpus);
}

void cox_hardware_free(struct cox_hardware *hardware)
{
    free(hardware->cpu_ids);
    cox_strv_free(&hardware->gpus);
}

int64_t cox_available_memory(void)
{
    static const char label[] = "MemAvailable:";
    struct cox_buf text = {0};
    struct cox_error ignored;
    cox_file_read("/proc/meminfo", 65536, &text, &ignored);
    const char *line = strstr(cox_buf_str(&text), label);
    int64_t bytes = line ? strtoll(line + strlen(label), NULL, 10) * 1024 : -1;
    cox_buf_free(&text);
    return bytes;
}
