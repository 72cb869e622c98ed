/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes the scheduler's trace to a new file in the directory that KVMSCHED_TRACE names. */
#pragma once

#include <stdio.h>

#include "sched/state.h"

#include "sched.skel.h"

/* All zeros while there is no trace. */
struct scx_tracer {
	FILE *file;
	struct ring_buffer *ring;
	size_t nr_events;
	__u64 nr_lost;
	pid_t *named; /* VMs, sorted */
	size_t nr_named;
};

/* NULL if nobody has asked for a trace. */
const char *scx_tracer_dir(void);

/* Logs why it cannot. */
int scx_tracer_open(struct scx_tracer *tracer, const struct sched_bpf *sched);
/* A trace that cannot be written ends with a warning, and the scheduler goes on. */
void scx_tracer_drain(struct scx_tracer *tracer, const struct sched_bpf *sched);
void scx_tracer_close(struct scx_tracer *tracer);
