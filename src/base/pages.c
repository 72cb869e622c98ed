// SPDX-License-Identifier: GPL-2.0-only
#include "base/pages.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int call_kernel(void *context)
{
	const struct page_list *list = context;

	close_range(0, ~0U, 0);
	return syscall(SYS_move_pages, list->pid, list->nr, list->addresses, list->targets,
		       list->nodes, list->targets ? MPOL_MF_MOVE : 0) < 0
		       ? errno
		       : 0;
}

/*
 * Not even SIGKILL ends that call's wait for the memory lock. A thread in it would keep us from
 * exiting, and the scheduler loaded, so a process without our descriptors makes it.
 */
int pages_move(struct page_list *list)
{
	_Alignas(16) char stack[32768];
	const pid_t child = clone(call_kernel, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, list);
	int status;

	if (child < 0 || waitpid(child, &status, __WALL) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}
