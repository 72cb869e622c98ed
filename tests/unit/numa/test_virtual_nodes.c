// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "base/cleanup.h"
#include "base/cpus.h"
#include "fixture.h"
#include "numa/virtual_nodes.h"

#define LOADER "7f9000000000-7f9000001000 r--p 0 08:01 9 /usr/lib/ld-linux-x86-64.so.2\n"
#define LOW "7f0000000000-7f0040000000 rw-p 0\n7f0040000000-7f0040001000 ---p 0\n"
#define HIGH "7f1000000000-7f1040000000 rw-p 0\n"
#define DOUBLE "7f2000000000-7f2080000000 rw-s 0 00:01 7 /memfd:memory-backend-memfd\n"

#define RAM(id, size) "|-object|memory-backend-ram,id=" id ",size=" size
#define NODE(cpus, id) "|-numa|node,cpus=" cpus ",memdev=" id
#define TWO_NODES "kvm" RAM("a", "1024M") RAM("b", "1G") NODE("0-1", "a") NODE("2-3", "b")

/* The arguments are separated by '|'. */
static struct virtual_nodes find(const char *arguments, const char *maps)
{
	AUTO_FREE char *cmdline = strdup(arguments);

	for (char *rest = cmdline; rest;)
		strsep(&rest, "|");
	return virtual_nodes_find((struct cmdline){ cmdline, cmdline + strlen(arguments) + 1 },
				  maps);
}

static void the_first_backend_of_a_size_is_mapped_highest(void **state)
{
	struct virtual_nodes nodes = find(TWO_NODES, LOW HIGH LOADER);

	assert_int_equal(nodes.nr, 2);
	assert_int_equal(nodes.ranges[0].start, 0x7f1000000000);
	assert_int_equal(nodes.ranges[1].start, 0x7f0000000000);
	assert_string_equal(cpus_format(&nodes.vcpus[1]).text, "2-3");

	nodes = find("kvm" RAM("b", "1G") RAM("a", "1G") NODE("0", "a") NODE("1", "b"),
		     LOW HIGH LOADER);
	assert_int_equal(nodes.ranges[0].start, 0x7f0000000000);
}

static void backends_in_json_and_of_different_sizes_are_found(void **state)
{
	const struct virtual_nodes nodes = find(
		"qemu|-object|{\"qom-type\":\"secret\",\"id\":\"key\"}"
		"|-object|{\"qom-type\":\"memory-backend-ram\",\"id\":\"a\",\"size\":1073741824}"
		"|-numa|node,nodeid=0,cpus=0-1,cpus=4,memdev=a"
		"|-object|{\"qom-type\":\"memory-backend-memfd\",\"id\":\"b\",\"size\":2147483648}"
		"|-numa|node,nodeid=1,cpus=2-3,memdev=b|-numa|dist,src=0,dst=1,val=20" RAM("hint",
											   "2M"),
		LOW DOUBLE LOADER);

	assert_int_equal(nodes.nr, 2);
	assert_int_equal(nodes.ranges[0].start, 0x7f0000000000);
	assert_int_equal(nodes.ranges[1].size, 2ULL << 30);
	assert_string_equal(cpus_format(&nodes.vcpus[0]).text, "0-1,4");
}

static void a_doubt_gives_no_nodes(void **state)
{
	/* A mapping too few, one too many, and the legacy layout. */
	assert_int_equal(find(TWO_NODES, LOW LOADER).nr, 0);
	assert_int_equal(find(TWO_NODES, "40000000-80000000 rw-p 0\n" LOW HIGH LOADER).nr, 0);
	assert_int_equal(find(TWO_NODES, "1000-2000 r--p 0 /lib/ld-linux.so.2\n" LOW HIGH).nr, 0);
	/* Much memory in a DIMM, a node with no backend, and one backend for two nodes. */
	assert_int_equal(find(TWO_NODES RAM("dimm", "2G"), LOW HIGH DOUBLE LOADER).nr, 0);
	assert_int_equal(find(TWO_NODES "|-numa|node,cpus=4,mem=1G", LOW HIGH LOADER).nr, 0);
	assert_int_equal(find(TWO_NODES NODE("4", "a"), LOW HIGH LOADER).nr, 0);
	assert_int_equal(find("kvm" RAM("a", "1e99T") RAM("b", "nan") NODE("0", "a")
				      NODE("1", "b") "|-object|{|-numa",
			      LOW HIGH LOADER)
				 .nr,
			 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_backend_of_a_size_is_mapped_highest),
		cmocka_unit_test(backends_in_json_and_of_different_sizes_are_found),
		cmocka_unit_test(a_doubt_gives_no_nodes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
