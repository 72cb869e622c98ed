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

/* A vCPU that runs only as an exception or a favour does not bring its siblings along. */
POLICY bool cosched_opens_window(const struct contender *vcpu, __u64 now)
{
	return !vcpu->out_of_turn && favour_of(vcpu, now) != FAVOUR_PROMPT;
}
