// SPDX-License-Identifier: GPL-2.0-only
#include "host/nodes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"

/* Of a node's memory, this part stays free above the watermarks, for what others allocate. */
#define MARGIN_PART 32
#define NUMA_BALANCING_NORMAL 1

uint64_t nodes_huge_page_size(void)
{
	return (uint64_t)getpagesize() * getpagesize() / sizeof(void *);
}

uint64_t nodes_read_cpus(const char *root, cpu_set_t cpus[MAX_NODES])
{
	uint64_t nodes = 0;

	for (unsigned int node = 0; node < MAX_NODES; node++) {
		AUTO_CLOSE int fd =
			file_open_dir(AT_FDCWD, "%s/sys/devices/system/node/node%u", root, node);
		AUTO_FREE char *list = NULL;

		cpus[node] =
			cpus_parse(fd < 0 || file_read(fd, "cpulist", &list, NULL) ? "" : list);
		nodes |= CPU_COUNT(&cpus[node]) ? bitmap_bit(node) : 0;
	}
	return nodes;
}

/* A row has a column for each node that is online, and their numbers may have gaps. */
void nodes_read_distances(const char *root, uint8_t distances[MAX_NODES][MAX_NODES])
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/sys/devices/system/node", root);
	AUTO_FREE char *list = NULL;
	const cpu_set_t online = cpus_parse(file_read(fd, "online", &list, NULL) ? "" : list);

	for (uint64_t from = cpus_first_word(&online); from; from &= from - 1) {
		AUTO_CLOSE int node_fd = file_open_dir(fd, "node%u", lowest_bit(from));
		AUTO_FREE char *row = NULL;
		const char *rest = file_read(node_fd, "distance", &row, NULL) ? "" : row;
		unsigned int distance;

		for (uint64_t to = cpus_first_word(&online); to; to &= to - 1) {
			rest += strspn(rest, " ");
			if (text_take_number(&rest, &distance))
				distances[lowest_bit(from)][lowest_bit(to)] = distance;
		}
	}
}

/* Both files begin a zone with "Node N, zone NAME". */
static struct node_memory *node_of(const char *line, struct node_memory *nodes)
{
	const char *rest = text_after(line, "Node ");
	unsigned int node;

	return rest && text_take_number(&rest, &node) && node < MAX_NODES ? &nodes[node] : NULL;
}

/* A zone keeps pages from allocations that could use a higher one: "protection: (0, 9, 9)". */
static uint64_t highest_protection(const char *list)
{
	unsigned int pages, highest = 0;

	while (text_take_number(&list, &pages)) {
		highest = greater(highest, pages);
		list += strspn(list, ", ");
	}
	return highest;
}

static void add_zone(struct node_memory *node, uint64_t free_pages, uint64_t kept_pages)
{
	node->room_bytes += excess(free_pages, kept_pages) * getpagesize();
	node->kept_bytes += lesser(free_pages, kept_pages) * getpagesize();
}

static void add_zones(char *zoneinfo, struct node_memory *nodes)
{
	struct node_memory *node = NULL;
	uint64_t free_pages = 0, high = 0;

	for (const char *line, *rest; (line = strsep(&zoneinfo, "\n"));) {
		line += strspn(line, " ");
		if (text_after(line, "Node "))
			node = node_of(line, nodes);
		else if ((rest = text_after(line, "pages free ")))
			free_pages = strtoull(rest, NULL, 10);
		else if ((rest = text_after(line, "high ")))
			high = strtoull(rest, NULL, 10);
		else if (node && (rest = text_after(line, "managed ")))
			node->bytes += strtoull(rest, NULL, 10) * getpagesize();
		else if (node && (rest = text_after(line, "protection: (")))
			add_zone(node, free_pages, high + highest_protection(rest));
	}
}

/* The lowest zone is never ours, and holds too few blocks to matter. */
static void add_huge_blocks(char *buddyinfo, struct node_memory *nodes)
{
	for (char *line; (line = strsep(&buddyinfo, "\n"));) {
		struct node_memory *node = node_of(line, nodes);
		char *rest = node && !strstr(line, " DMA ") ? strstr(line, "zone ") : NULL;

		if (!rest)
			continue;
		rest += strlen("zone ");
		rest = strchrnul(rest + strspn(rest, " "), ' ');
		for (uint64_t size = getpagesize(); size && rest[strspn(rest, " ")]; size *= 2) {
			const uint64_t nr_blocks = strtoull(rest, &rest, 10);

			node->huge_room_bytes +=
				size >= nodes_huge_page_size() ? nr_blocks * size : 0;
		}
	}
}

int nodes_read_memory(const char *root, struct node_memory nodes[MAX_NODES])
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/proc", root);
	AUTO_FREE char *zones = NULL, *blocks = NULL;
	int err = file_read(fd, "zoneinfo", &zones, NULL)
			  ?: file_read(fd, "buddyinfo", &blocks, NULL);

	if (err)
		return err;
	memset(nodes, 0, MAX_NODES * sizeof(*nodes));
	add_zones(zones, nodes);
	add_huge_blocks(blocks, nodes);
	for (struct node_memory *node = nodes; node < nodes + MAX_NODES; node++) {
		node->room_bytes = excess(node->room_bytes, node->bytes / MARGIN_PART);
		node->huge_room_bytes =
			lesser(excess(node->huge_room_bytes, node->kept_bytes), node->room_bytes);
	}
	return 0;
}

/* Anybody can take the name, so only a process of /proc's owner counts. */
static bool is_numad(int proc_fd, const char *entry)
{
	AUTO_CLOSE int fd =
		*entry > '0' && *entry <= '9' ? file_open_dir(proc_fd, "%s", entry) : -1;
	struct stat own, proc;
	char name[32];

	return fd >= 0 && !file_read_value(fd, "comm", name, sizeof(name)) &&
	       strcmp(name, "numad") == 0 && !fstat(fd, &own) && !fstat(proc_fd, &proc) &&
	       own.st_uid == proc.st_uid;
}

const char *nodes_why_not_balance(const char *root)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/proc", root);
	AUTO_CLOSEDIR DIR *proc = NULL;
	const struct dirent *entry;
	unsigned int mode;

	if (file_read_number(fd, "sys/kernel/numa_balancing", &mode) ||
	    !(mode & NUMA_BALANCING_NORMAL))
		return "kernel.numa_balancing is off";
	if (file_list_dir(fd, ".", &proc))
		return "the processes cannot be listed";
	while ((entry = readdir(proc)))
		if (is_numad(fd, entry->d_name))
			return "numad is running";
	return NULL;
}
