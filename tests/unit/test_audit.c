#include "unit.h"

#include "server/api/exchange.h"
#include "server/portal/audit.h"
#include "server/portal/users.h"
#include "store/audit.h"

#include <event2/event.h>

static const struct cox_caller owner = {COX_OWNER, COX_OWNER_ID, "owner", COX_BY_HOME_TOKEN, 0};
static const struct cox_caller stranger = {COX_STRANGER, COX_NOBODY, "", COX_BY_NOTHING, 0};

static void ignore(void *arg)
{
    (void)arg;
}

static void open_server(struct cox_server *server, const char *dir)
{
    static const struct cox_store_hooks hooks = {ignore, ignore, ignore};
    struct cox_error err;
    *server = (struct cox_server){.base = event_base_new()};
    server->store = cox_store_open(server->base, dir, &hooks, NULL, &server->problems, &err);
    assert_non_null(server->store);
    cox_users_start(server);
}

static void close_server(struct cox_server *server)
{
    cox_users_stop(server);
    cox_audit_stop(server);
    cox_store_close(server->store);
    event_base_free(server->base);
}

static void record(struct cox_server *server, const struct cox_caller *caller, const char *kind,
                   int times)
{
    struct cox_exchange exchange = {.server = server};
    while (times--)
        cox_audit_as(&exchange, caller, kind, true, "");
}

static void pass_over(void *arg, const struct cox_audit_line *line)
{
    (void)arg;
    (void)line;
}

static size_t count(struct cox_server *server, const char *name, const char *kinds)
{
    struct cox_audit_filter filter = {.name = name, .kinds = kinds};
    size_t total = 0;
    for (int64_t before = INT64_MAX; before > 1;)
        total += cox_store_scan_audit(server->store, &filter, &before, 3000, 700, pass_over, NULL);
    return total;
}

static void a_flood_pushes_out_only_its_own_kind_of_its_own_book(void **state)
{
    struct cox_server server;
    open_server(&server, *state);
    record(&server, &owner, "login", 3);
    record(&server, &owner, "cancel", 2);
    record(&server, &stranger, "login", 10301);
    record(&server, &owner, "steer", 10201);
    close_server(&server);
    open_server(&server, *state);
    assert_int_equal(count(&server, "OWNER", "login,cancel"), 5);
    assert_int_equal(count(&server, "", NULL), 10000);
    assert_int_equal(count(&server, NULL, "steer"), 10000);
    assert_int_equal(count(&server, NULL, "log"), 0);
    close_server(&server);
}

static bool has_timer(const struct cox_server *server, int events_when_idle)
{
    return event_base_get_num_events(server->base, EVENT_BASE_COUNT_ADDED) > events_when_idle;
}

static void a_lone_owners_line_asks_for_no_commit(void **state)
{
    struct cox_server server;
    open_server(&server, *state);
    int idle = event_base_get_num_events(server.base, EVENT_BASE_COUNT_ADDED);
    record(&server, &owner, "steer", 1);
    assert_false(has_timer(&server, idle));
    record(&server, &stranger, "login", 1);
    assert_true(has_timer(&server, idle));
    close_server(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_flood_pushes_out_only_its_own_kind_of_its_own_book),
        scratch_test(a_lone_owners_line_asks_for_no_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
