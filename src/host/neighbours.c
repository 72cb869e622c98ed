// SPDX-License-Identifier: GPL-2.0-only
#include "host/neighbours.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/clocks.h"
#include "host/cpuset.h"
#include "host/kernel.h"
#include "host/limits.h"
#include "host/paging.h"
#include "host/schedstat.h"
#include "host/task_stat.h"

/* Of a cgroup whose processes come and go, to learn where they run. */
#define MEMBERS_ASKED 16

struct pass {
	int root_fd;
	const struct snapshot *before;
	struct snapshot *snapshot;
	bool v1;
};

static cpu_set_t read_mask(int fd)
{
	AUTO_FREE char *status = NULL;

	return cpus_parse(file_read(fd, "status", &status, NULL)
				  ? "" : text_value_of(status, "Cpus_allowed_list:") ?: "");
}

/* "/autogroup-5 nice 0". Returns the part from the first blank on, or NULL. */
static const char *read_session(int root_fd, pid_t pid, char *text, size_t size)
{
	AUTO_CLOSE int fd = file_open_dir(root_fd, "proc/%d", pid);

	return file_read_value(fd, "autogroup", text, size) ? NULL : strstr(text, " nice ");
}

/* In the root cgroup, a session counts as one task with a nice value of its own, except within it.
 */
static void read_autogroup(const struct pass *pass, struct snapshot_task *task)
{
	char own[64], others[64];
	const char *nice;
	unsigned int on;

	if (file_read_number(pass->root_fd, "proc/sys/kernel/sched_autogroup_enabled", &on) ||
	    !on || !(nice = read_session(pass->root_fd, task->pid, own, sizeof(own))))
		return;
	array_for_each(vm, pass->snapshot->vms, pass->snapshot->nr_vms)
		if (vm->identity.manager == MANAGER_NONE &&
		    read_session(pass->root_fd, vm->pid, others, sizeof(others)) &&
		    strcmp(own, others) == 0)
			return;
	task->in_autogroup = true;
	task->nice = (int)strtol(nice + strlen(" nice "), NULL, 10);
}

/* A cgroup without the CPU controller leaves its tasks in the scheduler's root group. */
static bool is_at_the_root(int root_fd, const char *path, bool v1)
{
	AUTO_CLOSE int fd = file_open_dir(root_fd, "%s/%.*s", cgroup_mount(v1),
					  (int)strcspn(path + 1, "/"), path + 1);

	return !path[1] || (!v1 && faccessat(fd, "cpu.weight", F_OK, 0));
}

static int describe_task(const struct pass *pass, int fd, struct snapshot_task *task)
{
	const int root_fd = pass->root_fd;
	AUTO_FREE char *cgroups = NULL;
	const char *path;
	bool v1;

	task->cpus = read_mask(fd);
	if (task->kernel || cpuset_of_thread(root_fd, task->pid, task->tid, &task->cpuset))
		task->cpuset = task->cpus;
	path = file_read(fd, "cgroup", &cgroups, NULL) ? NULL : limits_find_path(cgroups, &v1);
	task->cgroup = strdup(path ?: "/");
	if (path && is_at_the_root(root_fd, path, v1))
		read_autogroup(pass, task);
	return task->cgroup ? 0 : -ENOMEM;
}

/* A thread that was not listed before has at most what its process has run since. */
static void rate_task(const struct pass *pass, const struct snapshot_process *process,
		      const struct task_stat *stat, struct snapshot_task *task)
{
	const struct snapshot_task *old =
		ARRAY_FIND_ID(pass->before->tasks, pass->before->nr_tasks, task->tid);
	const double elapsed_ns = pass->snapshot->seconds * 1e9;
	double wait = 0;

	if (elapsed_ns <= 0)
		return;
	if (old && old->start_ticks == task->start_ticks) {
		task->has_moved = task->cpu != old->cpu;
		task->run = (double)excess(task->run_ns, old->run_ns) / elapsed_ns;
		wait = (double)excess(task->delay_ns, old->delay_ns) / elapsed_ns;
	} else {
		task->has_moved = true; /* for all that we know */
		task->run =
			process->run * (double)stat->run_ns / (double)greater(process->run_ns, 1);
		wait = task->run * (double)task->delay_ns / (double)greater(task->run_ns, 1);
	}
	task->run = fmin(task->run, 1);
	task->demand = task->run / fmax(1 - wait, fmax(task->run, 1e-9));
}

static int add_task(const struct pass *pass, int tasks_fd, const struct snapshot_process *process,
		    pid_t tid)
{
	AUTO_CLOSE int fd = file_open_dir(tasks_fd, "%d", tid);
	struct snapshot *snapshot = pass->snapshot;
	struct snapshot_task task = { .tid = tid, .pid = process->pid, .kernel = process->kernel };
	struct task_stat stat;
	char text[96] = "";
	int err = 0;

	if (fd < 0 || task_stat_read(tasks_fd, tid, &stat))
		return 0;
	file_read_value(fd, "schedstat", text, sizeof(text));
	task.run_ns = schedstat_parse(text).run_ns ?: stat.run_ns;
	task.delay_ns = schedstat_parse(text).delay_ns;
	task.start_ticks = stat.start_ticks;
	task.cpu = stat.cpu;
	task.nice = stat.nice;
	task.realtime = stat.realtime;
	text_copy(task.name, sizeof(task.name), stat.name);
	text_copy(task.process, sizeof(task.process), process->name);
	rate_task(pass, process, &stat, &task);
	if (task.run >= BUSY_TASK_CPUS)
		err = describe_task(pass, fd, &task);
	err = err ?: ARRAY_APPEND(snapshot->tasks, snapshot->nr_tasks, task);
	if (err)
		free(task.cgroup);
	return err;
}

static bool works_for_a_vm(const struct snapshot *snapshot, const struct snapshot_process *process)
{
	array_for_each(vm, snapshot->vms, process->kernel ? snapshot->nr_vms : 0)
		if (vm_find_thread(vm, process->pid))
			return true;
	return snapshot_find_vm(snapshot, process->pid);
}

/* At first nobody is known to be idle. */
static int add_tasks(const struct pass *pass, const struct snapshot_process *process)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	unsigned int tid;
	char path[32];
	int err = 0;

	snprintf(path, sizeof(path), "proc/%d/task", process->pid);
	if ((pass->before->taken_ns && process->run < BUSY_TASK_CPUS) ||
	    works_for_a_vm(pass->snapshot, process) || file_list_dir(pass->root_fd, path, &dir))
		return 0;
	while (!err && (entry = readdir(dir)))
		if (text_match_number(entry->d_name, "", "", &tid))
			err = add_task(pass, dirfd(dir), process, (pid_t)tid);
	return err;
}

static uint64_t read_usage_ns(int fd, bool v1)
{
	char text[256] = "";

	file_read_value(fd, v1 ? "cpuacct.usage" : "cpu.stat", text, sizeof(text));
	return v1 ? strtoull(text, NULL, 10) : text_number_of(text, "usage_usec") * USEC;
}

/* What is inside a managed VM's cgroup is known already. Other VMs' threads may lie far apart. */
static int add_group(int fd, uint64_t id, const char *path, void *context)
{
	const struct pass *pass = context;
	struct snapshot *snapshot = pass->snapshot;
	struct snapshot_group group = { .path = strdup(path),
					.usage_ns = read_usage_ns(fd, pass->v1) };

	file_read_number(fd, pass->v1 ? "cpu.shares" : "cpu.weight", &group.weight);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		array_for_each(own, vm->cgroups, vm->nr_cgroups)
			group.is_a_vms |= own->id == id && vm->identity.manager != MANAGER_NONE &&
					  own == vm_home_cgroup(vm);
	if (group.path && !ARRAY_APPEND(snapshot->groups, snapshot->nr_groups, group))
		return group.is_a_vms ? CGROUP_PRUNE : 0;
	free(group.path);
	return -ENOMEM;
}

static void ask_members(const struct pass *pass, struct snapshot_group *group)
{
	AUTO_CLOSE int fd =
		file_open_dir(pass->root_fd, "%s%s", cgroup_mount(pass->v1), group->path);
	char list[MEMBERS_ASKED * 8] = "";
	const char *rest = list;

	file_read_value(fd, "cgroup.procs", list, sizeof(list));
	for (unsigned int pid; text_take_number(&rest, &pid); rest += *rest == '\n') {
		AUTO_CLOSE int pid_fd = file_open_dir(pass->root_fd, "proc/%u", pid);
		const cpu_set_t cpus = read_mask(pid_fd);
		struct task_stat stat;
		char text[1024];

		if (file_read_value(pid_fd, "stat", text, sizeof(text)) ||
		    task_stat_parse(text, &stat))
			continue;
		/* The shell that starts them may have other CPUs than they. */
		if (stat.state == 'R' && !group->nr_runnable++)
			CPU_ZERO(&group->cpus);
		if (stat.state == 'R' || !group->nr_runnable)
			CPU_OR(&group->cpus, &group->cpus, &cpus);
	}
}

/* A little more than it ran, as its threads were read at other moments than their cgroups. */
static void discount_vm(const struct snapshot *snapshot, const struct snapshot_vm *vm)
{
	array_for_each(thread, vm->threads, vm->nr_threads) {
		const struct figure run = thread->figures[FIGURE_RUN];
		struct snapshot_group *group =
			thread->cgroup == NO_CGROUP
				? NULL
				: snapshot_find_group(snapshot, vm->cgroups[thread->cgroup].path);

		if (group)
			group->unseen_run -= run.why_not ? 1 : 1.2 * run.value;
	}
}

static void rate_groups(const struct pass *pass)
{
	const struct snapshot *snapshot = pass->snapshot;

	array_for_each(group, snapshot->groups, snapshot->nr_groups) {
		const struct snapshot_group *old = snapshot_find_group(pass->before, group->path);
		AUTO_FREE char *above =
			strndup(group->path, strrchr(group->path, '/') - group->path);
		struct snapshot_group *parent = above ? snapshot_find_group(snapshot, above) : NULL;
		const double run = (double)excess(group->usage_ns, old ? old->usage_ns : 0) /
				   (snapshot->seconds * 1e9);

		group->unseen_run += run;
		if (parent)
			parent->unseen_run -= run;
	}
	array_for_each(task, snapshot->tasks, snapshot->nr_tasks) {
		struct snapshot_group *group =
			task->cgroup ? snapshot_find_group(snapshot, task->cgroup) : NULL;

		if (group)
			group->unseen_run -= task->run;
	}
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		discount_vm(snapshot, vm);
	array_for_each(group, snapshot->groups, snapshot->nr_groups) {
		if (group->is_a_vms || !group->path[1] || group->unseen_run < 4 * BUSY_TASK_CPUS)
			group->unseen_run = 0;
		else
			ask_members(pass, group);
	}
}

/* libvirt narrows the cpusets inside a VM's scope along with its pins, and widens them too. */
static void read_cpusets(const struct pass *pass, struct snapshot_vm *vm)
{
	const struct snapshot_cgroup *home = vm_home_cgroup(vm);

	array_for_each(thread, vm->threads, vm->nr_threads) {
		int err = -ENOENT;

		if (cpus_contain(&thread->cpus, &pass->snapshot->online))
			err = -EALREADY;
		else if (vm->identity.manager == MANAGER_LIBVIRT && home && thread->pid == vm->pid)
			err = cpuset_of_cgroup(pass->root_fd, home->path, vm->cgroup_v1,
					       &thread->cpuset);
		else if (thread->kind == THREAD_VCPU || thread->demand > 0)
			err = cpuset_of_thread(pass->root_fd, thread->pid, thread->tid,
					       &thread->cpuset);
		if (err)
			thread->cpuset = thread->cpus;
	}
}

int neighbours_survey(const char *root, const struct snapshot *before, struct snapshot *snapshot)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	struct pass pass = { root_fd, before, snapshot, cgroup_is_v1(root) };
	int err = 0;

	snapshot->cgroup_v1 = pass.v1;
	snapshot->has_kvm = faccessat(root_fd, "sys/class/misc/kvm", F_OK, 0) == 0;
	snapshot->kernel_share_by = before->kernel_share_by ?: kernel_share_rule(root);
	array_for_each(process, snapshot->processes, snapshot->nr_processes)
		err = err ?: add_tasks(&pass, process);
	ARRAY_SORT_BY_ID(snapshot->tasks, snapshot->nr_tasks);
	err = err ?: cgroup_walk(root, pass.v1, add_group, &pass);
	snapshot_sort_groups(snapshot);
	if (!err && snapshot->seconds > 0)
		rate_groups(&pass);
	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		read_cpusets(&pass, vm);
		paging_examine(root_fd, vm, snapshot_same_vm(before, vm));
	}
	clocks_read(root_fd, before, snapshot);
	return err;
}
