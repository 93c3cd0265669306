/* A host's side of being prepared: it answers the questions of supply.c. */
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "stage/consignment.h"
#include "stage/files.h"
#include "stage/fitness.h"
#include "stage/offer.h"
#include "stage/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LEFTOVER_S = 7 * 24 * 60 * 60 };

struct stock {
    struct cox_talk *talk;
    const json_t *request;
    const char *scratch_dir;
    char *host;
    time_t began;
    struct cox_cache cache; /* opened when it is first needed */
};

static int need_cache(struct stock *stock, struct cox_error *err)
{
    return stock->cache.path ? 0 : cox_cache_open(&stock->cache, stock->scratch_dir, err);
}

static json_t *answer_find(const json_t *question)
{
    char *word = cox_json_dup(question, "word");
    char *search_path = cox_json_dup(question, "search_path");
    char *dir = cox_json_dup(question, "dir");
    char *path = word ? cox_stage_find_program(word, search_path, dir) : NULL;
    json_t *answer = json_pack("{s:o}", "path", cox_json_str(path));
    free(path);
    free(dir);
    free(search_path);
    free(word);
    return answer;
}

/* A scratch directory with only what the loader may look at, made of links. */
struct rehearsal {
    const struct cox_cache *cache;
    struct cox_root root;
};

static int link_entry(void *arg, const struct cox_manifest_entry *entry, struct cox_error *err)
{
    const struct rehearsal *rehearsal = arg;
    bool wanted = S_ISLNK(entry->mode) ||
                  (S_ISREG(entry->mode) && cox_may_be_loaded(entry->name, entry->mode));
    struct cox_place place;
    if (!*entry->name || !wanted)
        return 0;
    if (cox_root_locate(&rehearsal->root, entry->name, COX_MAKE_PARENTS, &place, err) < 0)
        return -1;
    int result = S_ISLNK(entry->mode)
                     ? symlinkat(entry->content, place.dir, place.name)
                     : linkat(rehearsal->cache->dir, entry->content, place.dir, place.name, 0);
    result =
        result < 0 && errno != EEXIST ? cox_fail_errno(err, "cannot link '%s'", entry->name) : 0;
    close(place.dir);
    return result;
}

/* If the rehearsal cannot be set up, the task itself will show what is wrong. */
static int check_in_rehearsal(const struct stock *stock, const char *manifest,
                              struct cox_fitness_case program, struct cox_error *err)
{
    char *dir = cox_strdupf("%s/check-%d", stock->cache.path, (int)getpid());
    struct rehearsal rehearsal = {.cache = &stock->cache, .root = {.fd = -1}};
    struct cox_error ignored;
    program.dir = dir;
    cox_tree_remove(dir, &ignored);
    bool ready =
        cox_dir_make(dir, 0700, &ignored) == 0 &&
        cox_root_open(&rehearsal.root, dir, &ignored) == 0 &&
        cox_cache_visit(stock->scratch_dir, manifest, link_entry, &rehearsal, &ignored) == 0;
    int result = ready ? cox_fitness_check(&program, err) : 0;
    cox_root_close(&rehearsal.root);
    cox_tree_remove(dir, &ignored);
    free(dir);
    return result;
}

static int check(struct stock *stock, const json_t *question, struct cox_error *err)
{
    const char *hash = cox_json_word(question, "hash");
    const char *manifest = cox_json_word(question, "manifest");
    char *path = cox_json_dup(question, "path");
    char *shown = cox_json_dup(question, "shown");
    char *dir = cox_json_dup(question, "dir");
    char *library_path = cox_json_dup(question, "library_path");
    int result = path && shown ? 0 : cox_talk_fail(stock->talk, err);
    if (result == 0 && (hash || manifest))
        result = need_cache(stock, err);
    if (result == 0 && hash) {
        result = cox_cache_name(&stock->cache, hash, path, err);
        char *named = cox_strdupf("%s/%s.d/%s", stock->cache.path, hash, path);
        free(path);
        path = named;
    }
    struct cox_fitness_case program = {path, shown, stock->host, dir ? dir : "/", library_path};
    if (result == 0)
        result = manifest ? check_in_rehearsal(stock, manifest, program, err)
                          : cox_fitness_check(&program, err);
    free(library_path);
    free(dir);
    free(shown);
    free(path);
    return result;
}

static int take_offer(struct stock *stock, const json_t *question, struct cox_error *err)
{
    struct cox_strv pinned = {0};
    cox_json_to_strv(json_object_get(stock->request, "pinned"), &pinned);
    struct cox_cache_trim trim = {.limit_bytes = cox_json_int(stock->request, "cache_bytes", 0),
                                  .spare_s = cox_json_int(stock->request, "spare_s", 0) +
                                             time(NULL) - stock->began + 1,
                                  .pinned = &pinned};
    int result = need_cache(stock, err) < 0
                     ? -1
                     : cox_offer_take(&stock->cache, trim, question, stock->talk, err);
    cox_strv_free(&pinned);
    return result;
}

/* Returns 1 after the last question. */
static int answer(struct stock *stock, const json_t *question, struct cox_error *err)
{
    const char *ask = cox_json_word(question, "ask");
    json_t *reply = NULL;
    if (cox_streq(ask, "end"))
        return 1;
    if (cox_streq(ask, "offer"))
        return take_offer(stock, question, err);
    if (cox_streq(ask, "look"))
        reply = cox_survey_answer_look(question);
    else if (cox_streq(ask, "proof"))
        reply = cox_survey_answer_proof(question);
    else if (cox_streq(ask, "find"))
        reply = answer_find(question);
    else if (cox_streq(ask, "check") && check(stock, question, err) < 0)
        reply = cox_json_from_error(err);
    cox_talk_say(stock->talk, reply ? reply : json_object());
    return 0;
}

/* The run that a name such as 7.3-41, 7.3-41.staged or 41.out belongs to, or 0. */
static int64_t run_named(const char *name, bool in_spool)
{
    const char *number = in_spool ? name : name + strspn(name, "0123456789.");
    if (!in_spool && (number == name || *number++ != '-'))
        return 0;
    char *rest = NULL;
    int64_t run = strtoll(number, &rest, 10);
    return (in_spool ? *rest == '.' : !*rest || cox_streq(rest, ".staged")) ? run : 0;
}

/* What was kept after a failure, or belongs to a task that was given up as lost, goes in a week. */
static int remove_leftover(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    const struct stock *stock = arg;
    if (cox_streq(entry->path, "spool"))
        return 0;
    int64_t run = run_named(entry->name, strchr(entry->path, '/'));
    if (run > 0 && run < cox_json_int(stock->request, "oldest_run", 0) &&
        entry->status.st_ctime < stock->began - LEFTOVER_S) {
        char *path = cox_path_join(stock->scratch_dir, entry->path);
        cox_tree_remove(path, err);
        free(path);
    }
    return COX_WALK_SKIP;
}

int cox_stage_stock(struct cox_talk *talk, const json_t *request, const char *scratch_dir,
                    struct cox_error *err)
{
    struct stock stock = {.talk = talk,
                          .request = request,
                          .scratch_dir = scratch_dir,
                          .host = cox_json_dup(request, "host"),
                          .began = time(NULL),
                          .cache = {.dir = -1, .lock_fd = -1}};
    struct cox_walk walk = {.visit = remove_leftover, .arg = &stock, .skip_unreadable = true};
    if (cox_json_int(request, "oldest_run", 0))
        cox_walk_run(&walk, AT_FDCWD, scratch_dir, err);
    int result = 0;
    while (result == 0) {
        json_t *question = cox_talk_hear_note(talk, err);
        result = question ? answer(&stock, question, err) : -1;
        json_decref(question);
    }
    cox_cache_close(&stock.cache);
    free(stock.host);
    return result < 0 ? -1 : 0;
}
