#include "unit.h"

#include "agent/presence.h"
#include "base/text.h"
#include "sched/courtesy.h"

#include <string.h>

static const struct cox_courtesy_terms terms = {50, 60000, 300000};

struct scene {
    struct cox_courtesy state;
    struct cox_presence host;
};

/* Let `ms` pass, in which our tasks and others use these shares of one CPU. */
static enum cox_courtesy_verdict pass(struct scene *scene, int64_t ms, int64_t own, int64_t others)
{
    scene->host.time_ms += ms;
    scene->host.own_cpu_us += ms * own * 10;
    scene->host.all_cpu_us += ms * (own + others) * 10;
    return cox_courtesy_judge(&scene->state, &terms, &scene->host);
}

static struct scene quiet_host(void)
{
    struct scene scene = {.host = {.typed_ms = INT64_MIN, .device_events = 77}};
    assert_int_equal(pass(&scene, 500, 0, 0), COX_CARRY_ON);
    return scene;
}

static void a_key_suspends_at_once_and_a_quiet_minute_resumes(void **state)
{
    (void)state;
    struct scene scene = quiet_host();
    scene.host.device_events++;
    assert_int_equal(pass(&scene, 500, 0, 0), COX_SUSPEND);
    assert_int_equal(pass(&scene, 59999, 0, 0), COX_SUSPEND);
    assert_int_equal(pass(&scene, 1, 0, 0), COX_CARRY_ON);
}

static void tasks_leave_after_five_unbroken_minutes(void **state)
{
    (void)state;
    struct scene scene = quiet_host();
    for (int visit = 0; visit < 2; visit++) {
        for (int64_t ms = 0; ms <= 300000; ms += 30000) {
            scene.host.typed_ms = scene.host.time_ms + 30000;
            assert_int_equal(pass(&scene, 30000, 0, 0), ms < 300000 ? COX_SUSPEND : COX_LEAVE);
        }
        assert_int_equal(pass(&scene, 60000, 0, 0), COX_CARRY_ON);
    }
}

static void only_lasting_use_of_the_cpu_by_others_counts(void **state)
{
    (void)state;
    struct scene scene = quiet_host();
    for (int i = 0; i < 4; i++) {
        assert_int_equal(pass(&scene, 500, 1600, 49), COX_CARRY_ON);
        assert_int_equal(pass(&scene, 500, 1600, 400), COX_CARRY_ON);
    }
    assert_int_equal(pass(&scene, 500, 1600, 51), COX_SUSPEND);
    assert_int_equal(scene.state.sign, COX_SIGN_CPU);
}

static void typing_from_before_the_first_look_counts(void **state)
{
    (void)state;
    struct scene scene = {.host = {.typed_ms = -50000}};
    assert_int_equal(pass(&scene, 0, 0, 0), COX_SUSPEND);
    assert_int_equal(pass(&scene, 10000, 0, 0), COX_CARRY_ON);
}

static int configure(json_t *settings, const char *request, struct cox_error *err)
{
    json_t *json = json_loads(request, 0, NULL);
    int result = cox_courtesy_configure(settings, json, err);
    json_decref(json);
    return result;
}

static void options_change_one_term_and_bad_ones_change_none(void **state)
{
    (void)state;
    static const char *const bad[] = {"{\"idle_cpu\": \"half\"}", "{\"idle_cpu\": 0}",
                                      "{\"idle_cpu\": 9, \"leave_after\": \"0\"}",
                                      "{\"idle_after\": []}", "{\"when_idle\": \"yes\"}"};
    struct cox_error err;
    struct cox_courtesy_terms read;
    json_t *settings = json_object();
    assert_int_equal(configure(settings, "{\"idle_cpu\": 20}", &err), -1);
    assert_string_equal(err.hint, "add --when-idle");
    assert_int_equal(configure(settings, "{\"when_idle\": true, \"idle_cpu\": \"20%\"}", &err), 0);
    assert_int_equal(configure(settings, "{\"idle_after\": \"90s\"}", &err), 0);
    for (size_t i = 0; i < COX_COUNT(bad); i++)
        assert_int_equal(configure(settings, bad[i], &err), -1);
    assert_true(cox_courtesy_from_json(json_object_get(settings, "when_idle"), &read));
    assert_memory_equal(&read, (&(struct cox_courtesy_terms){20, 90000, 300000}), sizeof(read));
    assert_int_equal(configure(settings, "{\"when_idle\": false}", &err), 0);
    assert_int_equal(json_object_size(settings), 0);
    json_decref(settings);
}

static void record(const char *root, const char *name, const char *text)
{
    struct cox_error err;
    char *path = cox_path_join(root, name);
    char *dir = cox_path_dir(path);
    assert_int_equal(cox_dir_make(dir, 0700, &err), 0);
    assert_int_equal(cox_file_replace(path, text, strlen(text), 0600, false, &err), 0);
    free(dir);
    free(path);
}

static void record_interrupts(const char *root, int keyboard, int touchpad, int disk)
{
    char *table = cox_strdupf("          CPU0   CPU1\n"
                              "  1:         3  %5d  IR-IO-APIC    1-edge      i8042\n"
                              "124:     %5d      0  IR-PCI-MSI 376832-edge    ahci[0000:00:17.0]\n"
                              "139:     %5d      0  intel-gpio   51  ELAN0662:00\n",
                              keyboard, disk, touchpad);
    record(root, "proc/interrupts", table);
    free(table);
}

static bool has_seen_input(struct cox_sensors *sensors, uint64_t *events)
{
    struct cox_map own = {0};
    uint64_t before = *events;
    *events = cox_sensors_look(sensors, &own).device_events;
    return *events != before;
}

static void keyboards_and_mice_are_told_from_other_devices(void **state)
{
    const char *root = *state;
    record_interrupts(root, 0, 0, 0);
    record(root, "sys/bus/i2c/drivers/i2c_hid_acpi/i2c-ELAN0662:00", "");
    record(root, "sys/bus/usb/devices/1-2:1.0/bInterfaceClass", "03\n");
    record(root, "sys/bus/usb/devices/1-2:1.0/bInterfaceProtocol", "02\n");
    record(root, "sys/bus/usb/devices/1-2/urbnum", "15\n");
    record(root, "sys/bus/usb/devices/1-3:1.0/bInterfaceClass", "03\n");
    record(root, "sys/bus/usb/devices/1-3:1.0/bInterfaceProtocol", "00\n");
    struct cox_sensors *sensors = cox_sensors_create(root);
    uint64_t events = 0;
    has_seen_input(sensors, &events);

    record_interrupts(root, 0, 0, 900);
    record(root, "sys/bus/usb/devices/1-3/urbnum", "44\n");
    assert_false(has_seen_input(sensors, &events));
    record_interrupts(root, 2, 0, 900);
    assert_true(has_seen_input(sensors, &events));
    record_interrupts(root, 2, 5, 900);
    assert_true(has_seen_input(sensors, &events));
    record(root, "sys/bus/usb/devices/1-2/urbnum", "16\n");
    assert_true(has_seen_input(sensors, &events));
    cox_sensors_destroy(sensors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_suspends_at_once_and_a_quiet_minute_resumes),
        cmocka_unit_test(tasks_leave_after_five_unbroken_minutes),
        cmocka_unit_test(only_lasting_use_of_the_cpu_by_others_counts),
        cmocka_unit_test(typing_from_before_the_first_look_counts),
        cmocka_unit_test(options_change_one_term_and_bad_ones_change_none),
        scratch_test(keyboards_and_mice_are_told_from_other_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
