// SPDX-License-Identifier: GPL-2.0-only
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "cli/observe.h"
#include "fixture.h"
#include "host/survey.h"

static void add_to_proc(pid_t pid)
{
	fixture_process(pid, "kvm", "kvm|-name|web");
	fixture_link("anon_inode:kvm-vcpu:0", "proc/%d/fd/5", pid);
}

static void add_to_scheduler(struct sched_report *sched, pid_t pid)
{
	struct sched_vm vm = { .pid = pid, .vcpus = calloc(1, sizeof(*vm.vcpus)), .nr_vcpus = 1 };

	vm.vcpus[0].tid = pid + 1;
	assert_int_equal(ARRAY_APPEND(sched->vms, sched->nr_vms, vm), 0);
}

static void vms_come_from_both_sources(void **state)
{
	static const pid_t expected[][2] = { { 10, 0 }, { 20, 21 }, { 30, 0 }, { 50, 51 } };
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	add_to_proc(10);
	add_to_proc(20);
	add_to_scheduler(&snapshot.sched, 20);
	add_to_proc(30);
	add_to_scheduler(&snapshot.sched, 40); /* It has exited since. */
	fixture_process(50, "kvm", "kvm|-name|web");
	add_to_scheduler(&snapshot.sched, 50);

	assert_int_equal(survey_host(fixture_root(), &(struct snapshot){ 0 }, &snapshot), 0);
	assert_int_equal(snapshot.nr_vms, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_string_equal(snapshot.vms[i].identity.name, "web");
		assert_int_equal(snapshot.vms[i].pid, expected[i][0]);
		assert_int_equal(snapshot.vms[i].vcpus[0].tid, expected[i][1]);
	}
}

static void quotas_get_their_paths(void **state)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };
	struct sched_report *sched = &snapshot.sched;
	struct stat status;

	fixture_write("cpu\n", "sys/fs/cgroup/cgroup.controllers");
	fixture_write("max\n", "sys/fs/cgroup/a-long-name.slice/cpu.max");
	fixture_write("max\n", "sys/fs/cgroup/machine.slice/web.scope/cpu.max");
	assert_int_equal(stat(fixture_path("sys/fs/cgroup/machine.slice/web.scope"), &status), 0);
	sched->nr_quotas = 2;
	sched->quotas = calloc(sched->nr_quotas, sizeof(*sched->quotas));
	sched->quotas[0].cgroup_id = status.st_ino;

	assert_int_equal(observe_quota_paths(fixture_root(), &snapshot), 0);
	assert_null(snapshot_quota_path(&snapshot, 0));
	assert_int_equal(sched->quotas[1].cgroup_id, status.st_ino);
	assert_string_equal(snapshot_quota_path(&snapshot, 1), "/machine.slice/web.scope");
}

static void the_kernel_decides_what_is_active(void **state)
{
	struct snapshot snapshot = { 0 };

	survey_kernel(fixture_root(), &snapshot);
	assert_string_equal(snapshot.sched_ext, "unavailable");
	fixture_write("enabled\n", "sys/kernel/sched_ext/state");
	fixture_write("kvmsched\n", "sys/kernel/sched_ext/root/ops");
	survey_kernel(fixture_root(), &snapshot);
	assert_true(snapshot_is_active(&snapshot));
	fixture_write("disabling\n", "sys/kernel/sched_ext/state");
	survey_kernel(fixture_root(), &snapshot);
	assert_false(snapshot_is_active(&snapshot));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(vms_come_from_both_sources),
		fixture_test(quotas_get_their_paths),
		fixture_test(the_kernel_decides_what_is_active),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
