/* SPDX-License-Identifier: GPL-2.0-only */
/* Which waiting sibling a spinning vCPU is most likely waiting for. */
#pragma once

#include "policy/counters.h"
#include "policy/prelude.h"

#define BOOST_NOBODY NR_BOOST_REASONS

struct evidence {
	bool owes_ipi; /* to this spinner */
	bool interrupt_pending;
	bool in_kernel;
	bool spinning; /* when it left its CPU */
};

/*
 * A spinner is in the kernel too, and its timer will fire sooner or later, but it holds nothing
 * that others need. Only an IPI that it has to answer makes it worth running.
 */
POLICY enum boost_reason boost_reason_for(const struct evidence *evidence)
{
	if (evidence->owes_ipi)
		return BOOST_IPI;
	if (evidence->spinning)
		return BOOST_NOBODY;
	if (evidence->interrupt_pending)
		return BOOST_INTERRUPT;
	return evidence->in_kernel ? BOOST_KERNEL : BOOST_NOBODY;
}

/*
 * A spin is a run of pause-loop exits. They come every few microseconds at first, and further
 * apart as KVM widens its window, so the spin counts as over once several have failed to come.
 */
#define SPIN_OVER_MIN_NS (100 * USEC)
#define SPIN_GAP_MAX_NS (500 * USEC)

struct spin {
	__u64 exit_at;
	__u64 over_at;
};

POLICY void spin_note(struct spin *spin, __u64 now)
{
	__u64 gap_ns = excess(now, spin->exit_at);

	spin->exit_at = now;
	spin->over_at =
		greater(spin->over_at,
			now + greater(gap_ns < SPIN_GAP_MAX_NS ? 8 * gap_ns : 0, SPIN_OVER_MIN_NS));
}

/* A vCPU that gives up its CPU in a spin is still in it, however long the switch takes. */
POLICY void spin_hand_over(struct spin *spin, __u64 now)
{
	spin->over_at = greater(spin->over_at, now + 2 * SPIN_GAP_MAX_NS);
}

POLICY bool boost_was_spinning(const struct spin *spin, __u64 last_ran_at)
{
	return last_ran_at < spin->over_at;
}

/* The shortest pause gives a boosted vCPU time to get on its CPU. */
#define BACKOFF_MIN_NS (50 * USEC)
#define BACKOFF_MAX_NS (2 * MSEC)

struct backoff {
	__u64 until;
	__u64 pause_ns;
};

POLICY void backoff_after(struct backoff *backoff, bool fruitful, __u64 now)
{
	backoff->pause_ns = fruitful ? 0 : lesser(2 * backoff->pause_ns, BACKOFF_MAX_NS);
	backoff->pause_ns = greater(backoff->pause_ns, BACKOFF_MIN_NS);
	backoff->until = now + backoff->pause_ns;
}
