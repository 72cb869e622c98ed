/* SPDX-License-Identifier: GPL-2.0-only */
/* What the scheduler counts. */
#pragma once

#include "sched/waits.h"

enum thread_role {
	ROLE_VCPU,
	ROLE_VHOST, /* a vhost worker, inside the VMM or as a kernel thread */
	ROLE_VMM,   /* any other thread of the VMM: main loop, I/O threads */
	NR_ROLES,
};

/* Why a vCPU was boosted, best evidence first. */
enum boost_reason {
	BOOST_YIELD,	 /* named by a hypercall, or offered by KVM where spins cannot be probed */
	BOOST_IPI,	 /* has not answered the spinner's IPI */
	BOOST_INTERRUPT, /* has an interrupt pending */
	BOOST_KERNEL,	 /* was preempted in the guest's kernel */
	NR_BOOST_REASONS,
};

struct role_times {
	__u64 run_ns;
	__u64 wait_ns;	    /* runnable, waiting for a CPU */
	__u64 throttled_ns; /* runnable, held by a quota */
};

struct vm_counters {
	struct role_times roles[NR_ROLES];
	__u64 spins;
	__u64 boosts[NR_BOOST_REASONS];
	__u64 misses; /* spins during which a sibling waited, yet none was boosted */
	__u64 ipis;
	__u64 waits[NR_WAIT_BUCKETS];
};

_Static_assert(sizeof(struct vm_counters) == 200, "shared with BPF");

/* From the CPU on which a vCPU last ran to another. */
enum distance {
	DISTANCE_THREAD, /* of the same core */
	DISTANCE_CORE,	 /* of the same last-level cache */
	DISTANCE_CACHE,	 /* of the same node */
	DISTANCE_NODE,
	NR_DISTANCES,
};

/* Each CPU and each planner counts its own, in a cache line that no other part of the host reads.
 */
struct decisions {
	__u64 plans;
	__u64 planner_ns;
	__u64 misfits; /* gangs for which a plan had too few CPUs left */
	__u64 cut_ins; /* runs that began on a CPU that another VM owned */
	__u64 moves[NR_DISTANCES];
};

_Static_assert(sizeof(struct decisions) == 64, "shared with BPF");

INLINE void decisions_add(struct decisions *sum, const struct decisions *part)
{
	sum->plans += part->plans;
	sum->planner_ns += part->planner_ns;
	sum->misfits += part->misfits;
	sum->cut_ins += part->cut_ins;
	for (int i = 0; i < NR_DISTANCES; i++)
		sum->moves[i] += part->moves[i];
}

/* The probes on KVM; see bpf/probes.bpf.c. */
enum probe {
	PROBE_SPIN,
	PROBE_IPI,
	PROBE_AVIC,
	PROBE_HALT,
	PROBE_TDX,
	NR_PROBES,
};

/* Stated limits that a host can go past. The excess is scheduled as ordinary tasks. */
enum overflow {
	OVERFLOW_VMS,
	OVERFLOW_VCPUS,
	OVERFLOW_GROUPS,
	NR_OVERFLOWS,
};
