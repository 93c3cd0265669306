/* In place of cox.h, this builds examples/jacobi.c with no trace of libcox, to compare it with. */
#ifndef COX_H
#define COX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cox_rect {
    double x0, y0, x1, y1;
};

/* The compiler drops the call, yet counts its arguments as used. */
static inline int cox_nothing(int unused, ...)
{
    return unused;
}
#define COX_NOTHING(...) (0 ? cox_nothing(0, __VA_ARGS__) : 0)

#define cox_init() ((void)0)
#define cox_step() ((void)0)
#define cox_finish() ((void)0)
#define cox_object_end() ((void)0)
#define cox_watched COX_NOTHING
#define cox_pack COX_NOTHING
#define cox_unpack COX_NOTHING
#define cox_arg_region(...) ((size_t)COX_NOTHING(__VA_ARGS__))
#define cox_action (void)COX_NOTHING
#define cox_describe (void)COX_NOTHING
#define cox_field (void)COX_NOTHING
#define cox_object_add (void)COX_NOTHING
#define cox_object_begin (void)COX_NOTHING
#define cox_objects (void)COX_NOTHING
#define cox_on_redraw (void)COX_NOTHING
#define cox_param_double (void)COX_NOTHING
#define cox_param_int (void)COX_NOTHING
#define cox_param_int64 (void)COX_NOTHING
#define cox_progress (void)COX_NOTHING
#define cox_refuse (void)COX_NOTHING
#define cox_reply (void)COX_NOTHING

/* The value is kept, or the compiler would save the work of finding it too. */
static volatile double cox_last_value;
#define cox_series(name, value, reduction) ((void)(cox_last_value = (value)))

#endif
