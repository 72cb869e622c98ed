// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "host/vm.h"

struct judged_vm {
	pid_t pid;
	pid_t first_tid; /* tells a VM from an earlier one with the same pid */
	bool selected;
};

static int compare_vms(const void *left, const void *right)
{
	const struct judged_vm *a = left, *b = right;

	return COMPARE(a->pid, b->pid);
}

static bool matches(const struct daemon_settings *settings, const char *name)
{
	for (size_t i = 0; i < settings->nr_vm_globs; i++)
		if (fnmatch(settings->vm_globs[i], name, 0) == 0)
			return true;
	return false;
}

static int judge(struct judged_vm *vm, const struct daemon_settings *settings,
		 struct backend *backend)
{
	struct vm_identity identity;
	bool selected;
	int err;

	err = vm_identify(settings->root, vm->pid, &identity);
	if (err)
		return err;
	selected = matches(settings, identity.name);
	if (!selected && !vm->selected)
		return 0;

	err = settings->backend->select_vm(backend, vm->pid, selected);
	if (err)
		return err;
	if (selected && !vm->selected)
		log_info("selected VM %s (pid %d)", identity.name, vm->pid);
	vm->selected = selected;
	return 0;
}

static struct judged_vm judge_if_new(const struct selection *selection, const struct sched_vm *vm,
				     const struct daemon_settings *settings,
				     struct backend *backend)
{
	struct judged_vm now = { .pid = vm->pid, .first_tid = vm->nr_vcpus ? vm->vcpus[0].tid : 0 };
	const struct judged_vm *before =
		array_find(&now, selection->vms, selection->nr_vms, sizeof(now), compare_vms);
	int err;

	if (before && before->first_tid == now.first_tid)
		return *before;

	now.selected = before && before->selected;
	err = judge(&now, settings, backend);
	if (err && err != -ENOENT && err != -ESRCH)
		log_warning("cannot apply --vm to pid %d: %s", vm->pid, strerror(-err));
	return now;
}

int selection_update(struct selection *selection, const struct daemon_settings *settings,
		     struct backend *backend)
{
	AUTO(sched_report_free) struct sched_report report = { 0 };
	AUTO(selection_reset) struct selection next = { 0 };
	int err = settings->backend->report(backend, &report);

	for (size_t i = 0; !err && i < report.nr_vms; i++) {
		struct judged_vm vm = judge_if_new(selection, &report.vms[i], settings, backend);

		err = ARRAY_APPEND(next.vms, next.nr_vms, vm);
	}
	if (err)
		return err;

	selection_reset(selection);
	*selection = TAKE(next);
	return 0;
}

void selection_reset(struct selection *selection)
{
	free(selection->vms);
	*selection = (struct selection){ 0 };
}
