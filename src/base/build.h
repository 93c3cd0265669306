/* build.h - which executable this is, and the part of it that another host needs. */
#ifndef COX_BUILD_H
#define COX_BUILD_H

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

enum { COX_BUILD_HASH_DIGITS = 20 };

/* The linker's hash of the contents, in hex. It costs nothing, and stripping does not change it. */
const char *cox_build_hash(void);
const char *cox_build_arch(void); /* as `uname -m` says it */

/* The executable without its symbols. */
struct cox_image;

struct cox_image *cox_image_open(struct cox_error *err);
void cox_image_close(struct cox_image *image); /* accepts NULL */
size_t cox_image_size(const struct cox_image *image);
bool cox_image_read(const struct cox_image *image, void *data, size_t size, size_t offset);
/* Write some of it from `offset` on. Returns as write(2) does, and may raise SIGPIPE. */
ssize_t cox_image_write(const struct cox_image *image, int fd, size_t offset);

#endif
