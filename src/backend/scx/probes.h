/* SPDX-License-Identifier: GPL-2.0-only */
/* The optional probes on KVM. Each pins kvm.ko, so they go some time after the last VM. */
#pragma once

#include "backend/scx/load.h"

/* The programs are the probes, and then the tallies that count IPIs while those rest. */
#define NR_TALLIES 4
#define NR_PROBE_PROGRAMS (NR_PROBES + NR_TALLIES)

/* Starts as all zeros. */
struct scx_probes {
	int64_t stay_until_ns; /* 0 while they are not loaded */
	uint64_t calm_ns;      /* for which no VM must lack a CPU before they rest */
	int64_t calm_since_ns;
	int64_t counts_until_ns; /* the scheduler's count of refusals then starts anew */
	bool rest;
	struct {
		struct probes_bpf *skel; /* NULL unless it is loaded; programs may share one */
		struct bpf_link *link;
		int error;
	} programs[NR_PROBE_PROGRAMS];
};

/*
 * Attaches those that this kernel allows, or in time detaches all. In between, it has them rest
 * and wake as the host's load asks. Cheap otherwise.
 */
void scx_probes_want(struct scx_probes *probes, const struct sched_bpf *sched, bool wanted);
void scx_probes_detach(struct scx_probes *probes);

void scx_probes_report(const struct scx_probes *probes, const struct sched_bpf *sched,
		       struct sched_report *report);
