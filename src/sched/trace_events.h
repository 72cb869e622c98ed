/* SPDX-License-Identifier: GPL-2.0-only */
/* What a trace holds. Its file names the kinds and the rules, so their numbers may change. */
#pragma once

#include "sched/prelude.h"

/* An event is about the task `tid` and the CPU `cpu`, unless it says otherwise here. */
enum trace_kind {
	TRACE_STATE,   /* `detail` is its new state */
	TRACE_WEIGHT,  /* `value` is its new weight */
	TRACE_SLOT,    /* begins on a CPU. `tid` is the pid of its owner, and `value` its number. */
	TRACE_QUEUED,  /* `detail` is the rule that keeps it back, in favour of the task `value` */
	TRACE_PLANNED, /* the same, by the planner */
	TRACE_REFUSED, /* the same, by the CPU in whose queue it is */
	TRACE_PASSED_OVER, /* the same, by another CPU */
	TRACE_THREAD,	   /* `value` is the pid of its VM, and `cpu` its vCPU's index plus one */
	TRACE_THREAD_NAME, /* `value` has eight bytes of it, from the offset `cpu` on */
	TRACE_TENANT_NAME, /* the same for the VM with that pid, or for whoever has that task */
	TRACE_LOST,	   /* `value` events have found no room since the load */
	NR_TRACE_KINDS,
};

/* Why a task is not running. backend/scx/trace_file.c has a sentence for each. */
enum rule {
	/* The planner's. */
	RULE_NOT_ITS_TURN,
	RULE_SEATED,
	RULE_FOLDED,
	RULE_SIBLING_AHEAD,
	RULE_NO_ROOM,
	RULE_WIDE,
	/* One for each class. */
	RULE_OVERDUE,
	RULE_CUT_IN,
	RULE_RESERVED,
	RULE_LIGHT,
	RULE_OWNED,
	RULE_PROMPT,
	RULE_SHARE,
	/* A CPU's others. */
	RULE_GAPS,
	RULE_MOVE_MARGIN,
	RULE_SCATTER,
	RULE_CORE,
	RULE_YIELDED,
	RULE_MEEK,
	RULE_FOLLOWS,
	RULE_BATCHING,
	RULE_ABOUT_TO_RUN,
	RULE_VACANT,
	RULE_SPARE,
	NR_RULES,
};

/* Between BPF and the daemon, which empties it once a second. */
#define TRACE_RING_BYTES (64 << 20)

struct trace_event {
	__u64 at;
	__u64 value;
	__u32 tid;
	__u16 cpu;
	__u8 kind;
	__u8 detail;
};

_Static_assert(sizeof(struct trace_event) == 24, "shared with BPF, and stored");
