/* SPDX-License-Identifier: GPL-2.0-only */
/* What the simulator's tests have in common. */
#pragma once

#include "base/array.h"
#include "fixture.h"
#include "ideal.h"

static inline int on_full_model(void **state)
{
	sim_next_model = &sim_full;
	return 0;
}

static inline int on_plain_model(void **state)
{
	sim_next_model = &sim_plain;
	return 0;
}

#define sim_test(test) cmocka_unit_test_setup_teardown(test, on_full_model, sim_teardown)
/* docs/simulator.md says why each of these does not hold on the full model. */
#define plain_test(test) cmocka_unit_test_setup_teardown(test, on_plain_model, sim_teardown)

#define assert_between(value, low, high)                                                \
	do {                                                                            \
		double got = (value), from = (low), to = (high);                        \
		if (!(got >= from && got <= to))                                        \
			fail_msg("%s is %g, not from %g to %g", #value, got, from, to); \
	} while (0)

#define assert_near(value, ideal, tolerance) \
	assert_between(value, (ideal) * (1 - (tolerance)), (ideal) * (1 + (tolerance)))

/* Of a sweep over seeded hosts. The figures in the docs are of more than a test has time for. */
static inline unsigned int hosts_to_sweep(unsigned int usual)
{
	const char *wanted = getenv("SIM_HOSTS");

	return wanted ? greater(strtoul(wanted, NULL, 10), usual) : usual;
}

static inline unsigned int draw(unsigned int low, unsigned int high)
{
	return low + (unsigned int)(sim_random() * (high - low + 1));
}

/* In a cgroup of its own below the root. */
static inline struct sim_vm *add_guest(unsigned int nr_vcpus, enum behaviour behaviour,
				       unsigned int weight)
{
	return sim_add_vm(sim_add_group(ROOT, weight), nr_vcpus, behaviour);
}

/* Busy VMs of up to @widest vCPUs, until there are @nr_vcpus threads. */
static inline void add_neighbours(unsigned int nr_vcpus, unsigned int widest,
				  enum behaviour behaviour)
{
	while (sim->nr_threads < nr_vcpus)
		add_guest(draw(1, lesser(widest, nr_vcpus - sim->nr_threads)), behaviour, 100);
}

/* Each vCPU works and rests for a half to one and a half times so long, and ticks meanwhile. */
static inline struct sim_vm *add_light_vm(unsigned int nr_vcpus, __u64 work_ns, __u64 rest_ns,
					  unsigned int weight)
{
	struct sim_vm *vm = add_guest(nr_vcpus, NAPS, weight);

	sim_set_pace(vm, work_ns / 2, rest_ns / 2);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		vcpu->work_spread_ns = work_ns;
		vcpu->rest_spread_ns = rest_ns;
		vcpu->tick_ns = 10 * MSEC;
		sim_stagger(vcpu);
	}
	return vm;
}

/* Each node has one cache. */
static inline void boot_nodes(unsigned int nr_cpus, unsigned int nr_nodes, unsigned int seed)
{
	sim_boot(nr_cpus, nr_nodes, seed);
	array_for_each(c, sim->cpus, nr_cpus)
		c->place.node = c->place.cache;
	sim_lay_out();
}

/* As a host does that sets its first CPUs aside for itself. */
static inline void keep_all_off(unsigned int nr_cpus)
{
	array_for_each(thread, sim->threads, sim->nr_threads)
		sim_pin(thread, nr_cpus, settings.layout.nr_cpus - nr_cpus);
}

static inline void add_threads(unsigned int group, unsigned int count)
{
	while (count--)
		sim_add_thread(group, COMPUTES);
}

static inline double group_cpus(unsigned int group)
{
	return sim_cpus(sim->groups[group].ran_ns);
}

static inline double vm_cpus(const struct sim_vm *vm)
{
	return group_cpus(vm->group);
}

static inline double owed_cpus(const struct sim_vm *vm)
{
	double shares[SIM_MAX_GROUPS];

	ideal_shares(shares);
	return shares[vm->group];
}

static inline void assert_shares(double tolerance)
{
	double shares[SIM_MAX_GROUPS];

	ideal_shares(shares);
	array_for_each(vm, sim->vms, sim->nr_vms)
		assert_near(vm_cpus(vm), shares[vm->group], tolerance);
}

static inline double longest_wait_ms(const struct sim_vm *vm)
{
	__u64 longest_ns = 0;

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		longest_ns = greater(longest_ns, vcpu->longest_wait_ns);
	return (double)longest_ns / MSEC;
}

/* Of those longer than sim->long_wait_ns. */
static inline double part_of_waits_that_were_long(const struct sim_thread *threads,
						  unsigned int count)
{
	unsigned int nr_waits = 0, nr_long_waits = 0;

	array_for_each(thread, threads, count) {
		nr_waits += thread->nr_waits;
		nr_long_waits += thread->nr_long_waits;
	}
	assert_true(nr_waits > 100);
	return (double)nr_long_waits / nr_waits;
}

static inline void settle_and_measure(__u64 ns)
{
	sim_run(500 * MSEC);
	sim_measure(ns);
}
