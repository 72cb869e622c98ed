// SPDX-License-Identifier: GPL-2.0-only
#include "fake_kernel.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"

struct fake_kernel fake_kernel;

static void apply(struct fake_thread *thread)
{
	CPU_AND(&thread->mask, &thread->asked, &thread->cpuset);
	if (!CPU_COUNT(&thread->mask))
		thread->mask = thread->cpuset;
	while (!CPU_ISSET(thread->cpu, &thread->mask))
		thread->cpu = (thread->cpu + CPU_SETSIZE - 1) % CPU_SETSIZE;
}

int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
	errno = ESRCH;
	if (!fake_kernel.threads[pid].pid)
		return -1;
	*cpuset = fake_kernel.threads[pid].mask;
	return 0;
}

int sched_setaffinity(pid_t pid, size_t cpusetsize, const cpu_set_t *cpuset)
{
	struct fake_thread *thread = &fake_kernel.threads[pid];

	if (fake_kernel.before_change)
		fake_kernel.before_change(pid, cpuset);
	errno = !thread->pid ? ESRCH : fake_kernel.refusal;
	if (!errno && !cpus_intersect(cpuset, &thread->cpuset))
		errno = EINVAL;
	if (errno)
		return -1;
	thread->asked = *cpuset;
	apply(thread);
	return 0;
}

int fake_kernel_setup(void **state)
{
	if (fixture_setup(state))
		return -1;
	memset(&fake_kernel, 0, sizeof(fake_kernel));
	fixture_write("this-boot\n", "proc/sys/kernel/random/boot_id");
	fixture_write("", "state/lock");
	for (int cpu = 0; cpu < 4; cpu++)
		fixture_write("1\n", "sys/devices/system/cpu/cpu%d/online", cpu);
	return 0;
}

const char *fake_state_dir(void)
{
	static char path[100];

	snprintf(path, sizeof(path), "%s/state", fixture_root());
	return path;
}

static const char *cgroup_of(int pid)
{
	static char path[32];

	snprintf(path, sizeof(path), "/vm%d", pid);
	return path;
}

void fake_vm(int pid, int nr_vcpus, const char *cpuset)
{
	fixture_vm(pid, "vmm", nr_vcpus, cgroup_of(pid));
	for (int tid = pid; tid <= pid + nr_vcpus; tid++) {
		fake_kernel.threads[tid].pid = pid;
		memset(&fake_kernel.threads[tid].asked, 0xff, sizeof(cpu_set_t));
	}
	fake_cpuset(pid, cpuset);
}

void fake_spawn(int parent, int tid)
{
	const int pid = fake_kernel.threads[parent].pid;

	fake_kernel.threads[tid] = fake_kernel.threads[parent];
	THREAD(pid, .tid = tid, .cgroup = cgroup_of(pid), .started = INT_MAX);
}

void fake_cpuset(int pid, const char *list)
{
	fixture_write(list, "sys/fs/cgroup/vm%d/cpuset.cpus.effective", pid);
	array_for_each(thread, fake_kernel.threads, ARRAY_SIZE(fake_kernel.threads)) {
		if (thread->pid != pid)
			continue;
		thread->cpuset = cpus_parse(list);
		if (fake_kernel.forgets)
			memset(&thread->asked, 0xff, sizeof(cpu_set_t));
		apply(thread);
	}
}

void fake_pin(int tid, const char *list)
{
	fake_kernel.threads[tid].asked = cpus_parse(list);
	apply(&fake_kernel.threads[tid]);
}

const char *fake_mask(int tid)
{
	static struct cpus_text list;

	list = cpus_format(&fake_kernel.threads[tid].mask);
	return list.text;
}
