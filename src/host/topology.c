// SPDX-License-Identifier: GPL-2.0-only
#include "host/topology.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "host/kernel.h"
#include "host/nodes.h"

/* A set of CPUs is labelled by its first member, which is how its list in sysfs starts. */
static unsigned int read_label(int dir_fd, const char *path, unsigned int fallback)
{
	unsigned int first;

	return file_read_number(dir_fd, path, &first) ? fallback : first;
}

/* Where the firmware describes no caches, the package is the best guess. */
static unsigned int read_cache(int cpu_fd)
{
	unsigned int label = read_label(cpu_fd, "topology/core_siblings_list", 0);
	unsigned int top_level = 0;

	for (unsigned int index = 0;; index++) {
		AUTO_CLOSE int fd = file_open_dir(cpu_fd, "cache/index%u", index);
		unsigned int level;

		if (fd < 0)
			return label;
		if (file_read_number(fd, "level", &level) || level <= top_level)
			continue;
		top_level = level;
		label = read_label(fd, "shared_cpu_list", label);
	}
}

static unsigned int read_node(int cpu_fd)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	unsigned int node;

	if (file_list_dir(cpu_fd, ".", &dir))
		return 0;
	while ((entry = readdir(dir)))
		if (text_match_number(entry->d_name, "node", "", &node))
			return node;
	return 0;
}

static int add_cpu(struct topology *topology, int cpus_fd, unsigned int number)
{
	AUTO_CLOSE int fd = file_open_dir(cpus_fd, "cpu%u", number);
	struct topology_cpu cpu = { .cpu = number };

	if (fd < 0)
		return fd;
	cpu.core = read_label(fd, "topology/thread_siblings_list", number);
	cpu.cache = read_cache(fd);
	cpu.node = read_node(fd);
	return ARRAY_APPEND(topology->cpus, topology->nr_cpus, cpu);
}

static int add_cpu_list(struct topology *topology, int cpus_fd, const char *list)
{
	do {
		unsigned int first, last;

		if (!cpus_take_range(&list, &first, &last))
			return -EINVAL;
		for (unsigned int cpu = first; cpu <= last; cpu++) {
			int err = add_cpu(topology, cpus_fd, cpu);

			if (err)
				return err;
		}
	} while (list[-1] == ',');

	return *list == '\n' || *list == '\0' ? 0 : -EINVAL;
}

static int compare_cpus(const void *left, const void *right)
{
	const struct topology_cpu *a = left, *b = right;

	if (a->node != b->node)
		return COMPARE(a->node, b->node);
	if (a->cache != b->cache)
		return COMPARE(a->cache, b->cache);
	if (a->core != b->core)
		return COMPARE(a->core, b->core);
	return COMPARE(a->cpu, b->cpu);
}

int topology_read(const char *root, struct topology *ret)
{
	AUTO_CLOSE int cpus_fd = file_open_dir(AT_FDCWD, "%s/sys/devices/system/cpu", root);
	AUTO(topology_free) struct topology topology = { 0 };
	const cpu_set_t slow = kernel_slow_cpus(root), nohz_full = kernel_nohz_full_cpus(root);
	AUTO_FREE char *online = NULL;
	int err;

	if (cpus_fd < 0)
		return cpus_fd;
	err = file_read(cpus_fd, "online", &online, NULL);
	if (err)
		return err;
	err = add_cpu_list(&topology, cpus_fd, online);
	if (err)
		return err;

	array_for_each(cpu, topology.cpus, topology.nr_cpus) {
		cpu->slow = CPU_ISSET(cpu->cpu, &slow);
		cpu->nohz_full = CPU_ISSET(cpu->cpu, &nohz_full);
	}
	nodes_read_distances(root, topology.distances);
	array_sort(topology.cpus, topology.nr_cpus, sizeof(*topology.cpus), compare_cpus);
	*ret = TAKE(topology);
	return 0;
}

void topology_free(struct topology *topology)
{
	free(topology->cpus);
	*topology = (struct topology){ 0 };
}
