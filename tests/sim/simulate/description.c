// SPDX-License-Identifier: GPL-2.0-only
/* hunt/model.py checks a description in full. This checks what the simulator depends on. */
#include "description.h"

#include <math.h>
#include <string.h>

#include "backend/scx/places.h"
#include "base/array.h"
#include "config/config.h"
#include "ideal.h"
#include "numa/preferred.h"
#include "parts.h"
#include "stats/names.h"

#define FORMAT 1
#define MAX_SECONDS 3600
#define MAX_US 1e9
#define MAX_WEIGHT 10000
#define MAX_TICK_HZ 10000

/* As json_unpack(). Keys that the format does not name are refused. */
static void unpack(json_t *json, const char *what, const char *format, ...)
{
	json_error_t error;
	va_list arguments;
	int err;

	va_start(arguments, format);
	err = json_vunpack_ex(json, &error, JSON_STRICT, format, arguments);
	va_end(arguments);
	if (err)
		sim_refuse("%s: %s", what, error.text);
}

/* @usual stands in for a number that is missing or null. */
static double number(const json_t *json, const char *name, double usual, double least, double most)
{
	const double value = json_number_value(json);

	if (!json || json_is_null(json))
		return usual;
	if (!json_is_number(json) || value < least || value > most)
		sim_refuse("%s must be a number from %g to %g", name, least, most);
	return value;
}

static __u64 time_of(const json_t *json, const char *name, double usual_s)
{
	return llround(number(json, name, usual_s, 0, MAX_SECONDS) * SECOND / STEP_NS) * STEP_NS;
}

static unsigned int index_of(const char *word, const char *name, const char *const *words,
			     unsigned int nr_words)
{
	for (unsigned int i = 0; word && i < nr_words; i++)
		if (words[i] && !strcmp(words[i], word))
			return i;
	sim_refuse("%s cannot be \"%s\"", name, word ?: "that");
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(greater(count, 1), size);

	sim_assert(memory);
	return memory;
}

static unsigned int cpu_of(const json_t *json)
{
	return (unsigned int)number(json, "a CPU", 0, 0, LAYOUT.nr_cpus - 1);
}

static struct cpu_set cpus_of(const json_t *list)
{
	struct cpu_set cpus = {};

	for (size_t i = 0; i < json_array_size(list); i++)
		cpu_set_add(&cpus, cpu_of(json_array_get(list, i)));
	return cpus;
}

/* The scheduler ranks nodes by their distances, but a move to any other node has one price. */
static void boot_machine(json_t *machine, unsigned int seed)
{
	int nr_cpus, nr_threads = 1, nr_caches = 1, nr_nodes = 1;
	json_t *distances = NULL;

	unpack(machine, "machine", "{s:i, s?i, s?i, s?i, s?o}", "cpus", &nr_cpus, "threads",
	       &nr_threads, "caches", &nr_caches, "nodes", &nr_nodes, "distances", &distances);
	if (nr_cpus < 1 || nr_cpus > MAX_CPUS || nr_threads < 1 || nr_caches < 1 || nr_nodes < 1 ||
	    nr_nodes > MAX_NODES || nr_caches % nr_nodes || nr_cpus % nr_caches ||
	    nr_cpus / nr_caches % nr_threads)
		sim_refuse("up to %d CPUs must divide evenly into nodes, caches and cores",
			   MAX_CPUS);
	sim_boot(nr_cpus, nr_caches, seed);
	array_for_each(c, sim->cpus, nr_cpus) {
		c->place.core = c->place.cpu / nr_threads;
		c->place.node = c->place.cpu * nr_nodes / nr_cpus;
	}
	for (int from = 0; from < nr_nodes; from++)
		for (int to = 0; to < nr_nodes; to++)
			sim->distances[from][to] = (unsigned char)number(
				json_array_get(json_array_get(distances, from), to), "a distance",
				0, 0, UINT8_MAX);
	sim_lay_out();
}

static void set_kernel(json_t *kernel)
{
	const char *rule = share_by_names[SHARE_BY_VM];
	json_t *poll = NULL;

	if (kernel)
		unpack(kernel, "kernel", "{s?s, s?o}", "share_by", &rule, "halt_poll_us", &poll);
	settings.share_by = SHARE_BY_VM + index_of(rule, "share_by", share_by_names + SHARE_BY_VM,
						   NR_SHARE_RULES - SHARE_BY_VM);
	sim->model.halt_poll_ns = (__u64)number(poll, "halt_poll_us", 0, 0, 10000) * USEC;
}

static struct described_group *find_group(const struct description *description, const char *path,
					  size_t length)
{
	array_for_each(group, description->groups, description->nr_groups)
		if (!strncmp(group->path, path, length) && !group->path[length])
			return group;
	sim_refuse("there is no group \"%.*s\"", (int)length, path);
}

/* Takes the settings that are given. */
static void configure_group(struct described_group *group, const json_t *json)
{
	const json_t *quota = json_object_get(json, "quota");
	const json_t *cpuset = json_object_get(json, "cpuset");
	struct sim_group *cgroup = &sim->groups[group->id];

	cgroup->weight = (unsigned int)number(json_object_get(json, "weight"), "weight",
					      cgroup->weight, 0, MAX_WEIGHT);
	if (quota)
		sim_set_quota(group->id, number(quota, "quota", 0, 0.01, MAX_CPUS), 0);
	if (cpuset)
		group->cpuset = cpus_of(cpuset);
}

static void add_group(struct description *description, json_t *json)
{
	struct described_group *group = &description->groups[description->nr_groups];
	const char *slash;
	json_t *setting;

	unpack(json, "a group", "{s:s, s?o, s?o, s?o}", "path", &group->path, "weight", &setting,
	       "quota", &setting, "cpuset", &setting);
	slash = strrchr(group->path, '/');
	group->parent = slash ? find_group(description, group->path, slash - group->path) : NULL;
	group->id = sim_add_group(slash ? group->parent->id : ROOT, 100);
	configure_group(group, json);
	description->nr_groups++;
}

static void configure_tenant(struct tenant *tenant, const json_t *json)
{
	const json_t *reserve = json_object_get(json, "reserve");
	const json_t *limit = json_object_get(json, "limit");
	const json_t *class = json_object_get(json, "class");

	if (reserve)
		tenant->reservation.asked =
			lround(number(reserve, "reserve", 0, 0, MAX_CPUS) * RESERVE_CPU);
	if (limit)
		tenant->limit = lround(number(limit, "limit", 0, 0, MAX_CPUS) * RESERVE_CPU);
	if (class)
		tenant->class =
			index_of(json_string_value(class), "class", class_names, NR_CLASSES);
}

static unsigned int count_of(const json_t *entry)
{
	return (unsigned int)number(json_object_get(entry, "count"), "count", 1, 1, MAX_CPUS);
}

static void add_tenant(struct description *description, json_t *json)
{
	static const char *const kinds[] = { "vm", "service", "container" };
	struct tenant *tenant = &description->tenants[description->nr_tenants++];
	json_t *start = NULL, *end = NULL, *setting;
	const char *kind, *path;

	unpack(json, "a tenant", "{s:s, s:s, s:s, s:o, s?o, s?o, s?o, s?o, s?o}", "name",
	       &tenant->name, "kind", &kind, "group", &path, "threads", &tenant->entries, "reserve",
	       &setting, "class", &setting, "limit", &setting, "start_s", &start, "end_s", &end);
	tenant->is_vm = index_of(kind, "kind", kinds, ARRAY_SIZE(kinds)) == 0;
	tenant->group = find_group(description, path, strlen(path));
	tenant->start_ns = time_of(start, "start_s", 0);
	tenant->end_ns = time_of(end, "end_s", 3 * MAX_SECONDS);
	for (size_t i = 0; i < json_array_size(tenant->entries); i++)
		tenant->width += count_of(json_array_get(tenant->entries, i));
	if (!tenant->width || tenant->width > MAX_CPUS)
		sim_refuse("%s must have from 1 to %d threads", tenant->name, MAX_CPUS);
	configure_tenant(tenant, json);
}

static void read_span(const json_t *span, const char *name, __u64 *ret_least, __u64 *ret_spread)
{
	const double least_us = number(json_array_get(span, 0), name, 0, 0, MAX_US);
	const double most_us = number(json_array_get(span, 1), name, least_us, least_us, MAX_US);

	*ret_least = greater((__u64)(least_us * USEC), 1);
	*ret_spread = (__u64)((most_us - least_us) * USEC);
}

static void start_team(struct sim_team *team, json_t *entry)
{
	static const char *const behaviours[] = { [COMPUTES] = "computes",
						  [SPINS] = "spins",
						  [BLOCKS] = "blocks",
						  [NAPS] = "bursts",
						  [HALTS] = "ticks" };
	json_t *work = NULL, *rest = NULL, *tick = NULL, *other;
	int is_paced = false, is_together = false;
	enum behaviour behaviour;
	const char *does;
	double tick_hz;

	unpack(entry, "threads", "{s:o, s:s, s?o, s?o, s?b, s?b, s?o, s?o}", "count", &other,
	       "does", &does, "work_us", &work, "rest_us", &rest, "paced", &is_paced, "together",
	       &is_together, "tick_hz", &tick, "pins", &other);
	behaviour = index_of(does, "does", behaviours, ARRAY_SIZE(behaviours));
	tick_hz = number(tick, "tick_hz", 0, 0, MAX_TICK_HZ);
	array_for_each(thread, team->first, is_together ? team->size : 0)
		memmove(thread->seed, team->first->seed, sizeof(thread->seed));
	array_for_each(thread, team->first, team->size) {
		thread->team = team;
		thread->behaviour = behaviour == NAPS && is_paced ? SURGES : behaviour;
		thread->tick_ns = tick_hz ? (__u64)(SECOND / fmax(tick_hz, 1)) : 0;
		read_span(work, "work_us", &thread->work_ns, &thread->work_spread_ns);
		read_span(rest, "rest_us", &thread->rest_ns, &thread->rest_spread_ns);
		sim_stagger(thread);
	}
}

static void start_tenant(struct tenant *tenant)
{
	struct sim_thread *first = &sim->threads[sim->nr_threads];

	tenant->threads = first;
	if (tenant->is_vm)
		tenant->vm = sim_add_vm(tenant->group->id, tenant->width, COMPUTES);
	for (unsigned int i = 0; !tenant->is_vm && i < tenant->width; i++)
		sim_add_thread(tenant->group->id, COMPUTES);
	tenant->teams = allocate(json_array_size(tenant->entries), sizeof(*tenant->teams));
	for (size_t i = 0; i < json_array_size(tenant->entries); i++) {
		json_t *entry = json_array_get(tenant->entries, i);

		tenant->teams[i] = (struct sim_team){ .first = first, .size = count_of(entry) };
		start_team(&tenant->teams[i], entry);
		first += tenant->teams[i].size;
	}
	array_for_each(thread, tenant->threads, sim->trace ? tenant->width : 0)
		trace_file_name_tenant(sim->trace, thread->task.tid, tenant->name);
}

static bool is_alive(const struct tenant *tenant)
{
	return tenant->threads && !tenant->has_ended;
}

static void confine_thread(struct tenant *tenant, struct sim_thread *thread, const json_t *pin)
{
	struct cpu_set cpus = pin ? (struct cpu_set){} : tenant->group->effective;

	if (pin)
		cpu_set_add(&cpus, cpu_of(pin));
	sim->groups[thread->group].nr_cpus = sim->groups[tenant->group->id].nr_cpus;
	if (memcmp(&cpus, &thread->task.facts.cpus, sizeof(cpus)) != 0)
		sim_set_affinity(thread, &cpus);
	for (unsigned int cpu = 0; cpu < LAYOUT.nr_cpus; cpu++)
		if (cpu_set_has(&cpus, cpu))
			CPU_SET(cpu, &tenant->reservation.cpus);
}

static void confine_tenant(struct tenant *tenant)
{
	CPU_ZERO(&tenant->reservation.cpus);
	for (size_t i = 0; i < json_array_size(tenant->entries); i++) {
		const json_t *pins = json_object_get(json_array_get(tenant->entries, i), "pins");

		for (unsigned int n = 0; n < tenant->teams[i].size; n++)
			confine_thread(tenant, &tenant->teams[i].first[n], json_array_get(pins, n));
	}
}

static void apply_cpusets(struct description *description)
{
	struct cpu_set all = {};

	for (unsigned int cpu = 0; cpu < LAYOUT.nr_cpus; cpu++)
		cpu_set_add(&all, cpu);
	array_for_each(group, description->groups, description->nr_groups) {
		group->effective = cpu_set_count(&group->cpuset) ? group->cpuset
				   : group->parent		 ? group->parent->effective
								 : all;
		sim->groups[group->id].nr_cpus = cpu_set_count(&group->effective);
	}
	array_for_each(tenant, description->tenants, description->nr_tenants)
		if (is_alive(tenant))
			confine_tenant(tenant);
}

/* The VM's pages are where its first vCPU has touched them, and move in no time. */
static __u64 choose_nodes(struct numa_host *nodes, const struct tenant *tenant)
{
	struct numa_demand demand = { .nr_cpus = tenant->width,
				      .cpus = tenant->reservation.cpus,
				      .allowed_nodes = ~0ULL,
				      .memory.pages_in_all = 1 };
	const char *why_not;

	demand.memory.pages[sim->cpus[tenant->threads->cpu].place.node] = 1;
	array_for_each(vcpu, tenant->threads, tenant->width)
		demand.load += ideal_demand(vcpu);
	demand.preferred = preferred_choose(nodes, &demand, true, &why_not);
	preferred_add_load(nodes, demand.preferred, demand.load);
	return places_domains_on(&settings.layout, demand.preferred);
}

/* What the daemon does: it fits the reservations into the host, and gives new VMs nodes. */
static void tell_terms(struct description *description)
{
	struct reservation **all = allocate(description->nr_tenants, sizeof(struct reservation *));
	static struct numa_host nodes;
	cpu_set_t online = {};
	size_t nr = 0;

	array_for_each(c, sim->cpus, LAYOUT.nr_cpus) {
		CPU_SET(c->place.cpu, &online);
		CPU_SET(c->place.cpu, &nodes.cpus[c->place.node]);
	}
	array_for_each(tenant, description->tenants, description->nr_tenants) {
		tenant->reservation.since = tenant - description->tenants;
		if (is_alive(tenant) && tenant->reservation.asked)
			all[nr++] = &tenant->reservation;
		else
			tenant->reservation.granted = 0;
	}
	reservations_fit(all, nr, &online);
	free(all);
	array_for_each(tenant, description->tenants, description->nr_tenants) {
		const struct terms terms = { .reserve = tenant->reservation.granted,
					     .turn_us = config_turn_us(&(struct config){},
								       tenant->class),
					     .limit = tenant->limit,
					     .class = tenant->class };
		struct sim_vm *vm = is_alive(tenant) ? tenant->vm : NULL;

		if (!tenant->is_vm)
			sim->service_floors[tenant->group->id].reserve = terms.reserve;
		else if (vm && !vm->terms_serial)
			sim_set_terms(vm, terms, choose_nodes(&nodes, tenant));
		else if (vm && (terms.reserve != vm->terms.reserve ||
				terms.class != vm->terms.class || terms.limit != vm->terms.limit))
			sim_set_terms(vm, terms, vm->memory);
	}
}

static void apply_change(struct description *description, json_t *change)
{
	const char *path = NULL, *name = "";
	json_t *value;

	unpack(change, "a change", "{s:o, s?s, s?s, s?o, s?o, s?o, s?o, s?o, s?o}", "at_s", &value,
	       "group", &path, "tenant", &name, "weight", &value, "quota", &value, "cpuset", &value,
	       "reserve", &value, "class", &value, "limit", &value);
	if (path) {
		configure_group(find_group(description, path, strlen(path)), change);
		return;
	}
	array_for_each(tenant, description->tenants, description->nr_tenants) {
		if (!strcmp(tenant->name, name)) {
			configure_tenant(tenant, change);
			return;
		}
	}
	sim_refuse("there is no tenant \"%s\"", name);
}

__u64 description_apply(struct description *description)
{
	const __u64 now_ns = sim->now - description->booted_at;
	__u64 next_ns = NEVER - description->booted_at;

	for (json_t *change;
	     (change = json_array_get(description->changes, description->nr_applied));
	     description->nr_applied++) {
		const __u64 at_ns = time_of(json_object_get(change, "at_s"), "at_s", 0);

		if (at_ns > now_ns) {
			next_ns = at_ns;
			break;
		}
		apply_change(description, change);
	}
	array_for_each(tenant, description->tenants, description->nr_tenants) {
		if (!tenant->threads && tenant->start_ns <= now_ns)
			start_tenant(tenant);
		if (is_alive(tenant) && tenant->end_ns <= now_ns) {
			tenant->has_ended = true;
			array_for_each(thread, tenant->threads, tenant->width)
				sim_kill(thread);
		}
		if (!tenant->has_ended)
			next_ns = lesser(next_ns,
					 tenant->threads ? tenant->end_ns : tenant->start_ns);
	}
	apply_cpusets(description);
	tell_terms(description);
	return description->booted_at + next_ns;
}

void description_boot(struct description *ret, json_t *host)
{
	json_t *machine, *groups, *tenants, *kernel = NULL, *warmup = NULL, *seconds = NULL;
	json_t *changes = NULL;
	int format, seed = 0;

	unpack(host, "the host", "{s:i *}", "format", &format);
	if (format != FORMAT)
		sim_refuse("the host has format %d, and this program reads format %d", format,
			   FORMAT);
	unpack(host, "the host", "{s:i, s:o, s:o, s:o, s?o, s?o, s?o, s?o, s?i}", "format", &format,
	       "machine", &machine, "groups", &groups, "tenants", &tenants, "kernel", &kernel,
	       "changes", &changes, "warmup_s", &warmup, "seconds", &seconds, "seed", &seed);
	boot_machine(machine, seed);
	set_kernel(kernel);
	*ret = (struct description){ .changes = changes, .booted_at = sim->now };
	ret->warmup_ns = time_of(warmup, "warmup_s", 1);
	ret->measured_ns = time_of(seconds, "seconds", 5);
	ret->groups = allocate(json_array_size(groups), sizeof(*ret->groups));
	ret->tenants = allocate(json_array_size(tenants), sizeof(*ret->tenants));
	for (size_t i = 0; i < json_array_size(groups); i++)
		add_group(ret, json_array_get(groups, i));
	for (size_t i = 0; i < json_array_size(tenants); i++)
		add_tenant(ret, json_array_get(tenants, i));
}
