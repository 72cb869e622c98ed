// SPDX-License-Identifier: GPL-2.0-only
/* The lab provokes each finding for real. These are the managers and the order, which it lacks. */
#include "doctor/diagnosis.h"
#include "fixture_vm.h"
#include "host/survey.h"

#define SCOPE "/machine.slice/machine-qemu\\x2d1\\x2dweb.scope"
#define LIBVIRT "kvm|-name|guest=web|-uuid|u-1"
#define PROXMOX "kvm|-id|104|-name|web"

static struct snapshot host;
static struct diagnosis diagnosis;

static int teardown(void **state)
{
	diagnosis_free(&diagnosis);
	snapshot_free(&host);
	return fixture_teardown(state);
}

#define doctor_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, teardown)

static const struct finding *diagnose(size_t nr_findings, const char *first_id)
{
	diagnosis_free(&diagnosis);
	fixture_survey(&host);
	survey_neighbours(fixture_root(), &host);
	assert_int_equal(diagnosis_make(&diagnosis, &host), 0);
	assert_int_equal(diagnosis.nr_findings, nr_findings);
	if (nr_findings)
		assert_string_equal(diagnosis.findings[0].id, first_id);
	return diagnosis.findings;
}

static void assert_lifts_quota(const char *arguments, const char *home, const char *vcpu,
			       const char *capped, const char *command)
{
	const struct finding *finding;

	fixture_vm(10, arguments, 1, home);
	fixture_write("100\n", "sys/fs/cgroup%s/cpu.weight", vcpu);
	VCPU(10, 0, .cgroup = vcpu);
	fixture_quota(capped, "50000 100000\n", 0);
	fixture_survey(&host);
	VCPU(10, 0, .cgroup = vcpu, .run_s = 500, .delay_s = 500);
	fixture_quota(capped, "50000 100000\n", 500);

	finding = diagnose(1, "throttled");
	assert_string_equal(finding->culprit.name, capped);
	assert_string_equal(finding->command, command);
	fixture_remove("proc");
	fixture_remove("sys");
}

static void a_quota_is_lifted_by_whoever_set_it(void **state)
{
	const char *emulator = SCOPE "/libvirt/emulator", *vcpu = SCOPE "/libvirt/vcpu0";
	const char *scope = "/qemu.slice/104.scope", *pod = "/kubepods/pod1/c";
	const char *user = "/user.slice/fake";

	assert_lifts_quota(LIBVIRT, emulator, vcpu, vcpu,
			   "virsh schedinfo --domain web --live --config --set vcpu_quota=-1");
	assert_lifts_quota(LIBVIRT, emulator, vcpu, SCOPE "/libvirt",
			   "virsh schedinfo --domain web --live --config --set global_quota=-1");
	assert_lifts_quota(
		LIBVIRT, emulator, vcpu, SCOPE,
		"systemctl set-property -- 'machine-qemu\\x2d1\\x2dweb.scope' CPUQuota=");
	assert_lifts_quota(LIBVIRT, emulator, vcpu, "/machine.slice",
			   "systemctl set-property -- machine.slice CPUQuota=");
	assert_lifts_quota(PROXMOX, scope, scope, scope, "qm set 104 --cpulimit 0");
	assert_lifts_quota(PROXMOX, user, user, user,
			   "echo max >/sys/fs/cgroup/user.slice/fake/cpu.max");
	assert_lifts_quota("kvm|-name|12|-uuid|u-1", emulator, vcpu, vcpu,
			   "virsh schedinfo --domain u-1 --live --config --set vcpu_quota=-1");
	assert_lifts_quota("kvm|-name|prod_web", pod, pod, pod,
			   "kubectl patch --namespace=prod vm/web --type=json --patch "
			   "'[{\"op\":\"remove\","
			   "\"path\":\"/spec/template/spec/domain/resources/limits/cpu\"}]'");
	assert_lifts_quota("kvm", "/a';b", "/a';b", "/a';b",
			   "echo max >/sys/fs/cgroup'/a'\\'';b'/cpu.max");
}

static void the_weight_to_raise_is_where_the_paths_part(void **state)
{
	const char *scope = "/qemu.slice/104.scope", *other = "/qemu.slice/105.scope";

	fixture_vm(10, PROXMOX, 1, scope);
	fixture_vm(20, "kvm|-name|noisy", 1, other);
	fixture_process(30, "backup", "backup");
	fixture_survey(&host);
	VCPU(10, 0, .cgroup = scope, .delay_s = 400);
	VCPU(20, 0, .cgroup = other, .run_s = 900);
	assert_string_equal(diagnose(1, "contended")->command, "qm set 104 --cpuunits 200");
	assert_string_equal(diagnosis.findings[0].culprit.name, "noisy");

	VCPU(10, 0, .cgroup = scope, .delay_s = 800);
	THREAD(30, .tid = 30, .name = "backup", .cgroup = "/system.slice/b.service", .run_s = 900);
	assert_string_equal(diagnose(1, "contended")->command,
			    "systemctl set-property -- qemu.slice CPUWeight=200");
	assert_string_equal(diagnosis.findings[0].culprit.name, "backup");

	VCPU(10, 0, .cgroup = scope, .delay_s = 1200);
	THREAD(30, .tid = 30, .name = "backup", .run_s = 1800, .realtime = true);
	assert_string_equal(diagnose(1, "contended")->command, "chrt --other --pid 0 30");
}

static void a_name_cannot_become_a_command(void **state)
{
	fixture_vm(10, "kvm|-name|$(true)'", 5, SCOPE);
	fixture_vm(20, "kvm|-name|a\nb|-uuid|u-2", 5, SCOPE);
	assert_string_equal(diagnose(2, "oversized-vm")->command,
			    "virsh setvcpus --domain '$(true)'\\''' --count 4 --config");
	assert_string_equal(diagnosis.findings[1].command,
			    "virsh setvcpus --domain u-2 --count 4 --config");
}

static void the_worst_comes_first(void **state)
{
	fixture_vm(10, "kvm", 1, NULL);
	VCPU(10, 0, .realtime = true, .cpus = "0");
	fixture_vm(20, LIBVIRT, 2, SCOPE);
	VCPU(20, 0, .cpus = "1", .cpu = 1, .cgroup = SCOPE);
	VCPU(20, 1, .cpus = "1", .cpu = 1, .cgroup = SCOPE);
	fixture_survey(&host);
	VCPU(20, 0, .cpus = "1", .cpu = 1, .runnable = true, .run_s = 400, .delay_s = 590,
	     .cgroup = SCOPE);
	VCPU(20, 1, .cpus = "1", .cpu = 1, .runnable = true, .run_s = 590, .delay_s = 400,
	     .cgroup = SCOPE);

	assert_int_equal(diagnose(3, "pin-overlap")->severity, SEVERITY_CRITICAL);
	assert_string_equal(diagnosis.findings[0].command,
			    "virsh vcpupin --domain web --vcpu 0 --cpulist 2 --live --config");
	assert_string_equal(diagnosis.findings[1].id, "stacked-vcpus");
	assert_string_equal(diagnosis.findings[2].id, "realtime-vcpu");
	assert_int_equal(diagnosis.findings[2].severity, SEVERITY_NOTICE);
}

static void two_vms_are_not_sent_to_one_cpu(void **state)
{
	for (int pid = 10; pid <= 20; pid += 10) {
		fixture_vm(pid, "kvm", 1, NULL);
		VCPU(pid, 0, .cpus = "1", .cpu = 1);
	}
	fixture_survey(&host);
	assert_string_equal(diagnose(2, "pin-overlap")->command, "taskset -pc 0 11");
	assert_string_equal(diagnosis.findings[1].command, "taskset -pc 2 21");
}

static void a_healthy_host_says_what_it_could_not_check(void **state)
{
	fixture_vm(10, LIBVIRT, 2, SCOPE);
	fixture_write("3\n", "sys/devices/system/cpu/isolated");
	fixture_survey(&host);
	VCPU(10, 0, .cpus = "3", .cpu = 3, .run_s = 980, .delay_s = 20, .cgroup = SCOPE);
	VCPU(10, 1, .cpus = "0-2", .run_s = 900, .delay_s = 50, .cgroup = SCOPE);
	diagnose(0, NULL);
	assert_int_equal(diagnosis.nr_omissions, 3);
	assert_string_equal(diagnosis.omissions[1].id, "halt-polling");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		doctor_test(a_quota_is_lifted_by_whoever_set_it),
		doctor_test(the_weight_to_raise_is_where_the_paths_part),
		doctor_test(a_name_cannot_become_a_command),
		doctor_test(the_worst_comes_first),
		doctor_test(two_vms_are_not_sent_to_one_cpu),
		doctor_test(a_healthy_host_says_what_it_could_not_check),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
