// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx/hints.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

static int open_pid(pid_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	return fd < 0 ? -errno : fd;
}

int scx_hints_pin(const struct sched_bpf *sched, pid_t pid, void *page)
{
	const int map_fd = bpf_map__fd(sched->maps.hint_pages);
	AUTO_CLOSE int pid_fd = open_pid(pid);
	int err;

	if (pid_fd < 0)
		return pid_fd;
	/* The vCPUs need to reread their terms only when a page comes or goes. */
	if (page && !bpf_map_update_elem(map_fd, &pid_fd, (const void *)&page, BPF_EXIST))
		return 0;
	err = page ? bpf_map_update_elem(map_fd, &pid_fd, (const void *)&page, BPF_ANY)
		   : bpf_map_delete_elem(map_fd, &pid_fd);
	sched->data->terms_serial += !err;
	return err;
}
