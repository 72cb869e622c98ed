// SPDX-License-Identifier: GPL-2.0-only
/* Whom doctor blames on a crowded host, and which of kvmsched's settings it names. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "patient.h"
#include "report/verdicts.h"
#include "stats/capacity.h"

#define NR_LIGHT 6

/* Six light VMs and db roam over CPUs 0-7, and voip is pinned to CPU 1, where db was last seen. */
static void crowd(long s)
{
	char arguments[32];

	for (int i = 0; i < NR_LIGHT; i++) {
		const int pid = 100 + 10 * i;

		snprintf(arguments, sizeof(arguments), "kvm|-name|light%d", i);
		if (!s)
			fixture_vm(pid, arguments, 1, "/vms");
		VCPU(pid, 0, .cgroup = "/vms", .cpus = "0-7", .cpu = 2 + i, .run_s = 400 * s,
		     .delay_s = 400 * s);
	}
	if (!s) {
		fixture_vm(10, "kvm|-name|db", 2, "/vms");
		fixture_vm(20, "kvm|-name|voip", 1, "/vms");
	}
	VCPU(10, 0, .cgroup = "/vms", .cpus = "0-7", .cpu = 1, .run_s = 500 * s,
	     .delay_s = 400 * s);
	VCPU(10, 1, .cgroup = "/vms", .cpus = "0-7", .run_s = 500 * s, .delay_s = 400 * s);
	VCPU(20, 0, .cgroup = "/vms", .cpus = "1", .cpu = 1, .run_s = 100 * s, .delay_s = 600 * s);
	fixture_write("0-7\n", "sys/devices/system/cpu/online");
	fixture_write("cpu0 0\ncpu1 0\ncpu2 0\ncpu3 0\ncpu4 0\ncpu5 0\ncpu6 0\ncpu7 0\n",
		      "proc/stat");
}

static void a_backup_is_the_culprit_of_pinned_vms_too(void **state)
{
	weigh("/system.slice", "100\n");
	for (long s = 0; s <= 1; s++) {
		fixture_survey(&host);
		crowd(s);
		for (int pid = 30; pid < 36; pid++)
			THREAD(pid, .tid = pid, .name = "zstd",
			       .cgroup = "/system.slice/backup.service", .cpus = "0-7",
			       .cpu = pid - 28, .run_s = 700 * s, .delay_s = 300 * s);
	}
	diagnose(FINDING_CONTENDED);
	assert_int_equal(diagnosis.nr_findings, NR_LIGHT + 2);
	array_for_each(finding, diagnosis.findings, diagnosis.nr_findings) {
		assert_string_equal(finding->culprit.name, "zstd");
		assert_null(strstr(finding->advice, "have room"));
	}
	assert_contains(text(), "[service backup.service]");
}

static void a_greedy_vm_is_blamed_for_each_victim_and_blames_nobody(void **state)
{
	AUTO(capacity_free) struct capacity capacity = { 0 };
	AUTO_FREE char *json = NULL;
	char wants[32];

	for (long s = 0; s <= 1; s++) {
		fixture_survey(&host);
		busy_vm(40, "kvm|-name|ci|-uuid|c1", 8, "/vms", "0-7", 560 * (int)s);
		crowd(s);
	}
	diagnose(FINDING_CONTENDED);
	array_for_each(finding, diagnosis.findings, diagnosis.nr_findings) {
		assert_int_equal(finding->culprit.pid, finding->vm->pid == 40 ? 0 : 40);
		assert_null(strstr(finding->advice, "have room"));
		assert_contains(text(), finding->vm->identity.name);
	}
	assert_contains(text(), "vm ci (pid 40), for ");
	json = report_doctor_json(&host, &diagnosis);
	assert_contains(json, "\"name\":\"ci\",\"pid\":40,\"vmid\":null,\"uuid\":\"c1\"");
	assert_contains(finding_of(20, FINDING_CONTENDED)->advice, "'reserve = 0.5'");
	assert_contains(finding_of(20, FINDING_CONTENDED)->advice, "'class = latency'");
	assert_contains(finding_of(10, FINDING_CONTENDED)->advice, "'class = spare'");

	assert_int_equal(capacity_measure(&host, &capacity), 0);
	snprintf(wants, sizeof(wants), "wants %.1f CPUs", capacity.host.demand);
	assert_contains(finding_of(10, FINDING_CONTENDED)->advice, wants);
}

static void a_vm_of_the_least_weight_is_meant_to_wait_for_the_others(void **state)
{
	for (long s = 0; s <= 1; s++) {
		fixture_survey(&host);
		busy_vm(40, "kvm|-name|ci", 8, "/ci", "0-7", 300 * (int)s);
		weigh("/ci", "1\n");
		crowd(s);
	}
	diagnose(FINDING_CONTENDED);
	assert_true(finding_of(40, FINDING_CONTENDED)->is_meant);
	assert_string_equal(finding_of(40, FINDING_CONTENDED)->culprit.name, "its own weight");
	assert_false(finding_of(10, FINDING_CONTENDED)->is_meant);
}

static void no_setting_is_named_where_none_could_be_in_force(void **state)
{
	diagnosis.obstacles.nr = 1;
	for (long s = 0; s <= 1; s++) {
		fixture_survey(&host);
		busy_vm(40, "kvm|-name|ci", 8, "/vms", "0-7", 560 * (int)s);
		crowd(s);
	}
	diagnose(FINDING_CONTENDED);
	assert_null(strstr(text(), "kvmsched's"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		doctor_test(a_backup_is_the_culprit_of_pinned_vms_too),
		doctor_test(a_greedy_vm_is_blamed_for_each_victim_and_blames_nobody),
		doctor_test(a_vm_of_the_least_weight_is_meant_to_wait_for_the_others),
		doctor_test(no_setting_is_named_where_none_could_be_in_force),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
