// SPDX-License-Identifier: GPL-2.0-only
#include "host/pauses.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "stats/rates.h"

#define EVENT_ID_PATH "/sys/kernel/tracing/events/kvm/kvm_exit/id"
/* Intel's EXIT_REASON_PAUSE_INSTRUCTION, and AMD's SVM_EXIT_PAUSE. */
#define PAUSE_FILTER "(isa == 1 && exit_reason == 40) || (isa == 2 && exit_reason == 119)"

#define NO_PERF "counting pause exits needs the daemon, or root and tracefs on x86"
#define TOO_MANY "without the daemon, pause exits are counted for 512 vCPUs at most"

static int open_counter(unsigned int event_id, pid_t tid)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
		.config = event_id,
		.disabled = 1,
	};
	AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, PAUSE_FILTER) ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;
	return TAKE_FD(fd);
}

static void start_on_vm(struct pauses *pauses, unsigned int event_id, const struct snapshot_vm *vm,
			bool runnable)
{
	array_for_each(thread, vm->threads, vm->nr_threads) {
		typeof(&pauses->counters[0]) counter = &pauses->counters[pauses->nr_counters];

		if (thread->kind != THREAD_VCPU || thread->look.runnable != runnable)
			continue;
		if (pauses->nr_counters == PAUSES_MAX_VCPUS) {
			pauses->why_not = TOO_MANY;
			return;
		}
		counter->pid = vm->pid;
		counter->tid = thread->tid;
		counter->fd = open_counter(event_id, thread->tid);
		counter->since_ns = clock_now_ns();
		pauses->nr_counters += counter->fd >= 0;
	}
}

void pauses_start(struct pauses *pauses, const char *root, const struct snapshot *snapshot)
{
	const bool probed = sched_report_probe_is_live(&snapshot->sched, "spin");
	unsigned int event_id;

	pauses->nr_counters = 0;
	pauses->why_not = NO_PERF;
	/* Below another root, the pids may mean other processes to us. */
	if (strcmp(root, "/") != 0 || file_read_number(AT_FDCWD, EVENT_ID_PATH, &event_id))
		return;
	for (int runnable = 1; runnable >= 0; runnable--)
		array_for_each(vm, snapshot->vms, snapshot->nr_vms)
			if (!vm->emulated && !(vm->sched && probed))
				start_on_vm(pauses, event_id, vm, runnable);
}

void pauses_finish(struct pauses *pauses, struct snapshot *snapshot)
{
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		array_for_each(thread, vm->threads, vm->nr_threads)
			if (thread->kind == THREAD_VCPU && thread->figures[FIGURE_SPINS].why_not)
				thread->figures[FIGURE_SPINS].why_not = pauses->why_not;

	array_for_each(counter, pauses->counters, pauses->nr_counters) {
		const struct snapshot_vm *vm = snapshot_find_vm(snapshot, counter->pid);
		struct snapshot_thread *thread = vm ? vm_find_thread(vm, counter->tid) : NULL;
		double seconds = (double)(clock_now_ns() - counter->since_ns) / 1e9;
		uint64_t count;

		if (thread && read(counter->fd, &count, sizeof(count)) == sizeof(count))
			thread->figures[FIGURE_SPINS] = figure_of((double)count / seconds);
		close(counter->fd);
	}
	pauses->nr_counters = 0;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		rates_summarise(vm);
}
