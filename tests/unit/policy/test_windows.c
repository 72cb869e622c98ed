// SPDX-License-Identifier: GPL-2.0-only
/* Longer windows for VMs whose vCPUs are in contact, and what they may cost others. */
#include "check.h"

#define NR_CPUS 4

static __u64 used(double cpus)
{
	return usage_add(0, (__u64)(cpus * USAGE_MEMORY_NS), SECOND);
}

static struct model_task *add_talker(struct model *model, __u64 weight)
{
	struct model_task *vcpus = add_guest(model, NR_CPUS, weight, 0);

	for (int n = 0; n < NR_CPUS; n++)
		vcpus[n].ipi_every_ns = MSEC;
	return vcpus;
}

static void a_burst_counts_once_and_no_backlog_grows(void **state)
{
	struct contact contact = {};

	for (__u64 now = SECOND; now < SECOND + TURN_NS; now += 10 * USEC)
		contact_note(&contact, now);
	assert_int_equal(contact.unbilled_ns, TURN_NS);
	contact_note(&contact, SECOND + TURN_NS);
	assert_int_equal(contact.unbilled_ns, 2 * TURN_NS);
	for (__u64 now = 2 * SECOND; now < 3 * SECOND; now += MSEC)
		contact_note(&contact, now);
	assert_int_equal(contact.unbilled_ns, 16 * MSEC);
}

static void windows_grow_with_contact(void **state)
{
	assert_int_equal(cosched_turn_us(0, 0, 0, SECOND), 0);
	assert_int_equal(cosched_turn_us(used(0.1), used(1), used(0.5), SECOND), 0);
	assert_int_equal(cosched_turn_us(used(0.15), used(1), used(0.5), SECOND), 8000);
	assert_int_equal(cosched_turn_us(used(9), used(1), used(0.5), SECOND), 16000);
}

static void a_small_share_cannot_afford_them(void **state)
{
	assert_int_equal(cosched_turn_us(used(1), used(1), used(0.26), SECOND), 16000);
	assert_int_equal(cosched_turn_us(used(1), used(1), used(0.15), SECOND), 8000);
	assert_int_equal(cosched_turn_us(used(1), used(1), used(0.1), SECOND), 0);
}

static void an_overdue_task_gets_no_long_turn(void **state)
{
	struct contender task = { .turn_us = 16000 };

	assert_int_equal(contender_turn_end(&task, SECOND, MODEL_TICK_NS), SECOND + 16 * MSEC);
	task.out_of_turn = true;
	assert_int_equal(contender_turn_end(&task, SECOND, MODEL_TICK_NS), SECOND + TURN_NS);
}

static void a_window_lends_no_length(void **state)
{
	struct contender task = { .window = { SECOND, SECOND + 12 * MSEC } };

	assert_int_equal(contender_turn_end(&task, SECOND, MODEL_TICK_NS), SECOND + TURN_NS);
	task.turn_us = 16000;
	assert_int_equal(contender_turn_end(&task, SECOND, MODEL_TICK_NS), task.window.end);
	task.out_of_turn = true;
	assert_int_equal(contender_turn_end(&task, SECOND, MODEL_TICK_NS), SECOND + TURN_NS);
}

static void a_long_turn_is_run_in_parts(void **state)
{
	assert_int_equal(turn_part_end(SECOND + 16 * MSEC, SECOND, MSEC), SECOND + TURN_NS);
	assert_int_equal(turn_part_end(SECOND + MSEC, SECOND, MSEC), SECOND + MSEC);
}

static void they_buy_no_share(void **state)
{
	for (__u64 weight = 256; weight <= 4096; weight *= 2) {
		for (unsigned int nr_rivals = 1; nr_rivals <= 3; nr_rivals++) {
			AUTO_FREE struct model *model = model_new(NR_CPUS, weight);
			const struct model_task *talker = add_talker(model, weight);

			for (unsigned int n = 0; n < nr_rivals; n++)
				add_guest(model, NR_CPUS, 1024, 0);
			settle_and_measure(model, 20 * SECOND);
			assert_near(vm_cpus(model, talker),
				    (double)(NR_CPUS * weight) /
					    (double)(weight + 1024ULL * nr_rivals),
				    0.02);
		}
	}
}

static void a_neighbour_keeps_its_quota(void **state)
{
	AUTO_FREE struct model *model = model_new(NR_CPUS, 1);
	const struct model_task *capped = add_guest(model, NR_CPUS, 1024, 0.5);

	add_talker(model, 1024);
	add_talker(model, 1024);
	settle_and_measure(model, 10 * SECOND);
	assert_near(vm_cpus(model, capped), 0.5, 0.02);
}

/* With the usual windows, a round takes a turn for each VM. */
static void waits_stay_bounded_at_any_load(void **state)
{
	for (unsigned int nr_vms = 2; nr_vms <= 12; nr_vms++) {
		AUTO_FREE struct model *model = model_new(NR_CPUS, nr_vms);
		const struct model_task *silent = add_guest(model, NR_CPUS, 1024, 0);
		const struct model_task *talker = NULL;
		double bound = (double)(SUDDEN_AFTER_NS + (3 * nr_vms + 1) * TURN_NS);

		for (unsigned int n = 1; n < nr_vms; n++)
			talker = add_talker(model, 1024);
		settle_and_measure(model, 10 * SECOND);
		assert_near(vm_cpus(model, silent), (double)NR_CPUS / nr_vms, 0.02);
		assert_between((double)silent->longest_wait_ns, 0, bound);
		assert_between((double)talker->longest_wait_ns, 0, bound);
		if (nr_vms <= 4)
			assert_between((double)silent->longest_wait_ns, 3 * TURN_NS, bound);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_burst_counts_once_and_no_backlog_grows),
		cmocka_unit_test(windows_grow_with_contact),
		cmocka_unit_test(a_small_share_cannot_afford_them),
		cmocka_unit_test(an_overdue_task_gets_no_long_turn),
		cmocka_unit_test(a_window_lends_no_length),
		cmocka_unit_test(a_long_turn_is_run_in_parts),
		cmocka_unit_test(they_buy_no_share),
		cmocka_unit_test(a_neighbour_keeps_its_quota),
		cmocka_unit_test(waits_stay_bounded_at_any_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
