// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each "-numa node" names its vCPUs and a memory backend, and each backend is one mapping. Nothing
 * in /proc names such a mapping, so it is known by its size. Among backends of one size, the order
 * decides: QEMU creates them in the order of its command line, and Linux puts each below the last.
 */
#include "numa/virtual_nodes.h"

#include <jansson.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"
#include "base/text.h"

#define MAX_BACKENDS 64
#define ID_SIZE 64
/* Memory outside the nodes' own backends, such as DIMMs, may be this small a part of the whole. */
#define MAX_STRAY_PART 8
/* Larger than any guest, and small enough that MAX_BACKENDS of them add up without overflow. */
#define MAX_BACKEND_BYTES 0x1p56

struct memory_backend {
	char id[ID_SIZE];
	uint64_t bytes;
	bool is_taken; /* by a node */
};

struct backends {
	struct memory_backend items[MAX_BACKENDS];
	size_t nr;
};

/* Gives 0 for what is no size. */
static uint64_t parse_size(const char *text)
{
	static const char units[] = "bkmgt";
	char *end;
	const double number = strtod(text, &end);
	const char *unit = *end ? strchr(units, *end | ' ') : units;
	const double bytes = unit ? number * (double)(1ULL << 10 * (unit - units)) : 0;

	return bytes > 0 && bytes < MAX_BACKEND_BYTES ? (uint64_t)bytes : 0;
}

/* libvirt writes an object as JSON. */
static bool parse_json_backend(const char *text, struct memory_backend *backend)
{
	json_auto_t *object = json_loads(text, 0, NULL);
	const char *type, *id;
	json_int_t bytes;

	if (json_unpack(object, "{s:s, s:s, s:I}", "qom-type", &type, "id", &id, "size", &bytes))
		return false;
	text_copy(backend->id, sizeof(backend->id), id);
	backend->bytes = bytes > 0 && (double)bytes < MAX_BACKEND_BYTES ? bytes : 0;
	return text_after(type, "memory-backend-");
}

static bool parse_backend(const char *list, struct memory_backend *backend)
{
	bool is_backend = false;

	if (*list == '{')
		return parse_json_backend(list, backend);
	while (*list) {
		char item[sizeof("id=") + ID_SIZE];
		const char *value;

		list = cmdline_take_item(list, item, sizeof(item));
		if ((value = text_after(item, "id=")))
			text_copy(backend->id, sizeof(backend->id), value);
		else if ((value = text_after(item, "size=")))
			backend->bytes = parse_size(value);
		else if (text_after(text_after(item, "qom-type=") ?: item, "memory-backend-"))
			is_backend = true;
	}
	return is_backend;
}

static bool list_backends(struct cmdline args, struct backends *backends)
{
	for (const char *value; (value = cmdline_next_value(&args, "-object"));) {
		struct memory_backend backend = { 0 };

		if (!parse_backend(value, &backend))
			continue;
		if (backends->nr == MAX_BACKENDS)
			return false;
		backends->items[backends->nr++] = backend;
	}
	return true;
}

/* Gives an empty range unless as many mappings as backends have this backend's size. */
static struct mapping find_range(const struct backends *backends,
				 const struct memory_backend *backend, const char *maps)
{
	size_t nr_backends = 0, nr_below = 0, nr_mappings = 0;
	struct mapping found = { 0 };
	bool is_top_down = false;

	array_for_each(other, backends->items, backends->nr) {
		nr_backends += other->bytes == backend->bytes;
		nr_below += other->bytes == backend->bytes && other > backend;
	}
	while (*maps && backend->bytes) {
		const char *line = maps;
		const struct mapping mapping = memory_take_mapping(&maps);

		if (mapping.size == backend->bytes && nr_mappings++ == nr_below)
			found = mapping;
		/* The dynamic loader was mapped first. The legacy layout has it at the bottom. */
		is_top_down |= found.size && memmem(line, maps - line, "/ld-", strlen("/ld-"));
	}
	return nr_mappings == nr_backends && is_top_down ? found : (struct mapping){ 0 };
}

/* Takes a node's options, and returns its backend if it has one. */
static struct memory_backend *parse_node(const char *list, struct backends *backends,
					 cpu_set_t *vcpus)
{
	struct memory_backend *named = NULL;

	while (*list) {
		char item[sizeof("memdev=") + ID_SIZE];
		const char *value;
		cpu_set_t more;

		list = cmdline_take_item(list, item, sizeof(item));
		more = cpus_parse(text_after(item, "cpus=") ?: "");
		CPU_OR(vcpus, vcpus, &more);
		value = text_after(item, "memdev=");
		array_for_each(backend, backends->items, value ? backends->nr : 0)
			if (strcmp(backend->id, value) == 0)
				named = backend;
	}
	return named;
}

static bool has_much_stray_memory(const struct backends *backends)
{
	uint64_t all = 0, stray = 0;

	array_for_each(backend, backends->items, backends->nr) {
		all += backend->bytes;
		stray += backend->is_taken ? 0 : backend->bytes;
	}
	return stray > all / MAX_STRAY_PART;
}

struct virtual_nodes virtual_nodes_find(struct cmdline args, const char *maps)
{
	static const struct virtual_nodes none;
	struct virtual_nodes nodes = { 0 };
	struct backends backends = { 0 };

	if (!list_backends(args, &backends))
		return none;
	for (const char *value; (value = cmdline_next_value(&args, "-numa"));) {
		cpu_set_t vcpus = { 0 };
		struct memory_backend *backend =
			text_after(value, "node") ? parse_node(value, &backends, &vcpus) : NULL;

		if (!CPU_COUNT(&vcpus))
			continue;
		if (!backend || backend->is_taken || nodes.nr == MAX_VIRTUAL_NODES)
			return none;
		backend->is_taken = true;
		nodes.vcpus[nodes.nr] = vcpus;
		nodes.ranges[nodes.nr] = find_range(&backends, backend, maps);
		if (!nodes.ranges[nodes.nr++].size)
			return none;
	}
	return nodes.nr > 1 && !has_much_stray_memory(&backends) ? nodes : none;
}
