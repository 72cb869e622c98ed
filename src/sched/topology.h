/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's CPUs, grouped into domains. The daemon works this out, and it is fixed at load. */
#pragma once

#include "sched/bitmap.h"

#define DOMAIN_CPUS 64 /* at most, so that a word holds a set of them */
#define MAX_DOMAINS 128
#define CPU_WORDS BITMAP_WORDS(MAX_CPUS)
#define NO_CPU 0xffff
#define NO_DOMAIN 0xff

struct cpu_set {
	__u64 words[CPU_WORDS];
};

/* Usually the CPUs of one last-level cache. The domains of a NUMA node have adjacent numbers. */
struct extent {
	struct cpu_set cpus;
	struct cpu_set node_cpus;
	__u16 cpu_at[DOMAIN_CPUS];
	__u16 size;
	__u16 node;
	__u32 padding;
};

struct place {
	__u8 domain;
	__u8 index;	    /* within the domain */
	__u16 first_thread; /* of its core */
};

struct layout {
	__u32 nr_cpus;	  /* online */
	__u32 nr_cpu_ids; /* the highest online CPU's number, plus one */
	__u32 nr_domains;
	bool has_nodes; /* more than one with CPUs */
	__u8 padding[3];
	struct place places[MAX_CPUS];
	struct extent domains[MAX_DOMAINS];
};

_Static_assert(sizeof(struct extent) == 392 && sizeof(struct place) == 4, "shared with BPF");
