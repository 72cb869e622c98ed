/* SPDX-License-Identifier: GPL-2.0-only */
/* VMs in the fixture's tree, and snapshots of them. */
#pragma once

#include "base/cleanup.h"
#include "fixture.h"
#include "stats/snapshot.h"

/* Between two snapshots: so long that the time a test takes is lost in it. */
#define FIXTURE_GAP_S 1000

#define THREAD(pid, ...) fixture_thread(pid, (struct fixture_thread){ __VA_ARGS__ })

#define assert_figure(figure, expected)                             \
	do {                                                        \
		assert_null((figure).why_not);                      \
		assert_float_equal((figure).value, expected, 0.02); \
	} while (0)

/* A KVM VM with a sleeping vCPU in each thread from pid + 1 on, on a host with CPUs 0-3. */
void fixture_vm(int pid, const char *arguments, int nr_vcpus, const char *cgroup);

/* The same as THREAD(), with the tid and the name of a vCPU. */
#define VCPU(pid, index, ...) \
	THREAD(pid, .tid = (pid) + 1 + (index), .name = "CPU " #index "/KVM", __VA_ARGS__)

/* Gives a v2 cgroup a quota, and says for how long it has been throttled. */
void fixture_quota(const char *cgroup, const char *cpu_max, long throttled_s);

/* Replaces a snapshot, which may be empty, by one that seems FIXTURE_GAP_S later. */
void fixture_survey(struct snapshot *snapshot);

/* The same, going on from what a daemon has put in next. */
void fixture_survey_with(struct snapshot *snapshot, struct snapshot next);
