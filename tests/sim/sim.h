/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A simulated host for the scheduler's core. It claims no speed, and judges shares and waits.
 * docs/simulator.md has the model.
 *
 * It has the kernel's bad manners: kicks come late, moves fail, real-time tasks take CPUs, and
 * timers get lost. Where the kernel would eject the scheduler, the run fails.
 */
#pragma once

#include <stdio.h>

#include "calendar.h"
#include "host/topology.h"
#include "lab/lockstep/moves.h"
#include "sched/state.h"
#include "tinyvm/histogram.h"

#define STEP_NS (20 * USEC) /* a multiple of every model's step */
#define SIM_MAX_THREADS 8192
#define SIM_MAX_GROUPS 8192
#define SIM_MAX_VMS 2048
#define ROOT 0

/* What the simulator assumes of the hardware and the kernel. */
struct sim_model {
	__u64 step_ns;
	__u64 switch_ns;	    /* for which a thread that has got a CPU does no work */
	__u64 halt_poll_ns;	    /* KVM's limit */
	unsigned int smt_permille;  /* a thread's speed while another of its core is busy */
	unsigned int move_permille; /* scales the prices in moves.h */
	bool has_probes;	    /* the core hears of pause exits, IPIs and halts */
	bool skips_select;	    /* for a pinned task, as the kernel does */
	bool interleaves;	    /* the callbacks of different CPUs */
};

/* The plain model has none of the above, and shows the policy by itself. */
extern const struct sim_model sim_plain, sim_full;

enum behaviour {
	COMPUTES,
	SPINS,	  /* at a barrier with the rest of its team */
	BLOCKS,	  /* at one */
	PASSES,	  /* a token round its team; every other thread starts with one */
	SHOOTS,	  /* works, sends the next of its team an IPI, and spins until that is answered */
	BURSTS,	  /* has work for a part of the time, whether or not it has waited */
	SURGES,	  /* the same by a timetable, which threads with one seed share */
	NAPS,	  /* works, and then sleeps */
	HIDES,	  /* from the planner, by sleeping as each slot begins */
	DECOYS,	  /* for one that hides, by being awake only then */
	FINISHES, /* works once */
	HALTS,
};

/* Threads that wait for each other. They are adjacent. */
struct sim_team {
	struct sim_thread *first;
	unsigned int size, nr_arrived;
};

struct sim_thread {
	struct task task; /* first */
	struct sim_vm *vm;
	unsigned int group;

	/* Its program, which guests.c runs. */
	enum behaviour behaviour;
	struct sim_team *team;
	__u64 work_ns, rest_ns;		      /* of a step, at least */
	__u64 work_spread_ns, rest_spread_ns; /* by which those may be longer */
	__u64 tick_ns;			      /* between two interrupts of its timer; 0 for none */
	bool spins_quietly;		      /* without pause exits */
	bool in_user_mode;
	unsigned short seed[3];

	/* How far the program has come. */
	enum {
		WORKING,
		RESTING,
		SPINNING
	} doing;
	__u64 burst_ns, done_ns; /* of this step; the first is 0 for work_ns */
	__u64 due_at, wake_at, tick_at;
	unsigned int tokens;
	bool has_interrupt;
	__u64 interrupt_ns;	       /* of work that is left in its handler */
	struct sim_thread *awaited_by; /* the sender of an IPI that it has yet to answer */
	__u64 woken_at;		       /* 0 once it has run since */
	struct event timer;

	/* KVM's. */
	__u64 halted_at, poll_ns;
	__u64 pause_window_ns, pause_exit_at;
	bool has_posted_interrupt; /* until it next runs */

	/* The kernel's. */
	__u64 exec_ns, slice_ns, waiting_since;
	__u64 key, ticket;	 /* its place in a queue; the ticket is 0 outside of one */
	struct sim_thread *next; /* in its queue */
	unsigned int cpu, queue, nr_allowed, waker_cpu;
	bool runnable, dying, ended;
	bool goes_direct;   /* select_cpu has found it an idle CPU */
	bool may_hand_back; /* from a local queue */
	struct cpu_set tried;
	struct event arrival;

	/* What src/bpf keeps beside the task. */
	struct freshness read;
	bool must_rejoin; /* its VM, whose terms may have changed */

	/* The hardware's. */
	unsigned int last_cpu; /* NO_CPU until it has run */
	__u64 stall_ns, debt_ns;

	/* Since sim_measure(). */
	__u64 beside_kin_ns, beside_any_ns; /* on one core */
	__u64 ran_ns, worked_ns, waited_ns, longest_wait_ns;
	unsigned int nr_waits, nr_long_waits, nr_steps;
	struct histogram *waits, *wakeups; /* either may be NULL */
} __attribute__((aligned(64)));

struct sim_vm {
	struct vm vm; /* first */
	struct sim_thread *vcpus;
	struct sim_team team;
	unsigned int group, nr_vcpus, nr_steps;
	/* What the daemon has told the scheduler, if the serial is not 0. */
	struct terms terms;
	__u64 memory;
	unsigned int terms_serial;
} __attribute__((aligned(64)));

struct sim_cpu {
	struct topology_cpu place;
	struct sim_thread *current;
	struct sim_thread *local; /* the head of the kernel's own queue */
	const struct sim_thread *last_vcpu;
	unsigned int nr_running;
	__u64 kick_at, alarm_at, taken_until;
	__u64 kicked_in; /* the section that has kicked it with interrupts off */
	__u64 accounted_until, acts_at;
	bool preempts, is_tickless;
	struct event kick, work;
};

/* As the kernel has it. The core learns of it late; see sched/facts.h. */
struct sim_group {
	unsigned int parent, weight;
	unsigned int nr_cpus; /* of its cpuset */
	double quota_cpus, burst_cpus;
	__u64 ran_ns;
};

/* A CPU in the midst of the scheduler's code. */
struct sim_context {
	unsigned int cpu;
	unsigned int lock;	/* the CPU whose run queue it has locked, or NO_CPU */
	struct cpu_set tried;	/* the CPUs whose records it has looked at */
	unsigned int nr_walked; /* tasks in queues */
};

struct sim_tally {
	__u64 count, sum, most;
};

struct sim_counts {
	__u64 moves[NR_MOVE_DISTANCES]; /* of vCPUs */
	__u64 lost_to_moves_ns;
	__u64 idle_beside_work_ns; /* of CPUs on which a waiting task may run */
	struct sim_tally tried;	   /* CPUs, for a wake-up */
	struct sim_tally walked;   /* tasks, by a CPU that then idles */
	__u64 nr_pause_exits, nr_ipis, nr_polls;
	__u64 nr_overlaps;   /* events that began while another CPU was in a callback */
	__u64 nr_lost_races; /* moves of a task that another CPU had taken meanwhile */
};

struct sim {
	struct sim_model model;
	__u64 now, measured_from;
	struct calendar calendar;
	struct sim_thread threads[SIM_MAX_THREADS];
	struct sim_vm vms[SIM_MAX_VMS];
	struct sim_group groups[SIM_MAX_GROUPS];
	struct sim_cpu cpus[MAX_CPUS];
	unsigned char distances[MAX_NODES][MAX_NODES];
	unsigned int nr_threads, nr_vms, nr_groups;
	struct sim_queue {
		struct sim_thread *head;
		unsigned int size;
		__u64 nr_changes;
	} queues[MAX_CPUS + 2 * MAX_DOMAINS];
	__u64 nr_tickets;
	unsigned int nr_queued; /* and not throttled */
	struct cpu_set idle;
	struct sim_timer {
		struct event event;
		unsigned int cpu;
	} timers[MAX_TIMERS];
	struct event watch;
	unsigned int terms_serial;
	FILE *trace; /* NULL for none */
	struct trace_event trace_event;
	bool loses_timers;
	unsigned short seed[3];

	/* See clock.c. */
	struct sim_context context;
	const struct sim_context *held_up;
	__u64 run_until, section;
	unsigned int points_to_holdup;

	/* Since sim_measure(). */
	__u64 long_wait_ns; /* what counts as one */
	__u64 clash_ns;	    /* of threads that ran beside one that they must not */
	__u64 idle_ns, nr_ticks, nr_switches, nr_timers, nr_shared_writes;
	struct sim_counts counts;

	/* The core's. */
	struct cpu core_cpus[MAX_CPUS];
	struct idle_set idle_sets[MAX_CPUS];
	struct domain domains[MAX_DOMAINS];
	struct host host;
	struct group core_groups[SIM_MAX_GROUPS];
	struct bucket buckets[SIM_MAX_GROUPS];
	struct floor service_floors[SIM_MAX_GROUPS];
	struct plan plans[MAX_DOMAINS];
	struct vcpu vcpus[SIM_MAX_THREADS];
};

extern struct sim *sim;
extern struct settings settings;
/* What sim_boot() gives a host. */
extern const struct sim_model *sim_next_model;

/* Each program has its own of these two. The first is for a new host, and may give NULL. */
FILE *sim_open_trace(void);
void sim_abort(const char *text) __attribute__((noreturn));

#define sim_end_with(end, ...)                                   \
	({                                                       \
		char message[256];                               \
		snprintf(message, sizeof(message), __VA_ARGS__); \
		end(message);                                    \
	})
#define sim_fail(...) sim_end_with(sim_abort, __VA_ARGS__)
#define sim_assert(condition) \
	((condition) ? (void)0 : sim_fail("%s:%d: %s", __FILE__, __LINE__, #condition))

/* Replaces the host. It has all mechanisms, and weighs vCPUs, until `settings` says otherwise. */
void sim_boot(unsigned int nr_cpus, unsigned int nr_caches, unsigned int seed);
/* Before any thread: applies what has been changed in the `place` of the CPUs. */
void sim_lay_out(void);
/* Before any thread: makes each run of so many CPUs a NUMA node. The sizes end with a 0. */
void sim_divide(const unsigned int *sizes);
/* The same for cores of so many threads. The CPUs in @slow and @nohz_full are among the first 64.
 */
void sim_shape(unsigned int nr_threads, __u64 slow, __u64 nohz_full);
int sim_teardown(void **state);

/* @weight is as in cpu.weight, and 0 is cpu.idle. */
unsigned int sim_add_group(unsigned int parent, unsigned int weight);
void sim_set_quota(unsigned int group, double cpus, double burst_cpus);
struct sim_thread *sim_add_thread(unsigned int group, enum behaviour behaviour);
/* With a leaf for each vCPU below @group, as libvirt has it. Its vCPUs are one team. */
struct sim_vm *sim_add_vm(unsigned int group, unsigned int nr_vcpus, enum behaviour behaviour);
void sim_set_pace(struct sim_vm *vm, __u64 work_ns, __u64 rest_ns);
/* For a new thread whose program is set: begins it at a random point of its rest and its tick. */
void sim_stagger(struct sim_thread *thread);
/* As the daemon does. Each vCPU learns of them when its facts are next read. */
void sim_set_terms(struct sim_vm *vm, struct terms terms, __u64 memory);
/* These two hold at once. */
void sim_reserve(struct sim_vm *vm, double cpus);
void sim_seal(struct sim_vm *vm, __u64 cookie, bool whole_cores);
void sim_set_affinity(struct sim_thread *thread, const struct cpu_set *cpus);
void sim_pin(struct sim_thread *thread, unsigned int first, unsigned int count);

/* Gives a thread work, or ends its spin. @waker is NULL for a timer. */
void sim_wake(struct sim_thread *thread, const struct sim_thread *waker);
/* The thread ends when it next runs. */
void sim_kill(struct sim_thread *thread);

/* For a multiple of the model's step. */
void sim_run(__u64 ns);
/* Clears the figures, and runs. */
void sim_measure(__u64 ns);
/* The core's own counts, since the boot or sim_measure(). */
struct decisions sim_decisions(void);
double sim_cpus(__u64 ran_ns);
double sim_random(void);
