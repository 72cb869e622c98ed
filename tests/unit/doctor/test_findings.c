// SPDX-License-Identifier: GPL-2.0-only
/* What doctor finds and how it ranks it, on the managers and hosts that the lab lacks. */
#include <string.h>

#include "patient.h"
#include "report/doctor.h"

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
	VCPU(10, 1, .cpus = "0-2", .run_s = 700, .delay_s = 50, .cgroup = SCOPE);
	diagnose(NR_FINDINGS);
	assert_contains(text(), "unavailable halt-polling, for 1 VM");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		doctor_test(a_quota_is_lifted_by_whoever_set_it),
		doctor_test(a_name_cannot_become_a_command),
		doctor_test(a_vms_own_cap_is_no_fault_but_an_ancestors_is),
		doctor_test(a_service_of_many_small_processes_is_found),
		doctor_test(a_cap_that_only_bursts_reach_is_at_work_too),
		doctor_test(brief_processes_in_the_vms_own_cgroup_are_found),
		doctor_test(a_timers_thread_may_wait_a_little_but_not_escape_a_quota),
		doctor_test(an_ignored_finding_is_no_fault_and_has_no_change),
		doctor_test(the_worst_comes_first),
		doctor_test(a_healthy_host_says_what_it_could_not_check),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
