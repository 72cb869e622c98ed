// SPDX-License-Identifier: GPL-2.0-only
#include "cli/observe.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/client.h"
#include "host/cgroup.h"
#include "host/kernel.h"
#include "host/vm.h"
#include "report/json.h"

#define DAEMON_TIMEOUT_S 3

void observe_kernel(const char *root, struct snapshot *snapshot)
{
	struct sched_ext_state scx = kernel_sched_ext(root);

	text_copy(snapshot->sched_ext, sizeof(snapshot->sched_ext), scx.state);
	text_copy(snapshot->scheduler, sizeof(snapshot->scheduler), scx.scheduler);
}

void observe_daemon(const char *state_dir, struct snapshot *snapshot)
{
	int err = client_query(state_dir, DAEMON_TIMEOUT_S * 1000, snapshot);

	if (err == -ETIMEDOUT)
		log_warning("the daemon did not answer in %d s; is it stopped?", DAEMON_TIMEOUT_S);
	else if (err == -EPROTONOSUPPORT)
		log_warning("the daemon does not speak schema %d; restart it", REPORT_SCHEMA);
	else if (err && err != -ENOENT)
		log_warning("cannot ask the daemon in %s: %s", state_dir, strerror(-err));
}

static int compare_quotas(const void *left, const void *right)
{
	const struct sched_quota *a = left, *b = right;

	return COMPARE(a->cgroup_id, b->cgroup_id);
}

static int note_quota_path(uint64_t id, const char *path, void *context)
{
	struct snapshot *snapshot = context;
	const struct sched_report *sched = &snapshot->sched;
	const struct sched_quota key = { .cgroup_id = id }, *quota;
	char **slot;

	quota = array_find(&key, sched->quotas, sched->nr_quotas, sizeof(key), compare_quotas);
	if (!quota)
		return 0;
	slot = &snapshot->quota_paths[quota - sched->quotas];
	if (!*slot)
		*slot = strdup(path);
	return *slot ? 0 : -ENOMEM;
}

int observe_quota_paths(const char *root, struct snapshot *snapshot)
{
	struct sched_report *sched = &snapshot->sched;
	int err;

	if (!sched->nr_quotas)
		return 0;
	array_sort(sched->quotas, sched->nr_quotas, sizeof(*sched->quotas), compare_quotas);
	snapshot->quota_paths = calloc(sched->nr_quotas, sizeof(*snapshot->quota_paths));
	err = snapshot->quota_paths ? cgroup_walk(root, note_quota_path, snapshot) : -ENOMEM;
	if (err)
		log_error("cannot name the cgroups: %s", strerror(-err));
	return err;
}

/* Returns the new VM, whose vCPUs the caller fills in, or NULL without memory. */
static struct snapshot_vm *add_vm(struct snapshot *snapshot, pid_t pid,
				  const struct vm_identity *identity, size_t nr_vcpus)
{
	struct snapshot_vm vm = { .pid = pid, .nr_vcpus = nr_vcpus };

	text_copy(vm.name, sizeof(vm.name), identity->name);
	text_copy(vm.vmm, sizeof(vm.vmm), identity->vmm);
	vm.vcpus = calloc(nr_vcpus ?: 1, sizeof(*vm.vcpus));
	if (!vm.vcpus || ARRAY_APPEND(snapshot->vms, snapshot->nr_vms, vm)) {
		free(vm.vcpus);
		return NULL;
	}
	return &snapshot->vms[snapshot->nr_vms - 1];
}

static int add_sched_vm(struct snapshot *snapshot, const char *root, const struct sched_vm *sched)
{
	struct vm_identity identity;
	struct snapshot_vm *vm;
	int err = vm_identify(root, sched->pid, &identity);

	if (err)
		return err == -ENOENT || err == -ESRCH ? 0 : err;
	vm = add_vm(snapshot, sched->pid, &identity, sched->nr_vcpus);
	if (!vm)
		return -ENOMEM;
	vm->sched = sched;
	for (size_t i = 0; i < sched->nr_vcpus; i++) {
		const struct sched_vcpu *vcpu = &sched->vcpus[i];

		vm->vcpus[i] = (struct snapshot_vcpu){ vcpu->index, vcpu->tid, vcpu };
	}
	return 0;
}

static int add_host_vm(struct snapshot *snapshot, const struct host_vm *host)
{
	struct snapshot_vm *vm = add_vm(snapshot, host->pid, &host->identity, host->nr_vcpus);

	if (!vm)
		return -ENOMEM;
	for (size_t i = 0; i < host->nr_vcpus; i++)
		vm->vcpus[i] = (struct snapshot_vcpu){ .index = i, .tid = host->vcpus[i].tid };
	return 0;
}

/* Both lists are sorted by pid. The scheduler knows better, but not of a VM that has yet to run. */
static int merge_vms(struct snapshot *snapshot, const char *root, const struct host_vms *found)
{
	const struct sched_report *sched = &snapshot->sched;
	size_t next = 0;
	int err = 0;

	for (size_t i = 0; !err && i < found->nr_vms; i++) {
		const struct host_vm *vm = &found->vms[i];

		while (!err && next < sched->nr_vms && sched->vms[next].pid <= vm->pid)
			err = add_sched_vm(snapshot, root, &sched->vms[next++]);
		if (!err && (!next || sched->vms[next - 1].pid != vm->pid))
			err = add_host_vm(snapshot, vm);
	}
	while (!err && next < sched->nr_vms)
		err = add_sched_vm(snapshot, root, &sched->vms[next++]);
	return err;
}

int observe_vms(const char *root, struct snapshot *snapshot)
{
	AUTO(vm_scan_free) struct host_vms found = { 0 };
	int err = vm_scan(root, &found) ?: merge_vms(snapshot, root, &found);

	if (err)
		log_error("cannot read the VMs from /proc: %s", strerror(-err));
	else if (found.nr_denied && geteuid() != 0)
		log_warning("VMs of other users are not shown; run as root to see them");
	return err;
}
