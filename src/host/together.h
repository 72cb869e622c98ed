/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * For how much of their run time a VM's vCPUs have no sibling that waits, and how often they wake
 * each other. It follows them through perf events, so it works alike under any scheduler.
 */
#pragma once

#include "stats/snapshot.h"

/* It starts zeroed. */
struct together {
	struct followed_vm *vms; /* sorted by pid */
	size_t nr_vms;
};

/* Returns 0 or -ENOMEM. */
int together_start(struct together *together, const struct snapshot *snapshot);

/* To be called several times a second, or switches are lost. */
void together_catch_up(struct together *together);

/* @rated has its figures for the same time. */
struct figure together_figure(const struct together *together, const struct snapshot_vm *rated);

/* How often a second one of its vCPUs ended the sleep of another. */
struct figure together_wakeups(const struct together *together, const struct snapshot_vm *rated);
void together_free(struct together *together);
