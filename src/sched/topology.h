/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's CPUs, grouped into domains. The daemon works this out, and it is fixed at load. */
#pragma once

#include "sched/bitmap.h"

#define DOMAIN_CPUS 64 /* at most, so that a word holds a set of them */
#define MAX_DOMAINS 64 /* the same */
#define MAX_TIMERS (2 * MAX_DOMAINS)
#define CPU_WORDS BITMAP_WORDS(MAX_CPUS)
#define NR_RINGS 3
#define NO_CPU 0xffff

struct cpu_set {
	__u64 words[CPU_WORDS];
};

/*
 * A domain is planned as one. It is a NUMA node, or an even part of one that has more than
 * DOMAIN_CPUS. Its sets of CPUs are words, with a bit for each index.
 */
struct extent {
	struct cpu_set cpus;
	__u64 rings[NR_RINGS]; /* the domains of its node, then with the nearest others, and so on
				*/
	__u64 slow;	       /* its efficiency cores */
	__u16 cpu_at[DOMAIN_CPUS];
	__u16 size;
	__u16 node;
	__u32 padding;
};

struct place {
	__u64 bit;   /* itself, in a set of its domain's CPUs */
	__u64 core;  /* the threads of its core */
	__u64 cache; /* those of its last-level cache */
	__u8 domain;
	__u8 index;	      /* within the domain */
	__u16 first_of_cache; /* a CPU, which names the cache */
	__u16 first_thread;   /* of its core */
	__u16 next_thread;    /* going round */
	bool nohz_full;
	__u8 padding[7];
};

struct layout {
	__u32 nr_cpus;	  /* online */
	__u32 nr_cpu_ids; /* the highest online CPU's number, plus one */
	__u32 nr_domains;
	bool has_nodes; /* more than one with CPUs */
	bool has_smt;
	bool has_slow;
	bool has_nohz_full;
	struct place places[MAX_CPUS];
	struct extent domains[MAX_DOMAINS];
};

_Static_assert(sizeof(struct extent) == 296 && sizeof(struct place) == 40, "shared with BPF");
