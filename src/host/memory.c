// SPDX-License-Identifier: GPL-2.0-only
#include "host/memory.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/errand.h"

struct mapping memory_take_mapping(const char **maps)
{
	const char *line = *maps;
	unsigned long start, end = 0;
	char *rest;

	*maps = strchrnul(line, '\n');
	*maps += **maps == '\n';
	start = strtoul(line, &rest, 16);
	if (*rest == '-')
		end = strtoul(rest + 1, &rest, 16);
	return (struct mapping){ start, end > start && text_after(rest, " rw") ? end - start : 0 };
}

size_t memory_choose_addresses(const char *maps, unsigned long addresses[MEMORY_SAMPLES])
{
	unsigned long total = 0, stride, offset;
	size_t nr = 0;

	for (const char *rest = maps; *rest;)
		total += memory_take_mapping(&rest).size;
	/* An odd number of pages, or all of them could fall on one node of an interleaved set. */
	stride = ((total / getpagesize() / MEMORY_SAMPLES + 1) | 1) * getpagesize();
	offset = stride / 2;
	while (*maps) {
		struct mapping mapping = memory_take_mapping(&maps);

		for (; offset < mapping.size && nr < MEMORY_SAMPLES; offset += stride)
			addresses[nr++] = mapping.start + offset;
		offset -= mapping.size;
	}
	return nr;
}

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
int memory_move_pages(struct page_list *list)
{
	_Alignas(16) char stack[32768];
	const pid_t child = clone(call_kernel, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, list);
	int status;

	if (child < 0 || waitpid(child, &status, __WALL) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

int memory_sample_ranges(pid_t pid, const char *maps, const struct mapping *ranges,
			 size_t nr_ranges, struct memory_sample *samples)
{
	unsigned long addresses[MEMORY_SAMPLES];
	int nodes[MEMORY_SAMPLES] = { 0 };
	const size_t nr = memory_choose_addresses(maps, addresses);
	int err = memory_move_pages(&(struct page_list){ pid, nr, addresses, NULL, nodes });

	if (err)
		return err;
	memset(samples, 0, nr_ranges * sizeof(*samples));
	for (size_t i = 0; i < nr; i++) {
		for (size_t r = 0; r < nr_ranges && nodes[i] >= 0 && nodes[i] < MAX_NODES; r++) {
			const bool is_inside = memory_range_has(ranges[r], addresses[i]);

			samples[r].pages_in_all += is_inside;
			samples[r].pages[nodes[i]] += is_inside;
		}
	}
	return 0;
}

static int take_sample(int pid_fd, pid_t pid, void *ret)
{
	AUTO_FREE char *maps = NULL;

	return file_read(pid_fd, "maps", &maps, NULL)
		       ?: memory_sample_ranges(pid, maps, &MEMORY_EVERYWHERE, 1, ret);
}

int memory_sample(int proc_fd, pid_t pid, struct memory_sample *ret)
{
	AUTO_CLOSE int pid_fd = file_open_dir(proc_fd, "%d", pid);

	return pid_fd < 0 ? pid_fd : errand_run(take_sample, pid_fd, pid, ret, sizeof(*ret));
}
