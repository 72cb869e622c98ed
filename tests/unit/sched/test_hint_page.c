// SPDX-License-Identifier: GPL-2.0-only
/* The idle hint's page. */
#include "fixture.h"
#include "sched/hint_page.h"
#include "sched/terms.h"

static __u32 state_of(struct vcpu_condition vcpu)
{
	return hint_state_in(hint_slot(MAX_VCPU_IDS - 1, &vcpu), MAX_VCPU_IDS - 1);
}

#define STATE(...) state_of((struct vcpu_condition){ __VA_ARGS__ })

static void only_a_halted_vcpu_that_would_get_a_cpu_is_ready(void **state)
{
	assert_int_equal(STATE(.has_idle_cpu = true), HINT_READY);
	assert_int_equal(STATE(.has_idle_cpu = false), HINT_WAITING);
	assert_int_equal(STATE(.runnable = true, .has_idle_cpu = true), HINT_WAITING);
	assert_int_equal(STATE(.throttled = true, .has_idle_cpu = true), HINT_THROTTLED);
	assert_int_equal(STATE(.running = true), HINT_RUNNING);

	assert_int_equal(hint_prospect(STATE(.running = true)), PROSPECT_CLEAR);
	assert_int_equal(hint_prospect(STATE(.running = true, .others_wait = true)),
			 PROSPECT_SHARED);
	assert_int_equal(hint_prospect(STATE(.cuts_in = true)), PROSPECT_SHARED);
	assert_int_equal(hint_prospect(HINT_THROTTLED), PROSPECT_BLOCKED);
}

static void a_slot_speaks_only_for_its_own_id(void **state)
{
	for (__u32 slot = 0; slot <= 0xffff; slot++) {
		__u32 found = hint_state_in(slot, 7);

		assert_true((found & HINT_STATE_MASK) < NR_HINT_STATES);
		if (slot >> HINT_ID_SHIFT != 7)
			assert_int_equal(hint_prospect(found), PROSPECT_CLEAR);
	}
}

static void a_page_is_believed_only_while_it_beats(void **state)
{
	struct hint_page page = { .magic = HINT_MAGIC, .version = HINT_VERSION, .heartbeat = 9 };
	struct hint_pulse pulse = { .heartbeat = 9 };

	assert_false(hint_is_live(&page, &pulse, SECOND));
	page.heartbeat = 1; /* A host that has restarted counts from the beginning. */
	assert_true(hint_is_live(&page, &pulse, SECOND));
	assert_true(hint_is_live(&page, &pulse, SECOND + 2 * TERMS_MAX_TURN_NS));
	assert_false(hint_is_live(&page, &pulse, SECOND + HINT_STALE_NS));

	page.heartbeat++;
	page.version++;
	assert_false(hint_is_live(&page, &pulse, 2 * SECOND));
}

static void a_wide_vm_is_refreshed_as_often_as_a_narrow_one(void **state)
{
	assert_int_equal(hint_batch_pause(2), HINT_ROUND_NS);
	assert_int_equal(hint_batch_pause(1024) * 1024 / HINT_BATCH, HINT_ROUND_NS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_halted_vcpu_that_would_get_a_cpu_is_ready),
		cmocka_unit_test(a_slot_speaks_only_for_its_own_id),
		cmocka_unit_test(a_page_is_believed_only_while_it_beats),
		cmocka_unit_test(a_wide_vm_is_refreshed_as_often_as_a_narrow_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
