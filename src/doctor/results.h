/* SPDX-License-Identifier: GPL-2.0-only */
/* The findings of a diagnosis, which the checks and the advice fill in. */
#pragma once

#include "doctor/lapses.h"
#include "stats/findings.h"
#include "stats/snapshot.h"

#define MAX_OBSTACLES 6

/* What keeps a backend from loading, each with its remedy. */
struct obstacles {
	char texts[MAX_OBSTACLES][384];
	size_t nr;
};

#define CRITICAL_LOSS 0.30
#define WARNING_LOSS 0.05

enum severity {
	SEVERITY_NOTICE,
	SEVERITY_WARNING,
	SEVERITY_CRITICAL,
	NR_SEVERITIES,
};

struct culprit {
	const char *kind; /* "vm", "process", "cgroup" or "setting" */
	const char *name;
	const struct snapshot_vm *vm;	      /* if it is one */
	pid_t pid;			      /* of a VM or a process */
	const struct snapshot_cgroup *cgroup; /* if it is one */
};

/* It points into the snapshot, and its strings are raw: reports escape them. */
struct finding {
	enum finding_id id;
	const struct snapshot_vm *vm;
	const struct snapshot_thread *victim; /* that waits, or would; NULL for other findings */
	const struct snapshot_thread *slowed; /* that runs, but on a poor CPU; or NULL */
	cpu_set_t poor_cpus;		      /* which the VM's vCPUs had better leave */
	double loss; /* the share of its time that the worst thread loses to this */
	enum severity severity;
	char *evidence;
	struct culprit culprit;
	char *culprit_text; /* the culprit's name, if the snapshot has none for it */
	char *advice;
	char *command; /* for a shell; empty if none helps, or another finding has it */
	int cause;     /* the same for victims that wait for the same CPUs; otherwise -1 */
	bool is_ignored;
	bool is_meant; /* the VM gets all that it was given: its own cap, weight or vCPUs */
	bool is_cured; /* by the changes of all findings together */
	bool is_for_want_of_cpus;
};

/* Whether it is a fault. */
static inline bool finding_counts(const struct finding *finding)
{
	return !finding->is_ignored && !finding->is_meant;
}

/* A check that could not be made, for want of a figure. */
struct omission {
	enum finding_id id;
	const char *why_not;
	size_t nr_vms;
};

struct diagnosis {
	/* These are filled in by the caller, beforehand. */
	struct obstacles obstacles; /* to scx */
	struct obstacles affinity_obstacles;
	const char *risk; /* of scx; may be NULL */
	struct settings_file file;
	/* Optional: whether to examine a VM, and a bit for each of its findings that is ignored. */
	bool (*selects)(const void *context, const struct snapshot_vm *vm,
			unsigned int *ret_ignored);
	const void *context;
	size_t nr_episodes; /* that are faults, around a snapshot from the history */
	bool skips_advice;  /* for waiting, whose plan can take a second */

	size_t nr_vms;		  /* that were examined */
	size_t nr_unmeasured;	  /* of those, the ones whose waiting is unknown */
	unsigned int checked;	  /* a bit for each check that was made on some VM */
	struct finding *findings; /* worst first */
	size_t nr_findings;
	struct omission *omissions;
	size_t nr_omissions;
	struct lapses lapses;
};

/* Whether anything is wrong that is neither ignored nor meant. */
static inline bool diagnosis_has_faults(const struct diagnosis *diagnosis)
{
	return diagnosis->lapses.nr ||
	       (diagnosis->nr_findings && finding_counts(diagnosis->findings));
}

/* Whether VMs may well be waiting, for all that this run could see. */
static inline bool diagnosis_is_blind(const struct diagnosis *diagnosis,
				      const struct snapshot *snapshot)
{
	return diagnosis->nr_vms ? diagnosis->nr_unmeasured == diagnosis->nr_vms
				 : snapshot->nr_denied;
}

extern const char *const severity_names[NR_SEVERITIES];

enum severity severity_of(double loss);
