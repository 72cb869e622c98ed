// SPDX-License-Identifier: GPL-2.0-only
/* Weights, quotas and pins, against an independent max-min calculation. */
#include <math.h>

#include "check.h"
#include "ideal.h"

static void weights_beside_a_quota_are_exact(void **state)
{
	AUTO_FREE struct model *model = model_new(40, 1);
	const struct model_task *light = add_guest(model, 40, 1024, 0);
	const struct model_task *middle = add_guest(model, 40, 2048, 0);
	const struct model_task *capped = add_guest(model, 40, 4096, 8);

	settle_and_measure(model, 3 * SECOND);
	assert_near(vm_cpus(model, light), 32.0 / 3, 0.01);
	assert_near(vm_cpus(model, middle), 64.0 / 3, 0.01);
	assert_near(vm_cpus(model, capped), 8.0, 0.01);
	assert_int_equal(model->nr_needless, 0);
}

/* Slices and VMs with random weights, at 2.5 times overcommit. One VM in four has a quota. */
static void grow_random_tree(struct model *model)
{
	unsigned int nr_cpus = model->settings.nr_cpus, nr_slices = 1 + model_random(model, 4);

	for (unsigned int i = 0; i < nr_slices; i++)
		model_add_group(model,
				model_random(model, 3) ? ROOT_GROUP : model_random(model, i + 1),
				1024ULL * (1 + model_random(model, 3)), 0);
	while (model->nr_tasks < 5 * nr_cpus / 2) {
		unsigned int nr_vcpus = 1 + model_random(model, lesser(nr_cpus, 32));
		unsigned int slice = 1 + model_random(model, nr_slices);
		__u64 weight = 1024ULL * (1 + model_random(model, 4));
		double quota = nr_vcpus * (10 + model_random(model, 50)) / 100.0;

		model_add_vm(
			model,
			model_add_group(model, slice, weight, model_random(model, 4) ? 0 : quota),
			nr_vcpus);
	}
}

/*
 * The ideal is a fluid. A capped VM runs in bursts, and a VM that is owed all of its vCPUs cannot
 * make up for a turn lost to one, so single groups stray further than the host does as a whole.
 * Relief may give or take a fortieth of a CPU on top.
 */
static void random_trees_get_max_min_shares(void **state)
{
	for (unsigned int seed = 0; seed < 3 * ARRAY_SIZE(host_sizes) - 1; seed++) {
		unsigned int nr_cpus = host_sizes[seed % ARRAY_SIZE(host_sizes)];
		AUTO_FREE struct model *model = model_new(nr_cpus, seed);
		double ideal[MODEL_MAX_GROUPS], astray = 0, total = 0;

		grow_random_tree(model);
		ideal_shares(model, ideal);
		settle_and_measure(model, 3 * SECOND);
		for (unsigned int id = 1; id < model->nr_groups; id++) {
			double used = model_cpus_used(model, model->groups[id].ran_ns);
			double slack = 0.06 * ideal[id] + 1.0 / RELIEF_DIVISOR;

			astray += fabs(used - ideal[id]);
			total += ideal[id];
			if (used < ideal[id] - slack || used > ideal[id] + slack)
				fail_msg("seed %u, %u CPUs: group %u got %.3f CPUs, not %.3f", seed,
					 nr_cpus, id, used, ideal[id]);
		}
		assert_between(astray / total, 0, 0.03);
	}
}

static void a_quota_on_an_ancestor_holds(void **state)
{
	AUTO_FREE struct model *model = model_new(8, 1);
	unsigned int slice = model_add_group(model, ROOT_GROUP, 4096, 2.5);
	const struct model_task *light =
		model_add_vm(model, model_add_group(model, slice, 1024, 0), 8);
	const struct model_task *heavy =
		model_add_vm(model, model_add_group(model, slice, 3072, 0), 8);
	const struct model_task *outside = add_guest(model, 8, 1024, 0);

	settle_and_measure(model, 3 * SECOND);
	assert_near(vm_cpus(model, light), 2.5 / 4, 0.02);
	assert_near(vm_cpus(model, heavy), 2.5 * 3 / 4, 0.02);
	assert_near(vm_cpus(model, outside), 5.5, 0.02);
}

static void more_vcpus_buy_nothing(void **state)
{
	AUTO_FREE struct model *model = model_new(4, 1);
	unsigned int shared = model_add_group(model, ROOT_GROUP, 1024, 0);
	const struct model_task *narrow = model_add_vm(model, shared, 2);

	model_add_vm(model, shared, 200);
	settle_and_measure(model, 5 * SECOND);
	assert_near(vm_cpus(model, narrow), 2.0, 0.03);
}

static void many_starved_vcpus_buy_little(void **state)
{
	AUTO_FREE struct model *model = model_new(2, 1);
	const struct model_task *ordinary = add_guest(model, 2, 1024, 0);

	add_guest(model, 32, 3, 0);
	settle_and_measure(model, 10 * SECOND);
	assert_between(vm_cpus(model, ordinary), 0.985 * 2, 2);
}

/* The unpinned VM's virtual time runs faster than that of the three on the first CPU. */
static void pinned_and_unpinned_mix(void **state)
{
	AUTO_FREE struct model *model = model_new(2, 1);
	struct model_task *pinned[] = { add_guest(model, 1, 1024, 0), add_guest(model, 1, 1024, 0),
					add_guest(model, 1, 2048, 0) };
	const struct model_task *unpinned = add_guest(model, 2, 1024, 0);

	for (size_t i = 0; i < ARRAY_SIZE(pinned); i++)
		pinned[i]->allowed = (struct range){ 0, 1 };
	settle_and_measure(model, 5 * SECOND);
	assert_near(vm_cpus(model, pinned[0]), 0.25, 0.03);
	assert_near(vm_cpus(model, pinned[1]), 0.25, 0.03);
	assert_near(vm_cpus(model, pinned[2]), 0.5, 0.03);
	assert_near(model_cpus_used(model, unpinned[0].ran_ns), 0.5, 0.05);
	assert_near(model_cpus_used(model, unpinned[1].ran_ns), 0.5, 0.05);
}

static void nice_levels_divide_a_cgroup(void **state)
{
	AUTO_FREE struct model *model = model_new(2, 1);

	for (int i = 0; i < 4; i++)
		model_add_task(model, ROOT_GROUP, NO_VM)->self.claim.weight = i < 2 ? 1024 : 335;
	settle_and_measure(model, 5 * SECOND);
	for (int i = 0; i < 4; i++)
		assert_near(model_cpus_used(model, model->tasks[i].ran_ns),
			    (i < 2 ? 1024.0 : 335.0) / (1024 + 335), 0.03);
}

static void endless_favours_gain_under_three_percent(void **state)
{
	for (unsigned int nr_vms = 2; nr_vms <= 4; nr_vms++) {
		AUTO_FREE struct model *model = model_new(8, nr_vms);
		const struct model_task *honest = add_guest(model, 8, 1024, 0);

		while (model->nr_vms <= nr_vms)
			add_guest(model, 8, 1024, 0);
		for (unsigned int i = 8; i < model->nr_tasks; i++)
			model->tasks[i].cheats = true;
		settle_and_measure(model, 3 * SECOND);
		assert_between(vm_cpus(model, honest), 0.97 * 8 / nr_vms, 8.0 / nr_vms);
		assert_between((double)honest->longest_wait_ns, 0, 64 * MSEC);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(weights_beside_a_quota_are_exact),
		cmocka_unit_test(random_trees_get_max_min_shares),
		cmocka_unit_test(a_quota_on_an_ancestor_holds),
		cmocka_unit_test(more_vcpus_buy_nothing),
		cmocka_unit_test(many_starved_vcpus_buy_little),
		cmocka_unit_test(pinned_and_unpinned_mix),
		cmocka_unit_test(nice_levels_divide_a_cgroup),
		cmocka_unit_test(endless_favours_gain_under_three_percent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
