// SPDX-License-Identifier: GPL-2.0-only
/* The affinity backend's division of CPUs, on seeded hosts of 2 to 1,024 CPUs. */
#include <stdlib.h>
#include <string.h>

#include "backend/affinity/partition.h"
#include "base/array.h"
#include "fixture.h"

#define NR_SEEDS 300

static struct site sites[MAX_CPUS];
static struct member members[MAX_CPUS];
static struct team team = { .sites = sites, .members = members };
static unsigned int nr_threads, nr_cores;

static unsigned int draw(unsigned int limit)
{
	return lrand48() % limit;
}

/* As on x86, a core's threads are numbered far apart. */
static void make_host(unsigned int nodes, unsigned int caches, unsigned int cores,
		      unsigned int threads)
{
	nr_threads = threads;
	nr_cores = nodes * caches * cores;
	team.nr_sites = nr_cores * threads;
	team.nr_members = 0;
	for (unsigned int i = 0; i < team.nr_sites; i++)
		sites[i] = (struct site){ .cpu = i / threads + i % threads * nr_cores,
					  .core = i / threads,
					  .cache = i / threads / cores,
					  .node = i / threads / cores / caches,
					  .queue = WHOLE };
}

static void allow(struct member *member, unsigned int first, unsigned int end)
{
	memset(member->allowed, 0, sizeof(member->allowed));
	for (unsigned int i = first; i < end; i++)
		member->allowed[sites[i].cpu / 64] |= bitmap_bit(sites[i].cpu);
}

static struct member *add_member(unsigned int site)
{
	struct member *member = &members[team.nr_members++];

	*member = (struct member){ .site = site, .demand = WHOLE, .wait = WHOLE / 2 };
	allow(member, 0, team.nr_sites);
	sites[site].queue += WHOLE;
	return member;
}

static void make_random_host(unsigned int seed)
{
	srand48(seed);
	make_host(1 << draw(3), 1 + draw(4), 2 + draw(seed % 20 ? 7 : 31), 1 + draw(2));
	for (unsigned int i = 0; i < team.nr_sites; i++)
		sites[i].queue = draw(3 * WHOLE);
}

static bool divide(void)
{
	team_locate(&team);
	return partition(&team);
}

static unsigned int count_given(const struct member *member, unsigned int first, unsigned int end)
{
	unsigned int count = 0;

	for (unsigned int i = first; i < end; i++)
		count += site_is_in(&sites[i], member->given);
	return count;
}

/* The sets are disjoint, allowed, not empty, and so wide that no CPU is left over. */
static void assert_sound(void)
{
	array_for_each(site, sites, team.nr_sites) {
		unsigned int nr_owners = 0, nr_claims = 0;

		array_for_each(member, members, team.nr_members) {
			nr_owners += site_is_in(site, member->given);
			nr_claims += !member->fixed && site_is_in(site, member->allowed);
			assert_true(!site_is_in(site, member->given) ||
				    site_is_in(site, member->allowed));
		}
		assert_in_range(nr_owners, nr_claims > 0, 1);
	}
	array_for_each(member, members, team.nr_members)
		assert_true(site_is_in(&sites[member->seat], member->given));
}

/* Between the members with the most and the fewest of some sites. */
static unsigned int gap_within(unsigned int first, unsigned int end)
{
	unsigned int most = 0, fewest = MAX_CPUS;

	array_for_each(member, members, team.nr_members) {
		most = greater(most, count_given(member, first, end));
		fewest = lesser(fewest, count_given(member, first, end));
	}
	return most - fewest;
}

static void everyone_gets_whole_cores_in_every_cache(void **state)
{
	for (unsigned int seed = 0; seed < NR_SEEDS; seed++) {
		unsigned int per_cache, per_node;

		make_random_host(seed);
		per_cache = team.nr_sites / (sites[team.nr_sites - 1].cache + 1);
		per_node = team.nr_sites / (sites[team.nr_sites - 1].node + 1);
		for (unsigned int n = 2 + draw(lesser(nr_cores - 1, 40)); n--;)
			add_member(draw(seed % 2 ? team.nr_sites : 2));
		assert_true(divide());
		assert_sound();
		for (unsigned int i = 0; i < team.nr_sites; i++)
			assert_int_equal(sites[i].owner, sites[i - i % nr_threads].owner);
		for (unsigned int i = 0; i < team.nr_sites; i += per_cache)
			assert_in_range(gap_within(i, i + per_cache), 0, nr_threads);
		for (unsigned int i = 0; i < team.nr_sites; i += per_node)
			assert_in_range(gap_within(i, i + per_node), 0, 2 * nr_threads);
	}
}

static void there_is_room_for_as_many_as_there_are_cpus(void **state)
{
	for (unsigned int seed = 0; seed < NR_SEEDS / 10; seed++) {
		make_random_host(seed);
		while (team.nr_members < team.nr_sites)
			add_member(draw(team.nr_sites));
		assert_true(divide());
		assert_sound();
		add_member(0);
		assert_false(divide());
	}
	make_host(4, 8, 16, 2);
	while (team.nr_members < MAX_CPUS - 1)
		add_member(0);
	assert_true(divide());
	assert_sound();
}

static void cpusets_and_pins_hold(void **state)
{
	unsigned int nr_divided = 0;

	for (unsigned int seed = 0; seed < NR_SEEDS; seed++) {
		make_random_host(seed);
		for (unsigned int n = 2 + draw(5); n--;) {
			const unsigned int first = draw(team.nr_sites);
			const unsigned int end = first + 1 + draw(team.nr_sites - first);
			struct member *member = add_member(first);

			member->fixed = !draw(4) && team.nr_members == 1;
			allow(member, first, member->fixed ? first + 1 : end);
		}
		if (!divide())
			continue;
		assert_sound();
		nr_divided++;
	}
	assert_true(nr_divided > NR_SEEDS / 2);
}

static void only_the_stacked_move_and_they_stay_near(void **state)
{
	make_host(2, 2, 4, 2);
	add_member(24);
	add_member(24);
	add_member(3);
	assert_true(divide());
	assert_int_equal(members[0].seat, 24);
	assert_int_equal(members[2].seat, 3);
	assert_in_range(members[1].seat, 26, 31);
}

static void an_idle_cpu_beats_a_near_one(void **state)
{
	make_host(2, 1, 4, 1);
	sites[6] = (struct site){ .cpu = 6, .core = 6, .cache = 1, .node = 1, .idle = WHOLE };
	add_member(0);
	add_member(0);
	assert_true(divide());
	assert_int_equal(members[1].seat, 6);

	/* The next team finds it taken. */
	partition_book(&team);
	assert_int_equal(site_load(&sites[6]), WHOLE);
	assert_int_equal(site_load(&sites[0]), 3 * WHOLE);
}

static void the_spare_cpu_goes_to_whoever_has_the_busier_one(void **state)
{
	for (unsigned int busier = 0; busier < 2; busier++) {
		make_host(1, 1, 3, 1);
		sites[busier].queue += WHOLE;
		add_member(0);
		add_member(1);
		assert_true(divide());
		assert_int_equal(sites[2].owner, busier);
	}
}

static void nobody_is_confined_to_slow_cores(void **state)
{
	make_host(1, 1, 6, 1);
	for (unsigned int i = 2; i < 6; i++)
		sites[i].slow = true;
	add_member(5);
	add_member(5);
	assert_true(divide());
	assert_int_equal(gap_within(0, 2), 0);
	assert_int_equal(gap_within(2, 6), 0);
	add_member(5);
	assert_false(divide());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(everyone_gets_whole_cores_in_every_cache),
		cmocka_unit_test(there_is_room_for_as_many_as_there_are_cpus),
		cmocka_unit_test(cpusets_and_pins_hold),
		cmocka_unit_test(only_the_stacked_move_and_they_stay_near),
		cmocka_unit_test(an_idle_cpu_beats_a_near_one),
		cmocka_unit_test(the_spare_cpu_goes_to_whoever_has_the_busier_one),
		cmocka_unit_test(nobody_is_confined_to_slow_cores),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
