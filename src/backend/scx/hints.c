// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx/hints.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"

#define SERVED 1

static int open_pid(pid_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	return fd < 0 ? -errno : fd;
}

int scx_hints_pin(const struct sched_bpf *sched, pid_t pid, void *page)
{
	AUTO_CLOSE int pid_fd = open_pid(pid);

	if (pid_fd < 0)
		return pid_fd;
	return bpf_map_update_elem(bpf_map__fd(sched->maps.hint_pages), &pid_fd,
				   (const void *)&page, BPF_ANY);
}

void scx_hints_withdraw(const struct sched_bpf *sched, struct listed_vm *vm)
{
	AUTO_CLOSE int pid_fd = vm->hint_result == SERVED ? open_pid(vm->pid) : -1;

	if (pid_fd >= 0)
		bpf_map_delete_elem(bpf_map__fd(sched->maps.hint_pages), &pid_fd);
	vm->hint_result = 0;
}

/* Each time, since a file that was truncated and repaired has a new page. */
static int serve(const struct sched_bpf *sched, int dir_fd, const struct listed_vm *vm)
{
	void *page;
	int err = hint_file_map(dir_fd, &vm->hint, &page);

	if (err)
		return err;
	err = scx_hints_pin(sched, vm->pid, page);
	munmap(page, getpagesize());
	return err ?: SERVED;
}

static void note_result(const struct sched_bpf *sched, struct listed_vm *vm, int result)
{
	if (result == vm->hint_result)
		return;
	if (result == SERVED)
		log_info("pid %d gets hints through the file %s", vm->pid, vm->hint.name);
	else if (!result)
		log_info("pid %d no longer has a hint file", vm->pid);
	else if (!file_is_gone(result))
		log_warning("pid %d gets no hints through the file %s: %s", vm->pid, vm->hint.name,
			    result == -EBUSY	? "another VM has it too"
			    : result == -EFAULT ? "it has been truncated"
						: strerror(-result));
	scx_hints_withdraw(sched, vm);
	vm->hint_result = result;
	sched->data->terms_serial++;
}

void scx_hints_settle(struct scx_roster *roster, const struct sched_bpf *sched, int dir_fd,
		      struct listed_vm *vm)
{
	int result = 0;

	/* Either guest would see the other's states. */
	for (size_t i = 0; vm->hint.inode && i < roster->nr_vms; i++) {
		struct listed_vm *other = &roster->vms[i];

		if (other != vm && other->hint.inode == vm->hint.inode) {
			result = -EBUSY;
			note_result(sched, other, result);
		}
	}
	if (vm->hint.inode && !result)
		result = serve(sched, dir_fd, vm);
	note_result(sched, vm, result);
}
