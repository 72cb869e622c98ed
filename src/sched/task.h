/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The scheduler's record of a task, in parts. One file writes each part, and is named beside it.
 *
 * Locking. We take no lock of our own. The kernel calls us for a task with the lock of its run
 * queue held, or with its pi_lock while it is on none, and only such a call writes the record.
 * The planner, the probes and other CPUs read it as a hint, and leave what they want in `asked`.
 * These are the exceptions:
 *
 *  - A probe writes `spin`, `bill` and `fair.has_yielded` of the task that it runs on.
 *  - A throttled task belongs to the CPU that has taken its domain's turn to unthrottle, and
 *    a waiting spare task to the one that has taken its turn to review.
 *  - A CPU that moves a queued task writes its `place` just before the move.
 *  - Whoever walks a queue copies `tid` and `facts.stuck` from the kernel's record.
 *  - A CPU withdraws the load of a task that sleeps, by atomic exchange; see weight.h.
 */
#pragma once

#include "sched/records.h"

/*
 *   ASLEEP --> WOKEN -----------------> PICKED --> RUNNING --> STOPPED --> ASLEEP
 *                |      an idle CPU      ^  |                   |  |
 *                |                       |  | handed back       |  |
 *                +-----------------> WAITING <------------------+  |
 *                |                       ^                         |
 *                +----------------> THROTTLED <--------------------+
 *
 * A quota may stop any task that is being queued. To change a property of a task, the kernel takes
 * it off its queue, which to us is ASLEEP, and then queues or runs it again. The simulator asserts
 * these transitions. A real kernel may also run any task unasked, as core scheduling does.
 */
enum task_state {
	TASK_ASLEEP,
	TASK_WAITING,
	TASK_THROTTLED,
	TASK_RUNNING,
	/* These last for moments, and traces leave them out. */
	TASK_WOKEN,
	TASK_PICKED,
	TASK_STOPPED,
};

/* Tasks run in order of class, and within one, of virtual time; see rank.h. */
enum rank_class {
	OVERDUE,  /* it has reached the starvation deadline, or has a new weight to learn */
	CUTS_IN,  /* a short wake-up or a request */
	RESERVED, /* its VM is behind on its reservation */
	LIGHT,	  /* a wake-up of a task that uses under half of its share */
	PLANNED,  /* the plan has given it this CPU */
	PROMPT,	  /* a boosted vCPU, or a short wake-up that may not cut in */
	FILLER,	  /* all others */
	NOBODY,
};

/* The environment, through facts.h. */
struct task_facts {
	struct cpu_set cpus;
	__u64 vm; /* the key, for any of a VM's threads; else 0 */
	__u64 vm_born_at;
	__u64 memory;  /* the domains on the nodes that hold its memory; 0 for any */
	__u64 cookie;  /* of the kernel's core scheduling */
	__u64 service; /* the cgroup that has a floor for it, if it is no VM's; else 0 */
	__u64 weights; /* a digest of its own weight and its cgroups' */
	__u32 group;
	__u32 nice_weight;
	__u32 reserve; /* its VM's or its service's */
	__u32 baseline;
	__u32 vcpu_id;
	__u16 vcpu_index;
	__u16 turn_us; /* 0 for a slot */
	__u8 role;
	__u8 mechanisms;
	__u8 vm_class;
	bool is_vcpu;
	bool is_kthread; /* and no VM's */
	bool whole_cores;
	bool hinted;
	bool batch;	 /* it never preempts: SCHED_BATCH */
	bool background; /* the same for SCHED_IDLE and cpu.idle, and anything preempts it */
	bool limited;	 /* its VM is */
	bool capped;	 /* that, or some group above it has a quota */
	bool exempt;	 /* from quotas and the spare class: it is dying, or a kernel thread */
	bool stuck;	 /* it cannot leave its CPU just now */
	bool stoppable;	 /* it holds no lock in the kernel; quota.h takes this back */
	bool in_syscall; /* on kernels that cannot tell us the above */
};

/* place.h: where it is, and in what state. */
struct task_place {
	__u64 allowed;	     /* the CPUs that it may use in its domain */
	__u64 domains;	     /* in which it may use any CPU */
	__u64 whole_domains; /* in which it may use all */
	__u64 since;	     /* it last began to sleep, to wait, to be throttled or to run */
	__u64 woke_at;
	__u64 last_ran_at;
	__u64 obeyed;	/* the asked.away_until for which it has last changed its domain */
	__u16 cpu;	/* whose queue and clock it has, or NO_CPU */
	__u16 last_cpu; /* on which it ran, or NO_CPU */
	__u8 state;
	__u8 domain;
	__u8 destination; /* the domain in which it should queue */
	bool is_waiting;  /* for a CPU, even if one has picked it by now */
	bool has_woken;	  /* and has not run since */
	bool is_woken_by_sibling;
	bool is_whole;	 /* its gang had a CPU for each vCPU when it last had any */
	bool is_planned; /* its gang had CPUs when it was queued */
};

/* fair.h: its virtual time. */
struct task_fair {
	__u64 vtime;
	__u64 deadline;	    /* its virtual time once it has had its next run */
	__u64 penalty;	    /* on filling a gap without its gang */
	__u64 owed;	    /* virtual time that it may run for free; see fair_keep_owed() */
	__s64 sleep_lead;   /* over the clock, when it last fell asleep */
	__u64 exec_mark;    /* the kernel's count of its run time, when we last charged it */
	__u64 awake_ns;	    /* run since it woke */
	__u64 turn_end;	    /* of a turn that is longer than a slot */
	__u32 bursts_ns[2]; /* run between its last two pairs of sleeps */
	bool is_overdrawn;  /* its VM is, by the short runs of many vCPUs */
	bool slept_in_debt; /* it was ahead of the marginal task then */
	bool has_yielded;
};

/* What a task or a cgroup adds to its parent. */
struct load {
	__u64 weight;	/* as far as it is in use */
	__u64 nominal;	/* the same, if no child were limited to the whole of its parent */
	__u64 activity; /* the part of what it is owed that it takes */
	__u64 tasks;	/* that are runnable */
	__u64 usage;	/* in CPUs */
	__u64 untried;	/* of the tasks, those that are busy and have not been so for long */
};

/* Over about LOAD_MEMORY_NS, while others waited. */
struct averages {
	__u64 served_ns;
	__u64 forfeited_ns; /* what it was owed, and did not take */
	__u32 runnable;	    /* the part of the time */
	__u32 usage;	    /* the same, for running */
};

/* weight.h: its part of the cgroup tree. */
struct task_load {
	__u64 weight;	  /* flattened */
	__u64 inverse;	  /* of that, to spare a division in each charge */
	__u64 scale;	  /* the lightest marginal task's that it has lately met */
	__u64 own_weight; /* within its cgroup */
	struct load shown;
	__u64 shown_to_vm; /* its activity */
	__u64 usage_shown_to_vm;
	__u64 siblings_usage; /* of its VM's other vCPUs */
	__u64 terms;	      /* see weight_terms() */
	__u64 weighed_at;
	__u64 flattened_at;
	__u64 listed_at; /* among the sleepers */
	struct averages
		mean; /* of its long runs while it is busy, and else of the rest of its time */
	struct averages other; /* the one of those two that is not in use */
	__u64 forfeited;       /* since it was weighed, in virtual time */
	__u64 ran_ns;	       /* the same */
	__u64 waited_ns;       /* the same */
	__u32 activity;	       /* the part of what it is owed that it takes */
	__u32 shown_in;	       /* a group */
	bool is_busy;	       /* it has been awake for long */
	bool awaits_siblings;  /* one ended its last sleep, and soon */
};

/* urgency.h: whether it runs out of turn. */
struct task_urgency {
	__u64 left_ns;	 /* of run time in its class */
	__u64 cut_in_at; /* its budget, if it has no VM */
	__u8 class;
	bool is_light;	    /* as it last woke */
	bool follows;	    /* its waker, behind which it waits */
	bool spends_budget; /* this run interrupts a gang */
};

/* quota.h */
struct task_quota {
	__s64 runtime_ns; /* drawn, and not yet used */
	__u64 throttled_until;
	bool may_draw;	/* once, although its bucket has closed again */
	bool is_out;	/* its CPU has found it without run time */
	bool must_stop; /* asks the environment to make it stoppable */
};

/* spare.h */
struct task_spare {
	__u64 vtime;
	__u64 key;     /* in its queue */
	__u64 inverse; /* of its weight among spare tasks */
	bool is_on;    /* it waits or runs as one */
};

/* boost.h: its pause-loop exits and IPIs. */
struct task_spin {
	__u64 at;      /* of its last exit */
	__u64 over_at; /* unless another comes */
	__u64 backoff_until;
	__u64 backoff_ns;
	__u32 last_receiver; /* a vCPU id, plus one */
	__u32 scan_cursor;   /* a vCPU id */
};

/* bill.h: what it has yet to add to its VM's counters. */
struct task_bill {
	struct role_times times;
	__u64 spins;
	__u64 ipis;
	__u32 waits[NR_WAIT_BUCKETS];
};

/* Anybody, without a lock. The last writer wins, and each request expires. */
struct task_asked {
	__u64 urgent_at;      /* it is to have `class`, if that was during its present wait */
	__u64 urgent_ns;      /* for so long */
	__u64 request_until;  /* see request.h */
	__u64 interrupted_at; /* by a request */
	__s64 haste_ns;	      /* see urgency_pace() */
	__u64 away_until;     /* it is to be in `domain` until then */
	__u8 class;
	__u8 domain;
};

struct task {
	__u32 tid;
	struct task_facts facts;
	struct task_place place;
	struct task_fair fair;
	struct task_load load;
	struct task_urgency urgency;
	struct task_quota quota;
	struct task_spare spare;
	struct task_spin spin;
	struct task_bill bill;
	struct task_asked asked;
};

/* As of the last time that the environment has read a task's facts; see facts.h. */
struct freshness {
	__u64 at;
	__u64 exec_ns;
	__u32 terms_serial;
};

/* What KVM knows of a vCPU that waits for a CPU. */
struct evidence {
	bool interrupt_pending;
	bool in_kernel;
};
