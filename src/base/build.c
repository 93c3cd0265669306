#include "base/build.h"

#include "base/mem.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

struct cox_image {
    int fd;
    size_t size;
    ElfW(Ehdr) header;
};

/* The linker's name for the start of the loaded file. */
extern const ElfW(Ehdr) loaded_header __asm__("__ehdr_start");

static const ElfW(Phdr) * segment(size_t index)
{
    return (const ElfW(Phdr) *)getauxval(AT_PHDR) + index; /* NOLINT(performance-no-int-to-ptr) */
}

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

/* Notes lie in the first segment, which is mapped as it is in the file. */
static const unsigned char *find_build_id(const ElfW(Phdr) * notes)
{
    const unsigned char *file = (const unsigned char *)segment(0) - loaded_header.e_phoff;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes->p_filesz;) {
        ElfW(Nhdr) note;
        memcpy(&note, file + notes->p_offset + at, sizeof(note));
        at += sizeof(note) + padded(note.n_namesz);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz * 2 >= COX_BUILD_HASH_DIGITS)
            return file + notes->p_offset + at;
        at += padded(note.n_descsz);
    }
    return NULL;
}

const char *cox_build_hash(void)
{
    static char hash[COX_BUILD_HASH_DIGITS + 1];
    for (size_t i = 0; i < loaded_header.e_phnum && !*hash; i++) {
        const unsigned char *id = segment(i)->p_type == PT_NOTE ? find_build_id(segment(i)) : NULL;
        for (size_t k = 0; id && 2 * k < COX_BUILD_HASH_DIGITS; k++)
            snprintf(hash + 2 * k, 3, "%02x", id[k]);
    }
    return hash;
}

const char *cox_build_arch(void)
{
    static struct utsname system;
    if (!*system.machine)
        uname(&system);
    return system.machine;
}

static void leave_out_symbols(struct cox_image *image)
{
    image->header.e_shoff = image->header.e_shnum = image->header.e_shstrndx = 0;
    image->size = 0;
    for (size_t i = 0; i < loaded_header.e_phnum; i++)
        image->size = COX_MAX(image->size, segment(i)->p_offset + segment(i)->p_filesz);
}

struct cox_image *cox_image_open(struct cox_error *err)
{
    struct cox_image *image = cox_alloc(1, sizeof(*image));
    struct stat status;
    image->fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (image->fd < 0 || fstat(image->fd, &status) < 0) {
        cox_fail_errno(err, "cannot read cox's own executable");
        cox_image_close(image);
        return NULL;
    }
    image->header = loaded_header;
    image->size = (size_t)status.st_size;
    if (!getauxval(AT_BASE)) /* a dynamic build is a sanitized one, whose reports need them */
        leave_out_symbols(image);
    return image;
}

void cox_image_close(struct cox_image *image)
{
    if (image && image->fd >= 0)
        close(image->fd);
    free(image);
}

size_t cox_image_size(const struct cox_image *image)
{
    return image->size;
}

bool cox_image_read(const struct cox_image *image, void *data, size_t size, size_t offset)
{
    if (pread(image->fd, data, size, (off_t)offset) != (ssize_t)size)
        return false;
    if (offset < sizeof(image->header))
        memcpy(data, (const char *)&image->header + offset,
               COX_MIN(size, sizeof(image->header) - offset));
    return true;
}

ssize_t cox_image_write(const struct cox_image *image, int fd, size_t offset)
{
    if (offset < sizeof(image->header))
        return write(fd, (const char *)&image->header + offset, sizeof(image->header) - offset);
    return sendfile(fd, image->fd, &(off_t){(off_t)offset}, image->size - offset);
}
