/* Preloaded for --unbuffered: stdio would otherwise hold output to a pipe until it has 4 KiB. */
#include <stdio.h>

__attribute__((constructor)) static void unbuffer(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
}
