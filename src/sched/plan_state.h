/* SPDX-License-Identifier: GPL-2.0-only */
/* The planner's workspace. Each domain has one, which only its timer touches; see plan.h. */
#pragma once

#include "sched/topology.h"

#define MAX_MEMBERS 512 /* a running task and the head of a queue, for each CPU */
#define MAX_SETS 8	/* of several CPUs. Past that, a task counts as pinned. */
#define NR_GANG_BUCKETS 1024
#define MAX_SPREAD_VMS 4
#define NO_MEMBER 0xffff
#define NO_SEAT 0xff

/* A task that the census has seen. CPUs are indices and bits of the domain. */
struct member {
	__u64 allowed;
	__s64 standing;
	__u64 inverse; /* of its weight */
	__u64 scale;   /* that its CPU gets if it is marginal */
	__u32 tid;
	__u16 next; /* in its gang, or NO_MEMBER */
	__u16 gang;
	__u8 index;  /* of its CPU */
	__u8 rivals; /* its entry in plan.rivals */
	bool is_running;
	bool is_light; /* it runs by its class, whatever the plan says */
	bool is_seated;
	bool is_of_vm;
};

/* The busy vCPUs that a VM has in the domain, or any other task by itself. */
struct gang {
	__u64 vm; /* 0 for a task by itself */
	__s64 standing;
	__s64 level;	    /* of the lowest of its members' clocks */
	__s64 lead;	    /* the most that a member is ahead of its clock */
	__s64 rear;	    /* the lowest of its members' standings */
	__s64 penalty;	    /* on being admitted one by one */
	__u64 inverse;	    /* of its leading member's weight */
	__u64 load;	    /* its members' weights, as far as they use them */
	__u64 weight;	    /* the same in full */
	__u64 arrears;	    /* the most that any of them has; see census_arrears() */
	__u64 behind_ns;    /* see reserve.h */
	__u64 allowed;	    /* by any of them */
	__u64 homes;	    /* the CPUs that they are on */
	__u64 pins;	    /* those that are a member's only choice */
	__u64 kept;	    /* the CPUs for its sleeping vCPUs: first as wanted, then as seated */
	__u64 seats;	    /* all that it has got */
	__u64 cores;	    /* the threads of those CPUs' cores */
	__u64 caches;	    /* and of their caches */
	__u64 unused;	    /* the threads that a sealed gang has, and has not filled */
	__u64 dealt;	    /* the seats that have got one more vCPU in this round of folding */
	__u64 domains;	    /* that all members may use */
	__u64 memory;	    /* as its last member's */
	__u64 cookie;	    /* the same */
	__u32 floor;	    /* its members' part of their VM's reservation */
	__u16 first;	    /* member */
	__u16 latest;	    /* the member with those arrears */
	__u16 bucket;	    /* in plan.buckets */
	__u16 size;	    /* its members */
	__u16 width;	    /* the CPUs that it needs, which includes the kept ones */
	__u16 nr_elsewhere; /* the width of its VM in other domains */
	__u8 class;
	__u8 rivals;	     /* as all of its members', or NO_RIVALS */
	bool lives_on_floor; /* its weight gives it less than its reservation */
	bool is_split;	     /* it did not fit, and its members compete one by one */
	bool is_away;	     /* balancing has lately sent it here */
	bool is_linked;	     /* its vCPUs wake each other */
	bool is_sealed;	     /* it needs whole cores */
	bool is_apart;	     /* and one for each member */
	bool is_spread;	     /* over several domains, on purpose */
	bool is_held;	     /* its turn has not come in all of its domains */
};

/* A right to one CPU for the slot. */
struct claim {
	__u64 allowed;
	__u16 member; /* NO_MEMBER for a vCPU that sleeps */
	__u16 gang;
	__u8 home; /* the CPU that it would like */
	__u8 seat; /* the one that it has, or NO_SEAT */
	bool is_running;
	bool is_counted; /* towards the common CPUs; see seat.h */
};

/* A whole gang, or one member of a gang that is split. */
struct bidder {
	__s64 key;
	__u32 gang;
	__u32 member; /* or NO_MEMBER */
};

/* The tasks that may use the same CPUs, and so share a clock; see clocks.h. */
struct rivals {
	__u64 allowed;
	__s64 first;   /* the lowest standing of those that go without */
	__s64 last;    /* the highest of those that run on these CPUs */
	__s64 level;   /* of the clock that the first has */
	__u64 inverse; /* the first's scale */
	__u64 last_inverse;
	__u64 load; /* of its members */
	__u64 pace; /* the highest of its CPUs' */
	__u32 nr_members;
	__s64 stride;  /* the longest step of their clock that is no leap */
	__u32 nr_cpus; /* that follow them */
	bool first_lives_on_floor;
	bool serves_floor; /* one of its CPUs does */
	bool is_paced;
};

#define NO_RIVALS 0xff
#define NO_SET 0xfe /* where no tasks have several CPUs. It is not that of a mixed gang. */

/* What the plan has for one CPU. */
struct seat {
	__u64 invited;
	__u64 core;
	__u64 cache;
	__s64 level;	/* of its clock */
	__s64 standing; /* of the task that it will run */
	__u64 inverse;	/* that task's scale; 0 if that says nothing of its clock */
	__s64 offer;
	__u64 waiting_vms;
	__u32 running; /* a task */
	__u32 unseen;  /* the one that ran as the census began, until that has met it */
	__u32 chosen;
	__u16 gang; /* if the CPU is claimed */
	__u8 chosen_from;
	__u8 forward;	   /* the running task's seat, if that is another */
	__u8 rivals;	   /* that set its clock */
	bool is_queued;	   /* some task waits here */
	bool in_long_turn; /* is the running task */
	bool must_review;
	bool has_leaver;  /* in its queue, which is then reviewed at once */
	bool must_choose; /* whatever the plan says */
};

struct plan {
	__u64 now;
	__u32 domain;
	__u32 slot;
	__u64 scale;			  /* the inverse weight of the domain's marginal task */
	__u64 passer_scale;		  /* the same for the last task that has got a CPU */
	__u64 load_per_cpu;		  /* in the last plan */
	__u64 spread_vms[MAX_SPREAD_VMS]; /* lately seen; see wide_recall() */
	__u64 lately_wanted[2];		  /* in this run of CONTENDED_SLOTS, and in the last */

	__s64 lag;	   /* of its price, which its clock has yet to make up; see balance.h */
	__u64 joining;	   /* the CPUs whose clocks have to catch up with their rivals' */
	bool wants_leap;   /* of a clock; see clocks.h */
	__u8 leaps_wanted; /* by the plans before this one, in a row */
	bool is_put_off;   /* until throttled tasks are back */

	/* The census. */
	__u64 usable; /* the CPUs that no real-time task has */
	__u64 usable_cores;
	__u64 crowded;
	__u64 waiting; /* these three are as in struct domain */
	__u64 wanted;
	__u64 exports;
	__u64 contended;
	__u64 load;
	__u64 floor;
	__u64 set_aside;  /* the floors of the gangs that get no more than those */
	__u64 floor_cpus; /* that the tasks with a floor may use */
	__u32 nr_members;
	__u32 nr_gangs;
	__u32 nr_sets;
	__u32 nr_seen; /* in one queue */
	__u32 nr_leaving;
	__u32 commonest; /* the rivals with the most members */

	/* The packing. */
	__u64 free; /* the CPUs without a seated claim */
	__u64 free_cores;
	__u64 common;  /* the CPUs of the commonest rivals */
	__u64 claimed; /* the seated ones */
	__u64 victims;
	__u64 choosers;	   /* the CPUs that are yet to be told */
	__s64 front;	   /* as in struct domain */
	__s64 step;	   /* of the domain's clock */
	__u64 full_weight; /* these two are as in struct domain */
	__u32 nr_shared;
	__u32 nr_exported;
	__u32 nr_forecasts;
	__u32 contended_since; /* a slot */
	__u32 sent_in;	       /* the last slot in which tasks were sent away */
	__u32 room;	       /* how many of the common CPUs are neither seated nor promised */
	__u32 nr_unclaimed;    /* of the commonest rivals */
	__u32 nr_claims;
	__u32 heap_size;

	/* Loops keep their variables here, or the verifier would follow each of their values. */
	__u32 heap_at;
	__u32 member_at;
	__u32 best;
	__u32 count;
	__u64 mask;

	/* The inverse weight of a task that would just keep up with each clock by running always.
	 */
	__u64 paces[DOMAIN_CPUS];
	__u64 cut_in_ns[DOMAIN_CPUS]; /* each CPU's at the last census */
	struct seat seats[DOMAIN_CPUS];
	struct claim claims[DOMAIN_CPUS];
	/* One for the tasks pinned to each CPU, then those of wider sets, and one for the rest. */
	struct rivals rivals[2 * DOMAIN_CPUS];
	struct bidder heap[MAX_MEMBERS];
	__u16 buckets[NR_GANG_BUCKETS]; /* finds a VM's gang */
	struct member members[MAX_MEMBERS];
	struct gang gangs[MAX_MEMBERS];
};
