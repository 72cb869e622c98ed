// SPDX-License-Identifier: GPL-2.0-only
/* From the text of a configuration to what the backend is told, on a host of ten CPUs. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "daemon/vm_table.h"
#include "fake_host.h"
#include "fixture_vm.h"

#define terms_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)
#define assert_cpus(amount, cpus) assert_float_equal((double)(amount) / RESERVE_CPU, cpus, 0.01)
#define HOLD_S 60 /* as the manual says */
#define FIRST_VM 100
#define BURSTABLE "[vm *]\nbaseline = 25%\ncredit = 1min\n"
#define OSD "system.slice/system-ceph.slice/ceph-osd@1.service"

static struct vm_table table;
static struct backend_ops ops;
static int64_t now_ms;

static void restart(void)
{
	vm_table_close(&table);
	table = (struct vm_table){ .settings = &fake_settings, .backend = &fake };
	memset(fake.terms, 0, sizeof(fake.terms));
	fake.run_ns = 0;
}

static int setup(void **state)
{
	const int err = fake_host_setup(state);

	fixture_write("0-9\n", "sys/devices/system/cpu/online");
	fixture_link("nodes/here/qemu-server", "etc/pve/qemu-server");
	ops = *fake_settings.backend;
	fake_settings.backend = &ops;
	fake.first_vm = FIRST_VM;
	fake.nr_vcpus = 4;
	fake.vcpu_tid = 1000;
	now_ms = 100000;
	restart();
	return err ?: mkdir(fake_settings.state_dir, 0700);
}

static int teardown(void **state)
{
	vm_table_close(&table);
	config_free(&fake_settings.config);
	return fixture_teardown(state);
}

static void configure(const char *text)
{
	struct config_errors errors;

	config_free(&fake_settings.config);
	assert_int_equal(config_parse("conf", text, false, &fake_settings.config, &errors), 0);
	vm_table_note_settings(&table);
}

static void tag(int vmid, const char *tags)
{
	char text[64];

	snprintf(text, sizeof(text), "tags: %s\n", tags);
	fixture_write(text, "etc/pve/nodes/here/qemu-server/%d.conf", vmid);
}

/* A VM of Proxmox. Returns the terms that the backend has for it. */
static const struct terms *start_vm(int vmid)
{
	const int pid = fake.first_vm + (int)fake.nr_vms;
	char arguments[64], cgroup[64];

	snprintf(arguments, sizeof(arguments), "kvm|-id|%d|-name|vm%d", vmid, vmid);
	snprintf(cgroup, sizeof(cgroup), "/qemu.slice/%d.scope", vmid);
	fixture_process(pid, "kvm", arguments);
	fixture_quota(cgroup, "max 100000\n", 0);
	THREAD(pid, .tid = pid, .name = "kvm", .cgroup = cgroup, .started = pid);
	for (int i = 0; i < 4; i++)
		THREAD(pid, .tid = fake.vcpu_tid + i, .cpus = "0-9", .cgroup = cgroup);
	fake.nr_vms++;
	return &fake.terms[pid % FAKE_MAX_TERMS];
}

static void stop_first_vm(void)
{
	fake.first_vm++;
	fake.nr_vms--;
}

/* Each VM uses so many CPUs meanwhile. */
static void run_for(int seconds, double cpus)
{
	while (seconds--) {
		fake.run_ns += (uint64_t)(cpus * SECOND);
		vm_table_update(&table, now_ms += 1000);
	}
}

static struct sched_report describe(void)
{
	struct sched_report report;

	assert_int_equal(ops.report(&fake, &report) ?: vm_table_describe(&table, &report), 0);
	return report;
}

static double balance_s(void)
{
	AUTO(sched_report_free) struct sched_report report = describe();

	return report.vms[0].credit.balance_s;
}

static void a_vm_without_credit_is_held_to_its_baseline(void **state)
{
	const struct terms *spare = start_vm(1), *limited = start_vm(2);

	configure(BURSTABLE "[vmid 2]\nwhen_spent = limit\n");
	run_for(58, 4);
	assert_int_equal(spare->class, CLASS_NORMAL);
	assert_cpus(limited->limit, 0);
	run_for(4, 4);
	assert_int_equal(spare->class, CLASS_SPARE);
	assert_cpus(spare->baseline, 1);
	assert_cpus(spare->limit, 0);
	assert_int_equal(limited->class, CLASS_NORMAL);
	assert_cpus(limited->limit, 1);
	run_for(10, 0);
	assert_int_equal(spare->class, CLASS_NORMAL);
	assert_cpus(limited->limit, 0);
}

static void credit_without_a_baseline_is_warned_of(void **state)
{
	start_vm(1);
	configure(BURSTABLE);
	run_for(1, 0);
	assert_null(strstr(fixture_take_log(), "without a baseline"));
	configure("[vmid 1]\ncredit = 1min\n");
	run_for(1, 0);
	assert_contains(fixture_take_log(), "without a baseline");
}

static void use_half_of_the_credit(void)
{
	start_vm(1);
	configure(BURSTABLE);
	run_for(31, 4);
	assert_float_equal(balance_s(), 30, 1);
}

static void credit_outlasts_the_daemon_whatever_the_clock_does(void **state)
{
	use_half_of_the_credit();
	for (int i = 0; i < 2; i++) {
		restart();
		now_ms = i ? 1 : now_ms + 86400000;
		run_for(2, 1);
		assert_float_equal(balance_s(), 30, 1);
	}
}

static void credit_is_saved_without_a_clean_exit(void **state)
{
	use_half_of_the_credit();
	table.burst.ledger.folder = NULL;
	restart();
	run_for(1, 1);
	assert_float_equal(balance_s(), 30, 6);
}

static void credit_outlasts_a_vm_whose_vcpus_come_back_one_by_one(void **state)
{
	use_half_of_the_credit();
	stop_first_vm();
	start_vm(1);
	for (fake.nr_vcpus = 0; fake.nr_vcpus < 4;) {
		fake.nr_vcpus++;
		run_for(2, fake.nr_vcpus / 4.0);
	}
	assert_float_equal(balance_s(), 30, 1);
	stop_first_vm();
	start_vm(2);
	run_for(1, 0);
	assert_float_equal(balance_s(), 60, 0);
}

static void a_spell_as_a_spare_vm_refills_no_credit(void **state)
{
	use_half_of_the_credit();
	configure(BURSTABLE "class = spare\n");
	run_for(10, 1);
	configure(BURSTABLE);
	run_for(1, 1);
	assert_float_equal(balance_s(), 30, 1);
}

static void a_newcomer_is_short_until_there_is_room(void **state)
{
	const struct terms *first = start_vm(1), *second = start_vm(2), *third;

	configure("[vm *]\nreserve = all\n");
	run_for(1, 0);
	third = start_vm(3);
	run_for(1, 0);
	assert_cpus(first->reserve, 4);
	assert_cpus(second->reserve, 4);
	assert_cpus(third->reserve, 1);
	assert_contains(fixture_take_log(), "warning: VM vm3 (pid 102): 1.00 of 4.00 CPUs");
	stop_first_vm();
	run_for(HOLD_S + 1, 0);
	assert_cpus(third->reserve, 4);
	assert_cpus(table.terms.free_to_reserve, 1);
}

static void grants_outlast_the_daemon(void **state)
{
	const struct terms *oldest = start_vm(1);

	start_vm(2);
	start_vm(3);
	configure("[vmid 2-3]\nreserve = all\n");
	run_for(1, 0);
	configure("[vmid 1-3]\nreserve = all\n");
	run_for(1, 0);
	assert_cpus(oldest->reserve, 1);
	restart();
	run_for(1, 0);
	assert_cpus(oldest->reserve, 1);
}

static void a_reservation_is_no_more_than_the_vm_may_use(void **state)
{
	const struct terms *capped = start_vm(1), *limited = start_vm(2), *narrow = start_vm(3),
			   *held = start_vm(4);

	fixture_quota("/qemu.slice/1.scope", "50000 100000\n", 0);
	configure("[vm *]\nreserve = 6\n[vmid 2]\nlimit = 25%\n"
		  "[vmid 4]\nbaseline = 2\nwhen_spent = limit\n");
	run_for(1, 0);
	assert_cpus(capped->reserve, 0.5);
	assert_cpus(limited->reserve, 1);
	assert_cpus(narrow->reserve, 4);
	assert_cpus(held->reserve, 2);
	fixture_quota("/qemu.slice/1.scope", "150000 100000\n", 0);
	run_for(10, 0);
	assert_cpus(capped->reserve, 1.5);
}

static void a_reservation_grows_with_the_vcpus_at_once(void **state)
{
	const struct terms *terms = start_vm(1);

	configure("[vm *]\nreserve = all\n");
	for (fake.nr_vcpus = 1; fake.nr_vcpus <= 4; fake.nr_vcpus++) {
		vm_table_update(&table, ++now_ms);
		assert_cpus(terms->reserve, fake.nr_vcpus);
	}
}

static void a_tag_holds_from_the_first_tick_and_a_change_within_ten_seconds(void **state)
{
	const struct terms *terms;

	configure("[tag gold]\nreserve = 50%\n");
	run_for(3, 0);
	tag(1, "web;gold");
	terms = start_vm(1);
	run_for(1, 0);
	assert_cpus(terms->reserve, 2);
	for (int i = 0; i < 8; i++) {
		tag(1, i % 2 ? "gold" : "web");
		run_for(10, 0);
		assert_cpus(terms->reserve, (i % 2 ? 2 : 0));
		run_for(i, 0);
	}
}

static void a_new_vm_gets_its_tags_while_those_of_others_are_being_read(void **state)
{
	const struct terms *terms;

	configure("[tag gold]\nreserve = 2\n");
	tag(1, "web");
	tag(2, "gold");
	start_vm(1);
	for (int i = 0; i < 10 && !table.labels.tagging; i++)
		run_for(1, 0);
	assert_non_null(table.labels.tagging);
	fake.chores_need_patience = true;
	terms = start_vm(2);
	vm_table_update(&table, ++now_ms);
	assert_cpus(terms->reserve, 2);
}

static void tags_stand_while_the_cluster_is_away(void **state)
{
	const struct terms *terms = start_vm(1);
	const char *log;

	configure("[tag gold]\nreserve = 2\n");
	tag(1, "gold");
	run_for(1, 0);
	fixture_remove("etc/pve");
	run_for(30, 0);
	assert_cpus(terms->reserve, 2);
	assert_contains(fixture_take_log(), "keeps its tags");
	fake.chores_hang = true;
	run_for(60, 0);
	assert_cpus(terms->reserve, 2);
	log = fixture_take_log();
	assert_contains(log, "have not answered");
	assert_null(strstr(strstr(log, "have not") + 1, "have not"));
}

static void a_section_for_a_vm_that_is_elsewhere_is_no_warning(void **state)
{
	const char *log;

	start_vm(1);
	configure("[vmid 2]\nreserve = 1\n");
	run_for(1, 0);
	log = fixture_take_log();
	assert_contains(log, "[vmid 2] matches no running VM");
	assert_null(strstr(log, "warning"));
}

/* Returns the id of its cgroup. */
static uint64_t start_service(const char *cgroup)
{
	struct stat status;

	fixture_write("populated 1\n", "sys/fs/cgroup/%s/cgroup.events", cgroup);
	assert_int_equal(stat(fixture_path("sys/fs/cgroup/%s", cgroup), &status), 0);
	return status.st_ino;
}

static void a_service_has_its_floor_while_it_runs(void **state)
{
	const uint64_t id = start_service(OSD);

	start_service("user.slice/ceph-osd@2.service");
	start_service("system.slice/runner.service/ceph-osd@3.service");
	configure("[service ceph-osd@*]\nreserve = 2\n");
	run_for(1, 0);
	assert_int_equal(fake.last_service, id);
	assert_cpus(fake.last_floor, 2);
	assert_cpus(table.terms.free_to_reserve, 7);
	fixture_quota("/" OSD, "50000 100000\n", 0);
	run_for(5, 0);
	assert_cpus(fake.last_floor, 0.5);
	fixture_write("populated 0\n", "sys/fs/cgroup/" OSD "/cgroup.events");
	run_for(5, 0);
	assert_cpus(fake.last_floor, 0);
	run_for(HOLD_S, 0);
	assert_cpus(table.terms.free_to_reserve, 9);
}

static void a_service_that_comes_late_is_told_that_it_is_short(void **state)
{
	const struct terms *last;

	start_vm(1);
	start_vm(2);
	last = start_vm(3);
	configure("[vm *]\nreserve = 3\n[service ceph-osd@*]\nreserve = 2\n");
	run_for(1, 0);
	start_service(OSD);
	run_for(5, 0);
	assert_cpus(last->reserve, 3);
	assert_contains(fixture_take_log(), "warning: service /" OSD ": 0.00 of 2.00 CPUs");
	stop_first_vm();
	run_for(HOLD_S + 1, 0);
	assert_cpus(fake.last_floor, 2);
}

static void a_floor_that_the_backend_refuses_is_not_reported_and_is_tried_again(void **state)
{
	AUTO(sched_report_free) struct sched_report report = { 0 };

	start_service(OSD);
	configure("[service ceph-osd@*]\nreserve = 2\n");
	fake.floor_error = -ENOMEM;
	run_for(1, 0);
	assert_contains(fixture_take_log(), "cannot give service /" OSD);
	run_for(10, 0);
	assert_string_equal(fixture_take_log(), "");
	report = describe();
	assert_cpus(report.services[0].asked, 2);
	assert_cpus(report.services[0].granted, 0);
	fake.floor_error = 0;
	run_for(1, 0);
	assert_cpus(fake.last_floor, 2);
}

static void the_affinity_backend_says_what_it_cannot_keep(void **state)
{
	const char *log;

	ops.by_affinity = true;
	start_vm(1);
	start_service(OSD);
	configure(BURSTABLE "[vmid 1]\nclass = spare\nlimit = 1\nreserve = 1\n"
			    "[service ceph*]\nreserve = 1\n");
	run_for(100, 4);
	log = fixture_take_log();
	assert_contains(log, "cannot keep the baseline or credit of [vm *]");
	assert_contains(log, "cannot keep the spare class or reserve or limit of [vmid 1]");
	assert_contains(log, "cannot keep the reserve of [service ceph*]");
	assert_int_equal(fake.nr_selections, 0);
	assert_int_equal(fake.last_service, 0);
}

static void a_vm_that_starts_again_keeps_its_grant(void **state)
{
	const struct terms *waiting, *again;

	start_vm(1);
	start_vm(2);
	waiting = start_vm(3);
	configure("[vm *]\nreserve = all\n");
	run_for(1, 0);
	stop_first_vm();
	run_for(HOLD_S / 2, 0);
	assert_cpus(waiting->reserve, 1);
	again = start_vm(1);
	run_for(1, 0);
	assert_cpus(again->reserve, 4);
	run_for(2 * HOLD_S, 0);
	assert_cpus(again->reserve, 4);
	assert_cpus(waiting->reserve, 1);
}

static void a_grant_is_held_while_the_vcpus_come_back_one_by_one(void **state)
{
	const struct terms *again;

	start_vm(1);
	configure("[vm *]\nreserve = all\n[service ceph-osd@*]\nreserve = 9\n");
	run_for(1, 0);
	start_service(OSD);
	run_for(5, 0);
	stop_first_vm();
	again = start_vm(1);
	for (fake.nr_vcpus = 1; fake.nr_vcpus <= 4; fake.nr_vcpus++) {
		run_for(1, 0);
		assert_cpus(again->reserve, fake.nr_vcpus);
	}
}

static void a_service_that_starts_again_keeps_its_grant(void **state)
{
	const struct terms *waiting;

	start_service(OSD);
	waiting = start_vm(1);
	configure("[vm *]\nreserve = all\n[service ceph-osd@*]\nreserve = 7\n");
	run_for(1, 0);
	fixture_remove("sys/fs/cgroup/" OSD);
	run_for(HOLD_S / 2, 0);
	start_service(OSD);
	run_for(2 * HOLD_S, 0);
	assert_cpus(fake.last_floor, 7);
	assert_cpus(waiting->reserve, 2);
}

static void nothing_is_held_for_a_section_that_was_removed(void **state)
{
	const struct terms *waiting = start_vm(1);

	start_service(OSD);
	configure("[vm *]\nreserve = all\n[service ceph-osd@*]\nreserve = 7\n");
	run_for(1, 0);
	configure("[vm *]\nreserve = all\n");
	run_for(1, 0);
	assert_cpus(waiting->reserve, 4);
	configure("");
	run_for(1, 0);
	assert_cpus(table.terms.free_to_reserve, 9);
}

/* The kernel's order of the cgroups must not decide. */
static void the_grants_of_services_outlast_the_daemon(void **state)
{
	for (int i = 0; i < 2; i++) {
		const uint64_t ids[] = { start_service("a.service"), start_service("b.service") };

		configure(i ? "[service b]\nreserve = 9\n" : "[service a]\nreserve = 9\n");
		run_for(1, 0);
		configure("[service ?]\nreserve = 9\n");
		run_for(1, 0);
		restart();
		run_for(1, 0);
		assert_int_equal(fake.last_service, ids[i]);
		assert_cpus(fake.last_floor, 9);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		terms_test(a_vm_without_credit_is_held_to_its_baseline),
		terms_test(credit_without_a_baseline_is_warned_of),
		terms_test(credit_outlasts_the_daemon_whatever_the_clock_does),
		terms_test(credit_is_saved_without_a_clean_exit),
		terms_test(credit_outlasts_a_vm_whose_vcpus_come_back_one_by_one),
		terms_test(a_spell_as_a_spare_vm_refills_no_credit),
		terms_test(a_newcomer_is_short_until_there_is_room),
		terms_test(grants_outlast_the_daemon),
		terms_test(a_reservation_is_no_more_than_the_vm_may_use),
		terms_test(a_reservation_grows_with_the_vcpus_at_once),
		terms_test(a_tag_holds_from_the_first_tick_and_a_change_within_ten_seconds),
		terms_test(a_new_vm_gets_its_tags_while_those_of_others_are_being_read),
		terms_test(tags_stand_while_the_cluster_is_away),
		terms_test(a_section_for_a_vm_that_is_elsewhere_is_no_warning),
		terms_test(a_service_has_its_floor_while_it_runs),
		terms_test(a_service_that_comes_late_is_told_that_it_is_short),
		terms_test(a_floor_that_the_backend_refuses_is_not_reported_and_is_tried_again),
		terms_test(the_affinity_backend_says_what_it_cannot_keep),
		terms_test(a_vm_that_starts_again_keeps_its_grant),
		terms_test(a_grant_is_held_while_the_vcpus_come_back_one_by_one),
		terms_test(a_service_that_starts_again_keeps_its_grant),
		terms_test(nothing_is_held_for_a_section_that_was_removed),
		terms_test(the_grants_of_services_outlast_the_daemon),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
