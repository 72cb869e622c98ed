/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds idle CPUs. None may stay idle while a task that may run there waits. */
#pragma once

#include "sched/lookup.h"

enum scope {
	IN_DOMAIN,
	IN_NODE,
	IN_HOST,
};

/* Which idle CPUs will do. */
struct wish {
	__u32 domain;
	__u32 near; /* the search starts here, so that tasks do not all meet on the lowest */
	enum scope scope;
	enum prospect prospect; /* the worst */
	bool whole_core;
	bool claim; /* a CPU that is claimed must then be given a task, or woken */
};

/* In a guest, what the host says of a CPU. Elsewhere, and without a heartbeat, all are alike. */
SUBPROG enum prospect hinted_prospect(__u32 cpu, __u64 now)
{
	struct hint_reader *reader = env_hint_reader();
	const struct hint_page *page = env_hint_page(reader->pid);
	const struct hint_key key = reader->keys[bounded(cpu, MAX_CPUS)];

	if (!page || !hint_is_live(page, &reader->pulse, now))
		return PROSPECT_CLEAR;
	return hint_prospect(hint_state_in(page->slots[bounded(key.slot, HINT_SLOTS)], key.id));
}

INLINE enum prospect prospect_of(__u32 cpu, __u64 now)
{
	return settings.hint_role == HINT_READER ? hinted_prospect(cpu, now) : PROSPECT_CLEAR;
}

INLINE __u32 nr_cpu_words(void)
{
	return (LAYOUT.nr_cpu_ids + 63) / 64;
}

INLINE bool is_idle(__u32 cpu, bool whole_core)
{
	return env_idle_cpus(cpu / 64, whole_core) & bitmap_bit(cpu);
}

SUBPROG bool has_idle_cpu(const struct task *t NONNULL)
{
	for (__u32 word = 0; word < nr_cpu_words() && word < CPU_WORDS; word++)
		if (env_idle_cpus(word, false) & t->cpus.words[word])
			return true;
	return false;
}

SUBPROG __u32 find_in_word(const struct wish *wish NONNULL, __u32 word, __u64 cpus, __u64 now)
{
	__u32 n;

	for_range(n, 0, 64) {
		__u32 cpu;

		if (!cpus)
			break;
		cpu = 64 * word + next_bit(cpus, wish->near);
		if (prospect_of(cpu, now) <= wish->prospect &&
		    (!wish->claim || env_claim_idle(cpu)))
			return cpu;
		cpus &= ~bitmap_bit(cpu);
	}
	return NO_CPU;
}

SUBPROG __u32 find_idle(const struct task *t NONNULL, const struct wish *wish NONNULL, __u64 now)
{
	const volatile struct extent *extent = extent_of(wish->domain);
	__u32 n;

	for_range(n, 0, nr_cpu_words()) {
		const __u32 word = bounded((wish->near / 64 + n) % nr_cpu_words(), CPU_WORDS);
		__u64 cpus = t->cpus.words[word];
		__u32 cpu;

		if (wish->scope != IN_HOST)
			cpus &= wish->scope == IN_NODE ? extent->node_cpus.words[word]
						       : extent->cpus.words[word];
		cpus &= cpus ? env_idle_cpus(word, wish->whole_core) : 0;
		cpu = cpus ? find_in_word(wish, word, cpus, now) : NO_CPU;
		if (cpu != NO_CPU)
			return cpu;
	}
	return NO_CPU;
}

/* A domain beside its VM's memory, if @cpu is on another node; else NO_DOMAIN. */
INLINE __u32 memory_elsewhere(const struct task *t, __u32 cpu)
{
	const struct vm *vm = LAYOUT.has_nodes ? vm_of(t) : NULL;

	return vm && vm->memory &&
			       extent_of(vm->memory - 1)->node != extent_of(domain_of(cpu))->node
		       ? vm->memory - 1U
		       : NO_DOMAIN;
}

/*
 * A whole core beside its memory, the nearest whole core, or the nearest thread: sharing a core
 * costs more than distant memory does. In a guest, one whose prospect is no worse than @prospect.
 */
SUBPROG __u32 claim_idle(const struct task *t NONNULL, __u32 near, enum prospect prospect,
			 __u64 now)
{
	struct wish wish = { NO_DOMAIN, near, IN_NODE, prospect, true, true };
	__u32 cpu, step;

	if (t->stuck || !has_idle_cpu(t))
		return NO_CPU;
	wish.domain = memory_elsewhere(t, near);
	cpu = wish.domain == NO_DOMAIN ? NO_CPU : find_idle(t, &wish, now);
	wish.domain = domain_of(near);
	for_range(step, 0, 2 * (IN_HOST + 1)) {
		if (cpu != NO_CPU)
			break;
		wish.whole_core = step <= IN_HOST;
		wish.scope = step % (IN_HOST + 1);
		cpu = find_idle(t, &wish, now);
	}
	return cpu;
}

/* Whether a running task would be better off on a CPU that is idle now. */
SUBPROG bool has_better_cpu(const struct task *t NONNULL, __u64 now)
{
	const __u32 first = LAYOUT.places[bounded(t->cpu, MAX_CPUS)].first_thread;
	struct wish wish = {
		memory_elsewhere(t, t->cpu), t->cpu, IN_NODE, PROSPECT_CLEAR, true, false
	};

	if (prospect_of(t->cpu, now) != PROSPECT_CLEAR) {
		wish.scope = IN_HOST;
		wish.whole_core = false;
	} else if (first != t->cpu && env_cpu(first)->tid) {
		wish.scope = IN_HOST; /* Of two busy threads of a core, only the second goes. */
	} else if (wish.domain == NO_DOMAIN) {
		return false;
	}
	return !t->stuck && find_idle(t, &wish, now) != NO_CPU;
}

/* A real-time task has it, or in a guest, the host does. */
INLINE bool is_taken(__u32 cpu, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);

	return (!c->tid && !is_idle(cpu, false)) || prospect_of(cpu, now) == PROSPECT_BLOCKED;
}
