/* clock.h - the two clocks. Deadlines use the monotonic one; records use the wall clock. */
#ifndef COX_CLOCK_H
#define COX_CLOCK_H

#include <stdint.h>
#include <sys/time.h>

int64_t cox_monotonic_ms(void);
int64_t cox_wall_us(void); /* since 1970 */
struct timeval cox_timeval_ms(int64_t duration_ms);

#endif
