/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The scheduler's records of cgroups, CPUs and domains. An environment, BPF or the simulator, holds
 * them and finds them for us. Each cache line has one kind of writer, and all readers take what
 * they read as a hint.
 */
#pragma once

#include "sched/plan_state.h"
#include "sched/task.h"
#include "sched/tuning.h"

#define OWN_LINE __attribute__((aligned(64)))

#define ONE 1024	   /* in fractions */
#define FULL 65536	   /* in activities, of which those of a thousand ticking vCPUs add up */
#define NICE_0_WEIGHT 1024 /* the kernel's scale, for tasks and cgroups alike */
#define IDLE_WEIGHT 3	   /* of cpu.idle and SCHED_IDLE */
#define WEIGHT_SHIFT 10	   /* of a flattened weight: keeps a thousandth of a group's exact enough */

/*
 * A cgroup of the CPU controller, or an autogroup. The root has the id 0, and no record. Any task
 * below it writes the loads, with atomics, and the rest if it has changed.
 */
struct group {
	struct load sum;    /* of its children */
	struct load shown;  /* to its parent */
	struct quota quota; /* all 0 for none */
	__u64 serial;	    /* ids are reused */
	__u32 parent;
	__u32 weight;
	__u32 nr_cpus;
} OWN_LINE;

/* Whom a task may share a core with; see cores.h. */
struct seal {
	__u64 cookie;
	__u64 vm;
	bool whole_cores;
};

/*
 * A CPU's task, or the one that it is switching to. A holder of its run queue's lock writes this,
 * or whoever has claimed it while it was idle.
 */
struct cpu_shown {
	__u64 deadline;	   /* in virtual time */
	__u64 inverse;	   /* of its weight */
	__u64 vm;	   /* if it is a vCPU */
	__u64 charged_at;  /* up to when */
	__u64 switched_at; /* to it */
	__u64 polls_until; /* it has halted, and KVM stops polling if a task queues here */
	__u32 tid;	   /* 0 for none */
	__u32 kin;	   /* see kin_of(); 0 if nobody is to wait behind it */
	__u32 burst_ns;	   /* for which it is likely to run */
	__u8 class;
	bool is_background;
	bool is_switching; /* the task is picked, and does not run yet */
	bool is_tickless;  /* its slice has no end */
};

/* The planner writes this, once a slot. */
struct cpu_orders {
	__u64 owner;   /* the VM whose gang has the CPU */
	__u64 invited; /* the CPUs in whose queues its tasks wait */
	__u64 clock;   /* see fair.h */
	__u64 base;    /* what a virtual time here is ahead of the domain's */
	__u64 scale;   /* the inverse weight of the marginal task */
	__u32 slot;
	__u32 chosen;	  /* the task to run first */
	__u32 leaver;	  /* its task, if that has a seat elsewhere */
	__u16 forward;	  /* that seat's CPU */
	__u8 chosen_from; /* the index of the CPU in whose queue the chosen task waits */
	bool is_folded;	  /* the owner's gang; see fold.h */
	bool must_review; /* its queue; see queue.h */
};

/* Anybody writes this. A race costs a needless look, or one that the next plan makes up for. */
struct cpu_asked {
	__s64 offer;	   /* the best rank in its queue, of the tasks that could run elsewhere */
	__u64 offered_vm;  /* a planned VM that has a vCPU in its queue */
	__u64 waiting_vms; /* a Bloom filter of its queue */
	__u64 choose_by;   /* the time at which it must choose again; 0 for none */
	__u64 alarm_at;
	__u64 reserved_for;   /* the floor that its task's run counts towards */
	__u64 reserved_since; /* up to when that has been charged */
	__u32 boosted;	      /* a task that it is to look at, wherever that waits */
	__u32 evicted;	      /* its task, if that has to leave the core */
};

/* For the other threads of its core, and only on hosts with SMT; see cores.h. */
struct cpu_core {
	struct seal seal; /* of its task */
	__u64 parked;	  /* the cookie of a task that is throttled here */
	__u64 parked_until;
	__u64 vacant_since; /* it has had no task; 0 while it has one */
	__u64 vacant_ns;    /* in all, before that */
	__u64 siblings_vacant_ns;
};

/* The best that a look at run queues has found; see pick.h. */
struct pick {
	__s64 rank;
	__u64 now;
	__u32 tid;
	__u32 from;	 /* the CPU in whose queue it is */
	__u32 depth;	 /* at most, in that queue */
	__u32 chosen;	 /* the plan's task, unless that has run */
	__u32 nr_walked; /* tasks, in all */
	/* Of the queue that is being walked. */
	__s64 offers[2];
	__u64 offered_vm;
	__u64 vms;
	__u32 queue;
	__u32 offer_tid;
	__u32 nr_seen;
	__u32 nr_pressing;
	__u32 nr_plain; /* nothing behind such a task ranks before it */
};

#define NR_SLEEPERS 64

/* Tasks that have fallen asleep here with their load still shown, oldest first; see weight.h. */
struct sleepers {
	__u32 head;
	__u32 tail;
	struct sleeper {
		__u64 listed_at;
		__u32 tid;
	} ring[NR_SLEEPERS];
};

/* Only the CPU itself reads or writes this, or a holder of its run queue's lock. */
struct cpu_own {
	struct pick pick;
	__u64 invited; /* what it has yet to do of its orders */
	__u32 slot;    /* of those orders */
	__u32 nr_to_promote;
	__u64 cut_in_ns; /* that tasks of that class have run in all, which the planner reads too */
	__u32 vcpu_id;	 /* its task's, so that a probe need not look it up */
	__u32 borrower;	 /* the spare task that it is lent to, which its siblings read too */
	__u32 started;	 /* the last task to have begun a run, which the planner reads too */
	__u32 nr_ipis;
	__u32 ipi_to;	/* the receiver of its task's last IPI, plus one */
	__u32 accepted; /* the receiver of its last interrupt, plus one */
	__u64 poll_checked_at;
	__u64 speed_at;
	__u64 busy_ns; /* since then */
	__u32 speed_load;
	bool is_polling;	     /* it chooses only to end a vCPU's poll */
	__u64 probe_runs[NR_PROBES]; /* a probe can be attached, and yet never run */
	struct decisions decisions;
	struct sleepers sleepers;
};

/* A last-level cache's idle CPUs, as bits of its domain. They write it, as do their wakers. */
struct idle_set {
	__u64 threads;
	__u64 cores;	/* all threads of the cores that are wholly idle */
	__u64 yielding; /* those with a background task, or a vCPU that may still be polling */
	__u64 lent;	/* to spare tasks; they count as idle all the same */
} OWN_LINE;

struct cpu {
	struct cpu_shown shown OWN_LINE;
	struct cpu_orders orders OWN_LINE;
	struct cpu_asked asked OWN_LINE;
	struct cpu_core core OWN_LINE;
	struct cpu_own own OWN_LINE;
};

_Static_assert(offsetof(struct cpu, own) == 4 * 64UL, "each shared part fits one line");

struct domain {
	/* Anybody adds to these sets of CPUs if a bit is missing, and the planner takes away. */
	__u64 waiting OWN_LINE; /* whose queues have held a task in this slot that can move */
	__u64 pressing;		/* the same, for a task that should not have had to wait */
	__u64 wanted;		/* which any task that has waited in this slot may use */
	__u64 contended;	/* the same over the last few slots */
	__u64 contended_at;	/* when that set last ceased to be empty */
	__u64 exports;		/* the other domains that those tasks may use */
	__u64 maybe_idle;	/* the caches that have lately had an idle CPU */
	__u64 timer_at;		/* 0 while it is off */
	__u64 unthrottles;	/* set while throttled tasks are due */
	__u64 throttled_at;	/* a task, which may not be in the queue yet */

	/* For its queue of spare tasks. */
	__u64 review_at OWN_LINE; /* 0 while that timer is off */
	__u64 reviews;		  /* set while a review is due */

	/* The planner writes the rest. */
	__u64 clock OWN_LINE;
	__u64 victims[2]; /* the CPUs that a waker should try, and its last resort */
	__u64 crowded;	  /* all that the tasks may use whose queue is too long for a plan to see */
	__s64 front;	  /* the lead of the task that the plan has admitted last */
	__u64 planned_at;
	__u32 slot;   /* of the plan in force */
	bool is_busy; /* tasks were waiting as the slot began */

	/* For other domains; see balance.h. */
	__u64 price OWN_LINE; /* the marginal task's virtual time, plus the bias */
	__u64 bias;	      /* what the host's virtual time is ahead of the domain's */
	__u64 scale;	      /* the marginal task's inverse weight */
	__u64 load;
	__u64 floor;	   /* the reservations of its tasks */
	__u64 capacity;	   /* the CPU time that carries that load; cpusets and floors take some */
	__u64 full_weight; /* the least that is owed a whole CPU */
	__u64 nr_shared;   /* the CPUs that are left to lighter tasks */

	struct decisions decisions OWN_LINE;
};

/* So many refusals in a second or a few are no chance, and wake the probes. Assumed. */
#define SHORTAGE 16

/* Sets of domains, which change only as a domain begins or ceases to be one of them. */
struct host {
	__u64 has_idle;
	__u64 has_waiting;
	__u64 has_exports;
	__u64 has_spare_waiting;
	__u32 nr_refusals; /* of VMs' threads by plans, up to SHORTAGE; the daemon clears it */
	bool has_spare;	   /* some task has been of that class */
	bool has_seals;	   /* some task has had one */
	bool sets_speed;   /* a governor waits for our target; the daemon writes this */
	bool probes_rest;  /* see bpf/probes.bpf.c; the daemon writes this */

	__u64 spare_clock OWN_LINE;
	__u64 spare_clock_at;
} OWN_LINE;
