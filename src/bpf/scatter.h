/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts where each VM's runnable vCPUs are, and finds a task the best busy CPU to queue on. */
#pragma once

#include "bpf/guest.h"
#include "bpf/home.h"
#include "bpf/queue.h"

INLINE __u64 *seat_counter(struct vm *vm, __u32 cpu)
{
	return &vm->seats.words[bounded(seat_word(cpu), SEAT_WORDS)];
}

/* Moves a task's seat to a CPU, or to NO_CPU. */
SUBPROG int seat_take(struct task *t __arg_nonnull, __u32 cpu)
{
	struct vm *vm = t->seat != cpu ? vm_of_vcpu(t) : NULL;

	if (vm && t->seat != NO_CPU)
		__sync_fetch_and_add(seat_counter(vm, t->seat), -seat_unit(t->seat));
	if (vm && cpu != NO_CPU)
		__sync_fetch_and_add(seat_counter(vm, cpu), seat_unit(cpu));
	t->seat = cpu;
	return 0;
}

INLINE struct vm *scattered_vm(const struct task *t)
{
	return enabled(t, MECHANISM_SCATTER) ? vm_of_vcpu(t) : NULL;
}

INLINE __u32 siblings_on(struct vm *vm, const struct task *t, __u32 cpu)
{
	return vm ? excess(seats_in_word(*seat_counter(vm, cpu), cpu), t->seat == cpu) : 0;
}

/* For a CPU that is not idle: a real-time task has it, or in a guest, the host does. */
SUBPROG bool is_taken(__u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	return (c && !c->current.claim.tid && excess(now, c->settled_at) > TURN_NS) ||
	       prospect_of(cpu, now) == PROSPECT_BLOCKED;
}

struct search {
	struct spot best;
	__u32 cpu;
	__u32 nr_usable;
};

/* Returns true once the search may end. */
SUBPROG bool search_try(struct search *search __arg_nonnull, const struct task *t __arg_nonnull,
			__u32 cpu, __u64 now)
{
	struct spot spot = { .nr_siblings = siblings_on(scattered_vm(t), t, cpu) };
	bool first = search->cpu == NO_CPU;
	struct cpu *c = cpu_of(cpu);

	if (!c || (!first && !search->best.taken && spot.nr_siblings > search->best.nr_siblings))
		return false;
	spot.taken = is_taken(cpu, now);
	spot.at_once = beats_current(&t->self, c, now);
	spot.nr_waiting = nr_waiting_on(cpu);
	search->nr_usable += spot_is_usable(&spot);
	if (first || spot_is_better(&spot, &search->best)) {
		search->best = spot;
		search->cpu = cpu;
	}
	return spot_ends_search(&search->best, search->nr_usable);
}

/* Where a waking task begins to look. In a guest, the waker's CPU is sure to be running. */
INLINE __u32 search_origin(struct task_struct *p, const struct task *t, __u32 prev, __u64 now)
{
	__u32 origin = prev;

	if (prospect_of(prev, now) == PROSPECT_BLOCKED)
		origin = bpf_get_smp_processor_id();
	else if (is_away(t, prev))
		origin = home_cpu(t);
	return bpf_cpumask_test_cpu(origin, p->cpus_ptr) ? origin : prev;
}

/* For when no CPU that the task may use is idle. */
INLINE __u32 place_among_busy(struct task_struct *p, const struct task *t, __u32 from, __u64 now)
{
	struct search search = { .cpu = NO_CPU };
	__u32 n;

	bpf_for(n, 0, settings.nr_cpus) {
		__u32 cpu = nearby_cpu(from, n);

		if (bpf_cpumask_test_cpu(cpu, p->cpus_ptr) && search_try(&search, t, cpu, now))
			break;
	}
	return search.cpu == NO_CPU ? from : search.cpu;
}

/* Sends a vCPU that waits among siblings to a CPU with fewer of them. */
INLINE bool unstack(struct task_struct *p, const struct task *t, __u32 cpu, __u64 now)
{
	struct vm *vm = scattered_vm(t);
	__u32 nr_siblings = siblings_on(vm, t, cpu), better;

	if (!nr_siblings)
		return false;
	better = place_among_busy(p, t, cpu, now);
	if (siblings_on(vm, t, better) >= nr_siblings)
		return false;
	invite(t, cpu, better);
	return true;
}
