// SPDX-License-Identifier: GPL-2.0-only
#include "stats/vm.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"

unsigned int vm_vmid(const struct snapshot_vm *vm)
{
	unsigned int vmid;

	if (vm->identity.manager != MANAGER_PROXMOX)
		return 0;
	return text_match_number(vm->identity.id, "", "", &vmid) ? vmid : 0;
}

struct vm_caption vm_caption(const struct snapshot_vm *vm)
{
	const char *name = vm->identity.name, *title = vm->identity.title;
	struct vm_caption caption;

	if (vm_vmid(vm))
		snprintf(caption.text, sizeof(caption.text), "%s [VMID %u]", name, vm_vmid(vm));
	else if (!*title || strcmp(title, name) == 0)
		text_copy(caption.text, sizeof(caption.text), name);
	else if (vm->identity.manager == MANAGER_KUBEVIRT) /* Its title is its name, respelled. */
		text_copy(caption.text, sizeof(caption.text), title);
	else
		snprintf(caption.text, sizeof(caption.text), "%s [%s]", name, title);
	return caption;
}

int vm_set_tags(struct snapshot_vm *vm, const struct tags *tags)
{
	free(TAKE(vm->tags));
	if (vm->identity.manager == MANAGER_LIBVIRT)
		text_copy(vm->identity.title, sizeof(vm->identity.title), tags ? tags->title : "");
	if (!tags || (!tags->text[0] && !tags->title[0]))
		return 0;
	vm->tags = malloc(sizeof(*tags));
	if (!vm->tags)
		return -ENOMEM;
	*vm->tags = *tags;
	return 0;
}

const struct terms *vm_terms(const struct snapshot_vm *vm)
{
	const struct sched_vm *known = vm->sched ?: vm->steered;

	return known ? &known->terms : NULL;
}

bool vm_is_spare(const struct snapshot_vm *vm)
{
	return vm->sched && vm->sched->terms.class == CLASS_SPARE;
}

double vm_limit(const struct snapshot_vm *vm)
{
	return vm->sched ? (double)vm->sched->terms.limit / RESERVE_CPU : 0;
}

struct snapshot_thread *vm_find_thread(const struct snapshot_vm *vm, pid_t tid)
{
	return ARRAY_FIND_ID(vm->threads, vm->nr_threads, tid);
}

/* Parents come before their children, so the later of two groups is not the other's ancestor. */
static int common_ancestor(const struct snapshot_vm *vm, int a, int b)
{
	while (a != b) {
		if (a > b)
			a = vm->cgroups[a].parent;
		else
			b = vm->cgroups[b].parent;
	}
	return a;
}

const struct snapshot_cgroup *vm_home_cgroup(const struct snapshot_vm *vm)
{
	const struct snapshot_thread *leader = vm_find_thread(vm, vm->pid);
	int home = leader ? leader->cgroup : NO_CGROUP;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (thread->pid == vm->pid && thread->cgroup != NO_CGROUP)
			home = common_ancestor(vm, home, thread->cgroup);
	/* libvirt keeps a group of its own inside the scope that carries the weight. */
	if (home != NO_CGROUP && text_ends_with(vm->cgroups[home].path, ".scope/libvirt"))
		home = vm->cgroups[home].parent;
	return home == NO_CGROUP ? NULL : &vm->cgroups[home];
}

bool vm_owns_cgroup(const struct snapshot_vm *vm, const struct snapshot_cgroup *group)
{
	const struct snapshot_cgroup *home = vm_home_cgroup(vm);
	const char *name = basename(group->path);

	if (strstr(group->path, "kubepods") && (text_after(name, "pod") || strstr(name, "-pod")))
		return true;
	return home && text_after(group->path, home->path);
}

const char *vm_cgroup_path(const struct snapshot_vm *vm)
{
	const struct snapshot_thread *leader = vm_find_thread(vm, vm->pid);

	return leader && leader->cgroup != NO_CGROUP ? vm->cgroups[leader->cgroup].path : "";
}

const char *cgroup_mount(bool v1)
{
	return v1 ? "sys/fs/cgroup/cpu" : "sys/fs/cgroup";
}

bool vm_thread_is_helper(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	return thread->kind == THREAD_OTHER ? !vm->nr_unknown_vcpus : thread->kind != THREAD_VCPU;
}

cpu_set_t vm_cpus(const struct snapshot_vm *vm)
{
	cpu_set_t cpus = { 0 };

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (!vm_thread_is_helper(vm, thread))
			CPU_OR(&cpus, &cpus, &thread->cpus);
	return cpus;
}

int vm_copy(const struct snapshot_vm *vm, struct snapshot_vm *ret)
{
	AUTO(vm_free) struct snapshot_vm copy = *vm;
	int err;

	copy.tags = NULL;
	copy.vcpus = NULL;
	copy.threads = NULL;
	copy.cgroups = NULL;
	copy.nr_vcpus = copy.nr_threads = copy.nr_cgroups = 0;
	err = vm->tags ? vm_set_tags(&copy, vm->tags) : 0;
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		err = err ?: ARRAY_APPEND(copy.vcpus, copy.nr_vcpus, *vcpu);
	array_for_each(thread, vm->threads, vm->nr_threads)
		err = err ?: ARRAY_APPEND(copy.threads, copy.nr_threads, *thread);
	for (size_t i = 0; !err && i < vm->nr_cgroups; i++) {
		err = ARRAY_APPEND(copy.cgroups, copy.nr_cgroups, vm->cgroups[i]);
		if (!err && !(copy.cgroups[i].path = strdup(vm->cgroups[i].path)))
			err = -ENOMEM;
	}
	if (!err)
		*ret = TAKE(copy);
	return err;
}

void vm_free(struct snapshot_vm *vm)
{
	array_for_each(cgroup, vm->cgroups, vm->nr_cgroups)
		free(cgroup->path);
	free(vm->cgroups);
	free(vm->threads);
	free(vm->vcpus);
	free(vm->tags);
	*vm = (struct snapshot_vm){ 0 };
}
