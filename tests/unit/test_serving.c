/* The pure parts of serving others: URLs, fingerprints, names, proxies, and shares of the server.
 */
#include "unit.h"

#include "base/site_url.h"
#include "link/secure.h"
#include "server/serving/crowd.h"
#include "server/serving/names.h"
#include "server/serving/peer.h"
#include "server/serving/plan.h"

#include <stdio.h>
#include <string.h>

static void urls_are_normalised_or_refused_without_their_secret(void **state)
{
    (void)state;
    static const char *const sound[][2] = {
        {"Lab.Example.org", "https://lab.example.org/"},
        {"HTTPS://lab:443/a/b//#link=secret", "https://lab/a/b/"},
        {"http://127.0.0.1:8750#token=secret", "http://127.0.0.1:8750/"},
        {"https://[2001:db8::7]/cox", "https://[2001:db8::7]/cox/"},
        {"[::1]:8750", "https://[::1]:8750/"}};
    static const char *const wrong[] = {"",
                                        "ftp://lab/#secret",
                                        "https://me:secret@lab/",
                                        "https://lab:0/",
                                        "https://lab:65536/",
                                        "https://-lab/",
                                        "https://lab/a b",
                                        "https://lab/a\r\nX: y",
                                        "https://lab/?token=secret"};
    struct cox_site_url url;
    struct cox_error err;
    for (size_t i = 0; i < COX_COUNT(sound); i++) {
        assert_int_equal(cox_site_url_parse(sound[i][0], &url, &err), 0);
        char *text = cox_site_url_format(&url);
        assert_string_equal(text, sound[i][1]);
        free(text);
    }
    for (size_t i = 0; i < COX_COUNT(wrong); i++) {
        assert_int_equal(cox_site_url_parse(wrong[i], &url, &err), -1);
        assert_null(strstr(err.message, "secret"));
    }
}

static void addresses_keep_their_short_forms(void **state)
{
    (void)state;
    static const char *const forms[][2] = {
        {"8750", "127.0.0.1"}, {":8750", "127.0.0.1"}, {"localhost:8750", "127.0.0.1"},
        {"[::]:8750", "::"},   {"0.0.0.0", NULL},      {"lab:8750", NULL}};
    for (size_t i = 0; i < COX_COUNT(forms); i++) {
        union cox_address address;
        struct cox_error err;
        assert_int_equal(cox_serving_plan_address(forms[i][0], &address, &err), -!forms[i][1]);
        if (forms[i][1]) {
            assert_string_equal(cox_address_endpoint(&address).host, forms[i][1]);
            assert_int_equal(cox_address_endpoint(&address).port, 8750);
        }
    }
}

static void a_fingerprint_is_read_in_any_usual_spelling(void **state)
{
    (void)state;
    static const char bare[] = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
    char expected[COX_FINGERPRINT_SIZE];
    char found[COX_FINGERPRINT_SIZE];
    char text[200];
    assert_true(cox_fingerprint_parse(bare, expected));
    assert_string_equal(expected + 72, "88:99:AA:BB:CC:DD:EE:FF");
    static const char *const labels[] = {"",
                                         "SHA256:", "sha256 Fingerprint=", "SHA-256 fingerprint "};
    for (size_t i = 0; i < COX_COUNT(labels); i++) {
        snprintf(text, sizeof(text), "%s%s", labels[i], expected);
        assert_true(cox_fingerprint_parse(text, found));
        assert_string_equal(found, expected);
    }
    snprintf(text, sizeof(text), "AB:%s", expected);
    assert_false(cox_fingerprint_parse(text, found));
    assert_false(cox_fingerprint_parse(bare + 1, found));
    assert_false(cox_fingerprint_parse("", found));
}

static void a_machine_has_the_names_that_its_files_give_it(void **state)
{
    (void)state;
    struct cox_strv names = {0};
    cox_host_names_derive("lab",
                          "127.0.0.1 localhost lab\n192.0.2.7 lab.example.org lab # x\n"
                          "192.0.2.8 other.example.org other\n192.0.2.7 lab a,b",
                          "nameserver 192.0.2.1\nsearch phys.example.org .\n", &names);
    cox_strv_add(&names, "*.cox.example");
    static const char *const ours[] = {"LAB", "lab.example.org.", "lab.phys.example.org",
                                       "lab.local", "a.cox.example"};
    static const char *const others[] = {"other", "lab.rebound.example", "x",          "a,b",
                                         "",      "a.b.cox.example",     "cox.example"};
    for (size_t i = 0; i < COX_COUNT(ours); i++)
        assert_true(cox_host_names_include(&names, ours[i]));
    for (size_t i = 0; i < COX_COUNT(others); i++)
        assert_false(cox_host_names_include(&names, others[i]));
    cox_strv_free(&names);
}

static void only_a_proxy_is_believed(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"192.0.2.9", "192.0.2.1", "192.0.2.9"},
        {"127.0.0.1", "192.0.2.1", "192.0.2.1"},
        {"127.0.0.1", "192.0.2.66, 192.0.2.1", "192.0.2.1"},
        {"127.0.0.1", "192.0.2.66,2001:db8::1 , 10.0.0.1", "2001:db8::1"},
        {"127.0.0.1", "192.0.2.66, <b>", "127.0.0.1"},
        {"127.0.0.1", "", "127.0.0.1"}};
    struct cox_strv proxies = {.items = (char *[]){"127.0.0.1", "10.0.0.1", NULL}, .count = 2};
    union cox_address peer;
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        assert_true(cox_address_parse(cases[i][0], 0, &peer));
        cox_peer_follow(&peer, cases[i][1], &proxies);
        assert_string_equal(cox_address_endpoint(&peer).host, cases[i][2]);
    }
    assert_true(cox_address_parse("2001:db8:0:7:1:2:3:4", 0, &peer));
    assert_string_equal(cox_peer_group(&peer).host, "2001:db8:0:7::");
}

static const struct cox_crowd_limits limits = {.seats = 40,
                                               .strangers_seats = 10,
                                               .caller_seats = 16,
                                               .strangers_rate = {5, 10},
                                               .caller_rate = {50, 100},
                                               .held_bytes = 100};

/* Seats 0 to 5 are one each of modest parties, and the rest of a few that take all they can. */
static void those_who_take_little_are_never_put_out(void **state)
{
    (void)state;
    uint64_t seed = 7;
    struct cox_crowd *crowd = cox_crowd_create(&limits);
    struct cox_crowd_seat seats[200] = {0};
    size_t put_out = 0;
    for (size_t round = 0; round < 20000; round++) {
        size_t i = round < 6 ? round : 6 + random_below(&seed, COX_COUNT(seats) - 6);
        char name[32];
        snprintf(name, sizeof(name), "%zu", i < 6 ? i : 6 + i % 6);
        seats[i].idle = random_below(&seed, 4) == 0;
        cox_crowd_join(crowd, &seats[i], i % 2 ? COX_PARTY_CALLER : COX_PARTY_STRANGERS, name, 0);
        struct cox_crowd_seat *surplus = cox_crowd_party_surplus(crowd, &seats[i]);
        assert_true(!surplus || surplus == &seats[i] || surplus->idle);
        for (; surplus || (surplus = cox_crowd_surplus(crowd)); surplus = NULL, put_out++) {
            assert_true(surplus >= seats + 6);
            cox_crowd_leave(crowd, surplus);
        }
        size_t counts[2] = {0};
        for (size_t k = 0; k < COX_COUNT(seats); k++)
            counts[k % 2] += seats[k].party != NULL;
        assert_true(counts[0] <= limits.strangers_seats && counts[0] + counts[1] <= limits.seats);
    }
    assert_true(put_out > 10000);
    for (size_t i = 0; i < COX_COUNT(seats); i++)
        cox_crowd_leave(crowd, &seats[i]);
    cox_crowd_destroy(crowd);
}

static int charge_all(struct cox_crowd *crowd, enum cox_party_kind kind, const char *name,
                      int64_t now_ms)
{
    struct cox_crowd_seat seat = {0};
    cox_crowd_join(crowd, &seat, kind, name, now_ms);
    int count = 0;
    while (count < 1000 && cox_crowd_charge(crowd, &seat, now_ms))
        count++;
    cox_crowd_leave(crowd, &seat);
    return count;
}

static void requests_and_memory_are_counted_for_each_party(void **state)
{
    (void)state;
    struct cox_crowd *crowd = cox_crowd_create(&limits);
    assert_int_equal(charge_all(crowd, COX_PARTY_STRANGERS, "a", 1000), 5);
    assert_int_equal(charge_all(crowd, COX_PARTY_CALLER, "a", 1000), 50);
    assert_int_equal(charge_all(crowd, COX_PARTY_OWNER, "a", 1000), 1000);
    for (int i = 0; i < 2000; i++) {
        char name[16];
        snprintf(name, sizeof(name), "%d", i);
        assert_int_equal(charge_all(crowd, COX_PARTY_STRANGERS, name, 1000), 5);
    }
    assert_int_equal(charge_all(crowd, COX_PARTY_STRANGERS, "a", 1200), 2);
    assert_int_equal(charge_all(crowd, COX_PARTY_STRANGERS, "a", 99000), 5);

    struct cox_crowd_seat seats[3] = {0};
    for (size_t i = 0; i < COX_COUNT(seats); i++)
        cox_crowd_join(crowd, &seats[i], COX_PARTY_CALLER, i < 2 ? "a" : "b", 0);
    assert_true(cox_crowd_hold(crowd, &seats[0], 500)); /* one alone is its route's to judge */
    assert_false(cox_crowd_hold(crowd, &seats[1], 1));
    assert_true(cox_crowd_hold(crowd, &seats[2], 100));
    cox_crowd_leave(crowd, &seats[0]);
    assert_true(cox_crowd_hold(crowd, &seats[1], 100));
    cox_crowd_leave(crowd, &seats[1]);
    cox_crowd_leave(crowd, &seats[2]);
    cox_crowd_destroy(crowd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_are_normalised_or_refused_without_their_secret),
        cmocka_unit_test(addresses_keep_their_short_forms),
        cmocka_unit_test(a_fingerprint_is_read_in_any_usual_spelling),
        cmocka_unit_test(a_machine_has_the_names_that_its_files_give_it),
        cmocka_unit_test(only_a_proxy_is_believed),
        cmocka_unit_test(those_who_take_little_are_never_put_out),
        cmocka_unit_test(requests_and_memory_are_counted_for_each_party),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
