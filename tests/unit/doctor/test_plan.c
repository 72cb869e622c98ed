// SPDX-License-Identifier: GPL-2.0-only
/* Which masks and weights doctor would change. The lab runs such changes for real. */
#include <string.h>

#include "patient.h"
#include "report/doctor.h"

static void of_two_on_one_cpu_one_moves_within_the_cpuset(void **state)
{
	for (int gets = 0; gets <= 500; gets += 500) {
		fixture_survey(&host);
		busy_vm(10, PROXMOX, 1, "/qemu.slice/104.scope", "2", gets * 49 / 50);
		busy_vm(20, "kvm|-id|105", 1, "/qemu.slice/105.scope", "2", gets * 51 / 50);
		fixture_write("2-3\n", "sys/fs/cgroup/qemu.slice/cpuset.cpus.effective");
	}
	diagnose(FINDING_PIN_OVERLAP);
	assert_string_equal(changes(), "taskset -apc 3 10 && qm set 104 --affinity 3");
	assert_contains(text(), "2 of 2 VMs wait for CPUs, and the plan below ends that.");
}

static void a_vcpu_moves_within_its_node(void **state)
{
	fixture_vm(10, "kvm", 2, NULL);
	fixture_vm(20, "kvm", 2, NULL);
	fixture_write("0-7\n", "sys/devices/system/cpu/online");
	fixture_write("0-3\n", "sys/devices/system/node/node0/cpulist");
	fixture_write("4-7\n", "sys/devices/system/node/node1/cpulist");
	for (long s = 0; s <= 500; s += 500) {
		fixture_survey(&host);
		VCPU(10, 0, .cpus = "4", .cpu = 4, .run_s = 2 * s);
		VCPU(10, 1, .cpus = "5", .cpu = 5, .run_s = s * 49 / 50, .delay_s = s * 51 / 50);
		VCPU(20, 0, .cpus = "5", .cpu = 5, .run_s = s * 51 / 50, .delay_s = s * 49 / 50);
		VCPU(20, 1, .cpus = "6", .cpu = 6, .run_s = 2 * s);
	}
	diagnose(FINDING_PIN_OVERLAP);
	assert_string_equal(changes(), "taskset -pc 7 12");
}

static void full_cpus_are_said_once_and_start_no_race(void **state)
{
	static const char *const scopes[] = { "/a.scope", "/b.scope", "/c.scope" };
	const char *report;

	for (int gets = 0; gets <= 444; gets += 444) {
		fixture_survey(&host);
		for (int i = 0; i < 3; i++)
			busy_vm(10 * (i + 1), "kvm", 3, scopes[i], "0-3", gets);
	}
	diagnose(FINDING_CONTENDED);
	assert_int_equal(diagnosis.nr_findings, 3);
	assert_string_equal(changes(), "");
	report = text();
	assert_contains(report, "3 of 3 VMs wait for CPUs, and there are too few.");
	assert_contains(report, "wants 9.0 CPUs");
	assert_null(strstr(strstr(report, "advice") + 1, "advice"));
}

static void a_weight_changes_where_the_paths_part(void **state)
{
	weigh("/qemu.slice", "100\n");
	weigh("/system.slice", "100\n");
	CONTEND(PROXMOX, "/qemu.slice/104.scope", 500, .cgroup = "/system.slice/b.service");
	assert_string_equal(changes(), "systemctl set-property -- qemu.slice CPUWeight=800");
	assert_string_equal(diagnosis.findings[0].culprit.name, "hog");
}

static void a_rival_is_lowered_if_the_vm_cannot_be_raised(void **state)
{
	weigh("/kubepods.slice", "100\n");
	weigh("/system.slice", "100\n");
	CONTEND("kvm|-name|prod_web", POD, 500, .cgroup = "/system.slice/b.service");
	assert_string_equal(changes(), "systemctl set-property -- system.slice CPUWeight=12");
}

static void a_high_priority_is_named_and_lowered(void **state)
{
	weigh("/machine.slice", "100\n");
	CONTEND(LIBVIRT, SCOPE, 11, .nice = -20);
	assert_contains(diagnosis.findings[0].evidence, "at nice -20");
	assert_string_equal(changes(), "renice 10 -p 30");
}

static void a_full_host_starves_none_of_its_services(void **state)
{
	weigh("/machine.slice", "100\n");
	weigh("/system.slice", "100\n");
	fixture_process(30, "osd", "osd");
	for (int gets = 0; gets <= 375; gets += 375) {
		busy_vm(10, LIBVIRT, 4, SCOPE, "0-3", gets);
		busy_vm(20, "kvm", 4, "/machine.slice/b.scope", "0-3", gets);
		THREAD(30, .tid = 30, .name = "osd", .cgroup = "/system.slice/a.service",
		       .run_s = gets ? 1000 : 0);
		if (!gets)
			fixture_survey(&host);
	}
	diagnose(FINDING_CONTENDED);
	assert_string_equal(changes(), "");
}

static void nothing_moves_onto_a_cpu_that_a_vcpu_is_pinned_to(void **state)
{
	fixture_write("1-2\n", "sys/fs/cgroup/cpuset.cpus.effective");
	for (int gets = 0; gets <= 500; gets += 500) {
		fixture_survey(&host);
		busy_vm(10, "kvm", 1, "/a.scope", "1", gets);
		busy_vm(20, "kvm", 1, "/b.scope", "1", gets);
	}
	busy_vm(30, "kvm", 1, "/c.scope", "2", 0);
	diagnose(FINDING_PIN_OVERLAP);
	assert_string_equal(changes(), "");
}

static void a_vm_that_fits_beside_isolated_cpus_is_not_pinned(void **state)
{
	fixture_vm(10, "kvm", 2, NULL);
	fixture_write("3\n", "sys/devices/system/cpu/isolated");
	fixture_survey(&host);
	diagnose(FINDING_ISOLCPUS);
	assert_string_equal(changes(), "taskset -pc 0-2 11 && taskset -pc 0-2 12");
}

static void vcpus_for_which_no_isolated_cpu_is_left_keep_to_the_others(void **state)
{
	fixture_vm(10, "kvm", 4, NULL);
	fixture_write("2-3\n", "sys/devices/system/cpu/isolated");
	fixture_survey(&host);
	diagnose(FINDING_ISOLCPUS);
	assert_string_equal(changes(), "taskset -pc 2 11 && taskset -pc 3 12 && "
				       "taskset -pc 0-1 13 && taskset -pc 0-1 14");
}

static void busy_vms_do_not_all_leave_their_isolated_cpus(void **state)
{
	fixture_write("1-3\n", "sys/devices/system/cpu/isolated");
	for (long s = 0; s <= 990; s += 990) {
		for (int pid = 10; pid <= 30; pid += 10) {
			if (!s)
				fixture_vm(pid, "kvm", 1, NULL);
			VCPU(pid, 0, .cpu = pid / 10, .run_s = s);
		}
		if (!s)
			fixture_survey(&host);
	}
	diagnose(FINDING_ISOLCPUS);
	assert_non_null(strstr(changes(), "-pc 0 "));
	assert_null(strstr(strstr(changes(), "-pc 0 ") + 1, "-pc 0 "));
}

static void many_vms_on_a_few_cpus_are_given_the_idle_ones(void **state)
{
	for (int gets = 0; gets <= 500; gets += 500) {
		fixture_survey(&host);
		for (int pid = 10; pid <= 160; pid += 10)
			busy_vm(pid, "kvm|-name|guest=web|/master-key.aes", 4, NULL, "0-31", gets);
		fixture_write("0-95\n", "sys/devices/system/cpu/online");
		fixture_write("0-95\n", "sys/fs/cgroup/cpuset.cpus.effective");
	}
	diagnose(FINDING_CONTENDED);
	assert_contains(report_summary(&host, &diagnosis).text, "the plan below ends that");
	assert_contains(
		diagnosis.findings[0].command,
		"(for vcpu in 0 1 2 3; do " VIRSH(
			"vcpupin --domain web --vcpu $vcpu --cpulist 0-35") " || exit; done)");
}

static void a_hog_is_held_back_although_the_cpus_stay_full(void **state)
{
	weigh("/machine.slice", "100\n");
	weigh("/system.slice", "10000\n");
	fixture_write("1\n", "sys/fs/cgroup/cpuset.cpus.effective");
	fixture_process(30, "hog", "hog");
	for (int gets = 0; gets <= 5; gets += 5) {
		busy_vm(10, "kvm", 1, "/machine.slice/a.scope", "1", gets);
		busy_vm(20, "kvm", 1, "/machine.slice/b.scope", "1", gets);
		THREAD(30, .tid = 30, .name = "hog", .cgroup = "/system.slice/a.service",
		       .cpus = "1", .cpu = 1, .run_s = 198L * gets, .delay_s = 2L * gets);
		if (!gets)
			fixture_survey(&host);
	}
	diagnose(FINDING_PIN_OVERLAP);
	assert_contains(changes(), "CPUWeight=");
}

static void a_proxmox_vm_on_one_cpu_gets_a_second(void **state)
{
	for (int gets = 0; gets <= 500; gets += 500) {
		fixture_survey(&host);
		busy_vm(10, PROXMOX, 1, "/qemu.slice/104.scope", "2", gets * 19 / 10);
		THREAD(10, .tid = 10, .name = "vmm", .cgroup = "/qemu.slice/104.scope", .cpus = "2",
		       .run_s = gets / 10);
		fixture_write("2-3\n", "sys/fs/cgroup/qemu.slice/cpuset.cpus.effective");
	}
	diagnose(FINDING_PIN_OVERLAP);
	assert_string_equal(changes(), "taskset -apc 2-3 10 && qm set 104 --affinity 2-3");
}

static void the_pins_of_a_hook_script_are_not_wiped(void **state)
{
	for (int gets = 0; gets <= 500; gets += 500) {
		fixture_survey(&host);
		busy_vm(10, PROXMOX, 2, "/qemu.slice/104.scope", "0-1", gets * 49 / 50);
		THREAD(10, .tid = 10, .name = "vmm", .cgroup = "/qemu.slice/104.scope",
		       .cpus = "3");
		busy_vm(20, "kvm", 2, NULL, "0-1", gets * 51 / 50);
		fixture_write("0-3\n", "sys/fs/cgroup/cpuset.cpus.effective");
	}
	diagnose(FINDING_CONTENDED);
	assert_string_equal(changes(), "taskset -pc 0-3 11 && taskset -pc 0-3 12");
}

static void without_the_controller_a_service_is_an_autogroup(void **state)
{
	fixture_write("1\n", "proc/sys/kernel/sched_autogroup_enabled");
	fixture_write("/autogroup-5 nice 0\n", "proc/30/autogroup");
	CONTEND("kvm", NULL, 500, .cgroup = "/system.slice/b.service");
	assert_string_equal(changes(), "echo 10 >/proc/30/autogroup");
}

static void vcpus_that_were_just_pinned_are_not_moved_again(void **state)
{
	fixture_vm(10, "kvm", 3, NULL);
	fixture_vm(20, "kvm", 2, NULL);
	fixture_write("0-7\n", "sys/devices/system/cpu/online");
	fixture_write("4-7\n", "sys/devices/system/cpu/isolated");
	for (long s = 0; s <= 333; s += 333) {
		fixture_survey(&host);
		VCPU(10, 0, .cpus = "0-7", .cpu = 4, .run_s = s, .delay_s = 2 * s);
		VCPU(10, 1, .cpus = "0-7", .cpu = 4, .run_s = s, .delay_s = 2 * s);
		VCPU(10, 2, .cpus = "0-7", .cpu = 4, .run_s = s, .delay_s = 2 * s);
		VCPU(20, 0, .run_s = 3 * s);
		VCPU(20, 1, .cpu = 1, .run_s = 5 * s / 2);
	}
	diagnose(FINDING_ISOLCPUS);
	assert_string_equal(changes(), "taskset -pc 4 11 && taskset -pc 5 12 && taskset -pc 6 13");
}

static void within_the_vms_own_session_nice_values_count(void **state)
{
	fixture_write("1\n", "proc/sys/kernel/sched_autogroup_enabled");
	fixture_write("/autogroup-5 nice 0\n", "proc/10/autogroup");
	fixture_write("/autogroup-5 nice 0\n", "proc/30/autogroup");
	CONTEND("kvm", NULL, 11, .nice = -20);
	assert_string_equal(changes(), "renice 10 -p 30");
}

static void no_weight_holds_back_a_realtime_rival(void **state)
{
	CONTEND(LIBVIRT, SCOPE, 50, .realtime = true);
	assert_contains(changes(), "chrt --other --pid 0 30");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		doctor_test(of_two_on_one_cpu_one_moves_within_the_cpuset),
		doctor_test(a_vcpu_moves_within_its_node),
		doctor_test(full_cpus_are_said_once_and_start_no_race),
		doctor_test(a_weight_changes_where_the_paths_part),
		doctor_test(a_rival_is_lowered_if_the_vm_cannot_be_raised),
		doctor_test(a_high_priority_is_named_and_lowered),
		doctor_test(a_full_host_starves_none_of_its_services),
		doctor_test(nothing_moves_onto_a_cpu_that_a_vcpu_is_pinned_to),
		doctor_test(a_vm_that_fits_beside_isolated_cpus_is_not_pinned),
		doctor_test(vcpus_for_which_no_isolated_cpu_is_left_keep_to_the_others),
		doctor_test(busy_vms_do_not_all_leave_their_isolated_cpus),
		doctor_test(many_vms_on_a_few_cpus_are_given_the_idle_ones),
		doctor_test(a_hog_is_held_back_although_the_cpus_stay_full),
		doctor_test(a_proxmox_vm_on_one_cpu_gets_a_second),
		doctor_test(the_pins_of_a_hook_script_are_not_wiped),
		doctor_test(without_the_controller_a_service_is_an_autogroup),
		doctor_test(vcpus_that_were_just_pinned_are_not_moved_again),
		doctor_test(within_the_vms_own_session_nice_values_count),
		doctor_test(no_weight_holds_back_a_realtime_rival),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
