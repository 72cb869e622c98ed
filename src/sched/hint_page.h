/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The idle hint: a page in which the host tells a guest which of its vCPUs would run at once.
 * docs/internals.md specifies the layout, which is shared with guests that run other releases.
 */
#pragma once

#include "sched/prelude.h"

#define HINT_MAGIC 0x746e6968736d766bULL /* "kvmshint", little-endian */
#define HINT_VERSION 1
#define HINT_SLOTS 1024

/* A slot is a vCPU's id, and below it the state. */
#define HINT_ID_SHIFT 4
#define HINT_STATE_MASK 7
#define HINT_CONTENDED 8 /* with HINT_RUNNING or HINT_READY: another task wants its CPU */

enum hint_state {
	HINT_UNKNOWN,
	HINT_RUNNING,
	HINT_READY, /* would run at once */
	HINT_WAITING,
	HINT_THROTTLED,
	NR_HINT_STATES,
};

struct hint_page {
	__u64 magic;
	__u32 version;
	__u32 heartbeat;
	__u8 reserved[48];
	__u16 slots[HINT_SLOTS]; /* by the vCPUs' order of creation */
};

_Static_assert(sizeof(struct hint_page) == 2112, "shared with guests");
_Static_assert(MAX_VCPU_IDS << HINT_ID_SHIFT == 1 << 16, "an id and a state fill a slot");

/* The same scheduler runs on both sides. */
enum hint_role {
	HINT_NO_ROLE,
	HINT_WRITER,
	HINT_READER,
};

struct vcpu_condition {
	bool running;
	bool runnable;
	bool throttled;
	bool others_wait;  /* for its CPU */
	bool has_idle_cpu; /* among those that it may use */
	bool cuts_in;	   /* it would take a busy one */
};

INLINE __u16 hint_slot(__u32 id, const struct vcpu_condition *vcpu)
{
	__u32 state = HINT_WAITING;

	if (vcpu->running)
		state = HINT_RUNNING | (vcpu->others_wait ? HINT_CONTENDED : 0);
	else if (vcpu->throttled)
		state = HINT_THROTTLED;
	else if (!vcpu->runnable && vcpu->has_idle_cpu)
		state = HINT_READY;
	else if (!vcpu->runnable && vcpu->cuts_in)
		state = HINT_READY | HINT_CONTENDED;
	return id << HINT_ID_SHIFT | state;
}

/*
 * A halted vCPU's state changes with what others do. Its running siblings go round and refresh it,
 * this many ids at a time: nobody else pays, and while none runs, nobody reads the page.
 */
#define HINT_BATCH 32
#define HINT_ROUND_NS MSEC

INLINE __u64 hint_batch_pause(__u32 id_limit)
{
	return HINT_ROUND_NS * HINT_BATCH / greater(id_limit, HINT_BATCH);
}

/* Well over the longest turn, which is the longest that a running guest goes without a beat. */
#define HINT_STALE_NS (100 * MSEC)

/* The clocks of host and guest are unrelated, so a reader times the heartbeat's changes. */
struct hint_pulse {
	__u64 live_until;
	__u32 heartbeat;
	__u32 padding;
};

INLINE bool hint_is_known(const struct hint_page *page)
{
	return page->magic == HINT_MAGIC && page->version == HINT_VERSION;
}

INLINE bool hint_is_live(const struct hint_page *page, struct hint_pulse *pulse, __u64 now)
{
	__u32 heartbeat = *(const volatile __u32 *)&page->heartbeat;

	if (heartbeat != pulse->heartbeat) {
		pulse->heartbeat = heartbeat;
		pulse->live_until = now + HINT_STALE_NS;
	}
	return now < pulse->live_until && hint_is_known(page);
}

/* Where a guest's CPU finds its state. After a migration the slot may be another's for a moment. */
struct hint_key {
	__u16 slot;
	__u16 id;
};

/* The state with its flag; HINT_UNKNOWN if the slot is not for that id, or makes no sense. */
INLINE __u32 hint_state_in(__u16 slot, __u32 id)
{
	if (slot >> HINT_ID_SHIFT != id || (slot & HINT_STATE_MASK) >= NR_HINT_STATES)
		return HINT_UNKNOWN;
	return slot & (HINT_STATE_MASK | HINT_CONTENDED);
}

/* What the host makes of a vCPU as a place for a task, best first. */
enum prospect {
	PROSPECT_CLEAR,
	PROSPECT_SHARED, /* it runs at once, but will have to give way */
	PROSPECT_BLOCKED,
};

INLINE enum prospect hint_prospect(__u32 state)
{
	if ((state & HINT_STATE_MASK) >= HINT_WAITING)
		return PROSPECT_BLOCKED;
	return state & HINT_CONTENDED && state & HINT_STATE_MASK ? PROSPECT_SHARED : PROSPECT_CLEAR;
}
