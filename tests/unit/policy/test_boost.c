// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"
#include "policy/boost.h"

#define NOW (1000 * SECOND)

#define reason_for(...) boost_reason_for(&(struct evidence){ __VA_ARGS__ })

static void evidence_is_ranked(void **state)
{
	assert_int_equal(reason_for(.owes_ipi = true), BOOST_IPI);
	assert_int_equal(reason_for(.interrupt_pending = true, .in_kernel = true), BOOST_INTERRUPT);
	assert_int_equal(reason_for(.in_kernel = true), BOOST_KERNEL);
	assert_int_equal(reason_for(), BOOST_NOBODY);
	assert_true(BOOST_IPI < BOOST_INTERRUPT && BOOST_INTERRUPT < BOOST_KERNEL);
}

static void a_spinner_is_boosted_only_to_answer(void **state)
{
	assert_int_equal(reason_for(.spinning = true, .in_kernel = true, .interrupt_pending = true),
			 BOOST_NOBODY);
	assert_int_equal(reason_for(.spinning = true, .owes_ipi = true), BOOST_IPI);
}

static void a_spin_ends_when_its_exits_do(void **state)
{
	struct spin spin = {};

	assert_false(boost_was_spinning(&spin, NOW));
	spin_note(&spin, NOW);
	assert_true(boost_was_spinning(&spin, NOW + 50 * USEC));
	assert_false(boost_was_spinning(&spin, NOW + 200 * USEC));
	spin_note(&spin, NOW + 200 * USEC);
	assert_true(boost_was_spinning(&spin, NOW + MSEC));
	assert_false(boost_was_spinning(&spin, NOW + 2 * MSEC));
}

static void senders_of_any_id_are_told_apart(void **state)
{
	const __u32 senders[] = { 0, 95, 256, MAX_VCPU_IDS - 1 };
	struct ipi_record record = {};

	for (size_t i = 0; i < 3 * ARRAY_SIZE(senders); i++)
		ipi_note(&record, senders[i / 3], NOW - 1, NOW);
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
		assert_true(ipi_came_from(&record, senders[i]));
	assert_false(ipi_came_from(&record, 95 - 64));
}

static void records_end_by_an_answer_or_by_age(void **state)
{
	struct ipi_record record = {};

	ipi_note(&record, 7, NOW - 1, NOW);
	assert_true(ipi_is_unanswered(&record, NOW - 1, NOW + MSEC));
	assert_false(ipi_is_unanswered(&record, NOW + 1, NOW + MSEC));
	assert_false(ipi_is_unanswered(&record, NOW - 1, NOW + IPI_EXPIRY_NS));

	ipi_note(&record, 8, NOW + 1, NOW + 2);
	assert_false(ipi_came_from(&record, 7));
}

static void fruitless_attempts_back_off(void **state)
{
	struct backoff backoff = {};
	unsigned int nr_attempts = 0;

	for (__u64 now = NOW; now < NOW + SECOND; now = backoff.until, nr_attempts++)
		backoff_after(&backoff, false, now);
	assert_in_range(nr_attempts, SECOND / BACKOFF_MAX_NS, SECOND / BACKOFF_MAX_NS + 10);
	backoff_after(&backoff, true, NOW);
	assert_int_equal(backoff.until, NOW + BACKOFF_MIN_NS);
}

static void every_bit_is_found(void **state)
{
	for (__u32 bit = 0; bit < 64; bit++)
		assert_int_equal(lowest_bit(~0ULL << bit), bit);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(evidence_is_ranked),
		cmocka_unit_test(a_spinner_is_boosted_only_to_answer),
		cmocka_unit_test(a_spin_ends_when_its_exits_do),
		cmocka_unit_test(senders_of_any_id_are_told_apart),
		cmocka_unit_test(records_end_by_an_answer_or_by_age),
		cmocka_unit_test(fruitless_attempts_back_off),
		cmocka_unit_test(every_bit_is_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
