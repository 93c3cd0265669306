#include "keeper/mpi_network.h"
#include "model/launch_env.h"
#include "unit.h"

static const struct cox_mpi_network alpha = {
    .id = "alpha", .interfaces = {{"eth0", 1}, {"docker0", 9}, {"eth1", 5}}, .count = 3};
static const struct cox_mpi_network beta = {
    .id = "beta", .interfaces = {{"docker0", 9}, {"eno1", 2}}, .count = 2};
static const struct cox_mpi_network plain = {
    .id = "plain", .interfaces = {{"eth0", 3}}, .count = 1};

/* The variables of the first of `hosts`, a list that ends with NULL. */
static void check(const struct cox_mpi_network *const *hosts, struct cox_mpi_network_choices chosen,
                  const char *expected)
{
    struct cox_buf descriptions = {0};
    struct cox_buf verdict = {0};
    struct cox_buf joined = {0};
    struct cox_strv env = {0};
    for (size_t i = 0; hosts[i]; i++)
        cox_mpi_network_describe(hosts[i], &descriptions);
    cox_mpi_network_judge(&descriptions, &verdict);
    cox_mpi_network_apply(hosts[0], &verdict, chosen, &env);
    for (size_t i = 0; i < env.count; i++) {
        assert_true(cox_env_is_from_mpi_launch(env.items[i]));
        cox_buf_addf(&joined, "%s;", env.items[i]);
    }
    assert_string_equal(cox_buf_str(&joined), expected);
    cox_buf_free(&descriptions);
    cox_buf_free(&verdict);
    cox_buf_free(&joined);
    cox_strv_free(&env);
}

#define HOSTS(...) ((const struct cox_mpi_network *[]){__VA_ARGS__, NULL})
#define OPEN_MPI(list) "OMPI_MCA_btl_tcp_if_include=" list COX_MPI_OWN_LIST_MARK ";"
#define UCX(list) "UCX_NET_DEVICES=" list COX_MPI_OWN_LIST_MARK ";"

static const struct cox_mpi_network_choices none;

static void sound_networks_are_left_alone(void **state)
{
    (void)state;
    check(HOSTS(&alpha, &plain), none, "");
    check(HOSTS(&alpha, &alpha, &plain), none, "");
    check(HOSTS(&plain, &alpha, &beta), none, "");
}

static void an_address_of_two_hosts_is_not_used(void **state)
{
    (void)state;
    check(HOSTS(&alpha, &plain, &beta), none, OPEN_MPI("eth0,eth1") UCX("eth0,eth1"));
    check(HOSTS(&beta, &alpha), none, OPEN_MPI("eno1") UCX("eno1"));
}

static void agents_of_one_machine_use_loopback(void **state)
{
    (void)state;
    check(HOSTS(&alpha, &alpha), none, OPEN_MPI("lo") UCX("lo"));
    struct cox_mpi_network unknown = {0};
    check(HOSTS(&unknown, &unknown), none, "");
}

static void containers_do_not_open_each_others_memory(void **state)
{
    (void)state;
    struct cox_mpi_network first = {.id = "kernel/1"};
    struct cox_mpi_network second = {.id = "kernel/12"};
    struct cox_mpi_network far = {.id = "kernel2/1"};
    check(HOSTS(&first, &far, &second), none, "UCX_TLS=^posix,cma" COX_MPI_OWN_LIST_MARK ";");
    check(HOSTS(&first, &far, &first), none, "");
    check(HOSTS(&first, &second), (struct cox_mpi_network_choices){.ucx_transports = true}, "");
}

static void the_users_choice_and_a_fast_network_stand(void **state)
{
    (void)state;
    check(HOSTS(&beta, &alpha), (struct cox_mpi_network_choices){.open_mpi = true}, UCX("eno1"));
    check(HOSTS(&beta, &alpha), (struct cox_mpi_network_choices){.ucx = true}, OPEN_MPI("eno1"));
    check(HOSTS(&alpha, &alpha), (struct cox_mpi_network_choices){.not_loopback = true}, "");
    struct cox_mpi_network fast = beta;
    fast.has_fabric = true;
    check(HOSTS(&fast, &alpha), none, OPEN_MPI("eno1"));
    assert_false(cox_env_is_from_mpi_launch("UCX_NET_DEVICES=eth0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_networks_are_left_alone),
        cmocka_unit_test(an_address_of_two_hosts_is_not_used),
        cmocka_unit_test(agents_of_one_machine_use_loopback),
        cmocka_unit_test(containers_do_not_open_each_others_memory),
        cmocka_unit_test(the_users_choice_and_a_fast_network_stand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
