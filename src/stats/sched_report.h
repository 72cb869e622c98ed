/* SPDX-License-Identifier: GPL-2.0-only */
/* What a running backend knows and /proc does not. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "sched/counters.h"
#include "sched/terms.h"

#define SCHED_MAX_PROBES 8
#define VM_NAME_SIZE 256

struct sched_vcpu {
	unsigned int index; /* order of creation within the VM */
	unsigned int id;    /* KVM's id: the APIC id on x86, so there may be gaps */
	pid_t tid;
	uint64_t boosts; /* times this vCPU was boosted */
	uint64_t spins;
};

/* On a host with several NUMA nodes. */
struct sched_numa {
	bool is_known;
	bool is_moving; /* or waits to */
	uint64_t nodes; /* that it prefers; 0 for none */
	uint64_t moved_bytes;
	char why_not[64]; /* its pages are brought there; may be empty */
};

/* Burst credit. Times are those for which all of the VM's vCPUs may run. */
struct sched_credit {
	unsigned int baseline; /* in RESERVE_CPU; 0 if the VM has none, and so no credit */
	double balance_s, full_s;
	bool is_spent; /* its terms then hold it to its baseline */
};

/* A service of the host that has a reservation. Amounts are in RESERVE_CPU. */
struct sched_service {
	char cgroup[256];
	unsigned int asked, granted;
};

struct sched_vm {
	pid_t pid;
	bool uncounted; /* only its terms mean anything: the backend counts nothing */
	struct vm_counters counters;
	struct sched_vcpu *vcpus; /* sorted by index */
	size_t nr_vcpus;
	/* Filled in by the daemon. */
	struct sched_numa numa;
	struct terms terms;
	unsigned int asked_reserve;
	struct sched_credit credit;
	char name[VM_NAME_SIZE]; /* empty unless the settings pick VMs */
};

/* A cgroup whose quota the scheduler has enforced. */
struct sched_quota {
	uint64_t cgroup_id; /* the inode number of its directory */
	uint64_t nr_throttled;
	uint64_t throttled_ns;
};

struct sched_probe {
	char name[16];
	bool live;
	char why_not[96]; /* empty while live */
	uint64_t runs;	  /* since the scheduler was loaded */
	bool rests;	  /* it is live, and no VM waits for a CPU */
};

struct sched_narrowed {
	pid_t tid;
	pid_t vm;
	cpu_set_t cpus;
	cpu_set_t own_cpus; /* that it would have without us */
};

struct sched_affinity {
	bool on;
	struct sched_narrowed *narrowed; /* sorted by tid */
	size_t nr_narrowed;
	uint64_t nr_changes;
	uint64_t nr_undone;
};

struct sched_report {
	struct sched_vm *vms; /* sorted by pid */
	size_t nr_vms;
	struct sched_quota *quotas;
	size_t nr_quotas;
	struct sched_probe probes[SCHED_MAX_PROBES];
	size_t nr_probes;
	bool overflows[NR_OVERFLOWS];
	struct sched_affinity affinity;
	uint64_t nr_late_tasks; /* for whose records there was no memory at first */
	bool counts_decisions;	/* only a loaded sched_ext scheduler does */
	struct decisions decisions;
	/* Filled in by the daemon. */
	struct sched_service *services;
	size_t nr_services;
	unsigned int free_to_reserve; /* in RESERVE_CPU */
};

/* In RESERVE_CPU, whether or not the VM is held to it now; 0 if it has none. */
static inline unsigned int sched_vm_baseline(const struct sched_vm *vm)
{
	return vm->credit.baseline ?: vm->terms.baseline;
}

/* Frees the arrays, which come from malloc(), and zeroes the report. */
void sched_report_free(struct sched_report *report);

/* NULL if the scheduler does not know it. */
const struct sched_vm *sched_report_find_vm(const struct sched_report *report, pid_t pid);

bool sched_report_probe_is_live(const struct sched_report *report, const char *name);

void sched_report_sort_quotas(struct sched_report *report);

/* The quotas must be sorted. NULL if the scheduler has enforced none for the cgroup. */
const struct sched_quota *sched_report_find_quota(const struct sched_report *report,
						  uint64_t cgroup_id);
