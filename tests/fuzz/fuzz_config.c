/* cox.ini. Whatever it holds, each mistake has its line, and a queue's rules are usable. */
#include "fuzz.h"
#include "server/portal/user_settings.h"

void fuzz_try(const char *data, size_t size)
{
    char *text = cox_memdup(data, size);
    struct cox_config config;
    struct cox_strv problems = {0};
    cox_config_parse("cox.ini", text, size, &config, &problems);
    struct cox_user_settings users;
    cox_user_settings_read(&users, &config, &problems);
    assert(users.login_idle_ms > 0 && users.login_max_ms > 0 && users.invitation_ms > 0);
    for (size_t i = 0; i < problems.count; i++)
        assert(strstr(problems.items[i], "cox.ini, line ") == problems.items[i]);
    size_t defaults = 0;
    for (size_t i = 0; i < config.queues.count; i++) {
        const struct cox_queue_setup *setup = &config.queues.items[i];
        assert(*setup->name && !strchr(setup->name, ','));
        assert(!setup->pools || (*setup->pools != ',' && !strstr(setup->pools, ",,")));
        assert(setup->rules.policy < COX_POLICY_COUNT);
        assert(setup->rules.patience_ms > 0 && setup->rules.half_life_ms > 0);
        defaults += setup->is_default;
        json_decref(cox_rules_limits_to_json(&setup->rules));
    }
    assert(defaults <= 1);
    cox_config_free(&config);
    cox_strv_free(&problems);
    free(text);
}

void fuzz_sow(void)
{
    fuzz_seed_text("[queue short]\npools = lab, local\npolicy = backfill\ndefault = yes\n"
                   "max_time = 2h\ndefault_time = 10\nmax_mem = 4G\nmax_user_cpus = none\n");
    fuzz_seed_text("[queue lab]\r\npolicy = fair share ; why\r\nshares = ada:2, bob=1\r\n"
                   "half_life = 7d\r\npatience = 30m\r\npriority = -1\r\n");
    fuzz_seed_text("[users]\nlogin_idle = 12h\npassword_cost = 16\ncpu_hours = 1.5\ndisk = 2G\n");
    fuzz_seed_text("[server]\nkeep_jobs = 5\nallow_hosts = a, b\n[action show]\non = St\n"
                   "command = echo {value}\n[filter f]\ncommand = cat\n");
}
