// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"
#include "host/nodes.h"
#include "numa/mover.h"

static void samples_follow_the_size_of_writable_mappings(void **state)
{
	unsigned long addresses[MEMORY_SAMPLES];
	size_t in_first = 0, nr = memory_choose_addresses(
				     "100000000-140000000 rw-p 00000000 00:00 0\n"
				     "140000000-200000000 ---p 00000000 00:00 0\n"
				     "200000000-2c0000000 rw-s 00000000 00:01 7 /memfd:ram rw-p\n"
				     "300000000-400000000 r-xp 00000000 08:01 9 /usr/bin/qemu",
				     addresses);

	assert_in_range(nr, MEMORY_SAMPLES - 2, MEMORY_SAMPLES);
	for (size_t i = 0; i < nr; i++) {
		if (addresses[i] < 0x140000000)
			in_first++;
		else
			assert_in_range(addresses[i], 0x200000000, 0x2bfffffff);
	}
	assert_in_range(in_first, MEMORY_SAMPLES / 4 - 1, MEMORY_SAMPLES / 4 + 1);
	assert_int_equal(memory_choose_addresses("", addresses), 0);
}

static void a_main_node_does_not_flap(void **state)
{
	assert_int_equal(memory_main_node(&(struct memory_sample){ { 40, 60 }, 100 }, 0), 0);
	assert_int_equal(memory_main_node(&(struct memory_sample){ { 40, 60 }, 100 }, 2), 2);
	assert_int_equal(memory_main_node(&(struct memory_sample){ { 30, 70 }, 100 }, 1), 2);
	assert_int_equal(memory_main_node(&(struct memory_sample){ { 60, 40 }, 100 }, 2), 0);
}

#define MAPS "1000-2000 r-xp 0\n100000-40100000 rw-p 0\n50000000-50100000 rw-p 0\n"

static struct move plan_for(const char *policy)
{
	struct move move = { .nodes = 1, .range = MEMORY_EVERYWHERE };
	char numa_maps[256];

	snprintf(numa_maps, sizeof(numa_maps),
		 "1000 default file=/a N1=1 kernelpagesize_kB=4\n"
		 "100000 %s N0=100 N1=900 kernelpagesize_kB=4\n"
		 "50000000 default anon=9 N0=9 kernelpagesize_kB=4\n",
		 policy);
	mover_plan(&move, MAPS, numa_maps);
	return move;
}

static void only_writable_remote_unbound_mappings_move(void **state)
{
	assert_int_equal(plan_for("default").left[0].start, 0x100000);
	assert_int_equal(plan_for("default").left[1].size, 0);
	assert_false(plan_for("default").has_ended);
	assert_true(plan_for("bind:1").is_futile);
	assert_contains(plan_for("interleave:0-1").why_not, "policy");
	assert_contains(plan_for("default file=/dev/hugepages/a huge").why_not, "hugetlbfs");
}

static void a_nodes_room_ends_well_above_its_watermark(void **state)
{
	const uint64_t page = getpagesize();
	struct node_memory nodes[MAX_NODES];

	fixture_write("Node 0, zone   Normal\n  pages free     6000\n        high     5000\n"
		      "        managed  64000\n        protection: (0, 0)\n"
		      "Node 1, zone    DMA32\n  pages free     30000\n        high     5000\n"
		      "        managed  64000\n        protection: (0, 3000)\n"
		      "              high:     9\n",
		      "proc/zoneinfo");
	fixture_write("Node 1, zone    DMA32   9000 0 0 0 0 0 0 0 0 18 1 \n", "proc/buddyinfo");
	assert_int_equal(nodes_read_memory(fixture_root(), nodes), 0);
	assert_int_equal(nodes[0].room_bytes, 0);
	assert_in_range(nodes[1].room_bytes / page, 15000, 22000 - 1);
	assert_int_equal(nodes[1].huge_room_bytes / page, 20 * 512 - 8000);
}

static void distances_skip_the_gaps_between_nodes(void **state)
{
	uint8_t distances[MAX_NODES][MAX_NODES] = { 0 };

	fixture_write("0,8\n", "sys/devices/system/node/online");
	fixture_write("10 40\n", "sys/devices/system/node/node0/distance");
	fixture_write("41 10\n", "sys/devices/system/node/node8/distance");
	nodes_read_distances(fixture_root(), distances);
	assert_true(distances[0][8] == 40 && distances[8][0] == 41 && distances[8][8] == 10);
	assert_int_equal(distances[0][1], 0);
}

static void pages_are_left_to_whoever_else_has_them(void **state)
{
	fixture_write("0\n", "proc/sys/kernel/numa_balancing");
	assert_contains(nodes_why_not_balance(fixture_root()), "is off");
	fixture_write("1\n", "proc/sys/kernel/numa_balancing");
	assert_null(nodes_why_not_balance(fixture_root()));
	fixture_process(7, "numad", "numad");
	assert_contains(nodes_why_not_balance(fixture_root()), "numad");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_follow_the_size_of_writable_mappings),
		cmocka_unit_test(a_main_node_does_not_flap),
		cmocka_unit_test(only_writable_remote_unbound_mappings_move),
		fixture_test(a_nodes_room_ends_well_above_its_watermark),
		fixture_test(distances_skip_the_gaps_between_nodes),
		fixture_test(pages_are_left_to_whoever_else_has_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
