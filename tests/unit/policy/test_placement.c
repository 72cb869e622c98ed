// SPDX-License-Identifier: GPL-2.0-only
/* Scattering, co-scheduling, idle CPUs and waits, on hosts of 2 to 512 CPUs. */
#include "check.h"

/* VMs of any width up to twice the host's. Half the vCPUs nap, and one VM in four is confined. */
static struct model *busy_random_host(unsigned int nr_cpus, __u64 seed, unsigned int mechanisms)
{
	struct model *model = model_new(nr_cpus, seed);

	model->settings.mechanisms = mechanisms;
	while (model->nr_tasks < 3 * nr_cpus) {
		unsigned int nr_vcpus = 2 + model_random(model, lesser(2ULL * nr_cpus, 128));
		struct model_task *vcpus = add_guest(model, nr_vcpus, 1024, 0);
		struct range allowed = { 0, nr_cpus };

		if (nr_cpus > 2 && model_random(model, 4) == 0) {
			allowed.count = 2 + model_random(model, nr_cpus - 1);
			allowed.first = model_random(model, nr_cpus - allowed.count + 1);
		}
		for (unsigned int i = 0; i < nr_vcpus; i++) {
			vcpus[i].allowed = allowed;
			vcpus[i].burst_ns = model_random(model, 2) * 40 * MSEC;
			vcpus[i].sleep_ns = 40 * MSEC;
		}
	}
	model_run(model, SECOND / 2);
	model_measure(model, 2 * SECOND);
	return model;
}

static double part(__u64 count, __u64 whole)
{
	assert_true(whole > 0);
	return (double)count / (double)whole;
}

/* A sibling's sleep can leave a gap, which lasts until the next turn. */
static void siblings_spread_evenly_and_no_cpu_idles(void **state)
{
	for (unsigned int seed = 0; seed < 2 * ARRAY_SIZE(host_sizes) - 1; seed++) {
		AUTO_FREE struct model *model = busy_random_host(
			host_sizes[seed % ARRAY_SIZE(host_sizes)], seed, ALL_MECHANISMS);

		assert_between(part(model->nr_stacked, model->nr_vcpu_samples), 0, 0.02);
		assert_int_equal(model->nr_needless, 0);
	}
}

static void siblings_stack_without_scatter(void **state)
{
	AUTO_FREE struct model *model =
		busy_random_host(40, 4, ALL_MECHANISMS & ~MECHANISM_BIT(MECHANISM_SCATTER));

	assert_between(part(model->nr_stacked, model->nr_vcpu_samples), 0.1, 1);
}

static double part_run_without_siblings(unsigned int mechanisms)
{
	AUTO_FREE struct model *model = model_new(8, 1);

	model->settings.mechanisms = mechanisms;
	for (int i = 0; i < 8; i++)
		add_guest(model, 2, 1024, 0);
	settle_and_measure(model, 10 * SECOND);
	assert_int_equal(model->nr_needless, 0);
	return part(model->nr_running_alone, model->nr_running);
}

static void cosched_makes_siblings_overlap(void **state)
{
	double with = part_run_without_siblings(ALL_MECHANISMS);
	double without =
		part_run_without_siblings(ALL_MECHANISMS & ~MECHANISM_BIT(MECHANISM_COSCHED));

	assert_between(with, 0, without / 2);
}

/* The VM has had its share on the first CPU, so max-min gives its second vCPU nothing. */
static void a_task_that_always_loses_still_runs(void **state)
{
	AUTO_FREE struct model *model = model_new(2, 1);
	struct model_task *vcpus = add_guest(model, 2, 1024, 0);
	struct model_task *rival = add_guest(model, 1, 4096, 0);
	struct model_task *background = add_guest(model, 1, 3, 0);

	vcpus[0].allowed = (struct range){ 0, 1 };
	vcpus[1].allowed = rival->allowed = background->allowed = (struct range){ 1, 1 };
	settle_and_measure(model, 10 * SECOND);
	assert_between((double)vcpus[1].longest_wait_ns, 0, 200 * MSEC);
	assert_between((double)background->longest_wait_ns, 0, 1100 * MSEC);
	assert_between(vm_cpus(model, background), 0, 0.01);
	assert_between(vm_cpus(model, rival), 0.97, 1);
}

static void a_newcomer_cannot_shut_others_out(void **state)
{
	/* The second is a Kubernetes pod that asks for a tenth of a CPU. */
	const __u64 weights[] = { 1024, 41 };

	for (size_t i = 0; i < ARRAY_SIZE(weights); i++) {
		AUTO_FREE struct model *model = model_new(2, 1);
		const struct model_task *old = add_guest(model, 2, weights[i], 0);

		model_run(model, SETTLE_NS);
		add_guest(model, 2, weights[i], 0);
		model_measure(model, SECOND / 2);
		assert_between((double)old->longest_wait_ns, 0, 40 * MSEC);
		assert_between(vm_cpus(model, old), 0.8, 1.05);
	}
}

static void a_sleeper_passes_a_long_queue(void **state)
{
	AUTO_FREE struct model *model = model_new(2, 1);
	struct model_task *sleeper = model_add_task(model, ROOT_GROUP, NO_VM);

	sleeper->burst_ns = MODEL_STEP_NS;
	sleeper->sleep_ns = 200 * MSEC;
	for (int i = 0; i < 100; i++)
		model_add_task(model, ROOT_GROUP, NO_VM);
	settle_and_measure(model, 10 * SECOND);
	assert_true(sleeper->ran_ns > 0);
	assert_between((double)sleeper->longest_wait_ns, 0, 2 * TURN_NS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(siblings_spread_evenly_and_no_cpu_idles),
		cmocka_unit_test(siblings_stack_without_scatter),
		cmocka_unit_test(cosched_makes_siblings_overlap),
		cmocka_unit_test(a_task_that_always_loses_still_runs),
		cmocka_unit_test(a_newcomer_cannot_shut_others_out),
		cmocka_unit_test(a_sleeper_passes_a_long_queue),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
