/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "base/array.h"
#include "base/cleanup.h"
#include "fixture.h"
#include "model.h"

/* Several half-lives of usage. */
#define SETTLE_NS (3 * SECOND)

#define assert_between(value, low, high)                                                \
	do {                                                                            \
		double got = (value), from = (low), to = (high);                        \
		if (!(got >= from && got <= to))                                        \
			fail_msg("%s is %g, not from %g to %g", #value, got, from, to); \
	} while (0)

#define assert_near(value, ideal, tolerance) \
	assert_between(value, (ideal) * (1 - (tolerance)), (ideal) * (1 + (tolerance)))

static const unsigned int host_sizes[] = { 2, 3, 8, 16, 40, 96, 112, 512 };

/* A VM in a cgroup of its own, below the root. Its group and VM numbers are the next free ones. */
static inline struct model_task *add_guest(struct model *model, unsigned int nr_vcpus, __u64 weight,
					   double quota_cpus)
{
	return model_add_vm(model, model_add_group(model, ROOT_GROUP, weight, quota_cpus),
			    nr_vcpus);
}

static inline double vm_cpus(const struct model *model, const struct model_task *vcpu)
{
	return model_cpus_used(model, model->vms[vcpu->self.claim.vm].ran_ns);
}

static inline void settle_and_measure(struct model *model, __u64 duration_ns)
{
	model_run(model, SETTLE_NS);
	model_measure(model, duration_ns);
}
