#include "base/log.h"

#include "base/fs.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LOG_LIMIT_BYTES = 4 << 20 };

void cox_log(const char *fmt, ...)
{
    char message[2048];
    va_list args;
    va_start(args, fmt);
    vsnprintf(message, sizeof(message), fmt, args);
    va_end(args);

    char stamp[32];
    struct tm parts;
    time_t now = time(NULL);
    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));

    struct cox_buf line = {0};
    struct stat status;
    if (fstat(STDERR_FILENO, &status) == 0 && status.st_size > LOG_LIMIT_BYTES &&
        ftruncate(STDERR_FILENO, 0) == 0)
        cox_buf_add_str(&line, "(earlier lines were dropped)\n");
    cox_buf_addf(&line, "%s [%d] ", stamp, (int)getpid());
    cox_text_escape(&line, message);
    cox_buf_add_char(&line, '\n');
    cox_write_all(STDERR_FILENO, line.data, line.size);
    cox_buf_free(&line);
}
