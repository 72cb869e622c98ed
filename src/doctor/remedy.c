// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/remedy.h"

#include <stdarg.h>
#include <string.h>

#include "base/array.h"
#include "base/log.h"
#include "base/text.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"
#define CPU_PM "'-overcommit cpu-pm=on'"
#define DOMAIN_PATH "/spec/template/spec/domain"

/* An operator will paste this into a root shell, and the VM's owner may have chosen the word. */
static void quote(FILE *out, const char *word, size_t length)
{
	if (length && strspn(word, PLAIN) >= length) {
		fwrite(word, 1, length, out);
		return;
	}
	fputc('\'', out);
	for (size_t i = 0; i < length; i++) {
		if (word[i] == '\'')
			fputs("'\\''", out);
		else
			fputc(word[i], out);
	}
	fputc('\'', out);
}

static void put_word(const struct exam *exam, const char *word)
{
	quote(exam->command, word, strlen(word));
}

static PRINTF_LIKE(2) void begin(const struct exam *exam, const char *format, ...)
{
	va_list args;

	if (ftell(exam->command) > 0)
		fputs(" && ", exam->command);
	va_start(args, format);
	vfprintf(exam->command, format, args);
	va_end(args);
}

static enum manager manager_of(const struct exam *exam)
{
	return exam->vm->identity.manager;
}

/* A name that output would have to escape is no longer the domain's, and a number is an id. */
static void put_domain(const struct exam *exam)
{
	const struct vm_identity *identity = &exam->vm->identity;
	const char *name = identity->name;
	bool plain =
		!name[strspn(name, PLAIN)] && name[0] != '-' && name[strspn(name, "0123456789")];

	put_word(exam, plain || !identity->id[0] ? name : identity->id);
}

static void begin_virsh(const struct exam *exam, const char *verb)
{
	begin(exam, "virsh %s --domain ", verb);
	put_domain(exam);
}

static void begin_qm(const struct exam *exam)
{
	begin(exam, "qm set ");
	put_word(exam, exam->vm->identity.id);
}

static void begin_kubectl(const struct exam *exam, const char *type)
{
	const char *namespace = exam->vm->identity.name, *name = strchr(namespace, '_') + 1;

	begin(exam, "kubectl patch --namespace=");
	quote(exam->command, namespace, name - 1 - namespace);
	fputs(" vm/", exam->command);
	put_word(exam, name);
	fprintf(exam->command, " --type=%s --patch ", type);
}

static void patch_domain(const struct exam *exam, const char *opening, int number,
			 const char *closing)
{
	begin_kubectl(exam, "merge");
	fprintf(exam->command, "'{\"spec\":{\"template\":{\"spec\":{\"domain\":%s%d%s}}}}'",
		opening, number, closing);
}

static bool is_systemd_unit(const struct snapshot_cgroup *group)
{
	/* Units below user@.service are another manager's. */
	return !strstr(group->path, ".service/") &&
	       (text_ends_with(group->path, ".slice") || text_ends_with(group->path, ".scope") ||
		text_ends_with(group->path, ".service"));
}

static void begin_systemctl(const struct exam *exam, const struct snapshot_cgroup *group)
{
	begin(exam, "systemctl set-property -- ");
	put_word(exam, basename(group->path));
}

static void write_file(const struct exam *exam, const struct snapshot_cgroup *group,
		       const char *value, const char *file)
{
	begin(exam, "echo %s >/%s", value, vm_cgroup_mount(exam->vm));
	put_word(exam, group->path);
	fprintf(exam->command, "/%s", file);
}

/* Which of libvirt's quotas a group carries, or NULL if it lies above the domain. */
static const char *libvirt_quota(const struct exam *exam, const struct snapshot_cgroup *group)
{
	const struct snapshot_cgroup *home = vm_home_cgroup(exam->vm);
	const char *name = basename(group->path);
	unsigned int number;

	if (!home || group < home)
		return NULL;
	if (text_match_number(name, "vcpu", "", &number))
		return "vcpu";
	if (text_match_number(name, "iothread", "", &number))
		return "iothread";
	if (strcmp(name, "emulator") == 0)
		return "emulator";
	/* A scope's own quota is systemd's, if libvirt has a group inside it. */
	return text_ends_with(name, ".scope") &&
			       group + 1 < exam->vm->cgroups + exam->vm->nr_cgroups &&
			       text_ends_with(group[1].path, ".scope/libvirt")
		       ? NULL
		       : "global";
}

void remedy_lift_quota(const struct exam *exam, const struct snapshot_cgroup *group)
{
	const bool v1 = exam->vm->cgroup_v1;

	if (manager_of(exam) == MANAGER_LIBVIRT && libvirt_quota(exam, group)) {
		begin_virsh(exam, "schedinfo");
		fprintf(exam->command, " --live --config --set %s_quota=-1",
			libvirt_quota(exam, group));
	} else if (manager_of(exam) == MANAGER_PROXMOX && group == vm_home_cgroup(exam->vm)) {
		begin_qm(exam);
		fputs(" --cpulimit 0", exam->command);
	} else if (manager_of(exam) == MANAGER_KUBEVIRT &&
		   (strstr(group->path, "-pod") || strstr(group->path, "/pod"))) {
		begin_kubectl(exam, "json");
		fputs("'[{\"op\":\"remove\",\"path\":\"" DOMAIN_PATH "/resources/limits/cpu\"}]'",
		      exam->command);
	} else if (is_systemd_unit(group)) {
		begin_systemctl(exam, group);
		fputs(" CPUQuota=", exam->command);
	} else {
		write_file(exam, group, v1 ? "-1" : "max", v1 ? "cpu.cfs_quota_us" : "cpu.max");
	}
}

/* Weights count only among siblings: this is the VM's group at the level where the two part. */
static const struct snapshot_cgroup *rival_group(const struct snapshot_vm *vm, const char *other)
{
	const struct snapshot_cgroup *group = vm_home_cgroup(vm), *rival = NULL;

	for (; group; group = group->parent == NO_CGROUP ? NULL : &vm->cgroups[group->parent]) {
		const char *rest = text_after(other ?: "", group->path);

		if (rest && (!*rest || *rest == '/'))
			break;
		rival = group;
		if (!other)
			break;
	}
	return rival;
}

static void double_weight(const struct exam *exam, const struct snapshot_cgroup *group)
{
	const bool v1 = exam->vm->cgroup_v1, own = group == vm_home_cgroup(exam->vm);
	const unsigned int weight = lesser(2ULL * (group->weight ?: 100), v1 ? 262144 : 10000);
	char value[16];

	snprintf(value, sizeof(value), "%u", weight);
	if (own && manager_of(exam) == MANAGER_LIBVIRT) {
		begin_virsh(exam, "schedinfo");
		fprintf(exam->command, " --live --config --set cpu_shares=%s", value);
	} else if (own && manager_of(exam) == MANAGER_PROXMOX) {
		begin_qm(exam);
		fprintf(exam->command, " --cpuunits %s", value);
	} else if (manager_of(exam) == MANAGER_KUBEVIRT) {
		patch_domain(exam, "{\"resources\":{\"requests\":{\"cpu\":", exam->vm->nr_vcpus,
			     "}}}");
	} else if (is_systemd_unit(group)) {
		begin_systemctl(exam, group);
		fprintf(exam->command, " %s=%s", v1 ? "CPUShares" : "CPUWeight", value);
	} else {
		write_file(exam, group, value, v1 ? "cpu.shares" : "cpu.weight");
	}
}

void remedy_outweigh(struct exam *exam, const struct neighbour *neighbour)
{
	const struct snapshot_cgroup *group = rival_group(exam->vm, neighbour->cgroup);

	if (neighbour->realtime_tid) {
		exam->finding.advice =
			"No weight holds back a real-time thread: make it an ordinary one.";
		remedy_end_realtime(exam, neighbour->realtime_tid);
	} else if (group) {
		exam->finding.advice =
			"Raise its weight, at its neighbours' cost, or move load off its CPUs.";
		double_weight(exam, group);
	} else {
		exam->finding.advice = "No cgroup sets it apart from its neighbour: give it one, "
				       "or raise its priority.";
		begin(exam, "renice -n -5 -p");
		array_for_each(thread, exam->vm->threads, exam->vm->nr_threads)
			fprintf(exam->command, " %d", thread->tid);
	}
}

void remedy_pin(const struct exam *exam, const struct snapshot_thread *thread, int cpu)
{
	const struct snapshot_vm *vm = exam->vm;
	const char *group =
		thread->cgroup == NO_CGROUP ? "" : basename(vm->cgroups[thread->cgroup].path);
	unsigned int iothread;

	if (cpu >= 0)
		CPU_SET(cpu, exam->suggested);
	if (manager_of(exam) != MANAGER_LIBVIRT) {
		begin(exam, "taskset -pc %d %d", cpu, thread->tid);
		return;
	}
	if (thread->kind == THREAD_VCPU) {
		begin_virsh(exam, "vcpupin");
		fprintf(exam->command, " --vcpu %u", vm->vcpus[thread->vcpu].index);
	} else if (text_match_number(group, "iothread", "", &iothread)) {
		begin_virsh(exam, "iothreadpin");
		fprintf(exam->command, " --iothread %u", iothread);
	} else {
		begin_virsh(exam, "emulatorpin");
	}
	fprintf(exam->command, " --cpulist %d --live --config", cpu);
}

void remedy_spread(const struct exam *exam)
{
	cpu_set_t taken = { 0 };

	array_for_each(thread, exam->vm->threads, exam->vm->nr_threads) {
		int cpu = thread->kind == THREAD_VCPU ? neighbour_quietest_cpu(exam, &taken) : -1;

		if (cpu < 0)
			continue;
		CPU_SET(cpu, &taken);
		remedy_pin(exam, thread, cpu);
	}
}

void remedy_end_realtime(const struct exam *exam, pid_t tid)
{
	begin(exam, "chrt --other --pid 0 %d", tid);
}

void remedy_resize(const struct exam *exam, int nr_vcpus)
{
	if (manager_of(exam) == MANAGER_LIBVIRT) {
		begin_virsh(exam, "setvcpus");
		fprintf(exam->command, " --count %d --config", nr_vcpus);
	} else if (manager_of(exam) == MANAGER_PROXMOX) {
		begin_qm(exam);
		fprintf(exam->command, " --sockets 1 --cores %d", nr_vcpus);
	} else if (manager_of(exam) == MANAGER_KUBEVIRT) {
		patch_domain(exam, "{\"cpu\":{\"sockets\":1,\"threads\":1,\"cores\":", nr_vcpus,
			     "}}");
	} else {
		begin(exam, "# restart it with %d vCPUs; for QEMU, -smp %d", nr_vcpus, nr_vcpus);
	}
}

void remedy_end_pause_exits(const struct exam *exam)
{
	if (manager_of(exam) == MANAGER_LIBVIRT) {
		begin(exam, "virt-xml ");
		put_domain(exam);
		fputs(" --edit --qemu-commandline=" CPU_PM, exam->command);
	} else if (manager_of(exam) == MANAGER_PROXMOX) {
		/* --args replaces what was there. */
		begin_qm(exam);
		fputs(" --args \"$(qm config ", exam->command);
		put_word(exam, exam->vm->identity.id);
		fputs(" | sed -n 's/^args: //p') \"" CPU_PM, exam->command);
	} else {
		begin(exam, "# restart it with pause exits off; for QEMU, " CPU_PM);
	}
}
