// SPDX-License-Identifier: GPL-2.0-only
#include "host/together.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#define RING_PAGES 8
#define WAKING_ID_PATH "/sys/kernel/tracing/events/sched/sched_waking/id"
/* TRACE_FLAG_HARDIRQ and TRACE_FLAG_SOFTIRQ. A sibling's timer may fire while a vCPU runs. */
#define NOT_IN_INTERRUPT "!(common_flags & 24)"

enum vcpu_state {
	ASLEEP,
	PREEMPTED,
	RUNNING,
	NR_STATES,
};

struct record {
	struct perf_event_header header;
	int64_t at_ns;
};

struct followed_vcpu {
	struct perf_event_mmap_page *ring;
	pid_t tid;
	enum vcpu_state state;
	double ns_in[NR_STATES];
	double missed_ns; /* of the VM's time together, while it seemed asleep */
};

struct followed_vm {
	pid_t pid;
	struct followed_vcpu *vcpus;
	size_t nr_vcpus, nr_in[NR_STATES];
	int64_t began_ns, at_ns;
	double run_ns, together_ns;
	uint64_t nr_wakeups; /* of one vCPU by another */
	bool misses_wakeups;
	const char *why_not;
};

/* The tracepoint that fires in a vCPU's thread as it wakes a sibling. */
struct waking {
	unsigned int event_id;
	char filter[4096]; /* the most that the kernel takes; empty if there is no such event */
};

static size_t ring_size(void)
{
	return (size_t)(1 + RING_PAGES) * getpagesize();
}

static struct waking waking_of(const struct snapshot_vm *vm)
{
	struct waking waking = { .filter = NOT_IN_INTERRUPT " && (pid < 0" };
	size_t length = strlen(waking.filter);

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		if (length < sizeof(waking.filter))
			length += snprintf(waking.filter + length, sizeof(waking.filter) - length,
					   "||pid==%d", vcpu->tid);
	if (length + sizeof(")") >= sizeof(waking.filter) ||
	    file_read_number(AT_FDCWD, WAKING_ID_PATH, &waking.event_id))
		return (struct waking){ 0 };
	waking.filter[length] = ')';
	return waking;
}

/*
 * A ring gets a thread's switches, and with @waking its wake-ups of siblings too. The mapping keeps
 * the event, so a large host needs no more descriptors.
 */
static struct perf_event_mmap_page *open_ring(pid_t tid, const struct waking *waking)
{
	struct perf_event_attr attr = { .type = waking ? PERF_TYPE_TRACEPOINT : PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = waking ? waking->event_id : PERF_COUNT_SW_DUMMY,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_TIME,
					.sample_id_all = 1,
					.context_switch = 1,
					.use_clockid = 1,
					.clockid = CLOCK_MONOTONIC };
	AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	void *ring;

	if (fd < 0 || (waking && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, waking->filter)))
		return NULL;
	ring = mmap(NULL, ring_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return ring == MAP_FAILED ? NULL : ring;
}

static struct perf_event_mmap_page *open_best_ring(struct followed_vm *vm, pid_t tid,
						   const struct waking *waking)
{
	struct perf_event_mmap_page *ring = waking->filter[0] ? open_ring(tid, waking) : NULL;

	vm->misses_wakeups |= !ring;
	return ring ?: open_ring(tid, NULL);
}

static int follow(struct followed_vm *followed, const struct snapshot_vm *vm)
{
	const struct waking waking = waking_of(vm);

	if (vm->nr_vcpus < 2 || vm->nr_unknown_vcpus)
		followed->why_not =
			vm->nr_vcpus < 2 ? "it has one vCPU" : "some vCPU threads are unknown";
	array_for_each(thread, vm->threads, vm->nr_threads) {
		struct followed_vcpu vcpu = { .tid = thread->tid,
					      .state = thread->look.runnable ? RUNNING : ASLEEP };

		if (thread->kind != THREAD_VCPU || followed->why_not)
			continue;
		if (ARRAY_APPEND(followed->vcpus, followed->nr_vcpus, vcpu))
			return -ENOMEM;
		followed->nr_in[vcpu.state]++;
		followed->vcpus[followed->nr_vcpus - 1].ring =
			open_best_ring(followed, thread->tid, &waking);
		if (!followed->vcpus[followed->nr_vcpus - 1].ring)
			followed->why_not = "following switches needs root and perf events";
	}
	followed->began_ns = followed->at_ns = clock_now_ns();
	return 0;
}

int together_start(struct together *together, const struct snapshot *snapshot)
{
	int err = 0;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		err = err
			      ?: ARRAY_APPEND(together->vms, together->nr_vms,
					      (struct followed_vm){ .pid = vm->pid });
		err = err ?: follow(&together->vms[together->nr_vms - 1], vm);
	}
	return err;
}

/* Records are whole words, so each word lies in one piece. */
static bool peek(const struct perf_event_mmap_page *ring, struct record *ret)
{
	const char *data = (const char *)ring + ring->data_offset;

	if (ring->data_tail == __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE))
		return false;
	memcpy(&ret->header, data + ring->data_tail % ring->data_size, sizeof(ret->header));
	memcpy(&ret->at_ns,
	       data + (ring->data_tail + ret->header.size - sizeof(ret->at_ns)) % ring->data_size,
	       sizeof(ret->at_ns));
	return true;
}

static void advance(struct followed_vm *vm, int64_t to_ns)
{
	const double ns = (double)excess(to_ns, vm->at_ns),
		     run_ns = ns * (double)vm->nr_in[RUNNING];
	const double together_ns = vm->nr_in[PREEMPTED] ? 0 : run_ns;

	vm->run_ns += run_ns;
	vm->together_ns += together_ns;
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		vcpu->ns_in[vcpu->state] += ns;
		vcpu->missed_ns += vcpu->state == ASLEEP ? together_ns : 0;
	}
	vm->at_ns = (int64_t)greater(vm->at_ns, to_ns);
}

static enum vcpu_state state_after(const struct perf_event_header *header)
{
	if (!(header->misc & PERF_RECORD_MISC_SWITCH_OUT))
		return RUNNING;
	return header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? PREEMPTED : ASLEEP;
}

/* Takes the earliest record before @now_ns, if there is one. */
static bool take_next(struct followed_vm *vm, int64_t now_ns)
{
	struct record first = { .at_ns = now_ns }, record;
	struct followed_vcpu *whose = NULL;

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		if (peek(vcpu->ring, &record) && record.at_ns < first.at_ns) {
			first = record;
			whose = vcpu;
		}
	}
	advance(vm, first.at_ns);
	if (!whose)
		return false;
	__atomic_store_n(&whose->ring->data_tail, whose->ring->data_tail + first.header.size,
			 __ATOMIC_RELEASE);
	if (first.header.type == PERF_RECORD_SAMPLE) {
		vm->nr_wakeups++;
		return true;
	}
	if (first.header.type != PERF_RECORD_SWITCH) {
		vm->why_not = "its vCPUs switch too often to be followed";
		return false;
	}
	vm->nr_in[whose->state]--;
	whose->state = state_after(&first.header);
	vm->nr_in[whose->state]++;
	return true;
}

void together_catch_up(struct together *together)
{
	array_for_each(vm, together->vms, together->nr_vms) {
		const int64_t now_ns = clock_now_ns();

		while (!vm->why_not && take_next(vm, now_ns))
			continue;
	}
}

/* A wake-up is no switch. So the waiting that preemption does not explain fell into its sleeps. */
static double woken_part(const struct followed_vcpu *vcpu, const struct snapshot_vm *rated)
{
	const struct snapshot_thread *thread = vm_find_thread(rated, vcpu->tid);
	const double *ns = vcpu->ns_in;
	double waited_ns;

	if (!thread || ns[ASLEEP] <= 0)
		return 0;
	waited_ns = (thread->figures[FIGURE_WAIT].value + thread->figures[FIGURE_HELD].value) *
		    (ns[ASLEEP] + ns[PREEMPTED] + ns[RUNNING]);
	return fmin(fmax(waited_ns - ns[PREEMPTED], 0) / ns[ASLEEP], 1);
}

static const char *why_not_followed(const struct followed_vm *vm)
{
	return vm ? vm->why_not : "it started within a period";
}

struct figure together_figure(const struct together *together, const struct snapshot_vm *rated)
{
	const struct followed_vm *vm = ARRAY_FIND_ID(together->vms, together->nr_vms, rated->pid);
	double part;

	if (why_not_followed(vm))
		return figure_unavailable(why_not_followed(vm));
	if (vm->run_ns <= 0)
		return figure_unavailable("it did not run");
	part = vm->together_ns / vm->run_ns;
	array_for_each(vcpu, vm->vcpus, part > 0 ? vm->nr_vcpus : 0)
		part *= 1 - woken_part(vcpu, rated) * vcpu->missed_ns / vm->together_ns;
	return figure_of(part);
}

struct figure together_wakeups(const struct together *together, const struct snapshot_vm *rated)
{
	const struct followed_vm *vm = ARRAY_FIND_ID(together->vms, together->nr_vms, rated->pid);

	if (why_not_followed(vm))
		return figure_unavailable(why_not_followed(vm));
	if (vm->misses_wakeups)
		return figure_unavailable("seeing who wakes a vCPU needs tracefs");
	return figure_of(1e9 * (double)vm->nr_wakeups /
			 (double)greater(vm->at_ns - vm->began_ns, 1));
}

void together_free(struct together *together)
{
	array_for_each(vm, together->vms, together->nr_vms) {
		array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
			if (vcpu->ring)
				munmap(vcpu->ring, ring_size());
		free(vm->vcpus);
	}
	free(together->vms);
}
