// SPDX-License-Identifier: GPL-2.0-only
#include "host/schedstat.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

/* The places of the numbers that follow "cpuN". */
enum {
	STAT_IDLE = 3,
	STAT_IOWAIT = 4,
	SCHEDSTAT_DELAY = 7,
	NR_NUMBERS,
};

struct schedstat schedstat_parse(const char *text)
{
	struct schedstat times;
	char *rest;

	times.run_ns = strtoull(text, &rest, 10);
	times.delay_ns = strtoull(rest, &rest, 10);
	times.nr_turns = strtoull(rest, &rest, 10);
	return times;
}

/* Steps to the next line that is about one CPU. */
static bool take_cpu(char **text, unsigned int *ret_cpu, uint64_t numbers[NR_NUMBERS])
{
	while (*text) {
		const char *line = text_after(strsep(text, "\n"), "cpu");
		char *rest;

		if (!line || !text_take_number(&line, ret_cpu) || *ret_cpu >= CPU_SETSIZE)
			continue;
		for (int i = 0; i < NR_NUMBERS; i++, line = rest)
			numbers[i] = strtoull(line, &rest, 10);
		return true;
	}
	return false;
}

int schedstat_read_cpus(int proc_fd, struct cpu_times *ret)
{
	const uint64_t tick_ns = 1000000000 / sysconf(_SC_CLK_TCK);
	AUTO_FREE char *stat = NULL, *schedstat = NULL;
	uint64_t numbers[NR_NUMBERS];
	unsigned int cpu;
	int err = file_read(proc_fd, "stat", &stat, NULL);

	if (err)
		return err;
	CPU_ZERO(&ret->online);
	for (char *rest = stat; take_cpu(&rest, &cpu, numbers);) {
		CPU_SET(cpu, &ret->online);
		ret->idle_ns[cpu] = (numbers[STAT_IDLE] + numbers[STAT_IOWAIT]) * tick_ns;
		ret->delay_ns[cpu] = 0;
	}
	file_read(proc_fd, "schedstat", &schedstat, NULL);
	for (char *rest = schedstat; take_cpu(&rest, &cpu, numbers);)
		ret->delay_ns[cpu] = numbers[SCHEDSTAT_DELAY];
	return 0;
}
