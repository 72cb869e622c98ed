// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <string.h>

#include "backend/affinity/journal.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "fixture.h"

/* Whatever version 1 has written must stay readable. */
static const char version_1[] = "kvmsched-journal 1 boot a1800819\n"
				"thread 10 11 5 4294967296 - 0,2 1 2 64127983\n"
				"thread 10 12 6 7 0-3,1023 1023 - - 3825bd06\n"
				"end 2 cd85aae4\n";

static int parse(const char *text, size_t size, size_t *ret_nr_holds)
{
	AUTO(journal_free) struct journal journal = { 0 };
	AUTO_FREE char *exact = malloc(size ?: 1);
	int err = journal_parse(memcpy(exact, text, size), size, &journal);

	assert_int_equal(err != 0, journal.damage[0] != '\0');
	*ret_nr_holds = journal.nr_holds;
	return err;
}

static void it_reads_back_what_it_wrote(void **state)
{
	AUTO(journal_free) struct journal journal = { 0 };
	AUTO_FREE char *again = NULL;

	assert_int_equal(journal_parse(version_1, strlen(version_1), &journal), 0);
	assert_string_equal(journal.boot.text, "boot");
	assert_int_equal(journal.holds[0].tid, 11);
	assert_int_equal(journal.holds[0].since_ticks, 1ULL << 32);
	assert_int_equal(CPU_COUNT(&journal.holds[0].pin), 0);
	assert_string_equal(cpus_format(&journal.holds[0].given).text, "0,2");
	assert_string_equal(cpus_format(&journal.holds[1].pin).text, "0-3,1023");
	again = journal_format(&journal);
	assert_string_equal(again, version_1);
}

static void every_cut_is_noticed(void **state)
{
	size_t nr_holds;

	for (size_t size = 0; size < strlen(version_1); size++)
		assert_int_equal(parse(version_1, size, &nr_holds), -EBADMSG);
	assert_int_equal(nr_holds, 2);
}

static void every_changed_bit_is_noticed(void **state)
{
	char text[sizeof(version_1)];
	size_t nr_holds;

	for (size_t bit = 0; bit < 8 * strlen(version_1); bit++) {
		memcpy(text, version_1, sizeof(text));
		text[bit / 8] ^= 1 << bit % 8;
		assert_int_not_equal(parse(text, strlen(version_1), &nr_holds), 0);
	}
}

static void a_lost_or_added_line_is_noticed(void **state)
{
	const char *second = strchr(version_1, '\n') + 1, *third = strchr(second, '\n') + 1;
	char text[2 * sizeof(version_1)];
	size_t nr_holds;

	stpcpy(mempcpy(text, version_1, second - version_1), third);
	assert_int_equal(parse(text, strlen(text), &nr_holds), -EBADMSG);
	assert_int_equal(nr_holds, 1);
	stpcpy(stpcpy(text, version_1), third);
	assert_int_equal(parse(text, strlen(text), &nr_holds), -EBADMSG);
}

static void another_version_is_not_guessed_at(void **state)
{
	static const char text[] = "kvmsched-journal 2 whatever\n";
	size_t nr_holds;

	assert_int_equal(parse(text, strlen(text), &nr_holds), -EPROTONOSUPPORT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_reads_back_what_it_wrote),
		cmocka_unit_test(every_cut_is_noticed),
		cmocka_unit_test(every_changed_bit_is_noticed),
		cmocka_unit_test(a_lost_or_added_line_is_noticed),
		cmocka_unit_test(another_version_is_not_guessed_at),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
