/* We send bootstrap.sh, and then act on the lines of its output that begin with this login's mark.
 * Any others are the noise of the user's rc files. */
#include "pool/ssh/launcher.h"

#include "base/build.h"
#include "base/embed.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "pool/ssh/packing.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_LINE_BYTES = 2048,
    LAST_WORDS_MS = 500,
    TIDY_AFTER_MS = 50,
    LOOK_AGAIN_MS = 1000,
    EDIBLE_LINES = 8 /* for an rc file that reads its input */
};

enum phase { CONNECTING, IN, WAITING, COPYING, FOUND, BRIDGING, LINKED, FAILED };

LIST_HEAD(logins, cox_login);

struct cox_launcher {
    struct event_base *base;
    struct cox_image *image;
    struct cox_packing *packing; /* while logins may want it */
    struct logins starting, dying;
    struct cox_timer *tidying;
};

struct cox_login {
    struct cox_launcher *launcher;
    struct cox_ssh_client *client;
    json_t *order;
    enum phase phase;
    char mark[COX_KEY_SIZE];
    char *place; /* the directory, perhaps shared with other hosts, that lacks the executable */
    char *noise; /* the last line that was not for us */
    int fd;      /* -1 once it has closed or been handed over */
    struct event *readable, *writable;
    struct cox_buf line, output;
    bool awaits_packing;
    const struct cox_buf *packed; /* what is sent in place of the image, or NULL */
    size_t image_left;
    struct cox_timer *deadline;
    const struct cox_login_ops *ops;
    void *arg;
    LIST_ENTRY(cox_login) link;
};

static int64_t timeout_ms(const struct cox_login *login)
{
    return cox_json_int(login->order, "timeout_ms", 30000);
}

static int take_socket(struct cox_login *login)
{
    int fd = login->fd;
    if (fd >= 0) {
        event_free(login->readable);
        event_free(login->writable);
    }
    login->fd = -1;
    cox_buf_free(&login->line);
    cox_buf_free(&login->output);
    return fd;
}

static void close_socket(struct cox_login *login)
{
    if (login->fd >= 0)
        close(take_socket(login));
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_login *login = arg;
    const struct cox_image *image = login->launcher->image;
    ssize_t count = 0;
    if (login->output.size) {
        count = write(fd, login->output.data, login->output.size);
        cox_buf_consume(&login->output, (size_t)COX_MAX(count, 0));
    } else if (login->image_left) {
        const struct cox_buf *packed = login->packed;
        size_t left = login->image_left;
        count = packed ? write(fd, packed->data + packed->size - left, left)
                       : cox_image_write(image, fd, cox_image_size(image) - left);
        login->image_left -= (size_t)COX_MAX(count, 0);
        cox_timer_set(login->deadline, timeout_ms(login));
    }
    /* A broken socket is found by reading. */
    if ((login->output.size || login->image_left) && (count > 0 || (count < 0 && errno == EAGAIN)))
        event_add(login->writable, NULL);
}

static void answer(struct cox_login *login, const char *word)
{
    cox_buf_addf(&login->output, "%s\n", word);
    event_add(login->writable, NULL);
}

/* Those that waited for our copy look again, and ask again if it has failed. */
static void enter(struct cox_login *login, enum phase phase)
{
    bool was_copying = login->phase == COPYING;
    login->phase = phase;
    struct cox_login *other = NULL;
    LIST_FOREACH (other, &login->launcher->starting, link) {
        if (!was_copying)
            break;
        if (other->phase == WAITING && other->fd >= 0 && cox_streq(other->place, login->place)) {
            other->phase = IN;
            answer(other, "look");
            cox_timer_set(other->deadline, timeout_ms(other));
        }
    }
    if (phase >= LINKED) {
        LIST_REMOVE(login, link);
        cox_timer_stop(login->deadline);
        cox_timer_ensure(login->launcher->tidying, TIDY_AFTER_MS);
    }
}

static void fail(struct cox_login *login, const struct cox_error *err)
{
    close_socket(login);
    enter(login, FAILED);
    login->ops->failed(login->arg, err);
}

static bool is_being_copied_to(const struct cox_launcher *launcher, const char *place)
{
    const struct cox_login *login = NULL;
    LIST_FOREACH (login, &launcher->starting, link) {
        if (login->phase == COPYING && cox_streq(login->place, place))
            return true;
    }
    return false;
}

static void send_image(struct cox_login *login, const struct cox_buf *packed)
{
    login->awaits_packing = false;
    login->packed = packed && packed->size ? packed : NULL;
    login->image_left = login->packed ? packed->size : cox_image_size(login->launcher->image);
    char *word = login->packed ? cox_strdupf("unpack %zu", packed->size) : cox_strdup("take");
    answer(login, word);
    free(word);
}

static void on_packed(void *arg)
{
    struct cox_launcher *launcher = arg;
    struct cox_login *login = NULL;
    LIST_FOREACH (login, &launcher->starting, link) {
        if (login->awaits_packing && login->fd >= 0)
            send_image(login, cox_packing_result(launcher->packing));
    }
}

static void send_packed_image(struct cox_login *login)
{
    struct cox_launcher *launcher = login->launcher;
    if (!launcher->packing)
        launcher->packing = cox_packing_start(launcher->base, launcher->image, on_packed, launcher);
    login->awaits_packing = true;
    if (cox_packing_result(launcher->packing))
        send_image(login, cox_packing_result(launcher->packing));
}

static void on_want(struct cox_login *login, const char *form, const char *place)
{
    enter(login, IN);
    cox_str_replace(&login->place, place);
    if (is_being_copied_to(login->launcher, place)) {
        enter(login, WAITING);
        cox_timer_stop(login->deadline); /* the other's stands for both */
    } else {
        enter(login, COPYING);
        if (cox_streq(form, "zstd"))
            send_packed_image(login);
        else
            send_image(login, NULL);
    }
    login->ops->stage(login->arg, "copying");
}

static void on_bridge(struct cox_login *login)
{
    struct cox_buf text = {0};
    cox_json_dump(login->order, &text);
    answer(login, text.data);
    cox_buf_free(&text);
    enter(login, BRIDGING);
    login->ops->stage(login->arg, "starting");
}

static void on_refusal(struct cox_login *login, const char *verb, const char *rest)
{
    struct cox_error err;
    if (cox_streq(verb, "foreign")) {
        cox_fail(&err, ENOEXEC, "it is %.80s, and this cox is built for Linux %s", rest,
                 cox_build_arch());
        cox_error_hint(&err, "a Linux host with a cox of its own can join a volunteer pool");
    } else {
        json_t *json = cox_json_parse(rest, strlen(rest), &err);
        if (cox_json_to_error(json, &err) == 0)
            cox_fail(&err, EIO, "%s", rest);
        err.code = EIO;
        json_decref(json);
    }
    fail(login, &err);
}

static void on_line(struct cox_login *login, char *line)
{
    size_t mark_length = strlen(login->mark);
    if (!cox_starts_with(line, login->mark) || line[mark_length] != ' ') {
        cox_str_replace(&login->noise, line);
        return;
    }
    cox_str_replace(&login->noise, NULL);
    char *rest = line + mark_length + 1;
    const char *verb = strsep(&rest, " ");
    cox_timer_set(login->deadline, timeout_ms(login));
    if (cox_streq(verb, "in")) {
        cox_ssh_client_forget_complaints(login->client);
        enter(login, IN);
    } else if (cox_streq(verb, "want") && rest && strchr(rest, ' ')) {
        const char *form = strsep(&rest, " ");
        on_want(login, form, rest);
    } else if (cox_streq(verb, "spoilt")) {
        login->image_left = 0;
        answer(login, login->mark);
    } else if (cox_streq(verb, "found")) {
        enter(login, FOUND);
    } else if (cox_streq(verb, "bridge") && login->phase == FOUND) {
        on_bridge(login);
    } else if (cox_streq(verb, "linked")) {
        enter(login, LINKED);
        login->ops->linked(login->arg, take_socket(login));
    } else {
        on_refusal(login, verb, rest ? rest : verb);
    }
}

static void explain_end(struct cox_login *login, struct cox_error *err)
{
    cox_ssh_client_explain(login->client, login->noise, err);
    if (login->phase == CONNECTING)
        return;
    err->code = login->phase == FOUND ? ESTALE : ECONNRESET;
    err->hint[0] = '\0';
    cox_error_prefix(err, "%s",
                     login->phase == FOUND ? "the executable did not run there"
                                           : "the connection ended during deployment");
}

static void on_deadline(void *arg)
{
    struct cox_login *login = arg;
    struct cox_error err;
    struct cox_label waited = cox_duration_label(timeout_ms(login));
    if (login->fd < 0) {
        explain_end(login, &err);
    } else if (login->phase == CONNECTING && login->noise) {
        cox_fail(&err, ETIMEDOUT, "its shell did not start within %s, and last said: %.200s",
                 waited.text, login->noise);
        cox_error_hint(&err, "its rc files must not wait for anything in `%s true`",
                       cox_ssh_client_login(login->client));
    } else if (login->phase == CONNECTING) {
        cox_fail(&err, ETIMEDOUT, "ssh did not log in within %s", waited.text);
        cox_error_hint(&err, "try `%s true`; a slow host needs a longer --connect-timeout",
                       cox_ssh_client_login(login->client));
    } else {
        cox_fail(&err, ETIMEDOUT, "it was silent for %s while %s", waited.text,
                 login->phase == BRIDGING ? "its agent started" : "the executable was copied");
    }
    fail(login, &err);
}

static void on_silenced(void *arg)
{
    struct cox_login *login = arg;
    if (login->phase == LINKED) {
        struct cox_error err;
        explain_end(login, &err);
        login->ops->failed(login->arg, &err);
    } else if (login->fd < 0 && login->phase < LINKED) {
        cox_timer_set(login->deadline, 0);
    }
}

/* Never reads past the end of a line, since the agent's HELLO follows the last one. */
static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_login *login = arg;
    char chunk[4096];
    ssize_t count = recv(fd, chunk, sizeof(chunk), MSG_PEEK);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    const char *end = count > 0 ? memchr(chunk, '\n', (size_t)count) : NULL;
    if (count <= 0 || (count = read(fd, chunk, (size_t)(end ? end - chunk + 1 : count))) <= 0) {
        close_socket(login);
        cox_timer_set(login->deadline,
                      cox_ssh_client_is_silenced(login->client) ? 0 : LAST_WORDS_MS);
        return;
    }
    cox_buf_add(&login->line, chunk, (size_t)count - (end != NULL));
    if (login->line.size > MAX_LINE_BYTES)
        cox_buf_truncate(&login->line, MAX_LINE_BYTES);
    if (end && login->line.size) {
        char *line = cox_buf_take(&login->line);
        on_line(login, line);
        free(line);
    }
}

static void send_script(struct cox_login *login)
{
    for (int i = 0; i < EDIBLE_LINES; i++)
        cox_buf_add_char(&login->output, '\n');
    /* In braces, so that the shell has read it all before it runs any. */
    cox_buf_addf(&login->output, "{\n%s\nbootstrap %s %s %zu %s %s\n}\n",
                 cox_embedded_find("bootstrap.sh")->data, login->mark, cox_build_hash(),
                 cox_image_size(login->launcher->image), cox_build_arch(),
                 cox_json_bool(login->order, "afresh") ? "afresh" : "");
    event_add(login->writable, NULL);
}

struct cox_login *cox_login_start(struct cox_launcher *launcher,
                                  const struct cox_ssh_target *target, json_t *order,
                                  const struct cox_login_ops *ops, void *arg, struct cox_error *err)
{
    if (!launcher->image && !(launcher->image = cox_image_open(err)))
        return NULL;
    struct cox_login *login = cox_alloc(1, sizeof(*login));
    *login = (struct cox_login){.launcher = launcher, .ops = ops, .arg = arg};
    login->client =
        cox_ssh_client_start(launcher->base, target, &login->fd, on_silenced, login, err);
    if (!login->client) {
        free(login);
        return NULL;
    }
    login->order = json_incref(order);
    cox_key_generate(login->mark);
    login->readable =
        event_new(launcher->base, login->fd, EV_READ | EV_PERSIST, on_readable, login);
    login->writable = event_new(launcher->base, login->fd, EV_WRITE, on_writable, login);
    login->deadline = cox_timer_create(launcher->base, on_deadline, login);
    event_add(login->readable, NULL);
    cox_timer_set(login->deadline, timeout_ms(login));
    LIST_INSERT_HEAD(&launcher->starting, login, link);
    send_script(login);
    return login;
}

static void destroy(struct cox_login *login)
{
    cox_ssh_client_destroy(login->client);
    cox_timer_destroy(login->deadline);
    json_decref(login->order);
    free(login->noise);
    free(login->place);
    free(login);
}

void cox_login_end(struct cox_login *login)
{
    if (!login)
        return;
    close_socket(login);
    if (login->phase < LINKED)
        enter(login, FAILED);
    cox_ssh_client_kill(login->client);
    LIST_INSERT_HEAD(&login->launcher->dying, login, link);
    cox_timer_ensure(login->launcher->tidying, TIDY_AFTER_MS);
}

static void reap(struct cox_launcher *launcher, bool for_the_last_time)
{
    struct cox_login *next = LIST_FIRST(&launcher->dying);
    for (struct cox_login *login; (login = next);) {
        next = LIST_NEXT(login, link);
        if (cox_ssh_client_reap(login->client) || for_the_last_time) {
            LIST_REMOVE(login, link);
            destroy(login);
        }
    }
}

static void tidy(void *arg)
{
    struct cox_launcher *launcher = arg;
    reap(launcher, false);
    if (LIST_EMPTY(&launcher->starting)) {
        cox_packing_destroy(launcher->packing);
        launcher->packing = NULL;
    }
    if (!LIST_EMPTY(&launcher->dying))
        cox_timer_set(launcher->tidying, LOOK_AGAIN_MS);
}

struct cox_launcher *cox_launcher_create(struct event_base *base)
{
    struct cox_launcher *launcher = cox_alloc(1, sizeof(*launcher));
    launcher->base = base;
    launcher->tidying = cox_timer_create(base, tidy, launcher);
    return launcher;
}

void cox_launcher_destroy(struct cox_launcher *launcher)
{
    if (!launcher)
        return;
    reap(launcher, true);
    cox_timer_destroy(launcher->tidying);
    cox_packing_destroy(launcher->packing);
    cox_image_close(launcher->image);
    free(launcher);
}
