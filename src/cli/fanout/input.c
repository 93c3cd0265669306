#include "cli/fanout/input.h"

#include "base/fs.h"
#include "cli/run/stdin.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PEEK_BYTES = 16 << 10, READ_BYTES = 256 << 10 };

/* nohup leaves an input that is open for writing only. */
bool cox_exec_input_exists(void)
{
    return cox_stdin_exists() && !isatty(STDIN_FILENO) &&
           (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY;
}

void cox_exec_input_claim(struct cox_exec_input *input)
{
    char sink[PEEK_BYTES];
    if (input->peeked_bytes)
        cox_read_all(STDIN_FILENO, sink, input->peeked_bytes);
    *input = (struct cox_exec_input){.wanted = true};
}

/* -1 if this kind of input allows no peeking. */
static ssize_t peek(char *data)
{
    off_t place = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (place >= 0)
        return pread(STDIN_FILENO, data, PEEK_BYTES, place);
    ssize_t count = recv(STDIN_FILENO, data, PEEK_BYTES, MSG_PEEK);
    int copy[2];
    if (count >= 0 || pipe2(copy, O_CLOEXEC) < 0)
        return count;
    count = tee(STDIN_FILENO, copy[1], PEEK_BYTES, 0);
    if (count > 0)
        count = cox_read_all(copy[0], data, (size_t)count);
    close(copy[0]);
    close(copy[1]);
    return count;
}

int cox_exec_input_read(struct cox_exec_input *input, struct cox_buf *out, struct cox_error *err)
{
    char *data = cox_buf_reserve(out, READ_BYTES);
    ssize_t count = input->wanted ? -1 : peek(data);
    if (count >= 0)
        input->peeked_bytes = (size_t)count;
    else if ((count = read(STDIN_FILENO, data, READ_BYTES)) >= 0)
        input->wanted = true;
    else
        return errno == EAGAIN || errno == EINTR
                   ? 1
                   : cox_fail_errno(err, "cannot read standard input");
    cox_buf_commit(out, (size_t)count);
    return count > 0;
}
