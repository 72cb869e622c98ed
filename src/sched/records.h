/* SPDX-License-Identifier: GPL-2.0-only */
/* What the scheduler keeps that the daemon reads or writes. */
#pragma once

#include "sched/counters.h"
#include "sched/hint_page.h"
#include "sched/mechanism.h"
#include "sched/terms.h"
#include "sched/topology.h"
#include "sched/trace_events.h"

/* Fixed at load, so the verifier drops the code of a mechanism that is off. */
struct settings {
	__u32 mechanisms;
	struct terms terms; /* of a VM that has none of its own */
	__u8 hint_role;
	__u8 share_by;	 /* SHARE_BY_VM or SHARE_BY_VCPU */
	bool hides_ipis; /* the CPU delivers a guest's IPIs without KVM; see request.h */
	bool is_guarded; /* against core scheduling; see bpf/cookies.h */
	bool traces;	 /* see trace.h */
	__u8 padding[3];
	struct layout layout;
};

/* What one domain's planner remembers of a VM. Only that planner writes it, but for `kept`. */
struct part {
	__u64 seats;   /* the CPUs that it last had */
	__u64 kept;    /* those of them that are kept for sleepers, until a waker takes one */
	__u64 pins[2]; /* the CPUs of its pinned vCPUs, as seen lately and before that */
	__u32 seen_in; /* a slot */
	__u32 planned_in;
	__u32 not_due_in[2]; /* slots, even and odd, in which its turn will not come; see wide.h */
	__u8 width;	     /* the CPUs that it needs */
	__u8 samples[3];     /* its busy vCPUs at the end of the last slots that it had */
	__u32 forecast_in;   /* the last slot after which its turn was forecast */
	__u64 nr_folded;     /* in how many plans in a row, up to planned_in */
};

struct quota {
	__u64 quota_ns;
	__u64 period_ns;
	__u64 burst_ns;
};

/* Of a cgroup with cpu.max, or of a VM with a limit; see quota.h. */
struct bucket {
	__u64 cgroup_id;
	__u64 nr_throttled;
	__u64 throttled_ns;
	__u64 rate;
	__u64 depth_ns;
	__u64 pause_ns;
	__u64 empty_at;
	__u64 closed_until;
};

/* The account of a VM's or a service's reservation; see reserve.h. */
struct floor {
	__u64 until;	  /* up to when it has had its floor */
	__u64 nr_running; /* of a service's threads */
	__u32 reserve;
	__u32 width; /* the CPUs that it may take at once */
};

/* Any of a VM's threads may write this. What changes often has lines of its own. */
struct vm {
	struct floor floor; /* first, as the verifier allows no offset from what may be NULL */
	__u64 floor_padding[5];
	__u64 born_at; /* tells it from an earlier VM with the same key */
	__u64 mm;
	__u64 memory;	   /* the domains on the nodes that hold it; 0 for any */
	__u64 domains;	   /* in which a planner has lately seen it */
	__u64 away_until;  /* its home need not be beside its memory until then */
	__u64 split_until; /* its vCPUs do not gather until then */
	__u32 pid;
	__u32 nr_vcpus;
	__u32 id_limit; /* above every vCPU id */
	__u8 home;	/* the domain in which they gather, plus one */
	__u8 padding;
	__u16 relay_cpu; /* on which the account below was last charged */

	__u64 relay_vtime; /* see fair.h */
	__u64 relay_at;
	__u64 activity;	      /* of its threads together; see weight.h */
	__u64 usage;	      /* of its vCPUs, in CPUs */
	__u64 cut_in_at;      /* see urgency.h */
	__u64 request_until;  /* of its latest request, if IPIs are hidden */
	__u64 baseline_until; /* these two are for spare.h */
	__u64 spare_vtime;
	struct bucket bucket;
	__u64 hint_due;
	__u32 hint_cursor;
	__u32 heartbeat;
	__u32 limit; /* for which the bucket is set */
	__u32 more_padding;
	struct vm_counters counters;

	/* A vCPU sets its bit as it waits, and only a sibling that finds it running clears that. */
	__u64 may_wait[BITMAP_WORDS(MAX_VCPU_IDS)];
	struct part parts[MAX_DOMAINS];
};

struct vcpu_key {
	__u64 vm;
	__u64 id;
};

struct vcpu {
	__u32 tid;
	__u32 index;
	__u64 boosts;
	__u64 spins;
	__u64 ipi_senders; /* the last four, 16 bits each: vCPU id plus one */
	__u64 ipi_sent_at;
};

/* In a guest. */
struct hint_reader {
	struct hint_pulse pulse;
	__u32 pid; /* that holds the page */
	struct hint_key keys[MAX_CPUS];
	__u32 padding;
};

/* With which the guard against core scheduling ends the scheduler. */
#define EXIT_FOR_COOKIE 1

struct exit_record {
	__s64 code;
	__u32 kind; /* 0 until the rest is valid */
	__u32 padding;
	char reason[128];
	char message[1024];
	char dump[32768];
};

/*
 * Where a vCPU is about to poll. Linux 7.3 on x86 accepts a probe on kvm_vcpu_halt(), and never
 * runs it.
 */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define HALT_HOOK "kvm_emulate_halt"
#define HAS_APIC true
#else
#define HALT_HOOK "kvm_vcpu_halt"
#define HAS_APIC false
#endif
