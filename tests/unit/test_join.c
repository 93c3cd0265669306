/* Addresses, join keys, identities and tickets. */
#include "base/address.h"
#include "link/membership.h"
#include "link/peer.h"
#include "unit.h"

#include <string.h>

#define SECRET "00112233445566778899aabbccddeeff"

static void addresses_are_read_and_written_alike(void **state)
{
    (void)state;
    struct cox_error err;
    struct cox_strv list = {0};
    assert_int_equal(cox_join_addresses_parse("10.0.0.1:1, [2001:db8::7]:65535,lab_1.org,::1",
                                              false, &list, &err),
                     0);
    static const char *const expected[] = {"10.0.0.1:1", "[2001:db8::7]:65535", "lab_1.org", "::1"};
    assert_int_equal(list.count, COX_COUNT(expected));
    for (size_t i = 0; i < list.count; i++)
        assert_string_equal(list.items[i], expected[i]);
    cox_strv_free(&list);

    static const char *const bad[] = {"",
                                      ",",
                                      "lab",
                                      "lab:",
                                      "lab:0",
                                      "lab:65536",
                                      "lab:1,",
                                      ":1",
                                      "-x:1",
                                      "a b:1",
                                      "a;b:1",
                                      "10.1:1",
                                      "[::1",
                                      "[::1]1",
                                      "[]:1",
                                      "[::]:1",
                                      "0.0.0.0:1",
                                      "[::ffff:0.0.0.0]:1",
                                      "http://lab:1",
                                      "l\xc3\xa4:1"};
    for (size_t i = 0; i < COX_COUNT(bad); i++) {
        if (cox_join_addresses_parse(bad[i], true, &list, &err) == 0)
            fail_msg("'%s' passed", bad[i]);
        cox_strv_free(&list);
    }
    char long_name[300] = {0};
    memset(long_name, 'a', sizeof(long_name) - 1);
    assert_int_equal(cox_join_addresses_parse(long_name, false, &list, &err), -1);
}

static void the_servers_loopback_is_never_learnt(void **state)
{
    (void)state;
    json_t *membership = cox_membership_create();
    json_t *news = json_pack("{s:[s,s,s,s,s,i,s]}", "addresses", "127.0.1.1:1", "[::1]:1",
                             "localhost:1", "[::ffff:127.0.0.1]:1", "0.0.0.0:1", 7, "lab:1");
    assert_true(cox_membership_learn(membership, news));
    assert_false(cox_membership_learn(membership, news));
    const json_t *learnt = json_object_get(json_object_get(membership, "learnt"), "addresses");
    assert_int_equal(json_array_size(learnt), 1);
    assert_string_equal(json_string_value(json_array_get(learnt, 0)), "lab:1");
    json_decref(news);
    json_decref(membership);
}

static void only_a_whole_join_key_passes(void **state)
{
    (void)state;
    char text[] = "01234567-" SECRET "-89abcdef0";
    for (size_t length = sizeof(text); length-- > 0;) {
        text[length] = '\0';
        struct cox_join_key key;
        struct cox_error err;
        assert_int_equal(cox_join_key_parse(text, &key, &err),
                         length == 41 || length == 50 ? 0 : -1);
        if (length != 50)
            continue;
        assert_string_equal(key.pool_id, "01234567");
        assert_string_equal(key.secret, SECRET);
        assert_string_equal(key.network, "89abcdef");
    }
}

static void identities_name_a_key_without_showing_it(void **state)
{
    (void)state;
    char expected[COX_FINGERPRINT_SIZE];
    cox_fingerprint(SECRET, expected);
    assert_null(strstr(SECRET, expected));
    enum cox_join_purpose purpose = COX_TO_JOIN;
    const char *fingerprint = NULL;
    char *identity = cox_join_identity(COX_TO_LINK, SECRET);
    assert_true(cox_join_identity_parse(identity, &purpose, &fingerprint));
    assert_int_equal(purpose, COX_TO_LINK);
    assert_string_equal(fingerprint, expected);
    free(identity);
    assert_false(cox_join_identity_parse("link 0123", &purpose, &fingerprint));
    assert_false(cox_join_identity_parse("link 0123456789abcdef ", &purpose, &fingerprint));
}

/* A scope is hashed under a host's key, so nothing else that is may pass for one. */
static void a_scope_is_read_back_and_nothing_else_is_one(void **state)
{
    (void)state;
    char *scope = cox_peer_scope("node1", "keeper", 42);
    json_t *request = cox_peer_scope_parse(scope);
    assert_string_equal(cox_json_word(request, "from"), "node1");
    assert_string_equal(cox_json_word(request, "service"), "keeper");
    assert_int_equal(cox_json_int(request, "id", 0), 42);
    json_decref(request);
    free(scope);
    static const char *const bad[] = {"",       "tls",      "fingerprint",
                                      "peer a", "peer a b", "peer a b 1 2"};
    for (size_t i = 0; i < COX_COUNT(bad); i++)
        assert_null(cox_peer_scope_parse(bad[i]));
}

static void hmac_is_the_standard_one(void **state)
{
    (void)state;
    char mac[COX_HASH_SIZE];
    cox_hmac("Jefe", "what do ya want for nothing?", mac); /* RFC 4231, cases 2 and 6 */
    assert_string_equal(mac, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    char long_key[132] = {0};
    memset(long_key, 0xaa, sizeof(long_key) - 1);
    cox_hmac(long_key, "Test Using Larger Than Block-Size Key - Hash Key First", mac);
    assert_string_equal(mac, "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_read_and_written_alike),
        cmocka_unit_test(the_servers_loopback_is_never_learnt),
        cmocka_unit_test(only_a_whole_join_key_passes),
        cmocka_unit_test(identities_name_a_key_without_showing_it),
        cmocka_unit_test(a_scope_is_read_back_and_nothing_else_is_one),
        cmocka_unit_test(hmac_is_the_standard_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
