// SPDX-License-Identifier: GPL-2.0-only
#include "base/cpus.h"
#include "fixture.h"
#include "numa/preferred.h"

#define GIB (1ULL << 30)

static struct numa_host host;
static struct numa_demand vm;
static const char *why_not;

/* Four nodes of 8 CPUs and one of none, and a VM with most of its memory on node 1. */
static int setup(void **state)
{
	host = (struct numa_host){ .cpus = { cpus_parse("0-7"), cpus_parse("8-15"),
					     cpus_parse("16-23"), cpus_parse("24-31") } };
	for (int node = 0; node < 5; node++)
		host.memory[node] = (struct node_memory){ 64 * GIB, .room_bytes = 32 * GIB };
	vm = (struct numa_demand){ .nr_cpus = 4,
				   .cpus = cpus_parse("0-31"),
				   .allowed_nodes = 0x1f,
				   .bytes = 16 * GIB,
				   .memory = { { 30, 70 }, 100 },
				   .load = 2 };
	return 0;
}

static uint64_t choose(bool may_leave)
{
	return preferred_choose(&host, &vm, may_leave, &why_not);
}

static void a_vm_goes_to_its_memory_unless_those_cpus_are_full(void **state)
{
	assert_int_equal(choose(true), 0x2);
	host.load[1] = 8;
	assert_int_equal(choose(true), 0x1);
	vm.memory = (struct memory_sample){ { [4] = 100 }, 100 };
	assert_int_equal(choose(true), 0x1);
}

static void a_vm_leaves_only_when_it_may_and_clearly_gains(void **state)
{
	vm.preferred = 0x2;
	vm.memory = (struct memory_sample){ { 1, 99 }, 100 };
	host.memory[1].room_bytes = 0;
	host.load[1] = 5;
	assert_int_equal(choose(true), 0x2);
	host.load[1] = 12;
	assert_int_equal(choose(false), 0x2);
	assert_int_not_equal(choose(true), 0x2);
}

static void a_wide_or_large_vm_takes_the_fewest_nodes(void **state)
{
	vm.nr_cpus = 12;
	assert_int_equal(choose(true), 0x3);
	vm.nr_cpus = 2;
	vm.bytes = 100 * GIB;
	assert_int_equal(choose(true), 0x3);
}

static void pins_cpusets_and_free_memory_bind(void **state)
{
	vm.cpus = cpus_parse("16-19");
	assert_int_equal(choose(true), 0x4);
	host.memory[2].room_bytes = 8 * GIB;
	assert_int_equal(choose(true), 0);
	assert_contains(why_not, "room");
	vm.allowed_nodes = 0x3;
	assert_int_equal(choose(true), 0);
	assert_contains(why_not, "cpuset");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_vm_goes_to_its_memory_unless_those_cpus_are_full, setup),
		cmocka_unit_test_setup(a_vm_leaves_only_when_it_may_and_clearly_gains, setup),
		cmocka_unit_test_setup(a_wide_or_large_vm_takes_the_fewest_nodes, setup),
		cmocka_unit_test_setup(pins_cpusets_and_free_memory_bind, setup),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
