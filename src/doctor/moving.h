/* SPDX-License-Identifier: GPL-2.0-only */
/* The plan's changes of masks. Each call adds those that it finds, and updates the shares. */
#pragma once

#include "doctor/plan.h"

/* Moves the subject out of the victim's way; the two may be the same. Returns whether it did. */
bool plan_move(struct plan *plan, const struct runner *victim, const struct runner *subject,
	       enum bar bar);

/* For a VM whose masks include isolated CPUs. */
void plan_spread(struct plan *plan, const struct snapshot_vm *vm);

/* For two that are pinned to one CPU, whether or not they wait yet. */
void plan_part(struct plan *plan, struct runner *vcpu);
