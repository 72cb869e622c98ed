// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "fixture_vm.h"
#include "host/vm.h"
#include "host/vmm.h"

static void assert_identity(const char *comm, const char *arguments, const char *vmm,
			    const char *name)
{
	struct vm_identity identity;

	fixture_process(1, comm, arguments);
	assert_int_equal(vm_identify(fixture_root(), 1, &identity), 0);
	assert_string_equal(identity.vmm, vmm);
	assert_string_equal(identity.name, name);
}

static void every_spelling_of_qemu_name(void **state)
{
	assert_identity("q", "/usr/bin/qemu-system-x86_64|-name|web", "qemu", "web");
	assert_identity("q", "/usr/bin/kvm|-id|100|--name|web,debug-threads=on", "qemu", "web");
	assert_identity("q", "qemu-kvm|-name|debug-threads=on,guest=web", "qemu", "web");
	assert_identity("q", "qemu-kvm|-name|guest=a,,b,,,process=p", "qemu", "a,b,");
	assert_identity("q", "qemu-kvm|-name|guest=x=y", "qemu", "x=y");
	assert_identity("q", "qemu-kvm|-name|a|-name|b|-name|debug-threads=on", "qemu", "b");
	assert_identity("q", "qemu-kvm|-name|debug-threads=on", "qemu", "q");
	assert_identity("q", "qemu-kvm|-name", "qemu", "q");
}

static void other_vmms(void **state)
{
	assert_identity("fc", "/firecracker-v1.9|--id|a", "firecracker", "a");
	assert_identity("fc", "firecracker|--id=b|--idle|c", "firecracker", "b");
	assert_identity("lkvm", "lkvm|run|--name|c", "kvmtool", "c");
	assert_identity("cloud-hyperviso", "", "cloud-hypervisor", "cloud-hyperviso");
	assert_identity("ch", "cloud-hypervisor|--api-socket|path=/run/a", "cloud-hypervisor",
			"/run/a");
	assert_identity("crosvm", "crosvm|run|-s|/run/b", "crosvm", "/run/b");
	assert_identity("mine", "./mine|--name|d", "mine", "d");
	assert_identity("mine", "./mine", "mine", "mine");
}

static void qemus_own_name_can_ask_for_kvm(void **state)
{
	static const char plain[] = "/usr/libexec/qemu-kvm", told[] = "kvm\0-accel\0tcg";

	assert_true(vmm_identify(plain, sizeof(plain), "q").asked_for_kvm);
	assert_false(vmm_identify(told, sizeof(told), "q").asked_for_kvm);
}

static void a_units_instance_is_a_name_unless_it_is_a_logins(void **state)
{
	struct vm_identity identity = vmm_identify("kvm", 4, "kvm");

	vmm_note_cgroup(&identity, "/system.slice/sshd@3-22.service");
	assert_string_equal(identity.name, "kvm");
	vmm_note_cgroup(&identity, "/system.slice/vm@web\\x2d1.service");
	assert_string_equal(identity.name, "web-1");
}

static void a_long_name_is_cut(void **state)
{
	char arguments[8192] = "kvm|-name|", name[VM_NAME_SIZE] = "";

	memset(arguments + strlen(arguments), 'x', 8000);
	memset(name, 'x', sizeof(name) - 1);
	assert_identity("kvm", arguments, "qemu", name);
}

/* Its vCPUs have the ids 0 and 4, and the descriptors 17 and 16. */
static void add_vm(int pid, const char *comm)
{
	fixture_process(pid, comm, "kvm|-name|web");
	fixture_link("anon_inode:kvm-vm", "proc/%d/fd/9", pid);
	fixture_link("anon_inode:kvm-vcpu:4", "proc/%d/fd/16", pid);
	fixture_link("anon_inode:kvm-vcpu:0", "proc/%d/fd/17", pid);
	fixture_link("anon_inode:kvm-vcpu-stats:0", "proc/%d/fd/18", pid);
	for (int tid = pid + 1; tid <= pid + 3; tid++)
		THREAD(pid, .tid = tid, .name = comm);
}

static void assert_threads(pid_t first, pid_t second)
{
	AUTO(snapshot_free) struct snapshot found = { 0 };

	fixture_survey(&found);
	assert_int_equal(found.nr_vms, 1);
	assert_int_equal(found.vms[0].nr_vcpus, 2);
	assert_int_equal(found.vms[0].vcpus[0].tid, first);
	assert_int_equal(found.vms[0].vcpus[1].tid, second);
}

static void only_descriptors_prove_a_vm(void **state)
{
	AUTO(snapshot_free) struct snapshot found = { 0 };

	add_vm(100, "kvm");
	add_vm(20, "kvm");
	fixture_link("anon_inode:kvm-vcpu:0", "proc/20/fd/30");
	fixture_process(30, "qemu-system-x86", "qemu-system-x86_64|-name|starting");
	fixture_link("/usr/bin/qemu-system-x86_64", "proc/30/exe");
	fixture_link("/dev/kvm", "proc/30/fd/3");
	fixture_process(31, "qemu-system-x86", "qemu-system-x86_64|-name|impostor");
	fixture_link("/usr/bin/dash", "proc/31/exe");
	add_vm(40, "exiting");
	fixture_remove("proc/40/cmdline");

	fixture_survey(&found);
	assert_int_equal(found.nr_vms, 2);
	assert_int_equal(found.vms[0].pid, 20);
	assert_int_equal(found.vms[0].nr_vcpus, 2);
	assert_int_equal(found.vms[1].pid, 100);
	assert_string_equal(found.vms[1].identity.name, "web");
}

static void threads_by_name(void **state)
{
	add_vm(10, "CPU 1/KVM");
	assert_threads(0, 0);
	fixture_write("fc_vcpu 0\n", "proc/10/task/13/comm");
	fixture_write("vcpu2\n", "proc/10/task/11/comm");
	assert_threads(13, 0);
}

static void set_ioctl(pid_t tid, int fd, unsigned int request)
{
	char line[64];

	snprintf(line, sizeof(line), "%d %#x %#x 0x0 0x0\n", SYS_ioctl, fd, request);
	fixture_write(line, "proc/10/task/%d/syscall", tid);
}

static void threads_by_system_call(void **state)
{
	add_vm(10, "kvm");
	set_ioctl(10, 17, 0xae81);
	set_ioctl(11, 16, 0xae80);
	fixture_write("running\n", "proc/10/task/12/syscall");
	assert_threads(0, 11);
}

static void debugfs_outranks_names(void **state)
{
	add_vm(10, "kvm");
	fixture_write("CPU 0/KVM\n", "proc/10/task/11/comm");
	fixture_write("13\n", "sys/kernel/debug/kvm/11-9/vcpu0/pid");
	fixture_write("12\n", "sys/kernel/debug/kvm/11-9/vcpu4/pid");
	assert_threads(13, 12);
}

static void set_guest_time(pid_t tid, int ticks)
{
	THREAD(10, .tid = tid, .name = "a) b", .guest_ticks = ticks);
}

static void threads_by_guest_time_only_if_the_numbers_agree(void **state)
{
	add_vm(10, "kvm");
	set_guest_time(11, 0);
	set_guest_time(13, 7);
	assert_threads(0, 0);
	set_guest_time(12, 7);
	assert_threads(12, 13);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(qemus_own_name_can_ask_for_kvm),
		cmocka_unit_test(a_units_instance_is_a_name_unless_it_is_a_logins),
		fixture_test(every_spelling_of_qemu_name),
		fixture_test(other_vmms),
		fixture_test(a_long_name_is_cut),
		fixture_test(only_descriptors_prove_a_vm),
		fixture_test(threads_by_name),
		fixture_test(threads_by_system_call),
		fixture_test(debugfs_outranks_names),
		fixture_test(threads_by_guest_time_only_if_the_numbers_agree),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
