/* Joining and leaving the keeper, and the step itself. */
#include "libcox/errors.h"
#include "libcox/link.h"
#include "libcox/offer.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_COMPLAINTS = 16, COMPLAINT_BYTES = 512 };

struct cox_self cox_self = {.ranks = 1};

static bool has_tried, watches_forks;
static int complaints;

/* Few programs look at what these calls return, so the user is told as well. What goes wrong
 * inside a change is told in its answer. */
int cox_lib_fail(const char *fmt, ...)
{
    char text[COMPLAINT_BYTES];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    if (!cox_self.stepper.inside && strcmp(text, cox_last_error()) != 0 &&
        complaints < MOST_COMPLAINTS)
        complaints += cox_link_send(COX_STEER_COMPLAINT, 0, text, strlen(text), NULL, 0);
    return cox_lib_error(errno, "%s", text);
}

int cox_lib_check_name(const char *name)
{
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    size_t size = name ? strspn(name, LETTERS "0123456789_-.") : 0;
    if (!size || name[size] || size > COX_MAX_NAME_BYTES || !strchr(LETTERS, *name))
        return cox_lib_fail("'%.80s' is no name: use up to %d letters, digits, '_', '-' and '.', "
                            "with a letter first",
                            name ? name : "", COX_MAX_NAME_BYTES);
    return 0;
}

static int number_in(const char *variable, int fallback)
{
    const char *text = getenv(variable);
    char *end = NULL;
    long value = text ? strtol(text, &end, 10) : -1;
    return value < 0 || value > INT_MAX || end == text || *end ? fallback : (int)value;
}

/* Returns the group. One process alone may have run a launcher that is not ours. */
static long long find_place(void)
{
    static const char *const foreign[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                             {"PMI_RANK", "PMI_SIZE"}};
    const char *text = getenv("COX_GROUP");
    char *end = NULL;
    long long group = text ? strtoll(text, &end, 10) : 0;
    long size = end && *end == ':' ? strtol(end + 1, NULL, 10) : 1;
    cox_self.ranks = size > 1 && size <= INT_MAX ? (int)size : 1;
    cox_self.rank = cox_self.ranks > 1 ? number_in("COX_RANK", 0) : 0;
    for (size_t i = 0; cox_self.ranks == 1 && i < sizeof(foreign) / sizeof(*foreign); i++) {
        if (number_in(foreign[i][1], 1) > 1) {
            cox_self.rank = number_in(foreign[i][0], 0);
            cox_self.ranks = number_in(foreign[i][1], 1);
        }
    }
    return group;
}

static struct cox_note *receive(struct cox_stepper *stepper)
{
    (void)stepper;
    cox_publish_blocked(true);
    struct cox_note *note = cox_link_receive();
    cox_publish_blocked(false);
    return note;
}

static void tell(struct cox_stepper *stepper, uint32_t type)
{
    cox_link_send(type, stepper->step, NULL, 0, NULL, 0);
}

/* A child is no rank. It must neither hold the parent's seat nor write in its memory. */
static void on_forked(void)
{
    cox_link_close();
    cox_self.stepper.gate = NULL;
    cox_self.shared = NULL;
}

static void leave(void)
{
    cox_link_close();
    cox_stepper_release(&cox_self.stepper);
    if (cox_self.shared && !cox_publish_keeps(cox_self.shared))
        munmap(cox_self.shared, sizeof(*cox_self.shared));
    cox_self.shared = NULL;
}

static bool await_welcome(void)
{
    struct cox_note *note = NULL;
    while ((note = cox_link_await()) && note->type != COX_STEER_WELCOME)
        free(note);
    bool welcome = note && note->id;
    if (!welcome)
        leave();
    if (!note)
        cox_lib_fail("the job's keeper did not take this process");
    else if (!welcome)
        cox_lib_fail("%.*s", (int)(note->size % COMPLAINT_BYTES), note->data);
    free(note);
    return welcome;
}

static bool join(const char *path, const char *key)
{
    static const struct cox_stepper_ops ops = {receive, cox_change_apply, tell, cox_publish_redraw};
    long long group = find_place();
    watches_forks = watches_forks || pthread_atfork(NULL, NULL, on_forked) == 0;
    if (!watches_forks || !(cox_self.shared = cox_link_open(path, key, group)))
        return false;
    cox_self.stepper = (struct cox_stepper){.gate = &cox_self.shared->gate, .ops = &ops};
    cox_self.passive = false;
    return await_welcome();
}

int cox_init(void)
{
    const char *path = getenv("COX_KEEPER");
    const char *key = getenv("COX_KEY");
    int code = errno;
    has_tried = true;
    if (!path || !key) {
        cox_lib_fail("the program runs outside Coxswain");
    } else if (!cox_self.shared && join(path, key)) {
        cox_publish_start();
        cox_panel_start();
    }
    errno = code;
    return cox_self.shared != NULL;
}

void cox_init_once(void)
{
    if (!has_tried)
        cox_init();
}

void cox_opt_out(void)
{
    cox_init_once();
    if (cox_self.stepper.gate && cox_self.stepper.step) {
        cox_lib_fail("cox_opt_out is called after cox_step, and so does nothing");
    } else if (cox_self.stepper.gate) {
        cox_self.shared->board.opted_out = cox_self.passive = true;
        cox_stepper_release(&cox_self.stepper);
        cox_link_send(COX_STEER_OPT_OUT, 0, NULL, 0, NULL, 0);
    }
}

void cox_finish(void)
{
    if (cox_self.stepper.inside) {
        cox_lib_fail("cox_finish is called inside an action, and so does nothing");
        return;
    }
    cox_publish_finish();
    cox_objects_finish();
    cox_offer_clear();
    leave();
}

int cox_step(void)
{
    return cox_stepper_step(&cox_self.stepper);
}

int64_t cox_step_count(void)
{
    return cox_self.stepper.step;
}

int cox_rank(void)
{
    return cox_self.rank;
}

int cox_rank_count(void)
{
    return cox_self.ranks;
}
