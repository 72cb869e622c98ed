// SPDX-License-Identifier: GPL-2.0-only
#include "host/looks.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "host/schedstat.h"
#include "host/task_stat.h"
#include "stats/company.h"
#include "stats/demand.h"

static void read_times(int task_fd, pid_t tid, struct look *look)
{
	char path[32], text[96];
	struct schedstat times;

	snprintf(path, sizeof(path), "%d/schedstat", tid);
	/* Older kernels give zeroes unless schedstats or delay accounting is on. */
	if (file_read_value(task_fd, path, text, sizeof(text)) || strcmp(text, "0 0 0") == 0)
		return;
	times = schedstat_parse(text);
	look->has_times = true;
	look->run_ns = times.run_ns;
	look->delay_ns = times.delay_ns;
	look->nr_turns = times.nr_turns;
}

/* On a CPU without a tick, a running thread's times stand still too. But it has not yet left. */
static bool has_left_its_cpu(int task_fd, pid_t tid, const struct look *look)
{
	AUTO_FREE char *status = NULL;
	char path[32];

	snprintf(path, sizeof(path), "%d/status", tid);
	return file_read(task_fd, path, &status, NULL) == 0 &&
	       text_number_of(status, "voluntary_ctxt_switches:") +
			       text_number_of(status, "nonvoluntary_ctxt_switches:") >=
		       look->nr_turns;
}

static bool is_stalled(const struct look *now, const struct look *then)
{
	return now->runnable && then->runnable && now->has_times && now->run_ns == then->run_ns &&
	       now->delay_ns == then->delay_ns && now->nr_turns == then->nr_turns;
}

/* Moves thread->latest on. Returns false if the thread has exited. */
static bool look_at(int task_fd, struct snapshot_thread *thread, bool always_times)
{
	struct look then = thread->latest, now;
	struct task_stat stat;

	thread->latest.runnable = false;
	if (task_stat_read(task_fd, thread->tid, &stat))
		return false;
	if (then.start_ticks != stat.start_ticks)
		then = (struct look){ 0 };
	now = (struct look){
		.at_ns = clock_now_ns(),
		.start_ticks = stat.start_ticks,
		.run_ns = stat.run_ns,
		.nr_looks = then.nr_looks + 1,
		.nr_stacked = then.nr_stacked,
		.cpu = stat.cpu,
		.nice = stat.nice,
		.rhythm = then.rhythm,
		.company = then.company,
		.runnable = stat.state == 'R',
		.realtime = stat.realtime,
	};
	if (always_times || now.runnable || thread->kind == THREAD_VCPU)
		read_times(task_fd, thread->tid, &now);
	if (now.has_times && !now.runnable)
		demand_note_rest(&now);
	if (is_stalled(&now, &then) && has_left_its_cpu(task_fd, thread->tid, &now))
		now.stalled_ns = then.stalled_ns + now.at_ns - then.at_ns;
	thread->latest = now;
	return true;
}

static bool is_runnable_vcpu(const struct snapshot_thread *thread)
{
	return thread->kind == THREAD_VCPU && thread->latest.runnable;
}

/* A sleeping thread's last CPU proves nothing. */
static void count_stacking(struct snapshot_vm *vm)
{
	cpu_set_t taken = { 0 }, shared = { 0 };

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (is_runnable_vcpu(thread))
			CPU_SET(thread->latest.cpu,
				CPU_ISSET(thread->latest.cpu, &taken) ? &shared : &taken);
	array_for_each(thread, vm->threads, vm->nr_threads)
		if (is_runnable_vcpu(thread) && CPU_ISSET(thread->latest.cpu, &shared))
			thread->latest.nr_stacked++;
}

/* A kernel thread is a process of its own. */
static int dir_of(const struct snapshot_vm *vm, const struct snapshot_thread *thread, int task_fd,
		  int proc_fd)
{
	return thread->pid == vm->pid ? task_fd : proc_fd;
}

void looks_take(int proc_fd, struct snapshot_vm *vm, const struct snapshot_vm *old)
{
	AUTO_CLOSE int task_fd = file_open_dir(proc_fd, "%d/task", vm->pid);
	size_t nr_alive = 0;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		const struct snapshot_thread *earlier =
			old ? vm_find_thread(old, thread->tid) : NULL;

		thread->latest = earlier ? earlier->latest : (struct look){ 0 };
		if (look_at(dir_of(vm, thread, task_fd, proc_fd), thread, true))
			vm->threads[nr_alive++] = *thread;
	}
	vm->nr_threads = nr_alive;
	count_stacking(vm);
	company_note(vm);
	array_for_each(thread, vm->threads, vm->nr_threads)
		thread->look = thread->latest;
}

void looks_glance(int proc_fd, struct snapshot_vm *vm)
{
	AUTO_CLOSE int task_fd = file_open_dir(proc_fd, "%d/task", vm->pid);

	array_for_each(thread, vm->threads, vm->nr_threads)
		look_at(dir_of(vm, thread, task_fd, proc_fd), thread, false);
	count_stacking(vm);
	company_note(vm);
}
