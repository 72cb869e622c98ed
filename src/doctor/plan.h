/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One plan for the host. A change gets in only if, by the model, it helps a thread that waits and
 * takes nothing that they want from any VM's others. So no two changes undo each other.
 */
#pragma once

#include "doctor/model.h"

/* Of its time. A thread that loses less has been helped enough. */
#define TOLERABLE_LOSS 0.12

enum change_kind {
	CHANGE_MOVE,
	CHANGE_DEMOTE, /* from a real-time policy */
	CHANGE_RENICE,
	CHANGE_VACATE, /* of all but VMs; only to foresee the most that weights could give */
	CHANGE_RAISE,
	CHANGE_LOWER,
};

struct change {
	enum change_kind kind;
	const struct runner *victim;
	const struct runner *subject; /* with those like it; see plan_is_subject() */
	int group;		      /* whose weight changes */
	int from, to;		      /* masks, nice values or weights */
	double goal; /* a loss that counts as a cure, although it is not tolerable */
	bool leaves_node;
	bool is_printed;
};

struct plan {
	struct model *model;
	struct change *changes;
	size_t nr_changes;
	bool is_cut_short;
	int err;
};

/* Proxmox knows only one mask for a whole VM. A hook script may have set others. */
bool plan_moves_whole(const struct snapshot_vm *vm);
/* Whether a move takes along the vCPUs that have the same mask, or the whole VM. */
bool plan_moves_together(const struct runner *subject, const cpu_set_t *from, const cpu_set_t *to);

/* Whether a change of nice values applies to a thread. */
bool plan_renices(const struct model *model, const struct change *change,
		  const struct runner *runner);

/* Within the plan. Tries a change on the model, and adds it or takes it back. */
enum bar {
	BAR_HARMLESS,
	BAR_HELPS,
	BAR_CURES,
};

bool plan_try(struct plan *plan, struct change change, enum bar bar);
/* Adds it, whatever the model says. */
void plan_impose(struct plan *plan, struct change change);
/* Returns the loss that its victim would have, and adds nothing. */
double plan_foresee(struct plan *plan, struct change change);
