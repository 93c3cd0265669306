#include "timeline/format/outlet.h"

#include "base/fs.h"

int cox_outlet_flush(struct cox_outlet *outlet, struct cox_error *err)
{
    int result = cox_write_all(outlet->fd, outlet->text.data, outlet->text.size);
    cox_buf_truncate(&outlet->text, 0);
    return result < 0 ? cox_fail_errno(err, "cannot write '%s'", outlet->name) : 0;
}
