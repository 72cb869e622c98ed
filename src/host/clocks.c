// SPDX-License-Identifier: GPL-2.0-only
#include "host/clocks.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"

/* A ceiling this near to the clock is what the clock has run into. */
#define NEAR_CEILING 1.1

static unsigned int number_in(int fd, const char *name)
{
	unsigned int number;

	return file_read_number(fd, name, &number) ? 0 : number;
}

/* The drivers that choose the clock themselves have a "powersave" that reaches full speed. */
static bool governor_is_fixed(int fd, const char *governor)
{
	char driver[32] = "";

	if (strcmp(governor, "powersave") != 0)
		return strcmp(governor, "userspace") == 0;
	file_read_value(fd, "scaling_driver", driver, sizeof(driver));
	return strcmp(driver, "intel_pstate") != 0 && !strstr(driver, "epp");
}

static enum clock_hold find_hold(int fd, const struct cpu_clock *clock)
{
	const unsigned int maximum = number_in(fd, "scaling_max_freq");
	const unsigned int firmware = number_in(fd, "bios_limit");

	if (!maximum || maximum >= clock->top_khz || maximum > NEAR_CEILING * clock->recent_khz)
		return governor_is_fixed(fd, clock->governor) ? CLOCK_BY_GOVERNOR : CLOCK_FREE;
	return firmware && firmware <= maximum ? CLOCK_BY_FIRMWARE : CLOCK_BY_MAXIMUM;
}

void clocks_read(int root_fd, const struct snapshot *before, struct snapshot *snapshot)
{
	array_for_each(cpu, snapshot->cpus, snapshot->nr_cpus) {
		AUTO_CLOSE int fd =
			file_open_dir(root_fd, "sys/devices/system/cpu/cpu%d/cpufreq", cpu->id);
		const struct snapshot_cpu *old =
			ARRAY_FIND_ID(before->cpus, before->nr_cpus, cpu->id);
		struct cpu_clock *clock = &cpu->clock;

		clock->top_khz = fd < 0 ? 0 : number_in(fd, "cpuinfo_max_freq");
		if (!clock->top_khz)
			continue;
		clock->khz = number_in(fd, "scaling_cur_freq");
		clock->recent_khz = greater(clock->khz, old ? old->clock.khz : 0);
		/* ACPI gives megahertz. */
		clock->base_khz = number_in(fd, "base_frequency")
					  ?: 1000 * number_in(fd, "../acpi_cppc/nominal_freq");
		file_read_value(fd, "scaling_governor", clock->governor, sizeof(clock->governor));
		clock->hold = find_hold(fd, clock);
	}
}
