// SPDX-License-Identifier: GPL-2.0-only
#include "host/memory.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/errand.h"
#include "base/file.h"
#include "base/pages.h"
#include "base/text.h"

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

int memory_sample_ranges(pid_t pid, const char *maps, const struct mapping *ranges,
			 size_t nr_ranges, struct memory_sample *samples)
{
	unsigned long addresses[MEMORY_SAMPLES];
	int nodes[MEMORY_SAMPLES] = { 0 };
	const size_t nr = memory_choose_addresses(maps, addresses);
	int err = pages_move(&(struct page_list){ pid, nr, addresses, NULL, nodes });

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
