// SPDX-License-Identifier: GPL-2.0-only
#include "stats/rates.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "stats/attention.h"
#include "stats/demand.h"
#include "stats/held.h"

#define TOO_NEW "it has not been seen twice yet"
#define NO_SCHEDSTAT "this kernel has no schedstat"
#define NO_DAEMON "the daemon is not scheduling this VM"
#define NOT_BY_AFFINITY "the affinity backend neither sees spins nor boosts"
#define NO_SPIN_PROBE "the daemon's probe of spins is not live"
#define NO_KVM "this VM does not use KVM"
#define NO_KVM_COUNTERS "KVM's counters need root and debugfs, without lockdown"
#define NO_VCPU_COUNTERS "this VMM keeps no KVM statistics open for each vCPU"
#define NO_THREADS "vCPU threads are unknown; give QEMU -name debug-threads=on"
#define NO_PAGES "where its pages are cannot be asked from here"
#define PASSED_OVER "the host has too many threads to look often enough"
#define NO_PRESSURE "memory pressure needs the VM in a cgroup of v2, and psi=1"
#define SHARED_PRESSURE "its cgroup stalls on memory, but holds other processes too"
#define NOT_A_VCPU "it is not a vCPU"

/* A second. Any process takes a few, as it maps a file. */
#define LEAST_FAULTS 10

struct pair {
	struct snapshot_vm *vm;
	const struct snapshot_vm *old;
	bool same_scheduler; /* whose counters have not started over */
	bool counts_spins;
};

static double per_ns(uint64_t after, uint64_t before, int64_t elapsed_ns)
{
	return elapsed_ns > 0 ? (double)excess(after, before) / (double)elapsed_ns : 0;
}

static void mark_all(struct figure *figures, const char *why_not)
{
	for (int i = 0; i < NR_FIGURES; i++)
		figures[i] = figure_unavailable(why_not);
}

static void rate_times(struct figure *figures, const struct look *now, const struct look *then)
{
	const int64_t elapsed_ns = now->at_ns - then->at_ns;
	double run = fmin(per_ns(now->run_ns, then->run_ns, elapsed_ns), 1);
	double delay = per_ns(now->delay_ns + now->stalled_ns, then->delay_ns + then->stalled_ns,
			      elapsed_ns);

	figures[FIGURE_RUN] = figure_of(run);
	/* A wait that began before we looked is reported whole as it ends. */
	figures[FIGURE_WAIT] = now->has_times && then->has_times ? figure_of(fmin(delay, 1 - run))
								 : figure_unavailable(NO_SCHEDSTAT);
}

static struct figure rate_polling(const struct pair *pair, struct polling now, struct polling then,
				  size_t nr_vcpus)
{
	const struct snapshot_vm *vm = pair->vm;

	if (vm->emulated)
		return figure_unavailable(NO_KVM);
	if (!now.known || !then.known || !nr_vcpus)
		return figure_unavailable(vm->polling.known ? NO_VCPU_COUNTERS : NO_KVM_COUNTERS);
	return figure_of(fmin(
		per_ns(now.ns, then.ns, vm->sampled_ns - pair->old->sampled_ns) / nr_vcpus, 1));
}

static void rate_vcpu(const struct pair *pair, struct snapshot_thread *thread,
		      const struct snapshot_thread *old)
{
	const struct snapshot_vcpu *now = &pair->vm->vcpus[thread->vcpu];
	const struct snapshot_vcpu *then = &pair->old->vcpus[old->vcpu];
	const int64_t elapsed_ns = thread->look.at_ns - old->look.at_ns;
	const char *uncounted = pair->vm->steered ? NOT_BY_AFFINITY : NO_DAEMON;
	struct figure *figures = thread->figures;

	figures[FIGURE_STACKED] =
		figure_of((double)(thread->look.nr_stacked - old->look.nr_stacked) /
			  (thread->look.nr_looks - old->look.nr_looks));
	figures[FIGURE_POLL] = rate_polling(pair, now->polling, then->polling, 1);
	figures[FIGURE_SPINS] = figures[FIGURE_BOOSTS] =
		figure_unavailable(now->sched ? TOO_NEW : uncounted);
	if (!now->sched || !then->sched || !pair->same_scheduler)
		return;
	figures[FIGURE_BOOSTS] =
		figure_of(1e9 * per_ns(now->sched->boosts, then->sched->boosts, elapsed_ns));
	figures[FIGURE_SPINS] =
		pair->counts_spins
			? figure_of(1e9 * per_ns(now->sched->spins, then->sched->spins, elapsed_ns))
			: figure_unavailable(NO_SPIN_PROBE);
}

static void rate_thread(const struct pair *pair, struct snapshot_thread *thread)
{
	const struct snapshot_thread *old =
		pair->old ? vm_find_thread(pair->old, thread->tid) : NULL;

	mark_all(thread->figures, TOO_NEW);
	if (!old || old->look.start_ticks != thread->look.start_ticks)
		return;
	thread->has_moved = thread->look.cpu != old->look.cpu;
	if (thread->kind != THREAD_VCPU)
		mark_all(thread->figures, NOT_A_VCPU);
	else if (old->kind == THREAD_VCPU)
		rate_vcpu(pair, thread, old);
	rate_times(thread->figures, &thread->look, &old->look);
}

struct tally {
	struct figure sum;
	struct figure mean;
	struct figure worst;
};

/* Over the threads that have the figure. If none has, they give the reason. */
static struct tally tally(const struct snapshot_vm *vm, bool of_vcpus, enum figure_id id)
{
	struct figure missing = figure_unavailable(NO_THREADS);
	double sum = 0, worst = 0;
	unsigned int count = 0;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		const struct figure figure = thread->figures[id];

		if (of_vcpus ? thread->kind != THREAD_VCPU : !vm_thread_is_helper(vm, thread))
			continue;
		if (figure.why_not)
			missing = figure;
		count += !figure.why_not;
		sum += figure.value;
		worst = fmax(worst, figure.value);
	}
	if (!count)
		return (struct tally){ missing, missing, missing };
	return (struct tally){ figure_of(sum), figure_of(sum / count), figure_of(worst) };
}

/* Siblings that wait may be stacked, and one look cannot tell. */
static void doubt_stacking(struct snapshot_vm *vm)
{
	if (vm->nr_vcpus < 2 || tally(vm, true, FIGURE_WAIT).worst.value < ATTENTION_LEAST_WAIT)
		return;
	array_for_each(thread, vm->threads, vm->nr_threads)
		if (thread->kind == THREAD_VCPU)
			thread->figures[FIGURE_STACKED] = figure_unavailable(PASSED_OVER);
}

void rates_summarise(struct snapshot_vm *vm)
{
	vm->figures[FIGURE_RUN] = tally(vm, true, FIGURE_RUN).mean;
	vm->figures[FIGURE_WAIT] = tally(vm, true, FIGURE_WAIT).mean;
	vm->figures[FIGURE_WORST_WAIT] = vm->nr_unknown_vcpus ? figure_unavailable(NO_THREADS)
							      : tally(vm, true, FIGURE_WAIT).worst;
	vm->figures[FIGURE_HELD] = tally(vm, true, FIGURE_HELD).mean;
	vm->figures[FIGURE_STACKED] = tally(vm, true, FIGURE_STACKED).worst;
	vm->figures[FIGURE_SPINS] = tally(vm, true, FIGURE_SPINS).sum;
	vm->figures[FIGURE_BOOSTS] = tally(vm, true, FIGURE_BOOSTS).sum;
	vm->figures[FIGURE_IO_RUN] = tally(vm, false, FIGURE_RUN).sum;
	vm->figures[FIGURE_IO_WAIT] = tally(vm, false, FIGURE_WAIT).worst;
}

/* Of nodes that it uses alike, the one with more of its memory counts first. */
static double presence_on(const struct snapshot_vm *vm, const struct snapshot_node *node)
{
	double presence = 1e-3 * memory_part_on(&vm->memory, bitmap_bit(node->id));

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (!vm_thread_is_helper(vm, thread) && CPU_ISSET(thread->look.cpu, &node->cpus))
			presence += thread->figures[FIGURE_RUN].value + 0.01;
	return presence;
}

/*
 * A VM's own nodes are the fewest that have CPUs for it, of those on which it runs most. For a node
 * without memory, the nearest that have some count too.
 */
static struct figure remote_part(const struct snapshot *snapshot, const struct snapshot_vm *vm)
{
	uint64_t own = 0, near = 0;
	size_t nr_cpus = 0;

	if (snapshot->nr_nodes < 2)
		return figure_of(0);
	if (!vm->memory.pages_in_all)
		return figure_unavailable(NO_PAGES);
	while (nr_cpus < vm->nr_vcpus || count_bits(own) < vm->identity.nr_nodes) {
		const struct snapshot_node *best = NULL;

		array_for_each(node, snapshot->nodes, snapshot->nr_nodes)
			if (!(own & bitmap_bit(node->id)) && CPU_COUNT(&node->cpus) &&
			    (!best || presence_on(vm, node) > presence_on(vm, best)))
				best = node;
		if (!best)
			break;
		own |= bitmap_bit(best->id);
		near |= best->nearest_memory;
		nr_cpus += CPU_COUNT(&best->cpus);
	}
	return figure_of(1 - memory_part_on(&vm->memory, own | near));
}

static double own_faults(const struct snapshot *after, const struct snapshot *before, pid_t pid)
{
	const struct snapshot_process *now =
		ARRAY_FIND_ID(after->processes, after->nr_processes, pid);
	const struct snapshot_process *then =
		ARRAY_FIND_ID(before->processes, before->nr_processes, pid);

	return now && then ? 1e9 * per_ns(now->major_faults, then->major_faults,
					  after->taken_ns - before->taken_ns)
			   : 0;
}

/* In a cgroup that it shares, a VM has a part in the stalls only if it has faults of its own. */
static struct figure rate_memory_stall(const struct pair *pair)
{
	const struct paging *now = &pair->vm->paging;
	double stall;

	if (!now->has_stall)
		return figure_unavailable(NO_PRESSURE);
	if (!pair->old || !pair->old->paging.has_stall ||
	    strcmp(vm_cgroup_path(pair->vm), vm_cgroup_path(pair->old)) != 0)
		return figure_unavailable(TOO_NEW);
	stall = per_ns(now->stall_ns, pair->old->paging.stall_ns,
		       pair->vm->sampled_ns - pair->old->sampled_ns);
	if (now->shares_cgroup && stall >= LEAST_MEMORY_STALL && now->own_faults < LEAST_FAULTS)
		return figure_unavailable(SHARED_PRESSURE);
	return figure_of(fmin(stall, 1));
}

static void rate_processes(struct snapshot *after, const struct snapshot *before)
{
	array_for_each(process, after->processes, after->nr_processes) {
		const struct snapshot_process *old =
			ARRAY_FIND_ID(before->processes, before->nr_processes, process->pid);
		bool same = old && old->start_ticks == process->start_ticks;

		process->run = per_ns(process->run_ns, same ? old->run_ns : 0,
				      before->taken_ns ? after->taken_ns - before->taken_ns : 0);
	}
}

int rates_compute(struct snapshot *after, const struct snapshot *before)
{
	struct pair pair = {
		.same_scheduler = after->daemon.pid == before->daemon.pid &&
				  after->daemon.reloads == before->daemon.reloads,
		.counts_spins = sched_report_probe_is_live(&after->sched, "spin"),
	};
	int err;

	after->seconds = before->taken_ns ? (double)(after->taken_ns - before->taken_ns) / 1e9 : 0;
	rate_processes(after, before);
	array_for_each(vm, after->vms, after->nr_vms) {
		pair.vm = vm;
		pair.old = snapshot_same_vm(before, vm);
		array_for_each(thread, vm->threads, vm->nr_threads)
			rate_thread(&pair, thread);
		if (pair.old && pair.old->passed_over)
			doubt_stacking(vm);
		vm->figures[FIGURE_POLL] =
			pair.old ? rate_polling(&pair, vm->polling, pair.old->polling, vm->nr_vcpus)
				 : figure_unavailable(TOO_NEW);
		vm->paging.own_faults = pair.old ? own_faults(after, before, vm->pid) : 0;
		vm->figures[FIGURE_MEMORY_STALL] = rate_memory_stall(&pair);
	}
	err = held_separate(after, before);
	array_for_each(vm, after->vms, after->nr_vms) {
		rates_summarise(vm);
		vm->figures[FIGURE_REMOTE] = remote_part(after, vm);
	}
	return demand_estimate(after) ?: err;
}
