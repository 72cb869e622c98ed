// SPDX-License-Identifier: GPL-2.0-only
#include "base/cleanup.h"
#include "daemon/vm_table.h"
#include "fake_host.h"

#define FIRST_VM 100

static struct vm_rule rule = {
	.pattern = "db", .settings = { .are_set = 1 << SETTING_CLASS, .class = CLASS_LATENCY }
};
static struct backend_ops ops;
static int64_t now_ms;

static uint64_t serial_of(const struct backend *backend)
{
	return backend->nr_vms;
}

static void name_vms(const char *cmdline)
{
	for (size_t i = 0; i < fake.nr_vms; i++)
		fixture_process(FIRST_VM + (int)i, "kvm", cmdline);
}

static struct vm_table table_of(size_t nr_vms)
{
	ops = *fake_settings.backend;
	ops.vms_serial = serial_of;
	fake_settings.backend = &ops;
	fake_settings.config.rules = &rule;
	fake_settings.config.nr_rules = 1;
	fake.first_vm = FIRST_VM;
	fake.nr_vms = nr_vms;
	name_vms("kvm|-name|web");
	return (struct vm_table){ .settings = &fake_settings, .backend = &fake };
}

static void run_for(struct vm_table *table, int seconds)
{
	while (seconds--)
		vm_table_update(table, now_ms += 1000);
}

static void the_backend_is_asked_for_its_vms_only_after_a_change(void **state)
{
	AUTO(vm_table_close) struct vm_table table = table_of(3);

	run_for(&table, 60);
	assert_int_equal(fake.nr_reports, 1);
	fake.nr_vms = 2;
	run_for(&table, 60);
	assert_int_equal(fake.nr_reports, 2);
	assert_int_equal(table.nr_vms, 2);
}

static void the_table_is_empty_while_no_feature_needs_it(void **state)
{
	AUTO(vm_table_close) struct vm_table table = table_of(3);

	fake_settings.config.nr_rules = 0;
	run_for(&table, 10);
	assert_int_equal(fake.nr_reports, 0);
	fake_settings.config.nr_rules = 1;
	run_for(&table, 1);
	assert_int_equal(table.nr_vms, 3);
}

static void a_change_to_an_old_vm_is_followed_within_ten_seconds(void **state)
{
	AUTO(vm_table_close) struct vm_table table = table_of(1);

	run_for(&table, 600);
	name_vms("kvm|-name|db");
	run_for(&table, 10);
	assert_int_equal(fake.last_terms.class, CLASS_LATENCY);
}

static void many_vms_take_turns(void **state)
{
	AUTO(vm_table_close) struct vm_table table = table_of(200);

	run_for(&table, 60);
	name_vms("kvm|-name|db");
	run_for(&table, 1);
	assert_in_range(fake.nr_selections, 1, 20);
	run_for(&table, 20);
	assert_int_equal(fake.nr_selections, 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fake_host_test(the_backend_is_asked_for_its_vms_only_after_a_change),
		fake_host_test(the_table_is_empty_while_no_feature_needs_it),
		fake_host_test(a_change_to_an_old_vm_is_followed_within_ten_seconds),
		fake_host_test(many_vms_take_turns),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
