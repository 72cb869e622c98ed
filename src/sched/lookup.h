/* SPDX-License-Identifier: GPL-2.0-only */
/* Short names for what every part of the core asks. */
#pragma once

#include "env.h"

#define LAYOUT (settings.layout)

INLINE const volatile struct place *place_of(__u32 cpu)
{
	return &LAYOUT.places[bounded(cpu, MAX_CPUS)];
}

INLINE __u32 domain_of(__u32 cpu)
{
	return LAYOUT.nr_domains > 1 ? place_of(cpu)->domain : 0;
}

INLINE __u64 index_bit(__u32 cpu)
{
	return place_of(cpu)->bit;
}

INLINE const volatile struct extent *extent_of(__u32 domain)
{
	return &LAYOUT.domains[bounded(domain, MAX_DOMAINS)];
}

INLINE __u32 cpu_at(__u32 domain, __u32 index)
{
	return extent_of(domain)->cpu_at[bounded(index, DOMAIN_CPUS)];
}

INLINE bool may_run_on(const struct task *t, __u32 cpu)
{
	return t->facts.stuck ? cpu == t->place.cpu
			      : t->facts.cpus.words[bounded(cpu / 64, CPU_WORDS)] & bitmap_bit(cpu);
}

INLINE __u64 all_of(__u32 domain)
{
	return ~0ULL >> bounded(DOMAIN_CPUS - extent_of(domain)->size, DOMAIN_CPUS);
}

SUBPROG __u64 allowed_in(const struct task *t NONNULL, __u32 domain)
{
	__u64 allowed = 0;
	__u32 index;

	if (t->place.whole_domains & bitmap_bit(domain))
		return all_of(domain);
	for_range(index, 0, extent_of(domain)->size) {
		__u32 cpu = cpu_at(domain, index);

		allowed |= (t->facts.cpus.words[bounded(cpu / 64, CPU_WORDS)] >> cpu % 64 & 1)
			   << index % 64;
	}
	return allowed;
}

INLINE __u32 nr_cpu_words(void)
{
	return (LAYOUT.nr_cpu_ids + 63) / 64;
}

/* Of a set of domains that is not empty, the one at the least distance from @from. */
INLINE __u32 nearest_domain(__u64 domains, __u32 from)
{
	const volatile __u64 *rings = extent_of(from)->rings;

	if (LAYOUT.nr_domains == 1 || domains & bitmap_bit(from))
		return from;
	return next_bit(domains & rings[0] ?: domains & rings[1] ?: domains & rings[2] ?: domains,
			from);
}

/* The same for a set of CPUs in the domain of @cpu. Returns an index, from @start on. */
INLINE __u32 nearest_index(__u64 cpus, __u32 cpu, __u32 start)
{
	return next_bit(cpus & place_of(cpu)->core ?: cpus & place_of(cpu)->cache ?: cpus, start);
}

INLINE enum distance distance_between(__u32 cpu, __u32 other)
{
	if (!(extent_of(domain_of(cpu))->rings[0] & bitmap_bit(domain_of(other))))
		return DISTANCE_NODE;
	if (place_of(cpu)->first_of_cache != place_of(other)->first_of_cache)
		return DISTANCE_CACHE;
	return place_of(cpu)->core & index_bit(other) ? DISTANCE_THREAD : DISTANCE_CORE;
}

/* Writes a shared set only if it lacks some of @bits, so that its line stays in every cache. */
INLINE void ensure_bits(__u64 *set, __u64 bits)
{
	if (bits & ~*set)
		env_or(set, bits);
}

/* Takes @bits out of such a set again if @reason has become 0, without losing a race to set them.
 */
INLINE void retract_bits(__u64 *set, __u64 bits, const volatile __u64 *reason)
{
	if (*reason || !(*set & bits))
		return;
	env_and(set, ~bits);
	if (*reason)
		env_or(set, bits);
}

INLINE struct idle_set *idle_set_of(__u32 cpu)
{
	return env_idle_set(place_of(cpu)->first_of_cache);
}

INLINE bool is_idle(__u32 cpu)
{
	return idle_set_of(cpu)->threads & index_bit(cpu);
}

/* Whether a task has lately waited that may use this CPU. Otherwise its time is free. */
INLINE bool is_contended(__u32 cpu)
{
	return env_domain(domain_of(cpu))->contended & index_bit(cpu);
}

INLINE bool can_move(const struct task *t)
{
	return !t->facts.stuck && (has_several(t->place.allowed) || has_several(t->place.domains));
}

INLINE bool enabled(const struct task *t, enum mechanism mechanism)
{
	return settings.mechanisms & t->facts.mechanisms & MECHANISM_BIT(mechanism);
}

INLINE struct vm *vm_of(const struct task *t)
{
	struct vm *vm = t->facts.vm ? env_vm(t->facts.vm) : NULL;

	return vm && vm->born_at == t->facts.vm_born_at ? vm : NULL;
}

/* NULL for the other threads of a VM too. */
INLINE struct vm *vm_of_vcpu(const struct task *t)
{
	return t->facts.is_vcpu ? vm_of(t) : NULL;
}

INLINE struct part *part_of(struct vm *vm, __u32 domain)
{
	return &vm->parts[bounded(domain, MAX_DOMAINS)];
}

INLINE __u64 *may_wait_word(struct vm *vm, __u32 vcpu_id)
{
	return &vm->may_wait[bounded(vcpu_id / 64, BITMAP_WORDS(MAX_VCPU_IDS))];
}

/* The VM with which a task is planned, or 0. */
INLINE __u64 gang_of(const struct task *t)
{
	return t->facts.is_vcpu && enabled(t, MECHANISM_COSCHED) ? t->facts.vm : 0;
}

/* The same for a vCPU that is to keep away from its siblings. */
INLINE __u64 scattered_vm(const struct task *t)
{
	return t->facts.is_vcpu && enabled(t, MECHANISM_SCATTER) ? t->facts.vm : 0;
}

/* Tells a task's VM, or else its cgroup, from others. It is not 0, and a collision does no harm. */
INLINE __u32 kin_of(const struct task *t)
{
	return t->facts.vm ? (__u32)t->facts.vm_born_at | 1U << 31 : t->facts.group + 1;
}

#define HASH_RANGE 1024

/* Fibonacci hashing, since keys are addresses whose low bits say little. */
INLINE __u32 hash_of(__u64 key)
{
	return key * 0x9e3779b97f4a7c15ULL / (~0ULL / HASH_RANGE + 1);
}

/* In a Bloom filter of VMs. A collision only keeps two strangers apart as well. */
INLINE __u64 scatter_bit(const struct task *t)
{
	return scattered_vm(t) ? bitmap_bit(hash_of(t->facts.vm)) : 0;
}

/* Each CPU has a run queue, and each domain one for throttled tasks and one for spare ones. */
INLINE __u64 throttled_queue(__u32 domain)
{
	return MAX_CPUS + domain;
}

INLINE __u64 spare_queue(__u32 domain)
{
	return MAX_CPUS + MAX_DOMAINS + domain;
}

/* Each domain has a timer for its plans, which has its number, and one for its spare queue. */
INLINE __u32 spare_timer(__u32 domain)
{
	return MAX_DOMAINS + domain;
}

/* Makes a CPU choose if it has no ordinary task. */
INLINE void wake_cpu(__u32 cpu)
{
	if (env_host()->has_spare && !env_cpu(cpu)->shown.tid)
		env_preempt(cpu);
	else
		env_wake(cpu);
}

INLINE void contend_for(struct domain *d, __u64 cpus, __u64 now)
{
	if (cpus && !d->contended)
		d->contended_at = now;
	ensure_bits(&d->contended, cpus);
}
