/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Relaxed co-scheduling. The first vCPU of a VM to get a turn opens a window. Until it ends, the
 * siblings are favoured on their own CPUs and their turns end with it. Nobody waits for anybody.
 */
#pragma once

#include "policy/contest.h"

/* A turn that would be shorter than this is not worth a switch. */
#define WINDOW_TAIL_NS (200 * USEC)

POLICY bool window_is_open(const struct window *window, __u64 now)
{
	return now + WINDOW_TAIL_NS < window->end;
}

/* The window as a contender carries it: closed if too little of it is left. */
POLICY struct window window_seen_at(const struct window *window, __u64 now)
{
	return window_is_open(window, now) ? *window : (struct window){ 0, 0 };
}

/*
 * Each end of a window may leave a vCPU waiting for a sibling, so a VM whose vCPUs are seen to
 * depend on each other gets fewer and longer ones. Any other keeps the finer grain of fairness.
 */
#define WINDOW_MAX_TURNS 4
/* A longer window is paid for with a longer wait, which must not make the vCPU overdue. */
#define WINDOW_MAX_WAIT_NS (12 * TURN_NS)

/* An IPI or a spin counts as a usual turn spent in contact. A burst of them counts once. */
struct contact {
	__u64 until;
	__u64 unbilled_ns;
};

POLICY void contact_note(struct contact *contact, __u64 now)
{
	if (now < contact->until)
		return;
	contact->until = now + TURN_NS;
	/* Nothing bills it while cosched leaves the VM alone. */
	contact->unbilled_ns = lesser(contact->unbilled_ns + TURN_NS, WINDOW_MAX_TURNS * TURN_NS);
}

/*
 * The length of a vCPU's turns, or 0 for the usual. It grows with its VM's contact, which fades as
 * usage does, and is the longest once that is a quarter of the VM's time.
 */
POLICY __u16 cosched_turn_us(__u64 contact, __u64 vm_usage, __u64 own_usage, __u64 now)
{
	__u64 wanted =
		4 * WINDOW_MAX_TURNS * usage_value(contact, now) / (usage_value(vm_usage, now) + 1);
	__u64 affordable = WINDOW_MAX_WAIT_NS / (turn_habitual_wait(own_usage, now) + 1);
	__u64 nr_turns = lesser(lesser(wanted, affordable), WINDOW_MAX_TURNS);

	return nr_turns > 1 ? nr_turns * TURN_NS / USEC : 0;
}
