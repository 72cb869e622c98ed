/* SPDX-License-Identifier: GPL-2.0-only */
/* The scheduler's state. An environment, BPF or the simulator, holds it and finds it for us. */
#pragma once

#include "sched/records.h"

#define SLOT_NS (4 * MSEC)
#define SCAN_DEPTH 8 /* of a run queue, which is in order of virtual time */

#define ONE 1024	   /* in fractions */
#define NICE_0_WEIGHT 1024 /* the kernel's scale, for tasks and cgroups alike */
#define WEIGHT_SHIFT 10	   /* of a flattened weight: keeps a thousandth of a group's exact enough */

/* What a task or a cgroup adds to its parent; see weight.h. */
struct load {
	__u64 weight;
	__u64 activity;
	__u64 tasks;
};

/* A cgroup of the CPU controller, or an autogroup. The root has the id 0, and no record. */
struct group {
	struct load sum;    /* of its children */
	struct load shown;  /* to its parent */
	struct quota quota; /* all 0 for none */
	__u64 serial;	    /* ids are reused */
	__u32 parent;
	__u32 weight;
	__u32 nr_cpus;
} __attribute__((aligned(64)));

enum task_state {
	TASK_ASLEEP,
	TASK_WAITING,
	TASK_THROTTLED,
	TASK_RUNNING,
};

/* Tasks run in order of class, and within one, of virtual time. */
enum class {
	OVERDUE, /* has reached the starvation deadline */
	CUTS_IN, /* a short wake-up that may interrupt a gang */
	PLANNED, /* its VM has this CPU for the slot */
	PROMPT,	 /* a short wake-up, or a boosted vCPU */
	FILLER,	 /* all others */
	NOBODY,
};

/* Whom a task may share a core with; see cores.h. */
struct seal {
	__u64 cookie;
	__u64 vm;
	bool whole_cores;
};

struct task_facts {
	struct cpu_set cpus;
	__u32 group;
	__u32 nice_weight;
	bool is_kthread; /* and no VM's */
	bool capped;	 /* some group above it has a quota */
	bool exempt;	 /* from quotas: it is dying, or a kernel thread */
	bool batch;	 /* never preempts: SCHED_BATCH */
	bool background; /* the same for SCHED_IDLE and cpu.idle, and anything preempts it */
	bool stuck;	 /* cannot leave its CPU just now */
	bool stoppable;	 /* holds no lock in the kernel */
	bool in_syscall; /* on kernels that cannot tell us the above */
	__u8 role;
	__u8 mechanisms;
	__u8 vm_class;
	bool is_vcpu;
	bool hinted;
	__u16 turn_us;
	__u16 vcpu_index;
	__u32 vcpu_id;
	__u64 vm; /* the key, for any of a VM's threads; else 0 */
	__u64 vm_born_at;
	__u64 memory; /* as its VM's */
	__u64 cookie; /* of the kernel's core scheduling */
	__u32 reserve;
	bool whole_cores;
};

struct task_place {
	__u64 domains;	     /* that have any of those, and only those */
	__u64 whole_domains; /* that have any of those, and only those */
	__u8 state;
	__u8 domain;
	__u8 destination;   /* the domain that it should be in, or NO_DOMAIN */
	__u8 home;	    /* that its VM last asked for, plus one */
	__u16 cpu;	    /* whose queue and clock it has */
	bool planned;	    /* its VM was in the plan when it was queued */
	__u32 strays_until; /* a slot */
	__u16 last_cpu;	    /* on which it ran, or NO_CPU */
	__u64 allowed;	    /* within its domain */
	__u64 state_since;
	__u64 last_ran_at;
	__u64 runnable_at; /* as the kernel's watchdog has it */
	__u64 slept_ns;	   /* the last time */
};

struct task_fair {
	__u64 vtime;
	__u64 weight;
	__s64 lag;	  /* when it fell asleep */
	__s64 head_start; /* of its gang; see head_start_ns() */
	__u64 penalty;	  /* on running as a filler: the same, unless it has just woken */
	__u64 prepaid_ns;
	__u64 exec_mark;    /* its run time, when we last charged it */
	__u64 awake_ns;	    /* run since it woke */
	__u32 bursts_ns[2]; /* the same, the last two times */
	__u64 turn_end;
};

struct task_urgency {
	__u64 paced_at;
	__u64 request_until;
	__u64 interrupted_at;
	__u64 urgent_ns; /* for which it stays in the class below */
	__u8 class;
	bool overdrawn; /* so far ahead that more run time would be forgiven */
	bool woken;	/* and has not run since */
	bool yielded;
	bool streams;
	bool has_hidden_ipi; /* which has woken it; see request.h */
	bool follows;	     /* its waker, behind which it waits */
	bool charges_cut_in;
	__u64 cut_in_at;
};

struct task_load {
	struct load shown;
	__u64 shown_to_vm;
	__u32 shown_in; /* a group */
	__u32 activity;
	__u32 runnable;
	__u64 weighed_at;
	__u64 served;	   /* since then */
	__u64 forfeited;   /* since then */
	__u64 runnable_ns; /* since then */
};

struct task_floor {
	__u64 arrears_ns;
	__u32 slots_to_floor; /* until its VM is in arrears */
	bool runs_on_floor;
};

struct task_quota {
	__s64 runtime_ns; /* drawn, and not yet used */
	bool may_draw;	  /* once, although its bucket has closed again */
	bool stops;	  /* its CPU has found it out of run time */
	__u64 throttled_until;
	bool must_stop; /* asks the environment to make it stoppable */
};

struct task_spin {
	__u64 spin_at;
	__u64 spin_over_at;
	__u64 backoff_until;
	__u64 backoff_ns;
	__u32 last_receiver; /* a vCPU id, plus one */
	__u32 scan_cursor;
};

struct task_bill {
	struct role_times unbilled;
	__u64 unbilled_spins;
	__u64 unbilled_ipis;
};

struct task {
	__u32 tid;
	struct task_facts facts;
	struct task_place place;
	struct task_fair fair;
	struct task_urgency urgency;
	struct task_load load;
	struct task_floor floor;
	struct task_quota quota;
	struct task_spin spin;
	struct task_bill bill;
};

/* As of the last time that the environment has read a task's facts; see facts.h. */
struct freshness {
	__u64 at;
	__u64 exec_ns;
	__u32 terms_serial;
};

/* The best that a look at run queues has found. */
struct pick {
	__s64 rank;
	__u64 weight;
	__u32 tid;
	__u32 from;
	/* Of the last queue. */
	__s64 offers[2];
	__u64 offered_vm;
	__u64 vms;
	__u32 queue;
	__u32 nr_seen;
	__u32 offer_tid;
	__u32 nr_plain; /* nothing behind such a task ranks before it */
};

#define NR_SLEEPERS 16

/* Others in its domain read all of this as a hint, and write the first part. */
struct cpu {
	__s64 rank;		       /* of its task, or of the one that it is switching to */
	__u64 gang;		       /* that task's VM, if it is planned as one */
	__u64 owner;		       /* the VM that has it in this slot */
	__s64 offer;		       /* the rank of the best filler in its queue */
	__u64 offered_vm;	       /* a planned VM that has a vCPU in its queue */
	__u64 running_vm, waiting_vms; /* Bloom filters */
	__u64 switched_at;
	__u64 polls_until; /* its vCPU has halted, and KVM stops polling if a task queues here */
	__u32 burst_ns;	   /* for which its task is likely to run */
	__u32 tid;
	__u32 group;		    /* of that task, plus one; 0 if nobody is to wait behind it */
	__u16 invited;		    /* to fetch from this CPU, plus one */
	__u16 forward;		    /* the CPU that its task is to go on on, plus one */
	__u32 evicted;		    /* its task, if that has to leave the core */
	__s64 own_rank;		    /* of its task, even if anything preempts that */
	struct seal seal;	    /* of its task */
	__u64 parked, parked_until; /* the cookie of a task that is throttled here */
	__u64 reserved_for, reserved_since; /* the VM whose floor its task's run counts towards */

	__u64 clock; /* virtual time here; see vtime.h */
	__u64 base;
	__u64 pace;	    /* by which the clock has lately moved in a slot */
	__u64 rival_weight; /* of the task that sets its clock */
	__s64 rival_detour;
	__u8 contended; /* for so many more slots, unless somebody waits for it again */
	bool polling;
	bool tickless;	     /* its task has a slice without end */
	bool is_brief;	     /* its task is pinned here and short, as a per-CPU kernel thread is */
	bool switching;	     /* a task has been picked, and does not run yet */
	bool displaces_gang; /* that task does */
	__u32 boosted;	     /* a task that it is to look at, however deep in a queue */
	__u32 vcpu_id, nr_ipis; /* its task's, so that the probe need not look it up */
	__u32 accepted;		/* the receiver of its last interrupt, plus one */
	__u64 started_at;
	__u64 deadline; /* at which it must choose again; 0 for none */
	__u64 alarm_at;
	__u64 poll_checked_at;
	__u64 speed_at, busy_ns;
	__u64 vacant_since, vacant_ns, siblings_vacant_ns; /* without a task */
	__u32 speed_load;
	__u32 sleepers[NR_SLEEPERS];
	struct pick pick;
	__u64 probe_runs[NR_PROBES]; /* a probe can be attached, and yet never run */
	struct decisions decisions __attribute__((aligned(64)));
} __attribute__((aligned(64)));

struct domain {
	__u64 waiting; /* the CPUs whose queues have lately held a task */
	__u64 clock;
	__u64 timer_at; /* 0 while it is off */
	__u32 slot;	/* of the plan in force */
	__u32 nr_busy_slots;
	__u64 unthrottles;  /* set while throttled tasks are due */
	__u64 throttled_at; /* a task, which may not be in the queue yet */
	__u64 sweep_at;
	__u32 sweep_cursor;
	__u32 nr_to_promote;
	__u32 expiry_cursor;
	__u64 idle __attribute__((aligned(64))), idle_cores;
	/* For other domains. */
	__u64 bias __attribute__((aligned(64)));
	__u64 load, floor;
	__u32 nr_serving; /* CPUs that tasks wait for, and whose load that is; cpusets spare some */
	struct booking {
		__u32 slot;
		__u32 cpus;
		__u64 vm; /* the last to book */
	} bookings[2];
	struct decisions decisions __attribute__((aligned(64)));
} __attribute__((aligned(64)));

/* The domains that may have an idle CPU, and a task that waits. */
struct host {
	__u64 has_idle, has_waiting;
	bool has_seals;	 /* some task has had one */
	bool sets_speed; /* a governor waits for our target; the daemon writes this */
} __attribute__((aligned(64)));

/* The planner's workspace; see plan.h. */
#define MAX_MEMBERS 512
#define MAX_RIVALRIES 8
#define NO_MEMBER 0xffff

struct member {
	__u64 allowed;
	__u16 next, gang;
	__u8 index; /* of its CPU */
	__u8 seat;
	bool running;
	bool competes_for_core;
};

struct gang {
	__u64 vm; /* 0 for a task by itself */
	__s64 key, level, lead;
	__u64 weight, load, penalty, allowed, pins;
	__s64 detour; /* from where it holds the clock to where it fills */
	__u64 cookie, arrears_ns;
	__u32 tid, floor;
	__u16 first, size, width;
	bool roams, wide, booked, seated, overdue, misfit, spent;
	bool starved; /* it cannot make up for a slot that it misses */
	bool sealed;  /* it needs whole cores */
	bool apart;   /* and one for each member */
	__u8 rule;    /* what packing has made of it, for a trace */
};

/* Tasks that wait for the same CPUs. */
struct rivalry {
	__u64 allowed;
	__s64 lowest, highest, level;
	__u64 weight;
	__s64 detour;
};

struct seat {
	__u64 owner;
	__s64 offer, standing, head_start;
	__u64 waiting_vms, penalty, arrears_ns, core;
	__u16 invited, forward;
	__u8 rivalry, class;
	bool keeps, busy, background;
};

struct plan {
	__u64 usable, free, mine, contested, nonempty, wanted, load;
	__u64 floor, floor_cpus;		  /* of the gangs that have one */
	__u64 usable_cores, free_cores, my_cores; /* all threads of each */
	__s64 limit, lowest_unrivalled;
	__u64 weight; /* of the task that last set the domain's clock */
	__u32 slot, nr_members, nr_gangs, nr_rivalries, heap_size, ahead, cursor, best;
	bool overflows, contended, has_idle_core, is_booked;
	struct seat seats[DOMAIN_CPUS];
	/* One for the tasks pinned to each CPU, and then those of wider sets. */
	struct rivalry rivalries[2 * DOMAIN_CPUS];
	__u16 heap[MAX_MEMBERS];
	struct member members[MAX_MEMBERS];
	struct gang gangs[MAX_MEMBERS];
	/* See plan_trace.h. */
	struct {
		__u64 by_floor, by_share; /* the CPUs of the gangs that were seated for those */
		__s64 last_key;		  /* of those that were seated for their shares */
		__u32 booked_tid, reserved_tid;
		struct traced_member {
			__s64 lead;
			__u32 tid;
		} members[MAX_MEMBERS];
	} trace;
};

/* What KVM knows of a vCPU that waits for a CPU. */
struct evidence {
	bool interrupt_pending;
	bool in_kernel;
};
