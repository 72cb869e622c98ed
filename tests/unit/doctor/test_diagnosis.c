// SPDX-License-Identifier: GPL-2.0-only
/* The lab runs doctor's changes for real. These are the managers and the hosts that it lacks. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "fixture_vm.h"
#include "report/doctor.h"

#define SCOPE "/machine.slice/machine-qemu\\x2d1\\x2dweb.scope"
#define LIBVIRT "kvm|-name|guest=web|-uuid|u-1"
#define PROXMOX "kvm|-id|104|-name|web"
#define POD "/kubepods.slice/kubepods-pod1.slice"
#define VIRSH(words) "virsh " words " --live && { virsh " words " --config 2>/dev/null || true; }"

static struct snapshot host;
static struct diagnosis diagnosis;

static int setup(void **state)
{
	if (fixture_setup(state))
		return -1;
	fixture_write("", "proc/stat");
	return 0;
}

static int teardown(void **state)
{
	diagnosis_free(&diagnosis);
	snapshot_free(&host);
	return fixture_teardown(state);
}

#define doctor_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static const struct finding *diagnose(enum finding_id first_id)
{
	fixture_survey(&host);
	assert_int_equal(diagnosis_make(&diagnosis, &host), 0);
	assert_int_equal(diagnosis.nr_findings ? diagnosis.findings[0].id : NR_FINDINGS, first_id);
	return diagnosis.findings;
}

/* All of the report's commands, in their order. */
static const char *changes(void)
{
	static char all[1024];
	char *end = all;

	*end = '\0';
	array_for_each(finding, diagnosis.findings, diagnosis.nr_findings)
		if (*finding->command)
			end = stpcpy(stpcpy(end, end == all ? "" : "\n"), finding->command);
	return all;
}

static const char *text(void)
{
	report_doctor_text(&host, &diagnosis, stderr);
	return fixture_take_log();
}

static void weigh(const char *cgroup, const char *weight)
{
	fixture_write(weight, "sys/fs/cgroup%s/cpu.weight", cgroup);
}

/* Its vCPUs want all the time, and get so many thousandths of it. All threads have one mask. */
static void busy_vm(int pid, const char *arguments, int nr_vcpus, const char *cgroup,
		    const char *cpus, int gets)
{
	char name[16];

	if (!gets)
		fixture_vm(pid, arguments, nr_vcpus, cgroup);
	THREAD(pid, .tid = pid, .name = "vmm", .cgroup = cgroup, .cpus = cpus);
	for (int i = 0; i < nr_vcpus; i++) {
		snprintf(name, sizeof(name), "CPU %d/KVM", i);
		THREAD(pid, .tid = pid + 1 + i, .name = name, .cgroup = cgroup, .cpus = cpus,
		       .cpu = *cpus - '0' + i, .run_s = gets, .delay_s = gets ? 1000 - gets : 0);
	}
}

/* A VM and a hog on CPU 1, which is all that their cpusets allow. */
static void contend(const char *arguments, const char *home, struct fixture_thread hog, int gets)
{
	hog.tid = 30;
	hog.name = "hog";
	hog.cpus = "1";
	hog.cpu = 1;
	fixture_write("1\n", "sys/fs/cgroup/cpuset.cpus.effective");
	busy_vm(10, arguments, 1, home, "1", 0);
	fixture_process(30, "hog", "hog");
	fixture_thread(30, hog);
	fixture_survey(&host);
	busy_vm(10, arguments, 1, home, "1", gets);
	hog.run_s = 1000 - gets;
	hog.delay_s = gets;
	fixture_thread(30, hog);
	diagnose(FINDING_CONTENDED);
}

#define CONTEND(arguments, home, gets, ...) \
	contend(arguments, home, (struct fixture_thread){ __VA_ARGS__ }, gets)

static const struct finding *throttle(const char *arguments, const char *home, const char *vcpu,
				      const char *capped)
{
	diagnosis_free(&diagnosis);
	fixture_vm(10, arguments, 1, home);
	weigh(vcpu, "100\n");
	VCPU(10, 0, .cgroup = vcpu);
	fixture_quota(capped, "50000 100000\n", 0);
	fixture_survey(&host);
	VCPU(10, 0, .cgroup = vcpu, .run_s = 500, .delay_s = 500);
	fixture_quota(capped, "50000 100000\n", 500);

	assert_string_equal(diagnose(FINDING_THROTTLED)->culprit.name, capped);
	fixture_remove("proc");
	fixture_remove("sys");
	return diagnosis.findings;
}

static void a_quota_is_lifted_by_whoever_set_it(void **state)
{
	const char *emulator = SCOPE "/libvirt/emulator", *vcpu = SCOPE "/libvirt/vcpu0";
	const char *scope = "/qemu.slice/104.scope", *user = "/user.slice/fake";
	const char *nested =
		"/system.slice/docker-1.scope/kubelet.slice/kubelet-kubepods.slice/p.slice";

	assert_string_equal(throttle(LIBVIRT, emulator, vcpu, vcpu)->command,
			    VIRSH("schedinfo --domain web --set vcpu_quota=-1"));
	assert_string_equal(throttle(LIBVIRT, emulator, vcpu, SCOPE "/libvirt")->command,
			    VIRSH("schedinfo --domain web --set global_quota=-1"));
	assert_string_equal(
		throttle(LIBVIRT, emulator, vcpu, SCOPE)->command,
		"systemctl set-property -- 'machine-qemu\\x2d1\\x2dweb.scope' CPUQuota=");
	assert_string_equal(throttle(LIBVIRT, emulator, vcpu, "/machine.slice")->command,
			    "systemctl set-property -- machine.slice CPUQuota=");
	assert_string_equal(throttle(PROXMOX, scope, scope, scope)->command,
			    "qm set 104 --cpulimit 0");
	assert_string_equal(throttle(PROXMOX, user, user, user)->command,
			    "echo max >/sys/fs/cgroup/user.slice/fake/cpu.max");
	assert_null(
		strstr(throttle(PROXMOX, "/lxc/7/ns", "/lxc/7/ns", "/lxc/7/ns")->command, "qm "));
	assert_null(strstr(throttle("kvm|-name|guest=nova|/master-key.aes", POD, POD, POD)->command,
			   "virsh"));
	assert_contains(throttle("kvm|-name|prod_web", POD, POD, POD)->advice, "restart");
	assert_string_equal(changes(), "");
	assert_string_equal(throttle("kvm|-name|guest=prod_web", nested, nested, nested)->command,
			    "");
}

static void a_name_cannot_become_a_command(void **state)
{
	const char *emulator = SCOPE "/libvirt/emulator", *vcpu = SCOPE "/libvirt/vcpu0";

	assert_string_equal(throttle("kvm", "/a';b", "/a';b", "/a';b")->command,
			    "echo max >/sys/fs/cgroup'/a'\\'';b'/cpu.max");
	assert_contains(throttle("kvm|-name|$(true)'", emulator, vcpu, vcpu)->command,
			"--domain '$(true)'\\''' --set");
	assert_contains(throttle("kvm|-name|a\nb|-uuid|u-2", emulator, vcpu, vcpu)->command,
			"--domain u-2 ");
	assert_contains(throttle("kvm|-name|12|-uuid|u-1", emulator, vcpu, vcpu)->command,
			"--domain u-1 ");
}

static void a_vms_own_cap_is_no_fault_but_an_ancestors_is(void **state)
{
	const char *scope = "/qemu.slice/104.scope";

	assert_false(finding_counts(throttle(PROXMOX, scope, scope, scope)));
	assert_int_equal(diagnosis.findings[0].severity, SEVERITY_NOTICE);
	assert_true(finding_counts(throttle(PROXMOX, scope, scope, "/qemu.slice")));
	assert_int_equal(diagnosis.findings[0].severity, SEVERITY_CRITICAL);
}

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

static void a_service_of_many_small_processes_is_found(void **state)
{
	weigh("/machine.slice", "100\n");
	weigh("/system.slice", "100\n");
	fixture_write("1\n", "sys/fs/cgroup/cpuset.cpus.effective");
	for (int gets = 0; gets <= 520; gets += 520) {
		fixture_survey(&host);
		busy_vm(10, LIBVIRT, 1, SCOPE, "1", gets);
		for (int pid = 30; pid < 42; pid++)
			THREAD(pid, .tid = pid, .name = "php", .cgroup = "/system.slice/a.service",
			       .cpus = "1", .cpu = 1, .run_s = gets / 13, .delay_s = gets);
	}
	assert_string_equal(diagnose(FINDING_CONTENDED)->culprit.name, "php");
	assert_contains(changes(), "machine.slice CPUWeight=");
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

static void a_cap_that_only_bursts_reach_is_at_work_too(void **state)
{
	const char *scope = "/qemu.slice/104.scope";

	fixture_vm(10, PROXMOX, 1, scope);
	fixture_quota(scope, "50000 100000\n", 0);
	fixture_survey(&host);
	VCPU(10, 0, .cgroup = scope, .run_s = 200, .delay_s = 200);
	fixture_quota(scope, "50000 100000\n", 200);
	assert_true(diagnose(FINDING_THROTTLED)->is_meant);
}

static void brief_processes_in_the_vms_own_cgroup_are_found(void **state)
{
	fixture_write("usage_usec 0\n", "sys/fs/cgroup/a.scope/cpu.stat");
	busy_vm(10, "kvm", 2, "/a.scope", "0-3", 0);
	fixture_survey(&host);
	fixture_write("usage_usec 4000000000\n", "sys/fs/cgroup/a.scope/cpu.stat");
	busy_vm(10, "kvm", 2, "/a.scope", "0-3", 500);
	assert_contains(diagnose(FINDING_CONTENDED)->evidence, "brief processes of /a.scope");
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

static void a_timers_thread_may_wait_a_little_but_not_escape_a_quota(void **state)
{
	const char *scope = "/qemu.slice/104.scope";

	fixture_vm(10, PROXMOX, 1, scope);
	fixture_quota(scope, "20000 100000\n", 0);
	fixture_process(30, "kvm-pit/10", "");
	for (long s = 0; s <= 150; s += 150) {
		THREAD(30, .tid = 30, .name = "kvm-pit/10", .kernel = true, .run_s = s,
		       .delay_s = s);
		if (!s)
			fixture_survey(&host);
	}
	diagnose(FINDING_ESCAPED_WORK);
	assert_int_equal(diagnosis.nr_findings, 1);
	assert_string_equal(changes(), "echo 30 >/sys/fs/cgroup/qemu.slice/104.scope/cgroup.procs");
}

static bool ignores_contention(const void *context, const struct snapshot_vm *vm, unsigned int *ret)
{
	*ret = 1 << FINDING_CONTENDED;
	return true;
}

static void an_ignored_finding_is_no_fault_and_has_no_change(void **state)
{
	diagnosis.selects = ignores_contention;
	CONTEND(LIBVIRT, SCOPE, 500, .cgroup = "/system.slice/b.service");
	assert_false(finding_counts(diagnosis.findings));
	assert_string_equal(changes(), "");
	assert_contains(report_summary(&host, &diagnosis).text, "apart from");
	assert_contains(text(), "1 finding, as the configuration asks");
}

static void the_worst_comes_first(void **state)
{
	fixture_vm(10, "kvm", 1, NULL);
	VCPU(10, 0, .realtime = true, .cpus = "0");
	fixture_vm(20, LIBVIRT, 2, SCOPE);
	for (long s = 0; s <= 490; s += 490) {
		fixture_survey(&host);
		VCPU(20, 0, .cpus = "1", .cpu = 1, .runnable = s, .run_s = s,
		     .delay_s = s * 51 / 49, .cgroup = SCOPE);
		VCPU(20, 1, .cpus = "1", .cpu = 1, .runnable = s, .run_s = s, .delay_s = s,
		     .cgroup = SCOPE);
	}
	assert_int_equal(diagnose(FINDING_PIN_OVERLAP)->severity, SEVERITY_CRITICAL);
	assert_string_equal(
		changes(),
		VIRSH("vcpupin --domain web --vcpu 0 --cpulist 2") "\nchrt --other --pid 0 11");
	assert_int_equal(diagnosis.findings[diagnosis.nr_findings - 1].severity, SEVERITY_NOTICE);
}

static void a_healthy_host_says_what_it_could_not_check(void **state)
{
	fixture_vm(10, LIBVIRT, 2, SCOPE);
	fixture_write("3\n", "sys/devices/system/cpu/isolated");
	fixture_survey(&host);
	VCPU(10, 0, .cpus = "3", .cpu = 3, .run_s = 980, .delay_s = 20, .cgroup = SCOPE);
	VCPU(10, 1, .cpus = "0-2", .run_s = 900, .delay_s = 50, .cgroup = SCOPE);
	diagnose(NR_FINDINGS);
	assert_contains(text(), "unavailable halt-polling, for 1 VM");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		doctor_test(a_quota_is_lifted_by_whoever_set_it),
		doctor_test(a_name_cannot_become_a_command),
		doctor_test(a_vms_own_cap_is_no_fault_but_an_ancestors_is),
		doctor_test(of_two_on_one_cpu_one_moves_within_the_cpuset),
		doctor_test(a_vcpu_moves_within_its_node),
		doctor_test(full_cpus_are_said_once_and_start_no_race),
		doctor_test(a_weight_changes_where_the_paths_part),
		doctor_test(a_rival_is_lowered_if_the_vm_cannot_be_raised),
		doctor_test(a_high_priority_is_named_and_lowered),
		doctor_test(a_full_host_starves_none_of_its_services),
		doctor_test(a_service_of_many_small_processes_is_found),
		doctor_test(nothing_moves_onto_a_cpu_that_a_vcpu_is_pinned_to),
		doctor_test(a_vm_that_fits_beside_isolated_cpus_is_not_pinned),
		doctor_test(vcpus_for_which_no_isolated_cpu_is_left_keep_to_the_others),
		doctor_test(busy_vms_do_not_all_leave_their_isolated_cpus),
		doctor_test(many_vms_on_a_few_cpus_are_given_the_idle_ones),
		doctor_test(a_hog_is_held_back_although_the_cpus_stay_full),
		doctor_test(a_proxmox_vm_on_one_cpu_gets_a_second),
		doctor_test(the_pins_of_a_hook_script_are_not_wiped),
		doctor_test(a_cap_that_only_bursts_reach_is_at_work_too),
		doctor_test(brief_processes_in_the_vms_own_cgroup_are_found),
		doctor_test(without_the_controller_a_service_is_an_autogroup),
		doctor_test(vcpus_that_were_just_pinned_are_not_moved_again),
		doctor_test(within_the_vms_own_session_nice_values_count),
		doctor_test(no_weight_holds_back_a_realtime_rival),
		doctor_test(a_timers_thread_may_wait_a_little_but_not_escape_a_quota),
		doctor_test(an_ignored_finding_is_no_fault_and_has_no_change),
		doctor_test(the_worst_comes_first),
		doctor_test(a_healthy_host_says_what_it_could_not_check),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
