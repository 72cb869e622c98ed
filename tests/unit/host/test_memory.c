// SPDX-License-Identifier: GPL-2.0-only
#include "fixture.h"
#include "host/memory.h"

static void samples_follow_the_size_of_writable_mappings(void **state)
{
	unsigned long addresses[MEMORY_SAMPLES];
	size_t in_first = 0, nr = memory_choose_addresses(
				     "100000000-140000000 rw-p 00000000 00:00 0\n"
				     "140000000-200000000 ---p 00000000 00:00 0\n"
				     "200000000-2c0000000 rw-s 00000000 00:01 7 /memfd:ram rw-p\n"
				     "300000000-400000000 r-xp 00000000 08:01 9 /usr/bin/qemu",
				     addresses);

	assert_in_range(nr, MEMORY_SAMPLES - 2, MEMORY_SAMPLES);
	for (size_t i = 0; i < nr; i++) {
		if (addresses[i] < 0x140000000)
			in_first++;
		else
			assert_in_range(addresses[i], 0x200000000, 0x2bfffffff);
	}
	assert_in_range(in_first, MEMORY_SAMPLES / 4 - 1, MEMORY_SAMPLES / 4 + 1);
	assert_int_equal(memory_choose_addresses("", addresses), 0);
}

static void a_home_does_not_flap(void **state)
{
	struct memory_sample sample = { .pages_there = 60, .pages_in_all = 100 };

	assert_false(memory_earns_home(&sample, false));
	assert_true(memory_earns_home(&sample, true));
	sample.pages_there = 70;
	assert_true(memory_earns_home(&sample, false));
	sample.pages_there = 40;
	assert_false(memory_earns_home(&sample, true));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_follow_the_size_of_writable_mappings),
		cmocka_unit_test(a_home_does_not_flap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
