/* SPDX-License-Identifier: GPL-2.0-only */
/* Everything known about a host at one moment, which is all that a report draws on. */
#pragma once

#include "stats/vm.h"

/* The name under which the kernel knows our scheduler. */
#define SCHEDULER_NAME "kvmsched"
/* The state of sched_ext in a kernel that has none. */
#define SCHED_EXT_UNAVAILABLE "unavailable"

/* Why a daemon leaves the host to the default scheduler for now. */
enum awaited {
	AWAITS_NOTHING,
	AWAITS_BOOT,
	AWAITS_COOKIES, /* their end */
	NR_AWAITED,
};

struct daemon_state {
	pid_t pid;
	char version[32];
	char backend[16];
	char backend_reason[64];
	unsigned int mechanisms; /* MECHANISM_BIT() of each that is on */
	unsigned int lacks;	 /* and of each that the backend does not have */
	enum share_by share_by;	 /* in force; SHARE_BY_KERNEL if the kernel itself schedules */
	enum awaited awaits;
	unsigned int ejections;
	unsigned int reloads;
	unsigned int step_downs;    /* for cookies */
	char last_exit[256];	    /* empty until the kernel has unloaded the backend */
	char config_error[256];	    /* empty unless the file was refused when last read */
	unsigned int config_reads;  /* since the start, whether or not they were refused */
	unsigned int config_digest; /* of the settings in force; see struct config */
	char config_path[256];
	pid_t reload_awaits; /* the real-time thread for which a reload is put off, or 0 */
};

/* Any process on the host. It may be a VM's neighbour, or become a VM. */
struct snapshot_process {
	pid_t pid;
	char name[32];
	uint64_t start_ticks;
	uint64_t run_ns;
	uint64_t major_faults;
	unsigned int nr_threads;
	unsigned int cpu; /* of its first thread */
	unsigned int age; /* decides when it is examined again */
	bool kernel;
	bool realtime;
	bool denied; /* we may not look into it */
	double run;  /* CPUs, since the snapshot before */
};

#define BUSY_TASK_CPUS 0.02

/* A thread that is no VM's. */
struct snapshot_task {
	pid_t tid, pid;
	char name[32], process[32];
	uint64_t start_ticks, run_ns, delay_ns;
	unsigned int cpu;
	int nice; /* its autogroup's, if it is in one */
	bool kernel, realtime, in_autogroup;
	bool has_moved;	    /* to another CPU, since the snapshot before */
	double run, demand; /* in CPUs */
	/* Only if it is busy. */
	char *cgroup; /* of the CPU controller */
	cpu_set_t cpus, cpuset;
};

/* Any group of the CPU controller's hierarchy, but for those inside a VM's own. */
struct snapshot_group {
	char *path;
	unsigned int weight; /* 0 if it has none */
	uint64_t usage_ns;
	bool is_a_vms; /* by its manager, and so holds nothing else */
	/* Its processes that are too brief or too many to be listed as tasks. */
	double unseen_run;
	unsigned int nr_runnable;
	cpu_set_t cpus;
};

/* The setting that keeps a CPU's clock from rising. The history stores these numbers. */
enum clock_hold {
	CLOCK_FREE,
	CLOCK_BY_GOVERNOR,
	CLOCK_BY_MAXIMUM, /* scaling_max_freq */
	CLOCK_BY_FIRMWARE,
};

struct cpu_clock {
	unsigned int khz;	 /* at the snapshot; 0 if the clock is unknown */
	unsigned int recent_khz; /* the higher of that and the one before */
	unsigned int base_khz;	 /* that all cores can keep up; 0 if the driver does not tell */
	unsigned int top_khz;
	enum clock_hold hold;
	char governor[16];
};

struct snapshot_cpu {
	int id;
	unsigned int core; /* from 1, and equal for the threads of one core; 0 if unknown */
	bool is_slow;	   /* an efficiency core */
	bool has_counters, has_shares;
	uint64_t idle_ns, irq_ns, softirq_ns, steal_ns;
	/* Shares of the time. The first includes the others. */
	double busy;
	double irq, softirq;
	double steal;		/* by a hypervisor below this host */
	struct cpu_clock clock; /* only with the neighbours */
};

struct snapshot_node {
	int id;
	cpu_set_t cpus;
	uint64_t nearest_memory; /* if it has no memory, the nodes that stand in for it */
};

/* Its strings are raw: reports escape them. */
struct snapshot {
	char sched_ext[16];  /* the kernel's word for its state, or "unavailable" */
	char scheduler[128]; /* empty if none is loaded */
	cpu_set_t online;
	cpu_set_t isolated;
	cpu_set_t vm_cpuset;	   /* of the cgroups in which VMs are started; empty if unknown */
	struct snapshot_cpu *cpus; /* sorted by id, as are the nodes */
	size_t nr_cpus;
	struct snapshot_node *nodes;
	size_t nr_nodes;

	bool has_daemon;
	struct daemon_state daemon;
	struct sched_report sched;
	char **quota_paths; /* NULL, or one for each of sched.quotas: NULL where not found */

	struct snapshot_vm *vms; /* sorted by pid */
	size_t nr_vms;
	struct snapshot_process *processes; /* sorted by pid */
	size_t nr_processes;
	size_t nr_denied;
	size_t nr_strays; /* kernel threads that work for a VM, but for which is not certain */

	/* Only with the neighbours. */
	struct snapshot_task *tasks; /* sorted by tid */
	size_t nr_tasks;
	struct snapshot_group *groups; /* sorted by path */
	size_t nr_groups;
	uint64_t swap_ins; /* in pages */
	double swap_ins_per_s;
	enum share_by kernel_share_by;
	bool cgroup_v1, has_kvm;

	/* Only from the history. */
	time_t recorded_at;
	char **reasons; /* of its figures */
	size_t nr_reasons;

	int64_t taken_ns;
	double seconds; /* that the figures cover; 0 if there was no snapshot before */
};

/* Whether, by the kernel's account, kvmsched schedules the host. */
bool snapshot_runs_scx(const struct snapshot *snapshot);

/* That, or the daemon says that its affinity backend is at work: the kernel cannot tell. */
bool snapshot_is_active(const struct snapshot *snapshot);

/* Not without a daemon, under the affinity backend, or from a daemon of an earlier release. */
bool snapshot_knows_free_to_reserve(const struct snapshot *snapshot);

/* Shows narrowed threads with their own CPUs, so that our masks are not taken for pins. */
void snapshot_hide_narrowing(struct snapshot *snapshot);

/* The cgroup of sched.quotas[index], or NULL if it was not found. */
const char *snapshot_quota_path(const struct snapshot *snapshot, size_t index);

/* NULL if there is none. */
struct snapshot_vm *snapshot_find_vm(const struct snapshot *snapshot, pid_t pid);

/* The same VM in another snapshot, and not one that has taken over its pid; or NULL. */
const struct snapshot_vm *snapshot_same_vm(const struct snapshot *snapshot,
					   const struct snapshot_vm *vm);

/* The threads of a CPU's core; only that CPU if its core is unknown. */
cpu_set_t snapshot_core_of(const struct snapshot *snapshot, int cpu);

void snapshot_sort_groups(struct snapshot *snapshot);
struct snapshot_group *snapshot_find_group(const struct snapshot *snapshot, const char *path);

/* The online CPUs of a mask; all of them if it is unknown. */
cpu_set_t snapshot_cpus_of(const struct snapshot *snapshot, const cpu_set_t *mask);

void snapshot_free(struct snapshot *snapshot);
