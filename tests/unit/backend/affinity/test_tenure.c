// SPDX-License-Identifier: GPL-2.0-only
/* When the affinity backend acts, what it takes for harm, and what it may spend. */
#include "backend/affinity/allowance.h"
#include "backend/affinity/harm.h"
#include "base/array.h"
#include "fixture.h"

#define PERCENT(n) ((n) * WHOLE / 100)
#define OUTCOME(ran, waited, runs, waits, weight) \
	{ { PERCENT(ran), PERCENT(waited) }, { PERCENT(runs), PERCENT(waits) }, weight }

static const struct signs stacked = { .nr_busy = 2, .waits = true, .stacked = true };
static const struct signs apart = { .nr_busy = 2, .waits = true };

/* How many looks it takes to make a move, which must be the expected one. */
static unsigned int looks_until(enum move expected, struct tenure *tenure, struct signs signs)
{
	for (unsigned int count = 1; count < 1000; count++) {
		const enum move move = tenure_step(tenure, signs, count * SECOND / 4);

		if (move) {
			assert_int_equal(move, expected);
			return count;
		}
	}
	return 0;
}

static struct tenure after_looks(unsigned int count)
{
	struct tenure tenure = { 0 };

	tenure_narrowed(&tenure, 0);
	while (count--)
		assert_int_equal(tenure_step(&tenure, apart, 0), MOVE_NONE);
	return tenure;
}

static void it_takes_lasting_contention_and_stacking(void **state)
{
	struct tenure tenure = { 0 };

	for (int i = 0; i < 50; i++)
		assert_int_equal(tenure_step(&tenure, i % 2 ? (struct signs){ 0 } : stacked, 0),
				 MOVE_NONE);
	assert_int_equal(looks_until(MOVE_NARROW, &tenure, stacked), LOOKS_TO_ENGAGE);
	assert_int_equal(looks_until(MOVE_NONE, &tenure, apart), 0);
}

static void every_hold_ends(void **state)
{
	const struct signs calm = { .nr_busy = 2 };
	const struct signs alone = { .nr_busy = 1, .waits = true, .regrouped = true };
	const struct signs joined = { .nr_busy = 3, .waits = true, .regrouped = true };
	struct tenure tenure = after_looks(0);

	assert_int_equal(looks_until(MOVE_RELEASE, &tenure, apart), 4 * LEASE_NS / SECOND);
	tenure = after_looks(0);
	assert_int_equal(looks_until(MOVE_RELEASE, &tenure, calm), LOOKS_TO_RELAX);
	tenure = after_looks(10);
	assert_int_equal(looks_until(MOVE_RELEASE, &tenure, alone), LOOKS_TO_REGROUP);
	tenure = after_looks(10);
	assert_int_equal(looks_until(MOVE_NARROW, &tenure, joined), LOOKS_TO_REGROUP);
	tenure_narrowed(&tenure, 30 * SECOND);
	assert_int_equal(tenure.until_ns, LEASE_NS);
}

static void early_trouble_is_a_failure_and_late_trouble_a_shift(void **state)
{
	const struct signs stranded = { .nr_busy = 2, .waits = true, .plight = PLIGHT_STRANDED };
	const struct signs crowded = { .nr_busy = 2, .waits = true, .plight = PLIGHT_CROWDED };
	const struct signs harmed = { .nr_busy = 2, .waits = true, .harmed = true };
	struct tenure tenure = after_looks(0);

	assert_int_equal(looks_until(MOVE_UNDO, &tenure, stranded), LOOKS_TO_SETTLE + 1);
	tenure = after_looks(0);
	assert_int_equal(looks_until(MOVE_UNDO, &tenure, harmed), LOOKS_OF_PROBATION);
	tenure = after_looks(10);
	assert_int_equal(looks_until(MOVE_RELEASE, &tenure, stranded), 1);
	tenure = after_looks(10);
	assert_int_equal(looks_until(MOVE_RELEASE, &tenure, crowded), LOOKS_CROWDED);
}

static void rests_grow_with_failures_and_shrink_with_success(void **state)
{
	static const unsigned int rests_s[] = { 2, 8, 32, 128, 512, 512 };
	struct tenure tenure = { 0 };

	array_for_each(rest_s, rests_s, ARRAY_SIZE(rests_s))
		assert_int_equal(tenure_failed(&tenure), *rest_s * SECOND);
	tenure_released(&tenure, 0, 8 * SECOND);
	assert_int_equal(looks_until(MOVE_NARROW, &tenure, stacked), 4 * 8);
	tenure_narrowed(&tenure, 0);
	looks_until(MOVE_RELEASE, &tenure, apart);
	assert_int_equal(tenure_failed(&tenure), 128 * SECOND);
}

static void harm_is_a_loss_below_a_fair_share(void **state)
{
	/* The first VM is the one that was narrowed. */
	static const struct {
		bool harmed;
		struct outcome vms[2];
	} cases[] = {
		{ false, { OUTCOME(100, 100, 100, 100, 100), OUTCOME(100, 100, 100, 100, 100) } },
		/* It takes from a neighbour: what was its due, its excess, or its due by weight. */
		{ true, { OUTCOME(100, 100, 135, 65, 100), OUTCOME(100, 0, 65, 35, 100) } },
		{ false, { OUTCOME(70, 130, 100, 100, 100), OUTCOME(130, 70, 100, 100, 100) } },
		{ false, { OUTCOME(100, 100, 135, 65, 200), OUTCOME(100, 0, 65, 35, 100) } },
		/* It loses, although its vCPUs sleep for each other and wait no more than before.
		 */
		{ true, { OUTCOME(100, 70, 57, 60, 100), OUTCOME(100, 100, 143, 57, 100) } },
		/* It has finished; and a neighbour loses to someone else. */
		{ false, { OUTCOME(100, 100, 20, 0, 100), OUTCOME(100, 100, 180, 20, 100) } },
		{ false, { OUTCOME(100, 100, 100, 100, 100), OUTCOME(100, 100, 50, 150, 100) } },
	};

	array_for_each(each, cases, ARRAY_SIZE(cases))
		if (harm_was_done(&each->vms[0], each->vms, 2) != each->harmed)
			fail_msg("case %td", each - cases);
}

static enum plight plight_among(struct site own, struct site other)
{
	struct site sites[] = { own, other };
	struct member member = {
		.allowed = { 3 }, .given = { 1 }, .demand = WHOLE, .wait = WHOLE / 2
	};
	struct team team = { sites, 2, &member, 1 };

	sites[1].cpu = 1;
	team_locate(&team);
	return team_plight(&team);
}

static void a_pause_is_no_loss(void **state)
{
	const __u64 look = LOOKS_TO_ENGAGE + LOOKS_OF_PROBATION;
	struct history history;
	struct outcome outcome;

	for (__u64 i = 0; i <= look; i++)
		history.looks[i] =
			(struct service){ i > LOOKS_TO_ENGAGE ? WHOLE / 2 : WHOLE, WHOLE };
	outcome = history_outcome(&history, look, 100);
	assert_int_equal(outcome_loss(&outcome), WHOLE / 2);

	history.looks[look].run = WHOLE;
	outcome = history_outcome(&history, look, 100);
	assert_int_equal(outcome_loss(&outcome), 0);
}

static void a_narrowed_thread_is_not_kept_from_a_better_cpu(void **state)
{
	const struct site shared = { .queue = WHOLE }, idle = { .idle = WHOLE };

	assert_int_equal(plight_among(shared, shared), PLIGHT_NONE);
	assert_int_equal(plight_among(shared, idle), PLIGHT_STRANDED);
	assert_int_equal(plight_among((struct site){ .queue = 3 * WHOLE }, shared), PLIGHT_CROWDED);
	/* A quota holds it. */
	assert_int_equal(plight_among((struct site){ .idle = WHOLE / 2 }, idle), PLIGHT_NONE);
}

static void spending_stays_within_the_allowance(void **state)
{
	struct allowance allowance = { .one_in = 400 };
	__u64 now_ns = 1000 * SECOND, spent_ns = 0;

	for (; now_ns < 2000 * SECOND; spent_ns += 5 * MSEC) {
		allowance_spend(&allowance, 5 * MSEC, now_ns);
		now_ns = greater(now_ns + SECOND / 4, allowance_open_at(&allowance));
	}
	assert_in_range(spent_ns, 1000 * SECOND / 400, 1000 * SECOND / 400 + 2 * ALLOWANCE_MAX_NS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_takes_lasting_contention_and_stacking),
		cmocka_unit_test(every_hold_ends),
		cmocka_unit_test(early_trouble_is_a_failure_and_late_trouble_a_shift),
		cmocka_unit_test(rests_grow_with_failures_and_shrink_with_success),
		cmocka_unit_test(harm_is_a_loss_below_a_fair_share),
		cmocka_unit_test(a_pause_is_no_loss),
		cmocka_unit_test(a_narrowed_thread_is_not_kept_from_a_better_cpu),
		cmocka_unit_test(spending_stays_within_the_allowance),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
