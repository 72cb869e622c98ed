/* SPDX-License-Identifier: GPL-2.0-only */
/* The known ways in which a kernel hangs under sched_ext. docs/kernels.md describes each. */
#pragma once

#include <stdbool.h>

#define BYPASS_BALANCER_PATH "sys/module/sched_ext/parameters/bypass_lb_intv_us"

/* What keeps a core scheduling cookie from hanging the host. docs/internals.md says how. */
enum guard {
	GUARD_NEEDLESS, /* no cookie can be made, or the kernel has the fixes */
	GUARD_MOVES,	/* the scheduler ends rather than move a task beside a cookie */
	GUARD_LSM,	/* a security hook holds a cookie's maker until the scheduler has ended */
	GUARD_CALL,	/* a probe on prctl() does, and refuses a maker that it has missed */
	GUARD_UNSOUND,	/* all that this kernel allows of the above, which a race gets past */
};

/* Why no guard is sound. */
enum guard_gap {
	GAP_BALANCER,	/* it cannot be stopped, as from a container */
	GAP_FTRACE,	/* it is off, so a hook would attach and never run */
	GAP_PREEMPTION, /* the kernel is set to preempt its own code */
	GAP_HOOKS,	/* it has none that would do */
};

/* With GUARD_UNSOUND it also gives the gap, unless @ret_gap is NULL. */
enum guard hazard_guard(const char *root, enum guard_gap *ret_gap);

/* Whether a load may deadlock with the creation of a cgroup's pressure trigger. */
bool hazard_at_load(const char *root);

/* Whether an unload may hang beside a real-time thread that fills a CPU. */
bool hazard_at_unload(const char *root);
