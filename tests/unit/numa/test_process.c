// SPDX-License-Identifier: GPL-2.0-only
/* The test's own process stands for a container's, and two of its CPUs for two nodes. */
#include <pthread.h>
#include <unistd.h>

#include "fixture.h"
#include "numa/process.h"

static struct numa_host host;
static struct numa_group group;
static struct numa_process process;
static cpu_set_t own_cpus;

static int setup(void **state)
{
	int node = 0;

	host = (struct numa_host){ 0 };
	process = (struct numa_process){ .pid = getpid(),
					 .demand = { .load = 1.5, .memory = { { 500 }, 500 } },
					 .groups = &group,
					 .nr_groups = 1 };
	if (sched_getaffinity(0, sizeof(own_cpus), &own_cpus))
		return -1;
	for (int cpu = 0; cpu < CPU_SETSIZE && node < 2; cpu++)
		if (CPU_ISSET(cpu, &own_cpus))
			CPU_SET(cpu, &host.cpus[node++]);
	return 0;
}

static int teardown(void **state)
{
	return sched_setaffinity(0, sizeof(own_cpus), &own_cpus);
}

static const char *examine(void)
{
	return process_examine(&process, NULL, &host);
}

static void a_busy_process_needs_as_many_cpus_as_it_uses(void **state)
{
	assert_null(examine());
	assert_int_equal(process.demand.nr_cpus, 2);
	process.demand.load = 0.01;
	assert_contains(examine(), "idle");
}

static void a_vm_whose_vcpus_have_not_run_is_left_alone(void **state)
{
	process.has_vcpus = true;
	assert_contains(examine(), "is a VM");
}

static void *await_barrier(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

static void a_process_that_pins_its_threads_apart_is_left_alone(void **state)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	if (!CPU_COUNT(&host.cpus[1])) {
		print_message("this test needs two CPUs\n");
		skip();
	}
	pthread_barrier_init(&barrier, NULL, 2);
	assert_int_equal(pthread_create(&thread, NULL, await_barrier, &barrier), 0);
	assert_int_equal(pthread_setaffinity_np(thread, sizeof(cpu_set_t), &host.cpus[0]), 0);
	assert_null(examine());
	assert_false(process.demand.allowed_nodes & 0x2);

	assert_int_equal(sched_setaffinity(0, sizeof(cpu_set_t), &host.cpus[1]), 0);
	assert_contains(examine(), "pinned");
	await_barrier(&barrier);
	pthread_join(thread, NULL);
}

#define process_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		process_test(a_busy_process_needs_as_many_cpus_as_it_uses),
		process_test(a_vm_whose_vcpus_have_not_run_is_left_alone),
		process_test(a_process_that_pins_its_threads_apart_is_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
