/* `cox login` and `cox logout`. */
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/password.h"
#include "cli/portal.h"
#include "cli/print.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_ANSWER_BYTES = 256, LOGOUT_MS = 15000 };

static char *ask_quietly(const char *prompt, const char *what, struct cox_error *err)
{
    char *answer = cox_password_read(prompt, err);
    if (!answer)
        cox_fail(err, EINVAL, "no %s was given", what);
    return answer;
}

/* An answer that is shown as it is typed. */
static char *ask(const char *prompt, struct cox_error *err)
{
    if (!isatty(STDIN_FILENO))
        return ask_quietly(prompt, "name", err);
    fputs(prompt, stderr);
    char line[MAX_ANSWER_BYTES] = "";
    if (read(STDIN_FILENO, line, sizeof(line) - 1) > 0)
        return cox_memdup(line, strcspn(line, "\r\n"));
    cox_fail(err, ECANCELED, "there was no answer");
    return NULL;
}

static bool is_same_server(const struct cox_portal *a, const struct cox_portal *b)
{
    return a->url.https == b->url.https && cox_streq(a->url.authority, b->url.authority);
}

static int confirm_pin(const char *shown, const struct cox_error *why, struct cox_error *err)
{
    cox_print_note("no authority vouches for this server (%s). Its SHA-256 fingerprint is",
                   why->message);
    fprintf(stderr, "  %s\n", shown);
    if (!isatty(STDIN_FILENO)) {
        cox_print_note(
            "with no terminal to ask at, it is pinned as it is; --fingerprint checks it");
        return 0;
    }
    char *answer = ask("Is that the one that its owner has given you? [y/N] ", err);
    bool agreed = answer && (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0);
    free(answer);
    if (agreed)
        return 0;
    cox_fail(err, ECANCELED, "not logged in, and nothing was sent");
    return cox_error_hint(err, "`cox server status` shows the fingerprint to the server's owner");
}

static int judge_certificate(struct cox_portal *portal, const struct cox_portal *earlier,
                             const struct cox_secure *secure, struct cox_error *err)
{
    char shown[COX_FINGERPRINT_SIZE];
    cox_secure_peer(secure, shown);
    if (*portal->fingerprint) {
        if (cox_streq(shown, portal->fingerprint))
            return 0;
        cox_fail(err, EKEYREJECTED,
                 "nothing was sent, since the fingerprint there is %s, and not %s", shown,
                 portal->fingerprint);
        return cox_error_hint(err, "check it with the server's owner: someone may be in between");
    }
    bool known = is_same_server(portal, earlier);
    if (known && !portal->ca_file)
        portal->ca_file = cox_strdup(earlier->ca_file);
    struct cox_error why;
    if (cox_secure_verify(secure, portal->url.endpoint.host, portal->ca_file, &why) == 0)
        return 0;
    if (portal->ca_file || !*shown || (known && !*earlier->fingerprint)) {
        cox_fail(err, why.code, "the certificate of %s cannot be trusted: %s",
                 portal->url.authority, why.message);
        return cox_error_hint(err, "ask its owner for its fingerprint, and give --fingerprint");
    }
    if (known && !cox_streq(shown, earlier->fingerprint))
        return cox_portal_refuse_change(earlier, shown, err);
    memcpy(portal->fingerprint, shown, sizeof(shown));
    return known ? 0 : confirm_pin(shown, &why, err);
}

/* Settle how the server is known from now on: by an authority's word, or by a pin. */
static int meet(struct cox_portal *portal, const struct cox_portal *earlier, struct cox_error *err)
{
    if (!portal->url.https)
        return 0;
    struct cox_portal_line line;
    int result = cox_portal_dial(portal, &line, err);
    if (result == 0)
        result = judge_certificate(portal, earlier, line.secure, err);
    cox_portal_hang_up(&line);
    return result;
}

/* Takes `body`. */
static json_t *call(const struct cox_portal *portal, const char *method, const char *path,
                    json_t *body, struct cox_error *err)
{
    struct cox_client *client = cox_client_create_for(portal, err);
    json_t *reply = client ? cox_client_call(client, method, path, body, err) : NULL;
    cox_client_destroy(client);
    json_decref(body);
    return reply;
}

/* Takes `body`, and `password`, which is NULL if it could not be read. */
static int obtain_token(struct cox_portal *portal, const char *path, json_t *body, char *password,
                        struct cox_error *err)
{
    if (!password) {
        json_decref(body);
        return -1;
    }
    cox_json_set_str(body, "password", password);
    free(password);
    json_t *reply = call(portal, "POST", path, body, err);
    portal->token = cox_json_dup(reply, "token");
    portal->own_token = true;
    if (reply && !portal->token)
        cox_fail(err, EPROTO, "what answers there is not cox");
    json_decref(reply);
    return portal->token ? 0 : -1;
}

static int accept_invitation(struct cox_portal *portal, const char *secret, struct cox_error *err)
{
    json_t *body = json_pack("{s:o}", "invitation", cox_json_str(secret));
    json_t *invited = call(portal, "POST", "/invitations/check", json_incref(body), err);
    const char *name = cox_json_word(invited, "name");
    char *password = invited ? cox_password_choose(name ? name : "", err) : NULL;
    json_decref(invited);
    return obtain_token(portal, "/invitations/accept", body, password, err);
}

static int use_password(struct cox_portal *portal, const char *user, struct cox_error *err)
{
    char *name = user ? cox_strdup(user) : ask("Name: ", err);
    if (!name)
        return cox_error_hint(err, "give --user and --password-stdin, --token-file, or a link");
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    char *label = cox_strdupf("cox on %.40s", host);
    json_t *body =
        json_pack("{s:o, s:o}", "name", cox_json_str(name), "label", cox_json_str(label));
    free(label);
    free(name);
    return obtain_token(portal, "/login", body, cox_password_read("Password: ", err), err);
}

static int read_token(struct cox_portal *portal, const char *path, struct cox_error *err)
{
    if (cox_streq(path, "-"))
        portal->token = ask_quietly("Token: ", "token", err);
    else if (!(portal->token = cox_file_first_line(path)))
        cox_fail_errno(err, "cannot read '%s'", path);
    if (!portal->token)
        return -1;
    portal->token[strcspn(portal->token, " \t\r")] = '\0';
    return 0;
}

/* A new string, or NULL. */
static char *secret_in(const char *link, const char *mark)
{
    const char *fragment = strchr(link, '#');
    if (!fragment || !cox_starts_with(fragment, mark))
        return NULL;
    return cox_memdup(fragment + strlen(mark), strcspn(fragment + strlen(mark), "& \t\r\n"));
}

static int identify(struct cox_portal *portal, const char *link, const struct cox_args *args,
                    struct cox_error *err)
{
    const char *token_file = cox_args_value(args, "token-file");
    if (token_file)
        return read_token(portal, token_file, err);
    if (cox_args_value(args, "user") && !strstr(link, "#invite="))
        return use_password(portal, cox_args_value(args, "user"), err);
    if ((portal->token = secret_in(link, "#token=")) || (portal->token = secret_in(link, "#link=")))
        return 0;
    char *invitation = secret_in(link, "#invite=");
    int result =
        invitation ? accept_invitation(portal, invitation, err) : use_password(portal, NULL, err);
    free(invitation);
    return result;
}

static void report(const struct cox_portal *portal, const json_t *me, const struct cox_args *args)
{
    char *url = cox_site_url_format(&portal->url);
    char *path = cox_portal_path();
    const char *role = cox_json_word(me, "role");
    json_t *view = json_pack("{s:s}", "url", url);
    cox_json_set_str(view, "name", portal->name);
    if (role)
        cox_json_set_str(view, "role", role);
    cox_json_set_str(view, "fingerprint", *portal->fingerprint ? portal->fingerprint : NULL);
    cox_json_set_str(view, "file", path);
    struct cox_buf line = {0};
    cox_buf_addf(&line, "logged in to %s as %s", url, portal->name ? portal->name : "?");
    if (role)
        cox_buf_addf(&line, " (%s)", role);
    if (cox_args_flag(args, "json")) {
        cox_print_json(view);
    } else {
        cox_print_text(stdout, COX_PLAIN_TEXT, line.data);
        printf("\n%s%s%s", *portal->fingerprint ? "pinned " : "", portal->fingerprint,
               *portal->fingerprint ? "\n" : "");
    }
    cox_buf_free(&line);
    json_decref(view);
    free(path);
    free(url);
}

static int end_token(const struct cox_portal *portal, struct cox_error *err)
{
    struct cox_client *client = cox_client_create_for(portal, err);
    if (!client)
        return -1;
    cox_client_set_deadline(client, cox_monotonic_ms() + LOGOUT_MS);
    json_t *reply = cox_client_call(client, "POST", "/logout", NULL, err);
    int result = reply || err->code == EACCES ? 0 : -1; /* it has ended already */
    json_decref(reply);
    cox_client_destroy(client);
    return result;
}

static void retire(const struct cox_portal *earlier, const struct cox_portal *portal)
{
    if (earlier->token && !is_same_server(earlier, portal)) {
        cox_print_note("this takes the place of your login at %s", earlier->url.authority);
    } else if (earlier->own_token && cox_streq(earlier->url.prefix, portal->url.prefix) &&
               !cox_streq(earlier->token, portal->token)) {
        struct cox_portal old = *portal;
        old.token = earlier->token;
        end_token(&old, &(struct cox_error){0});
    }
}

static int read_terms(const char *link, const struct cox_args *args, struct cox_portal *portal,
                      struct cox_error *err)
{
    const char *pin = cox_args_value(args, "fingerprint");
    const char *ca_file = cox_args_value(args, "ca");
    union cox_address address;
    if (cox_site_url_parse(link, &portal->url, err) < 0)
        return -1;
    if (pin && !cox_fingerprint_parse(pin, portal->fingerprint))
        return cox_fail(err, EINVAL, "'%s' is not a SHA-256 fingerprint, of 64 hex digits", pin);
    if (pin && ca_file)
        return cox_fail(err, EINVAL, "give --fingerprint or --ca, not both");
    if (ca_file && !(portal->ca_file = realpath(ca_file, NULL)))
        return cox_fail_errno(err, "cannot read '%s'", ca_file);
    if (!portal->url.https &&
        (pin || ca_file || !cox_address_parse(portal->url.endpoint.host, 0, &address) ||
         !cox_address_is_loopback(&address)))
        return cox_fail(err, EINVAL,
                        "plain HTTP is only for loopback, and has no certificate: write https://");
    return 0;
}

static int enter(const char *link, const struct cox_args *args, struct cox_error *err)
{
    struct cox_portal portal = {0};
    struct cox_portal earlier;
    if (cox_portal_load(&earlier, err) < 0)
        cox_portal_free(&earlier); /* a damaged file is simply replaced */
    int code = read_terms(link, args, &portal, err) < 0 ? cox_usage_failure(args, err) : -1;
    json_t *me = NULL;
    if (code < 0 && meet(&portal, &earlier, err) == 0 && identify(&portal, link, args, err) == 0) {
        me = call(&portal, "GET", "/me", NULL, err);
        if (!me && err->code == EACCES && strstr(err->message, "token"))
            cox_fail(err, EACCES, "that token or link is wrong, or has expired or been revoked");
    }
    portal.name = cox_json_dup(me, "name");
    if (me && cox_portal_save(&portal, err) == 0) {
        retire(&earlier, &portal);
        report(&portal, me, args);
        code = 0;
    }
    json_decref(me);
    cox_portal_free(&earlier);
    cox_portal_free(&portal);
    return code;
}

static int show_login(const struct cox_args *args, struct cox_error *err)
{
    struct cox_portal portal;
    int logins = cox_portal_load(&portal, err);
    if (logins > 0) {
        report(&portal, NULL, args);
    } else if (logins == 0 && cox_args_flag(args, "json")) {
        puts("null");
    } else if (logins == 0) {
        puts("not logged in: commands go to your own server");
    }
    cox_portal_free(&portal);
    return logins < 0 ? -1 : 0;
}

static int login(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    if (!args->word_count && args->option_count > cox_args_flag(args, "json"))
        return cox_usage_error(args, "give the server's URL");
    if (!args->word_count)
        return show_login(args, err);
    char *link = cox_streq(args->words[0], "-") ? ask_quietly("Link: ", "link", err)
                                                : cox_strdup(args->words[0]);
    if (!link)
        return -1;
    /* Other users can read a command line, for as long as a password takes to type. */
    char *fragment = strchr(args->words[0], '#');
    if (fragment)
        memset(fragment, 0, strlen(fragment));
    int code = enter(link, args, err);
    free(link);
    return code;
}

static int logout(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    (void)args;
    struct cox_portal portal;
    int logins = cox_portal_load(&portal, err);
    if (logins > 0 && portal.own_token && end_token(&portal, err) < 0)
        cox_print_note("the server was not told, so there the login lasts until it expires: %s",
                       err->message);
    char *path = cox_portal_path();
    int result = logins && unlink(path) < 0 ? cox_fail_errno(err, "cannot remove '%s'", path) : 0;
    if (result == 0)
        cox_print_note(logins ? "logged out: commands go to your own server" : "not logged in");
    free(path);
    cox_portal_free(&portal);
    return result;
}

const struct cox_command cox_login_commands[] = {
    {
        .name = "login",
        .group = "Hosts and the server",
        .summary = "send every command to a server elsewhere",
        .usage = "[URL]",
        .description =
            "It asks for your name and password, unless URL is an invitation, a shared link or the "
            "link that `cox web` prints. With `-`, the URL is read from standard input, where no "
            "other user can see it. From then on commands and the Python client go to that server, "
            "and start none here. With no URL, it says where you are logged in.\n"
            "A certificate that an authority has signed is checked by name. Any other is pinned by "
            "its fingerprint, and refused if it ever changes.",
        .options =
            (const struct cox_option[]){
                {.name = "user", .letter = 'u', .value = "NAME", .help = "your name there"},
                {.name = "password-stdin", .help = "read the password from standard input"},
                {.name = "token-file",
                 .value = "FILE",
                 .help = "use the API token in this file, or in `-`"},
                {.name = "fingerprint",
                 .value = "SHA256",
                 .help = "pin this one, and refuse any other"},
                {.name = "ca", .value = "FILE", .help = "trust the authorities in this PEM file"},
                {0},
            },
        .example = "cox login https://lab.example.org:8750\n"
                   "cox login https://lab.example.org/cox/ --token-file ci.token",
        .max_words = 1,
        .json = true,
        .offline = true,
        .run = login,
    },
    {
        .name = "logout",
        .group = "Hosts and the server",
        .summary = "end the login, and go back to your own server",
        .description = "An API token or a link is only forgotten, and stays valid.",
        .example = "cox logout",
        .offline = true,
        .run = logout,
    },
    {0},
};
