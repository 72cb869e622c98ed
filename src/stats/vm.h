/* SPDX-License-Identifier: GPL-2.0-only */
/* One VM in a snapshot: who it is, its threads, its cgroups and its counters. */
#pragma once

#include <sched.h>

#include "stats/figure.h"
#include "stats/memory.h"
#include "stats/sched_report.h"
#include "stats/tags.h"

#define NO_CGROUP (-1)

enum manager {
	MANAGER_NONE,
	MANAGER_LIBVIRT,
	MANAGER_PROXMOX,
	MANAGER_KUBEVIRT,
	NR_MANAGERS,
};

/* The strings are chosen by whoever started the VM: escape them on output. */
struct vm_identity {
	char name[VM_NAME_SIZE];
	char vmm[32];
	char id[72];		/* Proxmox's VMID, Firecracker's id or a UUID; may be empty */
	char uuid[40];		/* may be empty */
	char title[TITLE_SIZE]; /* libvirt's, Nova's, or KubeVirt's NAMESPACE/NAME; may be empty */
	enum manager manager;
	unsigned int nr_vcpus;	 /* that QEMU was asked for */
	unsigned int nr_nodes;	 /* virtual ones */
	bool has_own_name;	 /* which was given to the VM as such */
	bool is_named_by_socket; /* of Firecracker's API */
	bool asked_for_kvm;	 /* perhaps with emulation to fall back on */
	bool halts_in_guest;	 /* so that an idle vCPU looks busy to the host */
};

enum thread_kind {
	THREAD_OTHER,
	THREAD_VCPU,
	THREAD_MAIN,
	THREAD_IO, /* by its name */
	THREAD_VHOST,
	THREAD_TIMER, /* KVM's PIT */
	NR_THREAD_KINDS,
};

enum pace {
	PACE_WALL,
	PACE_OWN, /* a clock that stands still while the thread waits */
	NR_PACES,
};

/* Fading sums over the spans between the looks that found a thread asleep; see demand.c. */
struct rhythm {
	int64_t at_ns;
	uint64_t run_ns, delay_ns;
	double nr, run, run_squared;
	double span[NR_PACES], span_squared[NR_PACES], product[NR_PACES];
};

/* Fading sums over a vCPU's looks, by whether it was runnable; see company.h. */
struct company {
	double looks[2];
	double siblings[2]; /* that were runnable */
};

/* A thread at one moment. The counts only grow. */
struct look {
	int64_t at_ns; /* 0 if there has been none */
	uint64_t start_ticks;
	uint64_t run_ns;
	uint64_t delay_ns; /* runnable but not running; the kernel adds a wait only as it ends */
	uint64_t nr_turns;
	uint64_t stalled_ns; /* of the wait that has not ended, as far as it was seen */
	unsigned int nr_looks;
	unsigned int nr_stacked; /* looks that found a sibling runnable on its CPU */
	unsigned int cpu;
	int nice;
	struct rhythm rhythm;
	struct company company;
	bool has_times;
	bool runnable;
	bool realtime;
};

struct polling {
	uint64_t ns;
	bool known;
};

struct snapshot_thread {
	pid_t tid;
	pid_t pid; /* not the VM's, if it is a kernel thread */
	char name[32];
	enum thread_kind kind;
	size_t vcpu;	  /* for THREAD_VCPU, its place among the VM's */
	int cgroup;	  /* its place among the VM's, or NO_CGROUP */
	cpu_set_t cpus;	  /* that it may use; empty if unknown */
	cpu_set_t cpuset; /* that it could be given; known only with the neighbours */

	struct look look;   /* when the snapshot was taken */
	struct look latest; /* moves on with each glance */
	bool has_moved;	    /* to another CPU, since the snapshot before */
	struct figure figures[NR_FIGURES];
	double demand;	 /* in CPUs */
	double withheld; /* from that by a quota that other VMs share */
	double company;	 /* in vCPUs; see company.h */
};

struct snapshot_vcpu {
	unsigned int index;
	pid_t tid;			/* 0 if unknown */
	const struct sched_vcpu *sched; /* NULL unless the scheduler knows the VM */
	unsigned int id;		/* KVM's, which may have gaps */
	int fd;				/* in the VMM, or -1 */
	int stats_fd;			/* likewise */
	struct polling polling;
};

/* A group of the CPU controller that holds some of the VM's threads, or an ancestor of one. */
struct snapshot_cgroup {
	char *path; /* as in /proc/PID/cgroup */
	uint64_t id;
	int parent;	     /* an earlier place, or NO_CGROUP below the root */
	unsigned int weight; /* cpu.weight, or v1's cpu.shares; 0 if it has none */
	uint64_t quota_us;   /* 0 for none */
	uint64_t period_us;
	bool is_idle; /* cpu.idle */

	uint64_t throttled_ns;		 /* by the kernel, summed over the CPUs */
	const struct sched_quota *sched; /* NULL unless the scheduler has enforced its quota */
	double throttled;		 /* by either, in seconds a second */
};

/* What a VM's wait for memory is measured by. */
struct paging {
	uint64_t stall_ns; /* of its cgroup, by the kernel's pressure stall information */
	bool has_stall;
	bool shares_cgroup; /* with other processes, whose stalls and faults count there too */
	double own_faults;  /* major faults a second, of its own threads */

	/* Only with the neighbours. */
	uint64_t group_faults; /* of its memory cgroup */
	bool has_group_faults;
	double faults;	 /* a second: its own, and those that the kernel's workers take for it */
	bool has_faults; /* of both kinds */
	/* A memory limit that its cgroup or an ancestor has reached. */
	char limit_cgroup[256];
	char limit_file[24];
	uint64_t limit_bytes; /* 0 for none */
};

struct snapshot_vm {
	pid_t pid;
	pid_t inner_pid; /* in its own pid namespace */
	uint64_t start_ticks;
	struct vm_identity identity;
	struct tags *tags; /* NULL if it has neither a tag nor a title, or they are unread */
	int64_t tagged_ms; /* when they were last asked for, or 0 */
	bool is_left_out;  /* by --vm */
	bool unnamed;	   /* its command line was late, and the identity has to do without */
	bool emulated;	   /* by QEMU's TCG */
	int fd;		   /* KVM's, in the VMM; -1 if it has none */
	pid_t creator;	   /* the thread that its directory in debugfs is named after, or 0 */
	bool has_device;   /* that is passed through, so that it cannot migrate */
	bool has_private_memory;
	uint64_t memory_bytes; /* resident */
	uint64_t allowed_nodes;
	struct memory_sample memory; /* on a host with several nodes */
	struct paging paging;

	struct snapshot_vcpu *vcpus; /* sorted by index */
	size_t nr_vcpus;
	size_t nr_unknown_vcpus;	 /* that have no thread */
	struct snapshot_thread *threads; /* sorted by tid */
	size_t nr_threads;
	struct snapshot_cgroup *cgroups;
	size_t nr_cgroups;
	bool cgroup_v1;
	bool cgroups_unreadable;

	int64_t sampled_ns;
	bool passed_over; /* by the glances that follow */
	struct polling polling;
	const struct sched_vm *sched; /* NULL unless the scheduler knows the VM */
	const struct sched_vm
		*steered; /* the same for the affinity backend, which counts nothing */
	struct figure figures[NR_FIGURES];
};

/* Proxmox's, or 0. */
unsigned int vm_vmid(const struct snapshot_vm *vm);

/* Raw text, such as "web", "web [VMID 107]" or "instance-0000002a [shop]". */
struct vm_caption {
	char text[VM_NAME_SIZE + TITLE_SIZE + 4];
};

/* What reports call a VM. A tenant may choose a title, so that never hides the name. */
struct vm_caption vm_caption(const struct snapshot_vm *vm);

/* Gives the VM a copy of @tags, which may be NULL, and their title. Returns 0 or -ENOMEM. */
int vm_set_tags(struct snapshot_vm *vm, const struct tags *tags);

/* These give NULL if there is none. */
const struct terms *vm_terms(const struct snapshot_vm *vm);
struct snapshot_thread *vm_find_thread(const struct snapshot_vm *vm, pid_t tid);
/* The deepest group that holds all of the VMM's threads: the one whose weight is the VM's. */
const struct snapshot_cgroup *vm_home_cgroup(const struct snapshot_vm *vm);

/* Only the scx backend keeps these two. A VM is spare by its class, or once its credit is spent. */
bool vm_is_spare(const struct snapshot_vm *vm);
double vm_limit(const struct snapshot_vm *vm); /* in CPUs; 0 for none */

/* Whether a group of its own holds this VM alone, as far as the manager's layout tells. */
bool vm_owns_cgroup(const struct snapshot_vm *vm, const struct snapshot_cgroup *group);

/* The group of its first thread; empty if that is unknown. */
const char *vm_cgroup_path(const struct snapshot_vm *vm);

/* Where the files of the CPU controller are, relative to the host's root. */
const char *cgroup_mount(bool v1);

/* Whether a thread is known to be no vCPU. */
bool vm_thread_is_helper(const struct snapshot_vm *vm, const struct snapshot_thread *thread);

/* The CPUs that any of its vCPUs may use. */
cpu_set_t vm_cpus(const struct snapshot_vm *vm);

/* The copy owns its memory, but still points into the original's sched_report. 0 or -ENOMEM. */
int vm_copy(const struct snapshot_vm *vm, struct snapshot_vm *ret);
void vm_free(struct snapshot_vm *vm);
