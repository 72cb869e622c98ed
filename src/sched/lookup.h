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

SUBPROG __u64 allowed_in(const struct task *t NONNULL, __u32 domain)
{
	__u64 allowed = 0;
	__u32 index;

	if (t->place.whole_domains & bitmap_bit(domain))
		return ~0ULL >> bounded(DOMAIN_CPUS - extent_of(domain)->size, DOMAIN_CPUS);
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

/* Of a set of domains that is not empty: @from, then its node, then the rest. */
INLINE __u32 nearest(__u64 domains, __u32 from)
{
	if (LAYOUT.nr_domains == 1 || domains & bitmap_bit(from))
		return from;
	return next_bit(domains & extent_of(from)->kin ?: domains, from);
}

INLINE enum distance distance_between(__u32 cpu, __u32 other)
{
	if (domain_of(cpu) == domain_of(other))
		return place_of(cpu)->core & index_bit(other) ? DISTANCE_THREAD : DISTANCE_CORE;
	return extent_of(domain_of(cpu))->kin & bitmap_bit(domain_of(other)) ? DISTANCE_DOMAIN
									     : DISTANCE_NODE;
}

/* Adds a domain to a set of the host's, once it has what the set is about. */
INLINE void advertise(__u64 *domains, __u32 domain)
{
	if (!(*domains & bitmap_bit(domain)))
		env_or(domains, bitmap_bit(domain));
}

/* Takes it out again if its @cpus are none. Only its timer does, so the set changes seldom. */
INLINE void retract(__u64 *domains, __u32 domain, const volatile __u64 *cpus)
{
	if (*cpus || !(*domains & bitmap_bit(domain)))
		return;
	env_and(domains, ~bitmap_bit(domain));
	if (*cpus)
		advertise(domains, domain);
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

/* The VM with which a task is planned, or 0. */
INLINE __u64 gang_of(const struct task *t)
{
	return t->facts.is_vcpu && enabled(t, MECHANISM_COSCHED) ? t->facts.vm : 0;
}

/* In a Bloom filter of the VMs on a CPU. A collision only keeps two strangers apart as well. */
INLINE __u64 scatter_bit(const struct task *t)
{
	return t->facts.is_vcpu && enabled(t, MECHANISM_SCATTER)
		       ? 1ULL << (t->facts.vm * 0x9e3779b97f4a7c15ULL >> 58)
		       : 0;
}

/* Each CPU has a run queue, and each domain a queue of throttled tasks. */
INLINE __u64 throttled_queue(__u32 domain)
{
	return MAX_CPUS + domain;
}
