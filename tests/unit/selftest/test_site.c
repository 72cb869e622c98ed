// SPDX-License-Identifier: GPL-2.0-only
/* Where a selftest puts its VMs, and which probes it expects to run. */
#include "base/cpus.h"
#include "fixture.h"
#include "sched/mechanism.h"
#include "selftest/site.h"

static struct topology_cpu cpus[CPU_SETSIZE];

/* As on most servers, a core's second thread is numbered after all the first ones. */
static struct topology host_of(unsigned int nr_cores, unsigned int nr_threads,
			       unsigned int cores_per_cache)
{
	size_t nr = 0;

	for (unsigned int core = 0; core < nr_cores; core++)
		for (unsigned int thread = 0; thread < nr_threads; thread++)
			cpus[nr++] = (struct topology_cpu){ .cpu = core + thread * nr_cores,
							    .core = core,
							    .cache = core / cores_per_cache };
	return (struct topology){ .cpus = cpus, .nr_cpus = nr };
}

static void assert_chosen(struct topology topology, const char *allowed, unsigned int first,
			  unsigned int second)
{
	const cpu_set_t set = cpus_parse(allowed);
	unsigned int chosen[SITE_CPUS];

	assert_true(site_choose_cpus(&topology, &set, chosen));
	assert_int_equal(chosen[0], first);
	assert_int_equal(chosen[1], second);
}

static void any_host_gives_two_cores_of_one_cache_if_it_can(void **state)
{
	assert_chosen(host_of(2, 1, 2), "0-1", 0, 1);
	assert_chosen(host_of(1, 2, 1), "0-1", 0, 1);
	assert_chosen(host_of(2, 1, 1), "0-1", 0, 1);
	assert_chosen(host_of(128, 2, 8), "0-255", 254, 255);
	assert_chosen(host_of(512, 2, 8), "0-1023", 1022, 1023);
	assert_chosen(host_of(128, 2, 8), "0-8", 6, 7);
	assert_chosen(host_of(128, 2, 8), "3,20,148", 3, 148);
}

static void slow_and_tickless_cpus_come_last(void **state)
{
	const struct topology topology = host_of(4, 1, 4);

	cpus[3].slow = cpus[2].nohz_full = true;
	assert_chosen(topology, "0-3", 0, 1);
	assert_chosen(topology, "2-3", 2, 3);
}

static void one_cpu_is_too_few(void **state)
{
	const struct topology topology = host_of(4, 1, 4);
	const cpu_set_t allowed = cpus_parse("3-7");
	unsigned int chosen[SITE_CPUS];

	assert_false(site_choose_cpus(&topology, &allowed, chosen));
}

static const char *excuse(enum probe probe)
{
	return site_probe_excuse(fixture_root(), probe, ALL_MECHANISMS);
}

static void a_probe_is_excused_only_if_kvm_lacks_its_feature(void **state)
{
	static const struct {
		enum probe probe;
		const char *parameter, *on, *off;
	} features[] = {
		{ PROBE_SPIN, "kvm_intel/parameters/ple_gap", "128\n", "0\n" },
		{ PROBE_SPIN, "kvm_amd/parameters/pause_filter_count", "3000\n", "0\n" },
		{ PROBE_AVIC, "kvm_intel/parameters/enable_apicv", "Y\n", "N\n" },
		{ PROBE_AVIC, "kvm_amd/parameters/avic", "Y\n", "N\n" },
	};

	for (size_t i = 0; i < sizeof(features) / sizeof(features[0]); i++) {
		fixture_write(features[i].on, "sys/module/%s", features[i].parameter);
		assert_null(excuse(features[i].probe));
		fixture_write(features[i].off, "sys/module/%s", features[i].parameter);
		assert_non_null(excuse(features[i].probe));
	}
	assert_null(excuse(PROBE_HALT));
	assert_null(excuse(PROBE_IPI));
	assert_contains(site_probe_excuse(fixture_root(), PROBE_IPI, 0), "switched off");
	assert_contains(excuse(PROBE_TDX), "does not use TDX");
	fixture_write("Y\n", "sys/module/kvm_intel/parameters/tdx");
	assert_contains(excuse(PROBE_TDX), "needs a TDX guest");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_host_gives_two_cores_of_one_cache_if_it_can),
		cmocka_unit_test(slow_and_tickless_cpus_come_last),
		cmocka_unit_test(one_cpu_is_too_few),
		fixture_test(a_probe_is_excused_only_if_kvm_lacks_its_feature),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
