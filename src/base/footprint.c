#include "base/footprint.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { FAULTS_OF_IDLING = 64 }; /* more than it takes to bring back what idling uses */

static int unmap_read_only(struct dl_phdr_info *object, size_t size, void *arg)
{
    (void)size;
    (void)arg;
    uintptr_t page_mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = (object->dlpi_addr + segment->p_vaddr + page_mask) & ~page_mask;
        uintptr_t end = (object->dlpi_addr + segment->p_vaddr + segment->p_filesz) & ~page_mask;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start < end)
            madvise((void *)start, end - start, MADV_DONTNEED); // NOLINT(performance-no-int-to-ptr)
    }
    return 1; /* the executable comes first, and is the only one wanted */
}

static int64_t page_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

void cox_footprint_shrink(struct cox_footprint *footprint)
{
    malloc_trim(0);
    dl_iterate_phdr(unmap_read_only, NULL);
    footprint->at_last_shrink = page_faults();
}

void cox_footprint_tend(struct cox_footprint *footprint)
{
    int64_t faults = page_faults();
    if (faults - footprint->at_last_look < FAULTS_OF_IDLING &&
        faults - footprint->at_last_shrink >= FAULTS_OF_IDLING)
        cox_footprint_shrink(footprint);
    footprint->at_last_look = faults;
}
