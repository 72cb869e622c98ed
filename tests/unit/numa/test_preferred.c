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

static void several_nodes_are_those_of_one_socket(void **state)
{
	for (int from = 0; from < 4; from++)
		for (int to = 0; to < 4; to++)
			host.distances[from][to] = from == to ? 10 : from % 2 == to % 2 ? 12 : 32;
	vm.nr_cpus = 12;
	assert_int_equal(choose(true), 0xa);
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

static struct numa_share share_on(int node)
{
	struct numa_share share = { .allowed_nodes = 0xf, .memory.pages_in_all = 10 };

	share.memory.pages[node] = 10;
	return share;
}

static void virtual_nodes_share_evenly_and_keep_their_pages(void **state)
{
	struct numa_share four[] = { share_on(1), share_on(1), share_on(0), share_on(0) };
	struct numa_share two[] = { share_on(2), share_on(2) };

	preferred_deal(0x3, four, 4);
	assert_true(four[0].nodes == 0x2 && four[1].nodes == 0x2);
	assert_true(four[2].nodes == 0x1 && four[3].nodes == 0x1);

	preferred_deal(0x4, two, 2);
	assert_true(two[0].nodes == 0x4 && two[1].nodes == 0x4);
	preferred_deal(0xf, two, 2);
	assert_true(count_bits(two[0].nodes) == 2 && (two[0].nodes ^ two[1].nodes) == 0xf);
}

static void a_pinned_virtual_node_gets_the_node_of_its_pins(void **state)
{
	struct numa_share shares[] = { share_on(0), share_on(0), share_on(0) };

	shares[0].allowed_nodes = 0x8;
	shares[2].allowed_nodes = 0;
	preferred_deal(0x1, shares, 3);
	assert_true(shares[0].nodes == 0x8 && shares[1].nodes == 0x1 && !shares[2].nodes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_vm_goes_to_its_memory_unless_those_cpus_are_full, setup),
		cmocka_unit_test_setup(a_vm_leaves_only_when_it_may_and_clearly_gains, setup),
		cmocka_unit_test_setup(a_wide_or_large_vm_takes_the_fewest_nodes, setup),
		cmocka_unit_test_setup(several_nodes_are_those_of_one_socket, setup),
		cmocka_unit_test_setup(pins_cpusets_and_free_memory_bind, setup),
		cmocka_unit_test(virtual_nodes_share_evenly_and_keep_their_pages),
		cmocka_unit_test(a_pinned_virtual_node_gets_the_node_of_its_pins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
