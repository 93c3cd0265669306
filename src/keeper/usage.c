/* Resident sizes are cheap to read but count a shared page once for each process. Proportional
 * sizes are right but walk the page tables. So the sum of the first is corrected by the second now
 * and then, and nothing is killed on the word of the first alone. */
#include "keeper/usage.h"

#include "base/clock.h"
#include "base/mem.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_INTERVAL_MS = 50,
    USUAL_INTERVAL_MS = 1000,
    CLOSEST_WATCH_MS = 20,
    NEAR_LIMIT_WATCH_MS = 100,
    FASTEST_GROWTH_BYTES_PER_MS = 2 << 20,
    SHARING_TRUSTED_MS = 30000,
    REST_PER_WORK = 20 /* so that sampling takes at most a twentieth of a CPU */
};

/* Between vfork and exec a child has the very memory of its parent, who sleeps meanwhile. */
static bool borrows_memory(struct cox_proc_list procs, size_t index)
{
    const struct cox_proc *child = &procs.items[index];
    for (size_t i = 0; i < index; i++) {
        const struct cox_proc *parent = &procs.items[i];
        if (parent->pid == child->parent)
            return parent->state == 'D' && parent->resident_bytes == child->resident_bytes;
    }
    return false;
}

/* Pages of mapped files are left out where the kernel tells them apart: it can drop them. */
static int64_t proportional_bytes(const struct cox_proc *proc, bool with_files)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", (int)proc->pid);
    int64_t all = cox_file_field(path, "Pss:", 10);
    struct cox_proc now;
    if (all < 0)
        return cox_proc_read(proc->pid, &now) ? now.resident_bytes : 0;
    int64_t files = with_files ? 0 : cox_file_field(path, "Pss_File:", 10);
    return (all - COX_MAX(files, 0)) * 1024;
}

static int64_t proportional_sum(struct cox_proc_list procs, bool with_files)
{
    int64_t sum = 0;
    for (size_t i = 0; i < procs.count; i++) {
        if (procs.items[i].resident_bytes && !borrows_memory(procs, i))
            sum += proportional_bytes(&procs.items[i], with_files);
    }
    return sum;
}

static void correct_for_sharing(struct cox_usage *usage, struct cox_proc_list procs,
                                int64_t resident_bytes)
{
    int64_t now_ms = cox_monotonic_ms();
    if (llabs(resident_bytes - usage->shared_at_bytes) < resident_bytes / 32 &&
        now_ms - usage->shared_at_ms < SHARING_TRUSTED_MS)
        return;
    usage->shared_bytes = resident_bytes - proportional_sum(procs, true);
    usage->shared_at_bytes = resident_bytes;
    usage->shared_at_ms = now_ms;
}

/* Shares shift while processes come and go, so several are judged only on two readings in a row. */
static void judge(struct cox_usage *usage, struct cox_proc_list procs, int64_t resident_bytes)
{
    int64_t held_bytes = resident_bytes > usage->limit_bytes ? proportional_sum(procs, false) : 0;
    bool over = held_bytes > usage->limit_bytes;
    usage->exceeded |= over && (usage->suspected || procs.count == 1);
    usage->suspected = over;
    usage->mem_bytes = COX_MAX(usage->mem_bytes, held_bytes);
}

void cox_usage_measure(struct cox_usage *usage, const struct cox_family *family,
                       struct cox_proc_list procs)
{
    int64_t cpu_us = family->cpu_us;
    int64_t resident_bytes = 0;
    int64_t largest_bytes = 0;
    for (size_t i = 0; i < procs.count; i++) {
        cpu_us += procs.items[i].cpu_us;
        resident_bytes += procs.items[i].resident_bytes;
        largest_bytes = COX_MAX(largest_bytes, procs.items[i].resident_bytes);
    }
    usage->cpu_us = COX_MAX(usage->cpu_us, cpu_us);
    usage->mem_bytes = largest_bytes;
    if (resident_bytes > largest_bytes) {
        correct_for_sharing(usage, procs, resident_bytes);
        usage->mem_bytes = COX_MAX(largest_bytes, resident_bytes - usage->shared_bytes);
    }
    if (usage->limit_bytes)
        judge(usage, procs, resident_bytes);
    usage->peak_bytes =
        COX_MAX(usage->peak_bytes, COX_MAX(usage->mem_bytes, family->largest_bytes));
}

static int64_t count_host_kills(void)
{
    return cox_file_field("/proc/vmstat", "oom_kill ", 10);
}

/* Programs do most of their growing at the start, and later as much as there is room for. */
static int64_t watch_interval_ms(const struct cox_usage *usage)
{
    if (usage->suspected)
        return CLOSEST_WATCH_MS;
    int64_t filling_ms = (usage->limit_bytes - usage->mem_bytes) / FASTEST_GROWTH_BYTES_PER_MS;
    bool young = usage->interval_ms < USUAL_INTERVAL_MS;
    return COX_MAX(filling_ms, young ? CLOSEST_WATCH_MS : NEAR_LIMIT_WATCH_MS);
}

int64_t cox_usage_sample(struct cox_usage *usage, const struct cox_family *family)
{
    int64_t began_ms = cox_monotonic_ms();
    struct cox_proc_list procs = cox_family_list(family);
    cox_usage_measure(usage, family, procs);
    free(procs.items);
    usage->host_kills = count_host_kills();

    int64_t longer_ms = COX_MAX(FIRST_INTERVAL_MS, usage->interval_ms * 3 / 2);
    usage->interval_ms = COX_MIN(longer_ms, USUAL_INTERVAL_MS);
    int64_t wait_ms = usage->interval_ms;
    if (usage->limit_bytes)
        wait_ms = COX_MIN(wait_ms, watch_interval_ms(usage));
    int64_t rest_ms = usage->suspected ? 0 : (cox_monotonic_ms() - began_ms) * REST_PER_WORK;
    return COX_MAX(wait_ms, COX_MIN(rest_ms, 10 * wait_ms));
}

void cox_usage_settle(struct cox_usage *usage, const struct cox_family *family)
{
    usage->cpu_us = COX_MAX(usage->cpu_us, family->cpu_us);
    usage->peak_bytes = COX_MAX(usage->peak_bytes, family->largest_bytes);
    usage->mem_bytes = 0;
}

bool cox_usage_host_ran_out(const struct cox_usage *usage)
{
    return usage->interval_ms && count_host_kills() > usage->host_kills;
}
