// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/hints.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "sched/mechanism.h"

#define SERVED 1

/* A change of the directory may mean a new file, or one that has been repaired. */
static bool hints_prepare(struct vm_table *table)
{
	struct hints_state *hints = &table->hints;
	struct stat dir = { 0 };

	if (!table->settings->backend->set_hint_page ||
	    !(table->mechanisms & MECHANISM_BIT(MECHANISM_HINT)))
		return false;
	hints->dir_fd = hint_dir_open(table->settings->state_dir);
	hints->has_dir = hints->dir_fd >= 0;
	if (hints->has_dir)
		fstat(hints->dir_fd, &dir);
	if (dir.st_mtim.tv_sec != hints->changed_at.tv_sec ||
	    dir.st_mtim.tv_nsec != hints->changed_at.tv_nsec)
		array_for_each(vm, table->vms, table->nr_vms)
			vm_table_examine_soon(vm);
	hints->changed_at = dir.st_mtim;
	return hints->has_dir;
}

static void withdraw(struct vm_table *table, struct vm_entry *vm)
{
	if (vm->hint.result == SERVED)
		table->settings->backend->set_hint_page(table->backend, vm->pid, NULL);
}

static void hints_forget(struct vm_table *table, struct vm_entry *gone)
{
	/* Its file may now be another VM's alone. */
	array_for_each(vm, table->vms, table->nr_vms)
		if (gone->hint.file.inode && vm->hint.file.inode == gone->hint.file.inode)
			vm_table_examine_soon(vm);
	withdraw(table, gone);
}

static void hints_examine(struct vm_table *table, struct vm_entry *vm)
{
	AUTO_CLOSE int proc_fd = table->hints.has_dir ? file_open_dir(AT_FDCWD, "/proc") : -1;

	if (proc_fd < 0 || hint_file_find(table->hints.dir_fd, proc_fd, vm->pid, &vm->hint.file))
		vm->hint.file.inode = 0;
}

/* Each time, since a file that was truncated and repaired has a new page. */
static int serve(struct vm_table *table, const struct vm_entry *vm)
{
	void *page;
	int err = hint_file_map(table->hints.dir_fd, &vm->hint.file, &page);

	if (err)
		return err;
	err = table->settings->backend->set_hint_page(table->backend, vm->pid, page);
	munmap(page, getpagesize());
	return err ?: SERVED;
}

static void note_result(struct vm_table *table, struct vm_entry *vm, int result)
{
	if (result == vm->hint.result)
		return;
	if (result == SERVED)
		log_info("pid %d gets hints through the file %s", vm->pid, vm->hint.file.name);
	else if (!result)
		log_info("pid %d no longer has a hint file", vm->pid);
	else if (!file_is_gone(result))
		log_warning("pid %d gets no hints through the file %s: %s", vm->pid,
			    vm->hint.file.name,
			    result == -EBUSY	? "another VM has it too"
			    : result == -EFAULT ? "it has been truncated"
						: strerror(-result));
	withdraw(table, vm);
	vm->hint.result = result;
}

/* Serves a VM's file if it has one to itself, and otherwise stops. */
static void settle(struct vm_table *table, struct vm_entry *vm)
{
	const ino_t inode = vm->hint.file.inode;
	int result = 0;

	/* Either guest would see the other's states. */
	array_for_each(other, table->vms, inode ? table->nr_vms : 0) {
		if (other != vm && other->hint.file.inode == inode) {
			result = -EBUSY;
			note_result(table, other, result);
		}
	}
	if (inode && !result)
		result = serve(table, vm);
	note_result(table, vm, result);
}

/* Only now is it known whether two VMs have the same file. */
static void hints_apply(struct vm_table *table)
{
	array_for_each(vm, table->vms, table->nr_vms)
		if (vm->is_examined)
			settle(table, vm);
	if (table->hints.has_dir)
		close(table->hints.dir_fd);
}

const struct vm_feature hints_feature = {
	.prepare = hints_prepare,
	.forget = hints_forget,
	.examine = hints_examine,
	.apply = hints_apply,
};
