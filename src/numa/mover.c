// SPDX-License-Identifier: GPL-2.0-only
#include "numa/mover.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/errand.h"
#include "base/file.h"
#include "base/pages.h"
#include "base/text.h"
#include "host/nodes.h"

/* Each call that moves pages disturbs every CPU, so it takes many. */
#define BATCH_PAGES 8192
#define BATCH_REGIONS 1024
#define BATCH_PAUSE_US 80000
#define MAX_BATCHES 128 /* in a step, where little has to move */
/* Of a mapping. Each takes a batch and a pause, and a process has hundreds of small ones. */
#define MIN_REMOTE_BYTES (256 << 10)

_Static_assert(sizeof(struct move) <= ERRAND_MAX_RESULT, "an errand's result");

/* PAGEMAP_SCAN, which is newer than Debian 12's headers and older than sched_ext. */
struct page_scan {
	uint64_t size, flags, start, end, walk_end, regions, nr_regions, max_pages;
	uint64_t inverted, required, any_of, returned;
};

struct region {
	uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct page_scan)
#define IS_PRESENT (1 << 3)
#define IS_ZERO_PAGE (1 << 5)
#define IS_HUGE (1 << 6)

struct batch {
	struct region regions[BATCH_REGIONS];
	unsigned long addresses[BATCH_PAGES];
	uint64_t sizes[BATCH_PAGES];
	int nodes[BATCH_PAGES], targets[BATCH_PAGES];
	size_t nr;
};

/* Of a line of numa_maps, the bytes that are on @nodes. */
static uint64_t bytes_on(const char *line, uint64_t nodes)
{
	const char *size = strstr(line, " kernelpagesize_kB=");
	uint64_t pages = 0;

	for (unsigned int node; (line = strstr(line, " N"));) {
		line += strlen(" N");
		if (text_take_number(&line, &node) && *line == '=' && nodes & bitmap_bit(node))
			pages += strtoull(line + 1, NULL, 10);
	}
	return size ? pages * 1024 * strtoull(strchr(size, '=') + 1, NULL, 10) : 0;
}

/* The kernel escapes the blanks in a file's name. */
static const char *why_fixed(const char *rest)
{
	if (!text_after(rest, " default") && !text_after(rest, " local"))
		return "a memory policy binds its pages";
	return strstr(rest, " huge ") ? "its pages are from hugetlbfs" : NULL;
}

static void keep_if_large(struct move *move, uint64_t *kept_bytes, struct mapping mapping,
			  uint64_t bytes)
{
	size_t least = 0;

	for (size_t i = 1; i < MOVE_MAX_MAPPINGS; i++)
		least = kept_bytes[i] < kept_bytes[least] ? i : least;
	if (bytes > kept_bytes[least]) {
		kept_bytes[least] = bytes;
		move->left[least] = mapping;
	}
}

void mover_plan(struct move *move, const char *maps, char *numa_maps)
{
	uint64_t kept_bytes[MOVE_MAX_MAPPINGS] = { 0 }, fixed_bytes = 0, all_bytes = 0;
	struct mapping mapping = { 0 };

	for (char *line; (line = strsep(&numa_maps, "\n"));) {
		const unsigned long start = strtoul(line, &line, 16);
		const uint64_t remote_bytes = bytes_on(line, ~move->nodes);

		while (*maps && mapping.start < start)
			mapping = memory_take_mapping(&maps);
		if (mapping.start != start || !mapping.size ||
		    !memory_range_has(move->range, start))
			continue;
		all_bytes += bytes_on(line, ~0ULL);
		if (remote_bytes && why_fixed(line)) {
			move->why_not = why_fixed(line);
			fixed_bytes += remote_bytes;
		} else if (remote_bytes >= MIN_REMOTE_BYTES) {
			keep_if_large(move, kept_bytes, mapping, remote_bytes);
		}
	}
	move->has_begun = true;
	move->has_ended = move->is_futile = 3 * fixed_bytes > all_bytes;
}

/* Lists the next pages of a mapping that are present, each huge one once. */
static int scan(int pagemap_fd, struct mapping *mapping, struct batch *batch)
{
	struct page_scan request = { .size = sizeof(request),
				     .start = mapping->start,
				     .end = mapping->start + mapping->size,
				     .regions = (uintptr_t)batch->regions,
				     .nr_regions = BATCH_REGIONS,
				     .max_pages =
					     lesser(BATCH_PAGES, MOVE_STEP_BYTES / getpagesize()),
				     .inverted = IS_ZERO_PAGE,
				     .required = IS_PRESENT | IS_ZERO_PAGE,
				     .returned = IS_HUGE };
	const int nr_regions = ioctl(pagemap_fd, SCAN_PAGES, &request);

	if (nr_regions < 0)
		return -errno;
	batch->nr = 0;
	array_for_each(region, batch->regions, nr_regions) {
		const uint64_t size =
			region->categories ? nodes_huge_page_size() : (uint64_t)getpagesize();

		for (uint64_t at = region->start; at < region->end && batch->nr < BATCH_PAGES;
		     at += size - at % size) {
			batch->sizes[batch->nr] = size;
			batch->addresses[batch->nr++] = at;
		}
	}
	*mapping = (struct mapping){ request.walk_end, request.end - request.walk_end };
	return 0;
}

static int roomiest_of(uint64_t nodes, const struct node_memory *memory)
{
	int best = lowest_bit(nodes);

	for (; nodes; nodes &= nodes - 1)
		if (memory[lowest_bit(nodes)].room_bytes > memory[best].room_bytes)
			best = lowest_bit(nodes);
	return best;
}

/* Keeps the pages that are remote, as far as there is room for them. */
static void select_pages(struct batch *batch, struct move *move, struct node_memory *memory)
{
	const int target = roomiest_of(move->nodes, memory);
	struct node_memory *there = &memory[target];
	const size_t nr = TAKE(batch->nr);

	for (size_t i = 0; i < nr && !move->has_ended; i++) {
		const uint64_t size = batch->sizes[i];

		if (batch->nodes[i] < 0 || move->nodes & bitmap_bit(batch->nodes[i]))
			continue;
		if (size > there->room_bytes) {
			move->why_not = "its node has no memory to spare";
			move->has_ended = true;
		} else if (size > (uint64_t)getpagesize() && 2 * size > there->huge_room_bytes) {
			/* The kernel would split it. */
			move->why_not = "its node has no free huge pages";
		} else {
			there->room_bytes -= size;
			there->huge_room_bytes = excess(there->huge_room_bytes, size);
			batch->sizes[batch->nr] = size;
			batch->targets[batch->nr] = target;
			batch->addresses[batch->nr++] = batch->addresses[i];
		}
	}
}

static int move_batch(pid_t pid, struct batch *batch, struct move *move)
{
	struct page_list list = { pid, batch->nr, batch->addresses, NULL, batch->nodes };
	struct node_memory memory[MAX_NODES];
	int err = pages_move(&list) ?: nodes_read_memory("/", memory);

	if (err)
		return err;
	select_pages(batch, move, memory);
	if (!batch->nr)
		return 0;
	list.nr = batch->nr;
	list.targets = batch->targets;
	err = pages_move(&list);
	/* After a page that fails, the call says nothing of the others. */
	list.targets = NULL;
	err = err ?: pages_move(&list);
	for (size_t i = 0; !err && i < batch->nr; i++) {
		if (batch->nodes[i] == batch->targets[i])
			move->moved_bytes += batch->sizes[i];
		else if (batch->nodes[i] >= 0)
			move->why_not = "some of its pages are shared or pinned";
	}
	usleep(BATCH_PAUSE_US);
	return err;
}

static int begin(int pid_fd, struct move *move)
{
	AUTO_FREE char *maps = NULL, *numa_maps = NULL;
	int err = file_read(pid_fd, "maps", &maps, NULL)
			  ?: file_read(pid_fd, "numa_maps", &numa_maps, NULL);

	if (!err)
		mover_plan(move, maps, numa_maps);
	return err;
}

static int take_step(int pid_fd, pid_t pid, void *context)
{
	AUTO_CLOSE int pagemap_fd = openat(pid_fd, "pagemap", O_RDONLY | O_CLOEXEC);
	int err = pagemap_fd < 0 ? -errno : 0;
	AUTO_FREE struct batch *batch = malloc(sizeof(*batch));
	struct move *move = context;
	struct mapping *mapping = move->left;
	uint64_t tried_bytes = 0;

	move->moved_bytes = 0;
	if (err || !batch)
		return err ?: -ENOMEM;
	if (!move->has_begun)
		err = begin(pid_fd, move);
	for (int n = 0;
	     !err && !move->has_ended && n < MAX_BATCHES && tried_bytes < MOVE_STEP_BYTES;) {
		if (!mapping->size) {
			move->has_ended = ++mapping == move->left + MOVE_MAX_MAPPINGS;
			continue;
		}
		n++;
		err = scan(pagemap_fd, mapping, batch) ?: move_batch(pid, batch, move);
		for (size_t i = 0; !err && i < batch->nr; i++)
			tried_bytes += batch->sizes[i];
	}
	return err;
}

int mover_step(int proc_fd, pid_t pid, struct move *move)
{
	AUTO_CLOSE int pid_fd = file_open_dir(proc_fd, "%d", pid);

	return pid_fd < 0 ? pid_fd : errand_send(take_step, pid_fd, pid, move, sizeof(*move));
}
