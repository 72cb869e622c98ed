/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for sched_getaffinity() and sched_setaffinity(), so that no real thread is touched. */
#pragma once

#include <sched.h>

#include "fixture_vm.h"

#define fake_kernel_test(test) \
	cmocka_unit_test_setup_teardown(test, fake_kernel_setup, fixture_teardown)

#define assert_mask(tid, list) assert_string_equal(fake_mask(tid), list)

struct fake_thread {
	int pid;
	cpu_set_t asked, cpuset, mask;
	int cpu;
};

struct fake_kernel {
	bool forgets; /* what was asked for when a cpuset changes, as before Linux 6.2 */
	int refusal;  /* an errno for every change */
	void (*before_change)(int tid, const cpu_set_t *cpus);
	struct fake_thread threads[1000]; /* by tid */
};

extern struct fake_kernel fake_kernel;

/* A host with CPUs 0-3, and a state directory. */
int fake_kernel_setup(void **state);
const char *fake_state_dir(void);

/* A VM of fixture_vm(), in the cgroup /vmPID with a cpuset. */
void fake_vm(int pid, int nr_vcpus, const char *cpuset);

/* A thread that has just started, with its parent's mask. */
void fake_spawn(int parent, int tid);

void fake_cpuset(int pid, const char *list);

/* As an operator would. */
void fake_pin(int tid, const char *list);

const char *fake_mask(int tid);
