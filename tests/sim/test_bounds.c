// SPDX-License-Identifier: GPL-2.0-only
/* What a wake-up or a choice looks at and writes does not grow with the host. */
#include "check.h"

/* Light VMs keep CPUs waking and idling. Pinned ones leave waiting tasks that few CPUs may run. */
static void run_a_restless_host(unsigned int nr_cpus, unsigned int nr_nodes, unsigned int nr_busy)
{
	boot_nodes(nr_cpus, nr_nodes, 0);
	add_neighbours(nr_busy, 8, COMPUTES);
	for (unsigned int i = 0; i < nr_cpus; i++)
		add_light_vm(2, MSEC, 4 * MSEC, 100);
	for (unsigned int i = 0; i < 4 * MAX_TASKS_WALKED; i++)
		sim_pin(sim_add_thread(ROOT, COMPUTES), 0, 4);
	sim_run(200 * MSEC);
	sim_measure(200 * MSEC);
	assert_true(sim->counts.tried.count > 500);
}

static void searches_are_bounded_on_hosts_of_any_size(void **state)
{
	static const unsigned int hosts[][2] = { { 16, 1 }, { 64, 1 }, { 256, 4 } };

	array_for_each(host, hosts, ARRAY_SIZE(hosts)) {
		for (unsigned int nr_busy = 0; nr_busy <= (*host)[0]; nr_busy += (*host)[0] / 2) {
			run_a_restless_host((*host)[0], (*host)[1], nr_busy);
			/* The waker's own CPU counts too, and so does an idle one that comes free
			 * meanwhile. */
			assert_in_range(sim->counts.tried.most, 1, MAX_CPUS_TRIED + 2);
			/* A move that fails has walked to its task a second time. */
			assert_in_range(sim->counts.walked.most, 0, 2 * MAX_TASKS_WALKED);
		}
	}
}

/* The lab does not charge for shared cache lines. */
static void switches_seldom_write_what_other_domains_read(void **state)
{
	boot_nodes(32, 2, 0);
	add_neighbours(96, 8, COMPUTES);
	sim_run(2 * SECOND);
	/* They come in bursts, as a VM changes nodes, so one second is too short a sample. */
	sim_measure(8 * SECOND);
	assert_between((double)sim->nr_shared_writes / (double)sim->nr_switches, 0, 0.002);

	/* A load that wavers is written at a pace of its own. */
	add_neighbours(128, 8, BLOCKS);
	sim_run(2 * SECOND);
	sim_measure(SECOND);
	assert_between((double)sim->nr_shared_writes / (double)sim->nr_switches, 0, 0.1);
}

static void busy_vms_keep_their_caches(void **state)
{
	for (unsigned int seed = 0; seed < 4; seed++) {
		sim_boot(32, 4, seed);
		add_neighbours(64, 8, COMPUTES);
		settle_and_measure(SECOND);
		assert_between(sim_cpus(sim->counts.lost_to_moves_ns) / 32, 0, 0.01);
	}
}

static void a_planner_runs_within_its_domain(void **state)
{
	run_a_restless_host(32, 4, 16);
	for (unsigned int slot = 0; slot < 100; slot++) {
		sim_run(SLOT_NS);
		for (unsigned int domain = 0; domain < 4; domain++)
			assert_int_equal(sim->timers[domain].cpu / 8, domain);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(searches_are_bounded_on_hosts_of_any_size),
		sim_test(switches_seldom_write_what_other_domains_read),
		sim_test(busy_vms_keep_their_caches),
		sim_test(a_planner_runs_within_its_domain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
