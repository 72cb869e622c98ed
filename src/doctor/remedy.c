// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/remedy.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"
#include "base/log.h"
#include "base/shell.h"
#include "base/text.h"

static PRINTF_LIKE(2) void begin(FILE *out, const char *format, ...)
{
	va_list args;

	if (ftell(out) > 0)
		fputs(" && ", out);
	va_start(args, format);
	vfprintf(out, format, args);
	va_end(args);
}

void remedy_plain(FILE *out, const char *command)
{
	begin(out, "%s", command);
}

/* A name that output would have to escape is no longer the domain's, and a number is an id. */
static const char *domain_of(const struct snapshot_vm *vm)
{
	const char *name = vm->identity.name;
	const bool plain = !name[strspn(name, SHELL_PLAIN)] && name[0] != '-' &&
			   name[strspn(name, "0123456789")];

	return plain || !vm->identity.id[0] ? name : vm->identity.id;
}

/* A transient domain has no stored configuration, and refuses all of a command that names it. */
static PRINTF_LIKE(4) void put_virsh(FILE *out, const struct snapshot_vm *vm, const char *verb,
				     const char *format, ...)
{
	for (int stores = 0; stores <= 1; stores++) {
		va_list args;

		fprintf(out, "%svirsh %s --domain ", stores ? " && { " : "", verb);
		shell_quote(out, domain_of(vm));
		va_start(args, format);
		vfprintf(out, format, args);
		va_end(args);
		fputs(stores ? " --config 2>/dev/null || true; }" : " --live", out);
	}
}

#define virsh(out, ...) (remedy_plain(out, ""), put_virsh(out, __VA_ARGS__))

static void begin_qm(FILE *out, const struct snapshot_vm *vm)
{
	begin(out, "qm set ");
	shell_quote(out, vm->identity.id);
}

/* Below anything but a slice, a unit is another systemd's: a user's, or a container's. */
static bool is_systemd_unit(const char *path)
{
	return fnmatch("*(/+([!/]).slice)/+([!/]).@(slice|scope|service)", path, FNM_EXTMATCH) == 0;
}

static void begin_systemctl(FILE *out, const char *path)
{
	begin(out, "systemctl set-property -- ");
	shell_quote(out, basename(path));
}

static void write_file(FILE *out, bool v1, const char *path, const char *value, const char *file)
{
	begin(out, "echo %s >/%s", value, cgroup_mount(v1));
	shell_quote(out, path);
	fprintf(out, "/%s", file);
}

/* Which of libvirt's quotas a group carries, or NULL if it lies above the domain. */
static const char *libvirt_quota(const struct snapshot_vm *vm, const struct snapshot_cgroup *group)
{
	const char *name = basename(group->path);
	unsigned int number;

	if (!vm_owns_cgroup(vm, group))
		return NULL;
	if (text_match_number(name, "vcpu", "", &number))
		return "vcpu";
	if (text_match_number(name, "iothread", "", &number))
		return "iothread";
	if (strcmp(name, "emulator") == 0)
		return "emulator";
	/* A scope's own quota is systemd's, if libvirt has a group inside it. */
	return text_ends_with(name, ".scope") && group + 1 < vm->cgroups + vm->nr_cgroups &&
			       text_ends_with(group[1].path, ".scope/libvirt")
		       ? NULL
		       : "global";
}

void remedy_lift_quota(FILE *out, const struct snapshot_vm *vm, const struct snapshot_cgroup *group)
{
	const enum manager manager = vm->identity.manager;
	const bool v1 = vm->cgroup_v1;

	if (manager == MANAGER_KUBEVIRT && vm_owns_cgroup(vm, group))
		return;
	if (manager == MANAGER_LIBVIRT && libvirt_quota(vm, group)) {
		virsh(out, vm, "schedinfo", " --set %s_quota=-1", libvirt_quota(vm, group));
	} else if (manager == MANAGER_PROXMOX && group == vm_home_cgroup(vm)) {
		begin_qm(out, vm);
		fputs(" --cpulimit 0", out);
	} else if (is_systemd_unit(group->path)) {
		begin_systemctl(out, group->path);
		fputs(" CPUQuota=", out);
	} else {
		write_file(out, v1, group->path, v1 ? "-1" : "max",
			   v1 ? "cpu.cfs_quota_us" : "cpu.max");
	}
}

static void set_weight(FILE *out, const struct model *model, const struct change *change)
{
	const struct snapshot_vm *vm = change->victim->vm;
	const char *path = model->groups[change->group].path;
	const bool v1 = model->snapshot->cgroup_v1;
	const bool own = vm_home_cgroup(vm) && strcmp(vm_home_cgroup(vm)->path, path) == 0;
	char value[16];

	snprintf(value, sizeof(value), "%d", change->to);
	if (own && vm->identity.manager == MANAGER_LIBVIRT) {
		virsh(out, vm, "schedinfo", " --set cpu_shares=%s", value);
	} else if (own && vm->identity.manager == MANAGER_PROXMOX) {
		begin_qm(out, vm);
		fprintf(out, " --cpuunits %s", value);
	} else if (is_systemd_unit(path)) {
		begin_systemctl(out, path);
		fprintf(out, " %s=%s", v1 ? "CPUShares" : "CPUWeight", value);
	} else {
		write_file(out, v1, path, value, v1 ? "cpu.shares" : "cpu.weight");
	}
}

static void pin(FILE *out, const struct snapshot_vm *vm, const struct snapshot_thread *thread,
		const char *cpus)
{
	const char *group =
		thread->cgroup == NO_CGROUP ? "" : basename(vm->cgroups[thread->cgroup].path);
	unsigned int iothread;

	if (vm->identity.manager != MANAGER_LIBVIRT || thread->pid != vm->pid)
		begin(out, "taskset -pc %s %d", cpus, thread->tid);
	else if (thread->kind == THREAD_VCPU)
		virsh(out, vm, "vcpupin", " --vcpu %u --cpulist %s", vm->vcpus[thread->vcpu].index,
		      cpus);
	else if (text_match_number(group, "iothread", "", &iothread))
		virsh(out, vm, "iothreadpin", " --iothread %u --cpulist %s", iothread, cpus);
	else
		virsh(out, vm, "emulatorpin", " --cpulist %s", cpus);
}

/* virsh takes one vCPU at a time, and many words for each. */
static void pin_together(FILE *out, const struct model *model, const struct change *change,
			 const char *cpus)
{
	const struct snapshot_vm *vm = change->subject->vm;
	const bool loops = vm->identity.manager == MANAGER_LIBVIRT && vm->nr_vcpus > 2;

	if (loops)
		begin(out, "(for vcpu in");
	array_for_each(runner, model->runners, model->nr_runners) {
		if (runner->moved_with != change->subject)
			continue;
		if (loops)
			fprintf(out, " %u", vm->vcpus[runner->thread->vcpu].index);
		else
			pin(out, vm, runner->thread, cpus);
	}
	if (!loops)
		return;
	fputs("; do ", out);
	put_virsh(out, vm, "vcpupin", " --vcpu $vcpu --cpulist %s", cpus);
	fputs(" || exit; done)", out);
}

static void move(FILE *out, const struct model *model, const struct change *change)
{
	const struct runner *subject = change->subject;
	const struct snapshot_vm *vm = subject->vm;
	const cpu_set_t *from = &model->masks[change->from].cpus,
			*to = &model->masks[change->to].cpus;
	const struct cpus_text cpus = cpus_format(to);

	if (!vm) {
		begin(out, "taskset -pc %s %d", cpus.text, subject->task->tid);
	} else if (!plan_moves_together(subject, from, to)) {
		pin(out, vm, subject->thread, cpus.text);
	} else if (plan_moves_whole(vm)) {
		/* Its setting counts only from the next start, which would otherwise undo this. */
		begin(out, "taskset -apc %s %d", cpus.text, vm->pid);
		begin_qm(out, vm);
		fprintf(out, " --affinity %s", cpus.text);
	} else {
		pin_together(out, model, change, cpus.text);
	}
}

static void renice(FILE *out, const struct model *model, const struct change *change)
{
	array_for_each(runner, model->runners, model->nr_runners) {
		if (!plan_renices(model, change, runner))
			continue;
		if (runner->task->in_autogroup)
			begin(out, "echo %d >/proc/%d/autogroup", change->to, runner->task->pid);
		else
			begin(out, "renice %d -p %d", change->to, runner->task->tid);
	}
}

void remedy_change(FILE *out, const struct model *model, const struct change *change)
{
	if (change->kind == CHANGE_MOVE)
		move(out, model, change);
	else if (change->kind == CHANGE_RENICE)
		renice(out, model, change);
	else if (change->kind == CHANGE_DEMOTE)
		remedy_end_realtime(out, change->subject->task->tid);
	else
		set_weight(out, model, change);
}

void remedy_end_realtime(FILE *out, pid_t tid)
{
	begin(out, "chrt --other --pid 0 %d", tid);
}

void remedy_confine(FILE *out, const struct snapshot_vm *vm, pid_t pid)
{
	char value[16];

	snprintf(value, sizeof(value), "%d", pid);
	write_file(out, vm->cgroup_v1, vm_cgroup_path(vm), value, "cgroup.procs");
}
