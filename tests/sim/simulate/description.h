/* SPDX-License-Identifier: GPL-2.0-only */
/* A host as docs/hunt.md describes it, on the simulator. What cannot be run ends in sim_refuse().
 */
#pragma once

#include <jansson.h>

#include "daemon/reservations.h"
#include "sim.h"

struct described_group {
	const char *path;
	unsigned int id; /* in the simulator */
	const struct described_group *parent;
	struct cpu_set cpuset, effective; /* the first is empty if it has none */
};

struct tenant {
	const char *name;
	json_t *entries; /* its "threads" */
	const struct described_group *group;
	bool is_vm;
	unsigned int width;
	enum vm_class class;
	unsigned int limit; /* in RESERVE_CPU */
	struct reservation reservation;
	__u64 start_ns, end_ns; /* since the boot */
	bool has_ended;
	/* Once it has started. */
	struct sim_thread *threads;
	struct sim_vm *vm;
	struct sim_team *teams;
};

struct description {
	struct described_group *groups;
	struct tenant *tenants;
	size_t nr_groups, nr_tenants;
	json_t *changes;
	size_t nr_applied;
	__u64 booted_at, warmup_ns, measured_ns;
};

void description_abort(const char *text) __attribute__((noreturn));
#define sim_refuse(...) sim_end_with(description_abort, __VA_ARGS__)

/* Boots the simulator, with no tenant yet. The description points into @host. */
void description_boot(struct description *ret, json_t *host);

/* Starts and ends tenants, and makes the changes that are due. Returns when to call it again. */
__u64 description_apply(struct description *description);
