// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <string.h>

#include "backend/places.h"
#include "base/array.h"
#include "fixture.h"

/* Two nodes, the first with two caches. Threads are numbered apart, and CPUs 3 and 11 are offline.
 */
static struct topology_cpu cpus[] = {
	{ 0, 0, 0, 0 }, { 8, 0, 0, 0 },	 { 1, 1, 0, 0 }, { 9, 1, 0, 0 },
	{ 2, 2, 2, 0 }, { 10, 2, 2, 0 }, { 4, 4, 2, 1 }, { 12, 4, 2, 1 },
};

static void every_cpu_is_visited_once_nearest_first(void **state)
{
	static struct settings settings;

	assert_int_equal(
		places_from_topology(&(struct topology){ cpus, ARRAY_SIZE(cpus) }, &settings), 0);
	assert_int_equal(settings.nr_cpu_ids, 13);
	for (size_t from = 0; from < ARRAY_SIZE(cpus); from++) {
		const struct place *place = &settings.places[cpus[from].cpu];
		unsigned int seen = 0;

		assert_int_equal(nearby_rank(place, 0), from);
		for (__u32 n = 0; n < ARRAY_SIZE(cpus); n++) {
			__u32 rank = nearby_rank(place, n);
			enum distance distance = cpus[rank].node != cpus[from].node ? DISTANCE_HOST
						 : cpus[rank].cache != cpus[from].cache
							 ? DISTANCE_NODE
							 : DISTANCE_CACHE;

			assert_int_equal(settings.cpu_of_rank[rank], cpus[rank].cpu);
			assert_int_equal(nearby_distance(place, n), distance);
			seen |= 1U << rank;
		}
		assert_int_equal(seen, 0xff);
	}
}

static void a_cpu_past_the_limit_is_refused(void **state)
{
	static struct settings settings;
	struct topology_cpu last = { MAX_CPUS - 1, 0, 0, 0 };

	assert_int_equal(places_from_topology(&(struct topology){ &last, 1 }, &settings), 0);
	last.cpu++;
	assert_int_equal(places_from_topology(&(struct topology){ &last, 1 }, &settings), -E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_cpu_is_visited_once_nearest_first),
		cmocka_unit_test(a_cpu_past_the_limit_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
