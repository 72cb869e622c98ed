// SPDX-License-Identifier: GPL-2.0-only
#include "numa/census.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "host/task_stat.h"

#define CENSUS_MS 10000
/* No measurement chose these two. They leave out compilers and scripts, which end too soon. */
#define MIN_BYTES (256ULL << 20)
#define MIN_AGE_S 30

/* Any user can start such processes, so they get only a part of the daemon's time and helpers. */
#define MAX_PROCESSES 1024
#define MAX_LOOKS 16 /* in an update */
#define MAX_LATE 8

/* The kernel moves no page that another process maps too, so most must be anonymous. */
static bool is_large(int proc_fd, pid_t pid, uint64_t min_bytes)
{
	char path[32], text[128], *rest;
	uint64_t resident, shared, own;

	snprintf(path, sizeof(path), "%d/statm", pid);
	if (file_read_value(proc_fd, path, text, sizeof(text)))
		return false;
	resident = strtoull(text + strcspn(text, " "), &rest, 10);
	shared = strtoull(rest, NULL, 10);
	own = excess(resident, shared);
	return own * getpagesize() >= min_bytes && own > shared;
}

static bool is_old(int proc_fd, pid_t pid)
{
	struct task_stat stat;

	return !task_stat_read(proc_fd, pid, &stat) &&
	       task_stat_now_ticks() >= stat.start_ticks + MIN_AGE_S * sysconf(_SC_CLK_TCK);
}

/* A process that is known stays until it has shrunk to half, so that it does not come and go. */
static void count_processes(struct numa_balancer *balancer)
{
	AUTO_CLOSEDIR DIR *proc = NULL;
	unsigned int id, nr_counted = 0;

	if (file_list_dir(AT_FDCWD, "/proc", &proc))
		return;
	for (const struct dirent *entry; nr_counted < MAX_PROCESSES && (entry = readdir(proc));) {
		struct numa_process *process;
		pid_t pid;

		if (!text_match_number(entry->d_name, "", "", &id))
			continue;
		pid = (pid_t)id;
		if (!is_large(dirfd(proc), pid, MIN_BYTES / 2))
			continue;
		process = balancer_find(balancer, pid);
		if ((process ? process->is_vm : !is_large(dirfd(proc), pid, MIN_BYTES)) ||
		    !is_old(dirfd(proc), pid) || balancer->leaves_out(balancer->context, pid))
			continue;
		process = process ?: balancer_add(balancer, pid, false);
		if (process) {
			process->is_counted = true;
			nr_counted++;
		}
	}
}

static void take_census(struct numa_balancer *balancer)
{
	balancer->census_ms = clock_now_ms() + CENSUS_MS;
	if (!balancer_why_not(balancer))
		count_processes(balancer);
	for_each_process(process, balancer) {
		if (!process->is_vm && !TAKE(process->is_counted))
			balancer_remove(balancer, process);
	}
}

void census_update(struct numa_balancer *balancer)
{
	unsigned int nr_late = 0, nr_looks = 0;

	if (!clock_ms_until(balancer->census_ms))
		take_census(balancer);
	for_each_process(process, balancer)
		nr_late += !process->is_vm && process->is_late;
	for_each_process(process, balancer) {
		const bool was_late = process->is_late;
		int err;

		if (process->is_vm || !balancer_is_due(process) ||
		    (!was_late && (nr_late >= MAX_LATE || nr_looks++ >= MAX_LOOKS)))
			continue;
		err = balancer_look(balancer, process, NULL);
		nr_late += err == -EAGAIN && !was_late;
		if (err && err != -EAGAIN)
			balancer_remove(balancer, process);
	}
}
