// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>

#include "base/cpus.h"
#include "base/file.h"
#include "fixture_vm.h"
#include "host/cpuset.h"

static void assert_cpuset(const char *cgroups, const char *expected)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", fixture_root());
	cpu_set_t cpus = { 0 };

	fixture_write("0-7\n", "sys/devices/system/cpu/online");
	THREAD(10, .tid = 11, .cgroup = cgroups);
	assert_int_equal(cpuset_of_thread(root_fd, 10, 11, &cpus), expected ? 0 : -ENOENT);
	assert_string_equal(cpus_format(&cpus).text, expected ?: "");
}

static void the_nearest_group_with_the_controller_decides(void **state)
{
	fixture_write("2-3\n", "sys/fs/cgroup/a/cpuset.cpus.effective");
	fixture_write("", "sys/fs/cgroup/a/b/cgroup.procs");
	fixture_write("", "sys/fs/cgroup/c/cgroup.procs");
	assert_cpuset("/a/b", "2-3");
	assert_cpuset("/c", "0-7");
	assert_cpuset("/", "0-7");
	assert_cpuset("/a/gone", NULL);
	assert_cpuset("/../a", NULL);
}

static void the_controller_may_be_in_v1_or_beside_it(void **state)
{
	fixture_write("4\n", "sys/fs/cgroup/cpuset/a/cpuset.effective_cpus");
	fixture_write("", "sys/fs/cgroup/unified/cgroup.procs");
	fixture_write("5\n", "sys/fs/cgroup/unified/b/cpuset.cpus.effective");
	assert_cpuset("3:cpu,cpuacct:/x\n2:cpuset:/a\n0::/b", "4");
	assert_cpuset("3:cpu,cpuacct:/x\n0::/b", "5");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(the_nearest_group_with_the_controller_decides),
		fixture_test(the_controller_may_be_in_v1_or_beside_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
