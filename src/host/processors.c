// SPDX-License-Identifier: GPL-2.0-only
#include "host/processors.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "host/kernel.h"
#include "host/nodes.h"

/* The columns of a CPU's line in /proc/stat. Only idle, iowait and steal are always exact. */
enum column {
	COLUMN_IDLE = 3,
	COLUMN_IOWAIT,
	COLUMN_IRQ,
	COLUMN_SOFTIRQ,
	COLUMN_STEAL,
	NR_COLUMNS,
};

static int read_nodes(int root_fd, struct snapshot *snapshot)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	unsigned int id;
	int err = 0;

	if (file_list_dir(root_fd, "sys/devices/system/node", &dir))
		return 0;
	while (!err && (entry = readdir(dir))) {
		AUTO_CLOSE int fd =
			text_match_number(entry->d_name, "node", "", &id) && id < MAX_NODES
				? file_open_dir(dirfd(dir), "%s", entry->d_name)
				: -1;
		AUTO_FREE char *list = NULL;

		if (fd >= 0 && !file_read(fd, "cpulist", &list, NULL))
			err = ARRAY_APPEND(snapshot->nodes, snapshot->nr_nodes,
					   ((struct snapshot_node){ .id = (int)id,
								    .cpus = cpus_parse(list) }));
	}
	ARRAY_SORT_BY_ID(snapshot->nodes, snapshot->nr_nodes);
	return err;
}

static uint64_t nearest_of(uint64_t nodes, const uint8_t distances[MAX_NODES])
{
	uint64_t nearest = 0;

	for (; nodes; nodes &= nodes - 1) {
		const unsigned int node = lowest_bit(nodes);

		if (nearest && distances[node] < distances[lowest_bit(nearest)])
			nearest = 0;
		if (!nearest || distances[node] == distances[lowest_bit(nearest)])
			nearest |= bitmap_bit(node);
	}
	return nearest;
}

static void find_nearest_memory(const char *root, int root_fd, struct snapshot *snapshot)
{
	uint8_t distances[MAX_NODES][MAX_NODES] = { 0 };
	bool has_distances = false;
	char list[256] = "";
	cpu_set_t with_memory;

	file_read_value(root_fd, "sys/devices/system/node/has_memory", list, sizeof(list));
	with_memory = cpus_parse(list);
	array_for_each(node, snapshot->nodes, snapshot->nr_nodes) {
		if (CPU_ISSET(node->id, &with_memory))
			continue;
		if (!has_distances)
			nodes_read_distances(root, distances);
		has_distances = true;
		node->nearest_memory =
			nearest_of(cpus_first_word(&with_memory), distances[node->id]);
	}
}

/* The cores change only as CPUs come and go, so they are read only then. */
static int list_cpus(const char *root, int root_fd, const struct snapshot *before,
		     struct snapshot *snapshot)
{
	const bool are_known = before->nr_cpus && CPU_EQUAL(&before->online, &snapshot->online);
	const cpu_set_t slow = are_known ? (cpu_set_t){ 0 } : kernel_slow_cpus(root);
	int err = 0;

	for (int id = 0; !err && id < CPU_SETSIZE; id++) {
		const struct snapshot_cpu *old =
			are_known ? ARRAY_FIND_ID(before->cpus, before->nr_cpus, id) : NULL;
		struct snapshot_cpu cpu = { .id = id };
		unsigned int first;
		char path[80];

		if (!CPU_ISSET(id, &snapshot->online))
			continue;
		snprintf(path, sizeof(path),
			 "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", id);
		cpu.is_slow = old ? old->is_slow : CPU_ISSET(id, &slow);
		if (old)
			cpu.core = old->core;
		else if (!file_read_number(root_fd, path, &first) && first < CPU_SETSIZE)
			cpu.core = first + 1;
		err = ARRAY_APPEND(snapshot->cpus, snapshot->nr_cpus, cpu);
	}
	return err;
}

/* Returns the CPU that a line of /proc/stat is about, or NULL. */
static struct snapshot_cpu *take_counters(const char *line, struct snapshot *snapshot)
{
	const char *rest = text_after(line, "cpu");
	struct snapshot_cpu *cpu;
	uint64_t ns[NR_COLUMNS];
	unsigned int id;
	char *end;

	if (!rest || !text_take_number(&rest, &id))
		return NULL;
	cpu = ARRAY_FIND_ID(snapshot->cpus, snapshot->nr_cpus, (int)id);
	if (!cpu)
		return NULL;
	for (int column = 0; column < NR_COLUMNS; column++, rest = end)
		ns[column] = strtoull(rest, &end, 10) * (SECOND / sysconf(_SC_CLK_TCK));
	cpu->idle_ns = ns[COLUMN_IDLE] + ns[COLUMN_IOWAIT];
	cpu->irq_ns = ns[COLUMN_IRQ];
	cpu->softirq_ns = ns[COLUMN_SOFTIRQ];
	cpu->steal_ns = ns[COLUMN_STEAL];
	cpu->has_counters = true;
	return cpu;
}

static double share_of(uint64_t now_ns, uint64_t then_ns, double elapsed_ns)
{
	return fmin((double)excess(now_ns, then_ns) / elapsed_ns, 1);
}

int processors_read(const char *root, const struct snapshot *before, struct snapshot *snapshot)
{
	const double elapsed_ns = (double)(snapshot->taken_ns - before->taken_ns);
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	AUTO_FREE char *stat = NULL;
	int err;

	file_read(root_fd, "proc/stat", &stat, NULL);
	err = read_nodes(root_fd, snapshot) ?: list_cpus(root, root_fd, before, snapshot);
	if (err)
		return err;
	find_nearest_memory(root, root_fd, snapshot);
	for (char *rest = stat, *line; (line = strsep(&rest, "\n"));) {
		struct snapshot_cpu *cpu = take_counters(line, snapshot);
		const struct snapshot_cpu *old =
			cpu ? ARRAY_FIND_ID(before->cpus, before->nr_cpus, cpu->id) : NULL;

		if (!old || !old->has_counters || elapsed_ns <= 0)
			continue;
		cpu->busy = 1 - share_of(cpu->idle_ns, old->idle_ns, elapsed_ns);
		cpu->irq = share_of(cpu->irq_ns, old->irq_ns, elapsed_ns);
		cpu->softirq = share_of(cpu->softirq_ns, old->softirq_ns, elapsed_ns);
		cpu->steal = share_of(cpu->steal_ns, old->steal_ns, elapsed_ns);
		cpu->has_shares = true;
	}
	return 0;
}
