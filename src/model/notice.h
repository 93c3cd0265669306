/* notice.h - when and where word of a job is sent, and what it says (docs/sharing.md). */
#ifndef COX_MODEL_NOTICE_H
#define COX_MODEL_NOTICE_H

#include "base/address.h"
#include "base/json.h"
#include "model/state.h"

enum { COX_MOST_NOTICE_TARGETS = 8, COX_MOST_TARGET_BYTES = 4096 };

/* The values are stored. A failure is an end too. */
enum { COX_ON_START = 1, COX_ON_END = 2, COX_ON_FAIL = 4 };

/* Each reads a list: ours, such as "start,fail"; Slurm's --mail-type; and PBS's -m. */
int cox_occasions_parse(const char *text, unsigned *occasions, struct cox_error *err);
int cox_occasions_parse_slurm(const char *text, unsigned *occasions, struct cox_error *err);
int cox_occasions_parse_pbs(const char *text, unsigned *occasions, struct cox_error *err);
json_t *cox_occasions_to_json(unsigned occasions);
unsigned cox_occasions_of(enum cox_state state); /* that a job meets by coming to it */

/* A *target* is a URL, a mail address, or else a command. No error quotes a URL. */
enum cox_target_kind { COX_TO_MAIL, COX_TO_WEBHOOK, COX_TO_COMMAND };

enum cox_target_kind cox_target_kind_of(const char *target);
const char *cox_target_kind_name(enum cox_target_kind kind);
int cox_target_check(const char *target, struct cox_error *err);
/* The target for a mail address or a local user's name, as a new string; or NULL. */
char *cox_target_of_address(const char *address, struct cox_error *err);
const char *cox_target_address(const char *target); /* of one that is mail */
char *cox_target_shown(const char *target);         /* a new string, with no URL's secret part */

struct cox_webhook_url {
    bool is_secure;
    struct cox_endpoint endpoint; /* always with a port */
    char *authority;              /* for the Host header */
    char *path;                   /* and query */
};

int cox_webhook_url_parse(const char *text, struct cox_webhook_url *url, struct cox_error *err);
void cox_webhook_url_free(struct cox_webhook_url *url); /* even after a failure */

/* What a submission asks for. It is no part of the spec, which hosts and viewers get. */
struct cox_notice_wishes {
    struct cox_strv targets;
    unsigned occasions; /* 0 if not given */
    /* From --mail-user and --mail-type, which are passed over if no mail can be sent. */
    struct cox_strv mail_targets;
    unsigned mail_occasions;
};

int cox_notice_wishes_add(struct cox_notice_wishes *wishes, const char *target,
                          struct cox_error *err);
/* `addresses` are parted by commas, and replace those given before. */
int cox_notice_wishes_mail(struct cox_notice_wishes *wishes, const char *addresses,
                           struct cox_error *err);
void cox_notice_wishes_free(struct cox_notice_wishes *wishes);

/* How a notice reaches a command. `notice` is the object that a webhook gets, and `address` may be
 * NULL. Only our own words and checked addresses go into arguments; what a user wrote is in the
 * variables and the text. With no notice, the first checks the command. */
int cox_notice_argv(const char *command, const json_t *notice, const char *address,
                    struct cox_strv *argv, struct cox_error *err);
void cox_notice_export(const json_t *notice, const char *address, struct cox_strv *env);
void cox_notice_text(const json_t *notice, struct cox_buf *text);

#endif
