// SPDX-License-Identifier: GPL-2.0-only
#include "host/governors.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "host/kernel.h"

struct governors governors_read(const char *root)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/sys/devices/system/cpu", root);
	const cpu_set_t online = kernel_online_cpus(root);
	struct governors found = { "" };

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		const size_t length = strlen(found.text);
		char path[64], name[32];

		snprintf(path, sizeof(path), "cpu%d/cpufreq/scaling_governor", cpu);
		if (CPU_ISSET(cpu, &online) && !file_read_value(fd, path, name, sizeof(name)) &&
		    !strstr(found.text, name))
			snprintf(found.text + length, sizeof(found.text) - length, "%s%s",
				 length ? " " : "", name);
	}
	return found;
}
