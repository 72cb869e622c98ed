// SPDX-License-Identifier: GPL-2.0-only
/* The ways in which a VM on an everyday host can lose to its neighbours, each at several sizes. */
#include "check.h"

#define for_each_size(nr_cpus) for (unsigned int nr_cpus = 4; nr_cpus <= 16; nr_cpus *= 2)
#define for_each_rule() for (enum share_by rule = SHARE_BY_VM; rule < NR_SHARE_RULES; rule++)

static void let_tick(struct sim_thread *vcpus, unsigned int count)
{
	array_for_each(vcpu, vcpus, count) {
		vcpu->behaviour = HALTS;
		vcpu->tick_ns = 10 * MSEC;
		sim_stagger(vcpu);
	}
}

static void ticking_vms_take_no_weight_from_a_busy_one_in_their_slice(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *busy;
		unsigned int slice;

		sim_boot(nr_cpus, 1, 0);
		settings.share_by = SHARE_BY_VM;
		slice = sim_add_group(ROOT, 100);
		busy = sim_add_vm(sim_add_group(slice, 100), nr_cpus, COMPUTES);
		for (unsigned int i = 0; i < 4 * nr_cpus; i++)
			let_tick(sim_add_vm(sim_add_group(slice, 100), 4, HALTS)->vcpus, 4);
		add_threads(sim_add_group(ROOT, 100), nr_cpus);
		settle_and_measure(2 * SECOND);
		assert_near(group_cpus(slice), nr_cpus / 2.0, 0.03);
		assert_between(vm_cpus(busy), 0.9 * group_cpus(slice), nr_cpus);
	}
}

static void ticking_vcpus_neither_take_nor_give_weight_to_busy_siblings(void **state)
{
	for_each_size(nr_cpus)
	{
		for_each_rule()
		{
			struct sim_vm *vm;

			sim_boot(nr_cpus, 1, 0);
			settings.share_by = rule;
			vm = add_guest(6 * nr_cpus, COMPUTES, 100);
			let_tick(vm->vcpus + nr_cpus / 2, vm->nr_vcpus - nr_cpus / 2);
			add_guest(nr_cpus, COMPUTES, 100);
			add_guest(nr_cpus, COMPUTES, 100);
			sim->long_wait_ns = MSEC;
			settle_and_measure(2 * SECOND);
			/* By the rule `vcpu`, a tick adds to the weight for as long as it lasts. */
			assert_between(vm_cpus(vm) / nr_cpus * (rule == SHARE_BY_VM ? 3 : 5), 0.97,
				       1.05);
			assert_between(
				part_of_waits_that_were_long(vm->vcpus + nr_cpus / 2, nr_cpus), 0,
				0.01);
		}
	}
}

static void no_vcpu_stalls_while_its_siblings_fill_gaps(void **state)
{
	for_each_size(nr_cpus)
	{
		for (unsigned int seed = 0; seed < 4; seed++) {
			const struct sim_vm *vm;

			sim_boot(nr_cpus, 1 + (nr_cpus > 4), seed);
			vm = add_light_vm(nr_cpus, 100 * MSEC, 50 * MSEC, 100);
			add_guest(nr_cpus - 1, COMPUTES, seed % 2 ? 200 : 100);
			sim_reserve(add_guest(1, COMPUTES, 100), seed >= 2);
			settle_and_measure(3 * SECOND);
			assert_between(longest_wait_ms(vm), 0, 64);
		}
	}
}

static void light_work_does_not_wait_for_a_vm_that_is_wider_than_a_node(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *light;

		boot_nodes(2 * nr_cpus, 2, 0);
		light = add_light_vm(2, 2 * MSEC, 20 * MSEC, 100);
		add_guest(3 * nr_cpus / 2, SPINS, 100);
		add_guest(3 * nr_cpus / 2, SPINS, 100);
		sim->long_wait_ns = MSEC;
		settle_and_measure(3 * SECOND);
		assert_between(part_of_waits_that_were_long(light->vcpus, 2), 0, 0.01);
	}
}

static void such_a_vm_overrides_no_weight(void **state)
{
	static const unsigned int weights[][2] = { { 400, 100 }, { 100, 0 }, { 100, 100 } };

	for_each_size(nr_cpus)
	{
		array_for_each(pair, weights, ARRAY_SIZE(weights)) {
			const struct sim_vm *vm;

			boot_nodes(2 * nr_cpus, 2, 0);
			vm = add_guest(nr_cpus, COMPUTES, (*pair)[0]);
			add_guest(3 * nr_cpus / 2, SPINS, (*pair)[1]);
			add_guest(3 * nr_cpus / 2, SPINS, (*pair)[1]);
			settle_and_measure(3 * SECOND);
			assert_near(vm_cpus(vm), owed_cpus(vm), 0.03);
		}
	}
}

static void on_a_host_that_is_just_full_all_carry_the_overload(void **state)
{
	for_each_size(nr_cpus)
	{
		for (unsigned int nr_nodes = 1; nr_nodes <= 2; nr_nodes++) {
			if (nr_nodes == 1)
				sim_boot(2 * nr_cpus, 2, 0);
			else
				boot_nodes(2 * nr_cpus, 2, 0);
			add_guest(nr_cpus / 2, COMPUTES, 100);
			add_guest(nr_cpus, COMPUTES, 100);
			add_guest(nr_cpus, COMPUTES, 100);
			settle_and_measure(5 * SECOND);
			assert_shares(0.03);
		}
	}
}

static void a_high_weight_hurries_a_long_wake_up(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *vm;

		sim_boot(nr_cpus, 1, 0);
		vm = add_light_vm(nr_cpus, 2 * MSEC, 8 * MSEC, 10000);
		add_guest(nr_cpus, SPINS, 100);
		add_guest(nr_cpus, SPINS, 100);
		sim->long_wait_ns = MSEC;
		settle_and_measure(2 * SECOND);
		assert_between(part_of_waits_that_were_long(vm->vcpus, nr_cpus), 0, 0.01);
	}
}

static void reservations_that_do_not_fit_side_by_side_both_hold(void **state)
{
	for_each_size(nr_cpus)
	{
		struct sim_vm *narrow, *wide;

		sim_boot(nr_cpus, 1, 0);
		narrow = add_guest(nr_cpus / 4, COMPUTES, 100);
		wide = add_guest(nr_cpus, COMPUTES, 100);
		add_guest(nr_cpus, COMPUTES, 100);
		sim_reserve(narrow, nr_cpus / 4.0);
		sim_reserve(wide, nr_cpus / 2.0);
		sim_run(500 * MSEC);
		for (unsigned int second = 0; second < 3; second++) {
			sim_measure(SECOND);
			assert_near(vm_cpus(narrow), nr_cpus / 4.0, 0.02);
			assert_near(vm_cpus(wide), nr_cpus / 2.0, 0.02);
		}
	}
}

static void a_raised_weight_holds_after_50_ms(void **state)
{
	for_each_size(nr_cpus)
	{
		for (unsigned int seed = 0; seed < 4; seed++) {
			const struct sim_vm *vm;

			sim_boot(nr_cpus, 1, seed);
			vm = add_guest(nr_cpus / 2, COMPUTES, 1);
			add_neighbours(3 * nr_cpus, nr_cpus, COMPUTES);
			sim_run(draw(500, 1000) * MSEC);
			sim->groups[vm->group].weight = 10000;
			sim_run(50 * MSEC);
			sim_measure(50 * MSEC);
			assert_near(vm_cpus(vm), nr_cpus / 2.0, 0.03);
		}
	}
}

static void a_crowded_cpuset_traps_no_vm_that_may_run_elsewhere(void **state)
{
	for_each_size(nr_cpus)
	{
		const unsigned int pool = (sim_boot(2 * nr_cpus, 1, 0), sim_add_group(ROOT, 10000));

		add_neighbours(2 * nr_cpus, 4, COMPUTES);
		for (unsigned int i = 0; i < nr_cpus; i++)
			add_light_vm(2, MSEC, 4 * MSEC, 100);
		for (unsigned int i = 0; i < 8 * nr_cpus; i++)
			sim_pin(sim_add_thread(pool, COMPUTES), 0, nr_cpus / 2);
		settle_and_measure(2 * SECOND);
		array_for_each(vm, sim->vms, sim->nr_vms)
			assert_between(longest_wait_ms(vm), 0, 64);
		assert_near(group_cpus(pool), nr_cpus / 2.0, 0.03);
	}
}

/* One cache is full of tasks that are owed all that they run, and the other has a greedy VM. */
static void a_short_wake_up_stays_in_its_cache(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *light;

		sim_boot(2 * nr_cpus, 2, 0);
		for (unsigned int i = 0; i < nr_cpus; i++)
			sim_pin(add_guest(1, COMPUTES, 1000)->vcpus, 0, nr_cpus);
		light = add_light_vm(1, 100 * USEC, 2 * MSEC, 100);
		sim_pin(light->vcpus, 0, nr_cpus);
		add_guest(2 * nr_cpus, COMPUTES, 10);
		sim_run(500 * MSEC);
		sim_pin(light->vcpus, 0, 2 * nr_cpus);
		settle_and_measure(SECOND);
		assert_in_range(light->vcpus->task.place.last_cpu, 0, nr_cpus - 1);
	}
}

/* A wake-up could cost two moves: its own, and the displaced task's. The plans cause some too. */
static void most_short_wake_ups_on_a_full_host_move_nobody(void **state)
{
	for_each_size(nr_cpus)
	{
		unsigned int nr_wakeups = 0;
		const struct sim_vm *light;

		sim_boot(nr_cpus, 1, 0);
		light = add_light_vm(nr_cpus / 2, 200 * USEC, 2 * MSEC, 1000);
		for (unsigned int i = 0; i < nr_cpus; i++)
			add_guest(2, COMPUTES, 100);
		add_guest(1, COMPUTES, 100);
		settle_and_measure(SECOND);
		array_for_each(vcpu, light->vcpus, light->nr_vcpus)
			nr_wakeups += vcpu->nr_steps;
		assert_between((double)sim->counts.moves[MOVE_SAME_CACHE] / nr_wakeups, 0, 0.5);
	}
}

/* Its class keeps it from waking as a light task, so a whole gang would keep it waiting. */
static void a_folded_gang_gives_way_to_a_content_vcpu(void **state)
{
	for_each_size(nr_cpus)
	{
		struct sim_vm *content;
		unsigned int nr_late = 0;

		sim_boot(nr_cpus, 1, 0);
		add_guest(2 * nr_cpus, COMPUTES, 100 * nr_cpus);
		content = add_light_vm(1, MSEC, 4 * MSEC, 1000);
		sim_set_terms(content, (struct terms){ .class = CLASS_THROUGHPUT }, 0);
		sim_run(500 * MSEC);
		for (unsigned int i = 0; i < 5000; i++, sim_run(100 * USEC))
			nr_late += content->vcpus->task.place.has_woken;
		assert_in_range(nr_late, 0, 5000 / 50);
	}
}

/* Its bursts outlast its time as a light task, and other light tasks then displace it. */
static void a_displaced_content_vcpu_passes_a_folded_gang(void **state)
{
	for (unsigned int nr_cpus = 8; nr_cpus <= 32; nr_cpus *= 2) {
		unsigned int nr_behind = 0, nr_running = 0;
		const struct sim_vm *content, *gang;

		sim_boot(nr_cpus, 1, 0);
		settings.share_by = SHARE_BY_VM;
		content = add_light_vm(1, 12 * MSEC, 12 * MSEC, 100);
		for (unsigned int i = 0; i < nr_cpus / 2; i++)
			add_light_vm(2, (2 + i % 4) * MSEC, 8 * MSEC, 100);
		gang = add_guest(nr_cpus, COMPUTES, 100);
		sim_run(500 * MSEC);
		for (unsigned int i = 0; i < 30000; i++, sim_run(100 * USEC)) {
			const struct task_place *place = &content->vcpus->task.place;
			const struct sim_thread *current = sim->cpus[place->cpu].current;

			nr_running += place->state == TASK_RUNNING;
			nr_behind += place->is_waiting && current && current->vm == gang;
		}
		assert_between((double)nr_behind / nr_running, 0, 0.0012);
	}
}

/* Two threads wake each other by turns, as at the ends of a pipe. */
static void short_runs_that_fill_a_cpu_starve_nobody_on_it(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *first = NULL;
		struct sim_vm *relay;

		sim_boot(nr_cpus, 1, 0);
		for (unsigned int i = 0; i < nr_cpus; i++) {
			const struct sim_vm *vm = add_guest(1, COMPUTES, 100);

			first = first ?: vm;
		}
		relay = add_guest(2, PASSES, 10000);
		sim_set_terms(relay, (struct terms){ .opted_out = true }, 0);
		sim_set_pace(relay, 20 * USEC, 0);
		array_for_each(vcpu, relay->vcpus, relay->nr_vcpus)
			sim_pin(vcpu, 0, 1);
		settle_and_measure(SECOND);
		array_for_each(vm, first, nr_cpus) {
			assert_near(vm_cpus(vm), (nr_cpus - 1.0) / nr_cpus, 0.05);
			assert_between(longest_wait_ms(vm), 0, 64);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(ticking_vms_take_no_weight_from_a_busy_one_in_their_slice),
		sim_test(ticking_vcpus_neither_take_nor_give_weight_to_busy_siblings),
		sim_test(a_folded_gang_gives_way_to_a_content_vcpu),
		sim_test(a_displaced_content_vcpu_passes_a_folded_gang),
		sim_test(no_vcpu_stalls_while_its_siblings_fill_gaps),
		sim_test(light_work_does_not_wait_for_a_vm_that_is_wider_than_a_node),
		sim_test(such_a_vm_overrides_no_weight),
		sim_test(on_a_host_that_is_just_full_all_carry_the_overload),
		sim_test(a_high_weight_hurries_a_long_wake_up),
		sim_test(reservations_that_do_not_fit_side_by_side_both_hold),
		sim_test(a_short_wake_up_stays_in_its_cache),
		sim_test(most_short_wake_ups_on_a_full_host_move_nobody),
		sim_test(short_runs_that_fill_a_cpu_starve_nobody_on_it),
		sim_test(a_raised_weight_holds_after_50_ms),
		sim_test(a_crowded_cpuset_traps_no_vm_that_may_run_elsewhere),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
