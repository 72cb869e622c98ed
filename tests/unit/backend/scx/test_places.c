// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>

#include "backend/scx/places.h"
#include "base/array.h"
#include "fixture.h"

static struct topology topology;
static struct layout layout;

/* Cores have two threads, which are numbered apart. */
static int lay_out(unsigned int nr_cpus, unsigned int cache_cpus, unsigned int node_cpus)
{
	static struct topology_cpu cpus[2 * MAX_CPUS];

	for (unsigned int n = 0; n < nr_cpus; n++)
		cpus[n] = (struct topology_cpu){ .cpu = n / 2 + n % 2 * nr_cpus / 2,
						 .core = n / 2,
						 .cache = n / cache_cpus,
						 .node = n / node_cpus };
	layout = (struct layout){};
	topology.cpus = cpus;
	topology.nr_cpus = nr_cpus;
	return places_from_topology(&topology, &layout);
}

static void assert_domains(unsigned int nr_cpus, unsigned int cache_cpus, unsigned int node_cpus,
			   unsigned int nr_domains)
{
	assert_int_equal(lay_out(nr_cpus, cache_cpus, node_cpus), 0);
	assert_int_equal(layout.nr_domains, nr_domains);
	assert_int_equal(layout.has_nodes, node_cpus < nr_cpus);
	for (unsigned int cpu = 0; cpu < nr_cpus; cpu++) {
		const struct place *place = &layout.places[cpu];
		const struct extent *extent = &layout.domains[place->domain];

		assert_int_equal(extent->cpu_at[place->index], cpu);
		assert_in_range(extent->size, nr_cpus / nr_domains - 2, DOMAIN_CPUS);
		assert_int_equal(place->first_thread, cpu % (nr_cpus / 2));
		assert_int_equal(layout.places[place->first_thread].domain, place->domain);
		assert_int_equal(extent->node, 2 * place->first_thread / node_cpus);
	}
}

static void a_domain_is_a_node_or_an_even_part_of_one(void **state)
{
	assert_domains(96, 16, 48, 2);
	assert_domains(96, 48, 24, 4);
	assert_domains(96, 16, 96, 2);
	assert_domains(130, 130, 130, 3);
	assert_domains(344, 172, 172, 6);
	assert_domains(MAX_CPUS, 2, 64, 16);
}

static void caches_are_known_within_a_domain_and_small_ones_are_joined(void **state)
{
	static const unsigned int sizes[][2] = { { 16, 16 }, { 8, 8 }, { 2, 4 }, { 64, 32 } };

	array_for_each(size, sizes, ARRAY_SIZE(sizes)) {
		assert_int_equal(lay_out(64, (*size)[0], 32), 0);
		array_for_each(place, layout.places, 64) {
			assert_int_equal(count_bits(place->cache), (*size)[1]);
			assert_int_equal(place->cache & place->core, place->core);
			assert_int_equal(layout.places[place->first_of_cache].cache, place->cache);
		}
	}
}

/* The nodes of a socket are not adjacent in their numbers. */
static void rings_follow_the_distances_between_nodes(void **state)
{
	for (unsigned int a = 0; a < 4; a++)
		for (unsigned int b = 0; b < 4; b++)
			topology.distances[a][b] = a == b ? 10 : a % 2 == b % 2 ? 12 : 32;
	assert_int_equal(lay_out(32, 8, 8), 0);
	assert_int_equal(layout.domains[1].rings[0], 0x2);
	assert_int_equal(layout.domains[1].rings[1], 0xa);
	assert_int_equal(layout.domains[1].rings[2], 0xf);
}

static void a_cpu_past_the_limit_is_refused(void **state)
{
	assert_int_equal(lay_out(MAX_CPUS + 2, 16, 512), -E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_domain_is_a_node_or_an_even_part_of_one),
		cmocka_unit_test(caches_are_known_within_a_domain_and_small_ones_are_joined),
		cmocka_unit_test(rings_follow_the_distances_between_nodes),
		cmocka_unit_test(a_cpu_past_the_limit_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
